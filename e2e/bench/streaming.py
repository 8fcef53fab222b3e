"""The continuous workloads' method: files of changes go through bronze and a merge into a view of totals.

A file's latency is from its renaming until a commit of the view can be seen that holds its events. The view has the
greatest sequence number of each group, so the statistics in the commit tell that. The log is polled every millisecond.
"""

import time
from pathlib import Path

import polars as pl

import merging
import orders
import refreshing
import remote
from harness import Pipeline, Settings, progress
from tables import check_equal, read

ROWS = 1_000_000
TABLES = ("bronze", "silver", "gold")
QUERY = f"SELECT status, {refreshing.TOTALS}, max(seq) AS newest FROM silver GROUP BY status"
PIPELINE = f"{merging.PIPELINE.substitute(scd_type=1)}\nCREATE MATERIALIZED VIEW gold AS {QUERY};"


def loaded(settings: Settings, rows: int, sql: str = PIPELINE) -> tuple[orders.Orders, Pipeline]:
    source, pipeline = orders.Orders(rows), Pipeline(settings, sql)
    progress(f"loading {rows:,} rows")
    source.land_initial(pipeline.landing, settings.stock)
    pipeline.run()
    return source, pipeline


def send(source: orders.Orders, changes: int, landing: Path) -> tuple[float, int]:
    """Lands a file. Returns when, and the sequence number of its last event that leaves a row."""
    events = source.changes(changes)
    last: int = events.filter(pl.col("op") != "D")["seq"][-1]
    draft = orders.write(events, landing / ".draft")
    start = time.perf_counter()
    draft.rename(landing / f"change-{last:012}.parquet")
    return start, last


def check(pipeline: Pipeline | remote.Pipeline) -> None:
    progress("comparing the tables with the landed files")
    silver = pl.concat(orders.current(pipeline.landing))
    check_equal(read(pipeline.table("silver")), [silver])
    check_equal(
        read(pipeline.table("gold")), [pl.SQLContext(silver=silver).execute(QUERY).collect().cast({"n": pl.Int64})]
    )
