"""Pipelines to deploy, and their input."""

import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from cluster.deployment import Deployment
from cluster.rpc import Json
from cluster.waiting import eventually
from lakes import Row

KEYS = 7
BRONZE = """
    CREATE STREAMING TABLE bronze
    AS SELECT * FROM STREAM read_files('landing', format => 'json', schema => 'id BIGINT, k BIGINT');
"""
SILVER_AND_GOLD = """
    CREATE STREAMING TABLE silver;
    APPLY CHANGES INTO silver FROM STREAM(bronze) KEYS (k) SEQUENCE BY id;
    CREATE MATERIALIZED VIEW gold AS SELECT count(*) AS keys, sum(id) AS total FROM silver;
"""
# It gives work to each of the four services.
MEDALLION = BRONZE + SILVER_AND_GOLD


class Pipeline:
    """A folder with SQL and a landing zone. Its tables are in the schema that has its name."""

    def __init__(self, deployment: Deployment, name: str, sql: str = MEDALLION) -> None:
        self.deployment, self.name = deployment, name
        self.folder = deployment.folder / "pipelines" / name
        (self.folder / "landing").mkdir(parents=True)
        self.fed = 0
        self._files = 0
        self.define(sql)

    def define(self, sql: str) -> None:
        (self.folder / "pipeline.sql").write_text(f"USE SCHEMA {self.name};\n{sql}")

    def deploy(self, *flags: str) -> "Pipeline":
        self.deployment.client("deploy", self.folder, *flags)
        return self

    def update(self, *flags: str, status: int = 0) -> str:
        """Runs an update to its end, and gives all that the command printed."""
        done = self.deployment.client("start", self.name, "--wait", *flags, status=status)
        return done.stdout + done.stderr

    def progress(self) -> Json:
        return self.deployment.api.call("WatchUpdate", pipeline=self.name)

    def events(self, kind: str | None = None) -> list[Json]:
        return self.deployment.api.events(self.name, kind)

    def land(self, rows: Iterable[Row], folder: str = "landing") -> None:
        """Writes JSON lines. The file appears whole."""
        partial = self.folder / ".partial"
        partial.write_text("".join(json.dumps(row) + "\n" for row in rows))
        partial.rename(self.folder / folder / f"{self._files:06}.json")
        self._files += 1

    def feed(self, count: int = 10) -> None:
        """Lands the next ids of a gapless range."""
        self.land({"id": number, "k": number % KEYS} for number in range(self.fed, self.fed + count))
        self.fed += count

    @contextmanager
    def steady_input(self) -> Iterator[None]:
        enough = threading.Event()

        def keep_feeding() -> None:
            while not enough.wait(0.2):
                self.feed()

        self.feed()
        feeder = threading.Thread(target=keep_feeding)
        feeder.start()
        try:
            yield
        finally:
            enough.set()
            feeder.join()

    def catch_up(self) -> None:
        """Waits until bronze has as many rows as have been fed by now."""
        fed = self.fed
        eventually(f"bronze has {fed} rows", lambda: (self.deployment.size(f"{self.name}.bronze") or 0) >= fed)

    def check_bronze(self) -> None:
        self.catch_up()
        assert self.deployment.column(f"SELECT id FROM {self.name}.bronze ORDER BY id") == list(range(self.fed))

    def check(self) -> None:
        """No row is lost or repeated, and gold becomes what the input says."""
        self.check_bronze()
        gold, latest = f"{self.name}.gold", list(range(self.fed))[-KEYS:]
        expected = [{"keys": KEYS, "total": sum(latest)}]
        eventually("gold exists", lambda: self.deployment.size(gold))
        eventually("gold is right", lambda: self.deployment.sql(f"SELECT * FROM {gold}") == expected)
        assert self.deployment.column(f"SELECT id FROM {self.name}.silver ORDER BY id") == latest
