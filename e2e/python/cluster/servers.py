"""One process of `alluvium serve`."""

import signal
import ssl
import subprocess
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from cluster import rpc
from cluster.waiting import PATIENCE_SECONDS, eventually

SERVICES = ("catalog", "ingest", "transform", "merge")


class Server:
    """What it prints goes to `NAME.out` and `NAME.log` in the folder."""

    def __init__(self, name: str, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self.name = name
        self.services = [word for word in command if word in SERVICES] or list(SERVICES)
        self._output, self._log = folder / f"{name}.out", folder / f"{name}.log"
        with self._output.open("w") as output, self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=log
            )

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def output(self) -> str:
        return self._output.read_text()

    @property
    def addresses(self) -> dict[str, str]:
        """By service. It waits until they are printed."""

        def printed() -> dict[str, str] | None:
            ended = self.process.poll() is not None
            lines = dict(line.split() for line in self.output.split("\n")[:-1])
            if set(self.services) <= set(lines):
                return {service: lines[service] for service in self.services}
            assert not ended, f"{self.name} did not start: {self.log}"
            return None

        return eventually(f"{self.name} listens", printed)

    @property
    def address(self) -> str:
        return self.addresses[self.services[0]]

    @property
    def port(self) -> str:
        return self.address.rsplit(":", 1)[1]

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def send(self, number: signal.Signals) -> None:
        self.process.send_signal(number)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def wait(self) -> int:
        return self.process.wait(PATIENCE_SECONDS)

    def readiness(self) -> int:
        return http(self.address).get("/readyz").status_code

    def is_ready(self) -> bool:
        """One that only finishes its open calls takes no more connections."""
        try:
            return self.readiness() == 200
        except httpx.TransportError:
            return False

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the samples that have these labels."""
        values = [one.value for one in self.metrics() if one.name == name and labels.items() <= one.labels.items()]
        return sum(values) if values else None

    def metrics(self) -> list[Sample]:
        text = http(self.address).get("/metrics").raise_for_status().text
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def http(address: str, token: str | None = None, trust: ssl.SSLContext | None = None) -> httpx.Client:
    """A client that keeps no connection open, so it needs no closing."""
    return httpx.Client(
        base_url=address,
        headers=rpc.bearer(token),
        verify=trust or False,
        http2=trust is not None,
        limits=httpx.Limits(max_keepalive_connections=0),
        timeout=PATIENCE_SECONDS,
        trust_env=False,
    )
