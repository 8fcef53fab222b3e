"""SeaweedFS on loopback, as an S3 store with one bucket."""

import json
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from harness import PATIENCE_SECONDS, BenchmarkError, Running, started

HOST = "127.0.0.1"
BUCKET = "bench"
DUMMY_KEY = "dummy"
# The engines sign their requests, and `Endpoint` does not.
IDENTITIES = [
    {"name": "engine", "actions": ["Admin"], "credentials": [{"accessKey": DUMMY_KEY, "secretKey": DUMMY_KEY}]},
    {"name": "anonymous", "actions": ["Admin"]},
]
SERVICES = ("s3", "master", "volume", "filer")
FLAGS = (
    "-s3",
    "-s3.config=access.json",
    "-dir=.",
    f"-ip={HOST}",
    f"-ip.bind={HOST}",
    "-master.telemetry=false",
    "-master.volumeSizeLimitMB=1024",
    "-volume.max=64",
    "-filer.localSocket=filer.sock",
    "-s3.localSocket=s3.sock",
    "-s3.port.iceberg=0",
)


@dataclass(frozen=True)
class Endpoint:
    """A port at which the bucket answers."""

    port: int

    def options(self) -> dict[str, str]:
        """All that a client needs, so that it looks nowhere else for a region or for keys."""
        return {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": DUMMY_KEY,
            "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
        }

    def connect(self) -> HTTPConnection:
        return HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)

    def get(self, key: str) -> bytes:
        return self._request("GET", key, None, {})

    def put(self, key: str, content: bytes) -> None:
        self._request("PUT", key, content, {})

    def put_if_absent(self, key: str, content: bytes) -> None:
        self._request("PUT", key, content, {"If-None-Match": "*"})

    def _request(self, verb: str, key: str, content: bytes | None, headers: dict[str, str]) -> bytes:
        with closing(self.connect()) as connection:
            connection.request(verb, f"/{BUCKET}/{key}", content, headers)
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            raise BenchmarkError(f"the store answered {response.status} to {verb} {key}: {answer[:500]!r}")
        return answer


def url(key: str) -> str:
    return f"s3://{BUCKET}/{key}"


@contextmanager
def serving(folder: Path) -> Iterator[Endpoint]:
    """Keeps its objects in `folder`, which it makes."""
    names = [f"{service}.{port}" for service in SERVICES for port in ("port", "port.grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    command: list[str | Path] = [_program(), "server", *FLAGS, *(f"-{name}={port}" for name, port in ports.items())]
    endpoint = Endpoint(ports["s3.port"])
    folder.mkdir(parents=True)
    (folder / "access.json").write_text(json.dumps({"identities": IDENTITIES}))
    with started("SeaweedFS", command, folder, {"HOME": str(folder)}) as server:
        try:
            _make_bucket(server, endpoint)
            # A new server holds its first conditional put for about 20 seconds.
            endpoint.put_if_absent("ready", b"ready")
            yield endpoint
        finally:
            # An orderly stop is slow, and no object is needed again. No flag moves these sockets out of /tmp.
            server.process.kill()
            for service in SERVICES:
                Path(f"/tmp/seaweedfs-{service}-grpc-{ports[f'{service}.port.grpc']}.sock").unlink(missing_ok=True)


def _program() -> Path:
    name = os.environ.get("ALLUVIUM_TEST_WEED", "weed")
    if found := shutil.which(name):
        return Path(found).resolve()
    raise BenchmarkError(f"no SeaweedFS at `{name}`; put `weed` on the PATH, or set ALLUVIUM_TEST_WEED to its path")


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def _make_bucket(server: Running, endpoint: Endpoint) -> None:
    def is_made() -> bool:
        try:
            endpoint.put("", b"")
        except ConnectionRefusedError:
            return False
        return True

    server.wait_until(is_made, pause=0.2)
