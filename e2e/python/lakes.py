"""Alluvium as its users meet it: the command line, and a server with a Flight SQL client."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from adbc_driver_flightsql import dbapi

# Only so that a hang fails its test.
PATIENCE_SECONDS = 600
NO_RETENTION_CHECK = "SET spark.databricks.delta.retentionDurationCheck.enabled = false"

Row = dict[str, Any]


class Lake:
    """A folder with a pipeline, the files that land for it, and its storage."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.storage = folder / "lake"
        self.binary = Path(os.environ["ALLUVIUM"]).resolve()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ALLUVIUM_")}
        self.environment = inherited | {"ALLUVIUM_STORAGE": str(self.storage)}

    def table(self, name: str) -> Path:
        return self.storage / "tables" / name

    def define(self, pipeline: str) -> None:
        (self.folder / "pipeline.sql").write_text(pipeline)

    def land(self, path: str, rows: Iterable[Row]) -> None:
        """Writes JSON lines. The file appears whole."""
        file, partial = self.folder / path, self.folder / ".partial"
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text("".join(json.dumps(row) + "\n" for row in rows))
        partial.rename(file)

    def attempt(self, *arguments: str, errors: str = "strict") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.binary, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors=errors,
            timeout=PATIENCE_SECONDS,
            check=False,
        )

    def command(self, *arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        done = self.attempt(*arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def run(self, *flags: str) -> None:
        self.command("run", "pipeline.sql", *flags)

    def sql(self, *statements: str) -> list[Row]:
        """The rows of all the statements, which run in one process."""
        printed = self.command("sql", "--format", "json", ";\n".join(statements)).stdout
        return [json.loads(line) for line in printed.splitlines()]

    @contextmanager
    def serve(self, service: str = "transform", *access: str) -> Iterator[str]:
        """Runs all four services on free loopback ports, by default with no tokens, and gives one's Flight address."""
        command = [self.binary, "serve", "--port", "0", *(access or ["--allow-unauthenticated"])]
        with subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE) as server:
            try:
                addresses = dict(server.stdout.readline().decode().split() for _ in range(4))
                yield addresses[service].replace("http://", "grpc://")
            finally:
                server.terminate()


def connect(address: str) -> dbapi.Connection:
    return dbapi.connect(address, autocommit=True)


def query(connection: dbapi.Connection, sql: str, *parameters: object) -> pa.Table:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return cursor.fetch_arrow_table()
