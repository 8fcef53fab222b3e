"""`alluvium serve` on a pipeline's lake, with a token and without TLS, and its clients."""

import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from adbc_driver_flightsql import DatabaseOptions, dbapi

from harness import PACKAGE, Running, Settings, call, started

sys.path.insert(0, str(PACKAGE))


@dataclass(frozen=True)
class Server:
    settings: Settings
    running: Running
    token: str

    def address(self, service: str) -> str:
        """It is empty until the server has printed it."""
        found = re.search(rf"^{service} +\w+://(\S+)\n", self.running.log.read_text(), re.MULTILINE)
        return found[1] if found else ""

    @property
    def bearer(self) -> str:
        return f"Bearer {self.token}"

    def postgres(self) -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(f"postgresql://bench:{self.token}@{self.address('postgres')}", autocommit=True)

    def adbc(self) -> dbapi.Connection:
        options = {DatabaseOptions.AUTHORIZATION_HEADER.value: self.bearer}
        return dbapi.connect(f"grpc://{self.address('catalog')}", db_kwargs=options, autocommit=True)

    def command(self, *arguments: str | Path) -> str:
        environment = {"ALLUVIUM_SERVER": f"http://{self.address('catalog')}", "ALLUVIUM_TOKEN": self.token}
        return call(f"`alluvium {arguments[0]}`", [self.settings.binary, *arguments], self.settings.folder, environment)

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.running.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@contextmanager
def serving(settings: Settings) -> Iterator[Server]:
    token, folder = secrets.token_hex(16), settings.folder
    (folder / "tokens").write_text(f"admin {token}\nworker {secrets.token_hex(16)}\n")
    flags = ["--port=0", "--postgres-port=0", "--tokens=tokens", f"--allow-path={folder / 'landing'}"]
    with started("`alluvium serve`", [settings.binary, "serve", *flags], folder, {"HOME": str(folder)}) as running:
        server = Server(settings, running, token)
        running.wait_until(lambda: bool(server.address("catalog") and server.address("postgres")), pause=0.05)
        server.command("sql", "SELECT 1")
        yield server
