"""The store workloads' method: the landing folder and the lake are in SeaweedFS, behind the proxy.

What is measured goes through the proxy. Landing files and checking tables go straight to the store.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from deltalake import DeltaTable

import proxy
import seaweed
from harness import Running, Settings, call, progress, started, timed
from orders import Orders
from traffic import Traffic

ROWS = 5_000_000


@dataclass(frozen=True)
class Run:
    seconds: float
    traffic: Traffic


class Pipeline:
    """A pipeline over orders, run with default settings. `landing` keeps a copy on disk of each landed file."""

    def __init__(self, settings: Settings, front: proxy.Proxy, rows: int, sql: str) -> None:
        self.proxy = front
        self.store = front.store
        self.source = Orders(rows)
        self.landing = settings.folder / "landing"
        self._settings = settings
        self._source = settings.folder / "pipeline.sql"
        self._environment = {"HOME": str(settings.folder), **front.endpoint.options()}
        self.landing.mkdir()
        self._source.write_text(sql)

    def load(self) -> None:
        for file in self.source.land_initial(self.landing, self._settings.stock):
            self._upload(file)
        self.run()

    def land(self, events: pl.DataFrame) -> Path:
        """Returns the copy on disk."""
        file = self.source.land(events, self.landing)
        self._upload(file)
        return file

    def table(self, name: str) -> DeltaTable:
        return DeltaTable(seaweed.url(table_key(name)), storage_options=self.store.options())

    def run(self) -> None:
        call("`alluvium run`", self._command(), self._settings.folder, self._environment)

    def continuous(self) -> AbstractContextManager[Running]:
        return started("`alluvium run`", [*self._command(), "--continuous"], self._settings.folder, self._environment)

    def watch(self, action: Callable[..., object], *arguments: object) -> Run:
        """Times an action, and takes all the requests of that time for its own."""
        start = time.perf_counter()
        seconds = timed(action, *arguments)
        return Run(seconds, self.proxy.begun(start, time.perf_counter()))

    def _upload(self, file: Path) -> None:
        self.store.put(landed_key(file), file.read_bytes())

    def _command(self) -> list[str | Path]:
        places = ["--storage", seaweed.url("lake"), "--set", f"landing={seaweed.url('landing')}"]
        return [self._settings.binary, "run", self._source, *places]


def landed_key(file: Path) -> str:
    return f"landing/{file.name}"


def table_key(name: str) -> str:
    return f"lake/tables/{name}"


@contextmanager
def loaded(settings: Settings, rows: int, sql: str) -> Iterator[Pipeline]:
    """A pipeline after its first load, in a store of its own."""
    with seaweed.serving(settings.folder / "store") as store, proxy.before(store) as front:
        pipeline = Pipeline(settings, front, rows, sql)
        progress(f"loading {rows:,} rows")
        pipeline.load()
        yield pipeline
