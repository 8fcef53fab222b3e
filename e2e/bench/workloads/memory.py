"""Peak resident memory of a whole process, on a table that takes ten times `--memory` as Arrow. Each step runs once.

The first load fills bronze and a type 1 table. The merge changes rows in every part of that table. The view has more
than half as many groups as the table has rows, so its totals do not fit in memory either.
"""

import time

import polars as pl

import merging
import orders
import refreshing
from harness import Pipeline, Settings, progress
from report import megabytes
from results import Figure, Result
from tables import check_equal, read

LIMIT = "512MB"
ROWS = 45_000_000
TARGET_MB = 1000
TABLES = merging.PIPELINE.substitute(scd_type=1)
QUERY = f"SELECT customer_id, day, {refreshing.TOTALS} FROM silver GROUP BY customer_id, day"


def _peak(pipeline: Pipeline, what: str, notes: str) -> Figure:
    start = time.perf_counter()
    peak = pipeline.run_within(LIMIT)
    notes = f"{notes}; took {time.perf_counter() - start:.1f} s"
    progress(f"{what}: {megabytes(peak)}; {notes}")
    return Figure(f"peak resident memory of {what}, with `--memory {LIMIT}`", peak / 1e6, "MB", TARGET_MB, notes)


def _check(pipeline: Pipeline) -> None:
    progress("comparing the tables with the landed files")
    columns = orders.TELLING_COLUMNS
    check_equal(read(pipeline.table("silver"), columns), orders.current(pipeline.landing, columns))
    silver = pl.concat(orders.current(pipeline.landing, ["customer_id", "day", "cents"]))
    totals = pl.SQLContext(silver=silver).execute(QUERY).cast({"n": pl.Int64})
    check_equal(read(pipeline.table("gold")), [totals.collect()])


def run(settings: Settings) -> Result:
    rows = settings.rows or ROWS
    changes = settings.changes or max(1, rows // 45)
    source, pipeline = orders.Orders(rows), Pipeline(settings, TABLES)
    progress(f"writing {rows:,} rows")
    sample = pl.read_parquet(source.land_initial(pipeline.landing, settings.stock)[0])
    size = megabytes(sample.to_arrow().nbytes / sample.height * rows)

    figures = [_peak(pipeline, "a first load", f"{rows:,} rows, {size} as Arrow")]
    source.land(source.changes(changes), pipeline.landing)
    figures.append(_peak(pipeline, "a merge", f"{changes:,} changes into those rows"))
    pipeline.define(f"{TABLES}\nCREATE MATERIALIZED VIEW gold AS {QUERY};")
    figures.append(_peak(pipeline, "a view's first build", "those rows by customer and day"))
    _check(pipeline)
    return Result(figures=figures)
