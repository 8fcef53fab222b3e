"""The repository's docker-compose.yml, running as a project of its own on free ports."""

import json
import os
import socket
import subprocess
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import boto3
import pyarrow as pa
from botocore.client import BaseClient
from deltalake import DeltaTable, QueryBuilder

from containers.images import REPOSITORY, program

# Only so that a hang fails its test.
PATIENCE_SECONDS = 300
WORKERS = ("ingest", "transform", "merge")
PORTS = {"catalog": 7410, "standby": 7410, "ingest": 7411, "transform": 7412, "merge": 7413}
ROLES = ("reader", "writer", "admin", "worker")
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))

T = TypeVar("T")
Json = dict[str, Any]


def output(*command: str | Path, status: int = 0, stdin: str = "", env: dict[str, str] | None = None) -> str:
    """What a command prints: its results, or its errors if it is expected to fail."""
    done = subprocess.run(
        command, input=stdin, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
    )
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def eventually(what: str, look: Callable[[], T], pause: float = 0.5) -> T:
    """The first true answer. A server that cannot be reached has not answered yet."""
    deadline, last = time.monotonic() + PATIENCE_SECONDS, None
    while time.monotonic() < deadline:
        try:
            if last := look():
                return last
        except OSError as error:
            last = error
        time.sleep(pause)
    raise AssertionError(f"gave up waiting until {what}; the last answer was {last!r}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def inspect(container: str) -> Json:
    return json.loads(output("docker", "inspect", container))[0]


def address(container: str) -> str:
    (network,) = inspect(container)["NetworkSettings"]["Networks"].values()
    return network["IPAddress"]


def read(table: DeltaTable, sql: str = "SELECT * FROM t") -> list[Json]:
    return pa.table(QueryBuilder().register("t", table).execute(sql).read_all()).to_pylist()


class Composition:
    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self.folder = folder
        self.project = f"alluvium-test-{uuid.uuid4().hex[:8]}"
        self.network = f"{self.project}_default"
        self.ports = dict(zip(("catalog", "standby", "store", "tracing"), free_ports(4), strict=True))
        published = {f"{name.upper()}_PORT": str(port) for name, port in self.ports.items()}
        inherited = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "HOME", "DOCKER_"))}
        self.environment = inherited | published | variables
        self._secrets: dict[str, str] = {}

        # Docker would ask the host's name server about a container that is down.
        services = [*PORTS, "example", "bakery", "cli", "postgres", "store", "tracing"]
        (folder / "dns.json").write_text(json.dumps({"services": {name: {"dns": "127.0.0.1"} for name in services}}))
        self.files = ["-f", REPOSITORY / "docker-compose.yml", "-f", folder / "dns.json", "--env-file", os.devnull]

    def compose(self, *arguments: str | Path, status: int = 0) -> str:
        command = [program("docker-compose"), "-p", self.project, *self.files, *arguments]
        return output(*command, status=status, env=self.environment)

    def up(self, *services: str, replicas: int = 1) -> None:
        scales = [f"--scale={worker}={replicas}" for worker in WORKERS] if replicas > 1 else []
        self.compose("up", "--detach", "--no-build", *scales, *services)
        self._secrets.clear()

    def down(self) -> None:
        """Keeps the named volumes. Compose's own `down` would leave the unnamed ones behind too."""
        self.compose("rm", "--stop", "--force", "--volumes")
        self.compose("down")

    def secret(self, path: str) -> str:
        """A file of /secrets, read as the manual says. It is remembered, since the container may be down later."""
        if path not in self._secrets:
            service = {"tokens": "catalog", "database": "postgres", "store": "store"}[path.split("/")[0]]
            self._secrets[path] = self.compose("exec", "-T", service, "cat", f"/secrets/{path}").strip()
        return self._secrets[path]

    def secrets(self) -> dict[str, str]:
        paths = [*(f"tokens/{role}" for role in ROLES), "database/password", "store/password"]
        return {path: self.secret(path) for path in paths}

    def token(self, role: str) -> str:
        return self.secret(f"tokens/{role}")

    def store_keys(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": "alluvium", "AWS_SECRET_ACCESS_KEY": self.secret("store/password")}

    def store(self, password: str | None = None) -> BaseClient:
        keys = self.store_keys() | ({"AWS_SECRET_ACCESS_KEY": password} if password else {})
        place = {"endpoint_url": f"http://127.0.0.1:{self.ports['store']}", "region_name": "us-east-1"}
        return boto3.client("s3", **place, **{name.lower(): value for name, value in keys.items()})

    @contextmanager
    def cleaned_up(self) -> Iterator["Composition"]:
        """Removes every container, network and volume afterwards. The logs stay, in compose.log."""
        try:
            yield self
        finally:
            try:
                (self.folder / "compose.log").write_text(self.compose("logs", "--no-color", "--timestamps"))
                print(f"The containers' logs are in {self.folder / 'compose.log'}")
            finally:
                if containers := self.containers():
                    output("docker", "rm", "--force", "--volumes", *containers)
                self.compose("down", "--volumes")

    def containers(self, service: str | None = None) -> list[str]:
        labels = [f"project={self.project}", *([f"service={service}"] if service else [])]
        filters = [f"--filter=label=com.docker.compose.{label}" for label in labels]
        return sorted(output("docker", "ps", "--all", "--format={{.Names}}", *filters).split())

    def container(self, service: str) -> str:
        (only,) = self.containers(service)
        return only

    def call(self, method: str, body: Json | None = None, role: str | None = "reader", to: str = "catalog") -> Json:
        return self.call_with(self.token(role) if role else None, method, body, to)

    def call_with(self, token: str | None, method: str, body: Json | None = None, to: str = "catalog") -> Json:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        url = f"http://127.0.0.1:{self.ports[to]}/api/v1/{method}"
        with HTTP.open(urllib.request.Request(url, json.dumps(body or {}).encode(), headers), timeout=60) as answer:
            return json.load(answer)

    def query(self, sql: str, to: str = "catalog") -> list[list[str | None]]:
        rows = self.call("Query", {"sql": sql}, to=to)["rows"]
        return [[cell.get("text") for cell in row["cells"]] for row in rows]

    def table(self, name: str, lake: str = "lake") -> DeltaTable:
        """A table as delta-rs finds it in the store, with no help from Alluvium."""
        store = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['store']}", "AWS_REGION": "us-east-1"}
        client = {"AWS_ALLOW_HTTP": "true", "max_retries": "0"}
        return DeltaTable(f"s3://{lake}/tables/{name}", storage_options=self.store_keys() | store | client)
