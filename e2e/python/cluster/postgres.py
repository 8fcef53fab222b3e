"""A PostgreSQL server on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cluster.waiting import PATIENCE_SECONDS, eventually

PASSWORD = "the-database-password"


class Postgres:
    def __init__(self, programs: Path, port: int) -> None:
        self._programs, self._port = programs, port
        self._databases = 0

    def url(self, database: str) -> str:
        return f"postgres://tester:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def new_database(self) -> str:
        self._databases += 1
        self.sql(f"CREATE DATABASE catalog{self._databases}")
        return f"catalog{self._databases}"

    def sql(self, statement: str, database: str = "postgres") -> str:
        done = self._psql(statement, database)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def answers(self) -> bool:
        return self._psql("SELECT 1", "postgres").returncode == 0

    @contextmanager
    def outage(self, database: str) -> Iterator[None]:
        self.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
        self.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{database}'")
        yield
        self.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")

    def _psql(self, statement: str, database: str) -> subprocess.CompletedProcess[str]:
        command = [self._programs / "psql", "-XAt", "-c", statement, self.url(database)]
        return subprocess.run(command, env={}, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False)


@contextmanager
def running() -> Iterator[Postgres]:
    initdb = shutil.which("initdb")
    assert initdb, "these tests need PostgreSQL: put the folder that has `initdb` on PATH"
    programs = Path(initdb).resolve().parent
    # PostgreSQL refuses to run as root.
    user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        os.chown(folder, user or -1, -1)
        place = {"cwd": folder, "env": {}, "user": user, "stdout": subprocess.DEVNULL}
        access = ["--username=tester", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([programs / "initdb", "--no-sync", "-E", "UTF8", *access, "data"], check=True, **place)
        settings = ["-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with subprocess.Popen([programs / "postgres", "-D", "data", *settings], **place) as process:
            try:
                server = Postgres(programs, port)
                eventually("PostgreSQL answers", server.answers)
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)
