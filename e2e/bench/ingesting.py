"""The ingest workloads' method: a folder of text files, with types inferred, becomes compressed Parquet.

Our time is a whole process, from an empty lake to a Delta table that is synced to disk. A peer's is one query that
writes one file, in a process that is already warm. All infer from a sample, and we check ours against every record.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import orders
import peers
from harness import Pipeline, Settings, package, progress, timed
from report import megabytes
from results import Race, Result
from tables import check_equal, read

ROWS = 2_000_000
FILES = 20
TARGET = 1


@dataclass(frozen=True)
class Format:
    """The name that both Alluvium and DuckDB know a format by, and how Polars writes and reads it."""

    name: str
    write: Callable[[pl.DataFrame, Path], None]
    scan: Callable[[Path], pl.LazyFrame]


def measure(settings: Settings, kind: Format) -> Result:
    rows = settings.rows or ROWS
    sql = f"CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files('${{landing}}', format => '{kind.name}')"
    pipeline = Pipeline(settings, sql)
    files = pipeline.landing / f"*.{kind.name}"
    duckdb_output, polars_output = settings.folder / "duckdb.parquet", settings.folder / "polars.parquet"

    progress(f"writing {rows:,} rows")
    for number, inserts in enumerate(orders.Orders(rows).initial(math.ceil(rows / FILES))):
        kind.write(inserts, pipeline.landing / f"{number:02}.{kind.name}")

    ours, duckdb_times, polars_times = [], [], []
    for number in range(1, settings.repeats + 1):
        progress(f"load {number} of {settings.repeats}")
        pipeline.empty_lake()
        ours.append(timed(pipeline.run))
        duckdb_times.append(timed(peers.run_duckdb, f"FROM read_{kind.name}({peers.literal(files)})", duckdb_output))
        polars_times.append(timed(lambda: peers.run_polars(kind.scan(files), polars_output)))

    progress("comparing the tables")
    for output in (duckdb_output, polars_output):
        check_equal(_comparable(read(pipeline.table("bronze"))), _comparable([pl.read_parquet(output)]))

    sizes = [file.stat().st_size for file in pipeline.landing.iterdir()]
    what = f"{rows:,} rows in {len(sizes)} files, {megabytes(sum(sizes))}"
    theirs = {"duckdb": duckdb_times, "polars": polars_times}
    return Result([Race(what, ours, package(peer), times, TARGET) for peer, times in theirs.items()])


def _comparable(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The engines differ in the order of JSON's columns, in taking text for a date, and in rescuing values."""
    plain = (batch.drop("_rescued_data", strict=False).cast({"day": pl.String}) for batch in batches)
    return (batch.select(sorted(batch.columns)) for batch in plain)
