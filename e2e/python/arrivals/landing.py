"""A lake for short runs, whose table `t` reads the folder `landing`."""

import os
import subprocess
import time
from pathlib import Path

from lakes import Lake, Row
from readers import read_with_deltalake

PATIENCE_SECONDS = 20
AWS_OPTIONS = "region => 'us-east-1', awsAccessKey => 'test-key', awsSecretKey => secret('aws', 'key')"


def seeds() -> range:
    """`ARRIVALS_SEEDS=100:120` asks for a longer search."""
    first, end = os.environ.get("ARRIVALS_SEEDS", "0:1").split(":")
    return range(int(first), int(end))


class Landing(Lake):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.environment = {name: value for name, value in self.environment.items() if not name.startswith("AWS_")}
        self.environment["ALLUVIUM_SECRET_AWS_KEY"] = "test-secret"

    def attempt(self, *arguments: str, errors: str = "replace") -> subprocess.CompletedProcess[str]:
        """The command may fail, but neither hang nor panic."""
        done = super().attempt(*arguments, errors=errors)
        assert "panicked" not in done.stderr, done.stderr
        return done

    def refusal(self, statement: str, status: int = 1) -> str:
        return self.command("sql", statement, status=status).stderr

    def put(self, path: str, content: bytes) -> None:
        """The file is dated back, so that no run waits for its writer."""
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        os.utime(file, (time.time() - 3600,) * 2)

    def stream(self, options: str) -> None:
        self.define(f"CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('landing', {options})")

    def load(self, name: str, content: bytes, options: str) -> str:
        """Lands one file and runs. Gives the warnings."""
        self.put(f"landing/{name}", content)
        self.stream(options)
        return self.command("run", "pipeline.sql").stderr

    def rows(self) -> list[Row]:
        """As delta-rs reads them, by their first column. Nothing may have been rescued."""
        rows = read_with_deltalake(self.table("t")).to_pylist()
        assert [rescued for row in rows if (rescued := row.pop("_rescued_data", None))] == []
        return sorted(rows, key=lambda row: next(iter(row.values())))
