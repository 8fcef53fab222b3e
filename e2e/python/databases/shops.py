"""A lake beside a database."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from databases.servers import PASSWORD, Database, Server
from lakes import Lake
from readers import comparable, read_with_deltalake

MIRROR = "CREATE MIRROR raw FROM CONNECTION shop;"


def same_rows(found: list[dict], expected: list[dict]) -> None:
    """Compares every cell. A column that is not expected must be NULL, as after it was dropped."""
    names = sorted({name for row in found + expected for name in row})

    def texts(rows: list[dict]) -> list[str]:
        return sorted(repr([(name, row[name]) for name in names if row.get(name) is not None]) for row in rows)

    assert texts(found) == texts(expected)
    assert not found or set(expected[0]) <= set(found[0])


class Shop(Lake):
    def __init__(self, folder: Path, server: Server) -> None:
        super().__init__(folder)
        self.server, self.db = server, Database(server)
        self.environment["ALLUVIUM_SECRET_DB_PASSWORD"] = PASSWORD

    def connect(self, pipeline: str = MIRROR, **options: object) -> None:
        self.define(f"{self.db.connection(**options)}\n{pipeline}")

    def read(self, table: str, version: int | None = None) -> pa.Table:
        return read_with_deltalake(self.table(table.replace(".", "/")), version=version)

    def rows(self, table: str) -> list[dict]:
        return self.read(table).to_pylist()

    def values(self, query: str) -> list[tuple]:
        return [tuple(row.values()) for row in self.sql(query)]

    def mirrors(self, *tables: str) -> None:
        """Runs the pipeline, and compares these tables with the database's."""
        self.run()
        for table in tables:
            same_rows(self.rows(f"raw.{table}"), self.db.rows(table))

    def same_tables(self, a: str, b: str) -> None:
        assert comparable(self.read(a)) == comparable(self.read(b))

    def fails(self, command: str = "run", *flags: str) -> str:
        done = self.attempt(command, "pipeline.sql", *flags)
        assert done.returncode in (1, 2), done.stdout + done.stderr
        assert PASSWORD not in done.stdout + done.stderr
        return done.stdout + done.stderr

    def launch(self, *flags: str) -> subprocess.Popen:
        with (self.folder / "output").open("a") as output:
            place = {"cwd": self.folder, "env": self.environment | {"ALLUVIUM_PORT": "0"}}
            return subprocess.Popen([self.binary, "run", "pipeline.sql", *flags], **place, stdout=output, stderr=output)

    @contextmanager
    def running(self, *flags: str) -> Iterator[subprocess.Popen]:
        """A run that is killed at the end."""
        with self.launch(*flags) as process:
            try:
                yield process
            finally:
                process.kill()
