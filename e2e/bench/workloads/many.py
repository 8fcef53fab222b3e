"""What sheer numbers cost when there is little to do: known files, tables, and a continuous pipeline at rest.

The tables form a binary tree. Its root reads the files, its leaves are views, and those between are streams.
"""

import time
from dataclasses import replace
from statistics import median

import polars as pl

from commits import Log
from harness import BenchmarkError, Pipeline, Settings, progress, timed
from report import megabytes, spread
from results import Figure, Result
from tables import check_equal, read

FILES = 100_000
TABLES = 200
FEW_TABLES = 3
# Long enough to take in every periodic check but the hourly ones.
IDLE_SECONDS = 65
IDLE_TARGET = 2
ROOT = "CREATE STREAMING TABLE t1 AS SELECT id FROM STREAM read_files('${landing}', format => 'json');"


class Tree:
    """A pipeline whose files each hold one row, with the next id."""

    def __init__(self, settings: Settings, name: str, tables: int) -> None:
        self._streams, self._views = range(1, max(1, tables // 2) + 1), range(max(1, tables // 2) + 1, tables + 1)
        streams = [f"CREATE STREAMING TABLE t{n} AS SELECT id FROM STREAM(t{n // 2});" for n in self._streams[1:]]
        views = [
            f"CREATE MATERIALIZED VIEW t{n} AS SELECT count(*) AS n, max(id) AS newest FROM t{n // 2};"
            for n in self._views
        ]
        self.pipeline = Pipeline(replace(settings, folder=settings.folder / name), "\n".join([ROOT, *streams, *views]))
        self._logs = [Log(self.pipeline.table(f"t{n}")) for n in self._views]
        self._files = 0

    def land(self) -> None:
        draft = self.pipeline.landing / ".draft"
        draft.write_text(f'{{"id": {self._files}}}\n')
        draft.rename(draft.with_name(f"{self._files:06}.json"))
        self._files += 1

    def has_caught_up(self) -> bool:
        return all(log.catch_up().newest == self._files - 1 for log in self._logs)

    def check(self) -> None:
        ids = pl.select(id=pl.int_range(self._files))
        totals = pl.DataFrame({"n": [self._files], "newest": [self._files - 1]})
        for number in [*self._streams, *self._views]:
            rows = (batch.cast(pl.Int64) for batch in read(self.pipeline.table(f"t{number}")))
            check_equal(rows, [ids if number in self._streams else totals])


def _time(what: str, times: list[float]) -> Figure:
    return Figure(f"time of {what}", median(times), "s", notes=spread(times))


def _known_files(settings: Settings, files: int) -> Figure:
    progress(f"loading {files:,} files")
    tree = Tree(settings, "files", tables=1)
    for _ in range(files):
        tree.land()
    tree.pipeline.run()
    times = [timed(tree.pipeline.run) for _ in range(settings.repeats)]
    tree.check()
    return _time(f"a run with nothing new, over {files:,} known files", times)


def _runs(tree: Tree, tables: int, repeats: int) -> list[Figure]:
    first, again, nothing = [], [], []
    for number in range(1, repeats + 1):
        progress(f"{tables} tables, {number} of {repeats}")
        tree.pipeline.empty_lake()
        tree.land()
        first.append(timed(tree.pipeline.run))
        tree.land()
        again.append(timed(tree.pipeline.run))
        nothing.append(timed(tree.pipeline.run))
    return [
        _time(f"a first run of {tables} tables", first),
        _time(f"a run that changes all {tables} tables", again),
        _time(f"a run of {tables} tables with nothing new", nothing),
    ]


def _idle(tree: Tree, tables: int, seconds: int) -> Figure:
    """A file before the rest shows that start-up is over, and one after it that the pipeline was still awake."""
    progress(f"{tables} tables at rest")
    tree.land()
    with tree.pipeline.continuous() as engine:
        engine.wait_until(tree.has_caught_up, pause=0.1)
        time.sleep(1)
        before = engine.cpu_seconds()
        time.sleep(seconds)
        engine.check_alive()
        share, resident = (engine.cpu_seconds() - before) / seconds, engine.resident_bytes()
        tree.land()
        engine.wait_until(tree.has_caught_up, pause=0.1)
    tree.check()
    what = f"share of a core that an idle continuous pipeline of {tables} tables takes"
    return Figure(what, share * 100, "%", IDLE_TARGET, f"over {seconds} s; {megabytes(resident)} resident")


def run(settings: Settings) -> Result:
    tables, seconds = settings.tables or TABLES, settings.seconds or IDLE_SECONDS
    if tables <= FEW_TABLES:
        raise BenchmarkError(f"--tables must be more than {FEW_TABLES}")
    small, large = Tree(settings, "small", FEW_TABLES), Tree(settings, "large", tables)
    return Result(
        figures=[
            _known_files(settings, settings.rows or FILES),
            *_runs(large, tables, settings.repeats),
            _idle(small, FEW_TABLES, seconds),
            _idle(large, tables, seconds),
        ]
    )
