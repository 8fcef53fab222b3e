"""Servers that share a storage, and their users."""

import os
import subprocess
from collections import Counter
from pathlib import Path
from typing import Self

import grpc
from adbc_driver_flightsql import DatabaseOptions, dbapi
from pyarrow import flight

from cluster import rpc
from cluster.servers import Server
from cluster.store import Store
from cluster.waiting import PATIENCE_SECONDS, eventually
from lakes import Row, query

WORKERS = ("ingest", "transform", "merge")


class Deployment:
    """Every process that it starts is ended when its `with` block is left."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.binary = str(Path(os.environ["ALLUVIUM"]).resolve())
        self.storage = str(folder / "lake")
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "ALLUVIUM_SECRETS_DIR": str(folder)}
        # For every server, and for every user.
        self.flags: list[object] = []
        self.token: str | None = None
        # Whether a server that is given no --tokens lets everyone in.
        self.is_open = True
        self.authority: Path | None = None
        self.servers: list[Server] = []
        self._commands: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._commands + [server.process for server in self.servers]:
            process.kill()
            process.wait()
        for server in self.servers:
            print(f"--- {server.name}\n{server.log[-3000:]}")
        assert [server.name for server in self.servers if "panicked" in server.log] == []

    def use(self, store: Store) -> None:
        self.storage = "s3://bucket/lake"
        self.environment |= store.environment

    def serve(self, *arguments: object, port: str = "0", **environment: str) -> Server:
        """Starts a server. Its name is also its access key, so that a store can tell who asks."""
        name = f"server-{len(self.servers)}"
        command = [self.binary, "serve", *arguments, "--port", port, "--storage", self.storage, *self.flags]
        if self.is_open and "--tokens" not in command:
            command.append("--allow-unauthenticated")
        environment = self.environment | {"AWS_ACCESS_KEY_ID": name} | environment
        server = Server(name, [str(word) for word in command], self.folder, environment)
        self.servers.append(server)
        return server

    def worker(self, *arguments: object, **environment: str) -> Server:
        """Starts a server that reports to the catalogs that are running."""
        catalogs = ",".join(server.address for server in self.catalogs)
        return self.serve(*arguments, "--server", catalogs, **environment)

    def wait_for_workers(self, replicas: int = 1) -> None:
        def all_there() -> bool:
            counts = Counter(worker["service"] for worker in self.api.call("DescribeCluster")["workers"])
            return all(counts[service] >= replicas for service in WORKERS)

        eventually("the workers have reported", all_there)

    @property
    def catalogs(self) -> list[Server]:
        return [server for server in self.servers if "catalog" in server.services and server.running]

    @property
    def address(self) -> str:
        """That of the newest catalog."""
        return self.catalogs[-1].address

    @property
    def api(self) -> rpc.Client:
        trust = grpc.ssl_channel_credentials(self.authority.read_bytes()) if self.authority else None
        return rpc.Client(self.address, self.token, trust)

    def flight(self, address: str | None = None, **options: object) -> flight.FlightClient:
        trust = {"tls_root_certs": self.authority.read_bytes()} if self.authority else {}
        return flight.connect(_for_flight(address or self.address), generic_options=rpc.NO_PROXY, **trust, **options)

    def connect(self, address: str | None = None, token: str | None = None) -> dbapi.Connection:
        options = {
            DatabaseOptions.TIMEOUT_QUERY.value: str(PATIENCE_SECONDS),
            DatabaseOptions.TIMEOUT_FETCH.value: str(PATIENCE_SECONDS),
        }
        if token := token or self.token:
            options[DatabaseOptions.AUTHORIZATION_HEADER.value] = f"Bearer {token}"
        if self.authority:
            options[DatabaseOptions.TLS_ROOT_CERTS.value] = self.authority.read_text()
        return dbapi.connect(_for_flight(address or self.address), db_kwargs=options, autocommit=True)

    def sql(self, statement: str, *parameters: object) -> list[Row]:
        with self.connect() as connection:
            return query(connection, statement, *parameters).to_pylist()

    def column(self, statement: str, *parameters: object) -> list[object]:
        return [next(iter(row.values())) for row in self.sql(statement, *parameters)]

    def size(self, table: str) -> int | None:
        """Its rows, if it exists."""
        return next(iter(self.column("SELECT rows FROM system.tables WHERE name = ?", table)), None)

    def version(self, table: str) -> int:
        return self.column(f"DESCRIBE HISTORY {table} LIMIT 1")[0]

    def command(self, *arguments: object, status: int = 0, **environment: str) -> subprocess.CompletedProcess[str]:
        """Runs the binary with exactly these arguments."""
        done = subprocess.run(
            [self.binary, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def client(self, *arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
        """Runs a command against the catalog."""
        return self.command(*arguments, *self._client_flags(), status=status)

    def client_in_background(self, *arguments: str) -> Path:
        """Gives the file that has the command's output."""
        path = self.folder / f"command-{len(self._commands)}.out"
        with path.open("w") as output:
            command = [self.binary, *arguments, *self._client_flags()]
            self._commands.append(subprocess.Popen(command, env=self.environment, stdout=output))
        return path

    def _client_flags(self) -> list[str]:
        token = ["--token", self.token] if self.token else []
        trust = ["--tls-ca", str(self.authority)] if self.authority else []
        return ["--server", self.address, *token, *trust]


def _for_flight(address: str) -> str:
    return address.replace("http://", "grpc://").replace("https://", "grpc+tls://")
