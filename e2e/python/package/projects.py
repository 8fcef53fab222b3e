"""A folder with a pipeline in Python, and a server for it."""

import json
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lakes import Lake
from package import SOURCE

IMPORTS = "import dlt; from pyspark.sql.functions import *; from pyspark.sql.types import *"


class Project(Lake):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.environment |= {"ALLUVIUM_PYTHON": sys.executable, "PYTHONPATH": str(SOURCE)}

    def write(self, path: str, text: str) -> Path:
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
        return file

    def python(self, body: str) -> Path:
        """Writes pipeline.py, with the usual imports on its first line."""
        return self.write("pipeline.py", IMPORTS + textwrap.dedent(body))

    def update(self, *flags: str, status: int = 0) -> str:
        """Runs pipeline.py, and gives the warnings and errors."""
        return self.command("run", "pipeline.py", *flags, status=status).stderr

    def rows(self, sql: str) -> list[tuple]:
        return [tuple(row.values()) for row in self.sql(sql)]

    def tables(self, *names: str) -> list[list[tuple]]:
        """The sorted rows of each table or subquery, read by one process."""
        statements = (f"SELECT {index} AS _table, * FROM {name}" for index, name in enumerate(names))
        rows = [tuple(row.values()) for row in self.sql(*statements)]
        return [sorted((row[1:] for row in rows if row[0] == index), key=json.dumps) for index in range(len(names))]

    @contextmanager
    def server(self, *flags: object) -> Iterator[str]:
        """Runs all four services on loopback, and gives the catalog's address. A client finds its token by itself."""
        command = [self.binary, "serve", "--port", "0", *map(str, flags)]
        with subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE) as server:
            try:
                yield dict(server.stdout.readline().decode().split() for _ in range(4))["catalog"]
            finally:
                server.kill()
