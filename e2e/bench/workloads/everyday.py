"""Everyday views under a small change: beside DuckDB, and against the same view over a tenth of the rows."""

from collections import defaultdict
from dataclasses import replace
from statistics import median

import polars as pl

import merging
import orders
from comparing import Times, refresh
from harness import Pipeline, Settings, package, progress
from results import Figure, Race, Result

ROWS = 5_000_000
CHANGES = 1000
GROWTH_TARGET = 2
PIPELINE = f"""
{merging.PIPELINE.substitute(scd_type=1)}
CREATE STREAMING TABLE customers AS SELECT * FROM STREAM read_files('customers', format => 'parquet');
"""
QUERIES = {
    "filtered": "SELECT id, customer_id, cents FROM silver WHERE status <> 'returned'",
    "joined": "SELECT id, cents, country FROM silver JOIN customers USING (customer_id)",
    "distinct_count": "SELECT day, count(DISTINCT customer_id) AS n, sum(cents) AS cents FROM silver GROUP BY day",
    "deviation": "SELECT status, stddev(weight) AS spread FROM silver GROUP BY status",
    "extremes": "SELECT customer_id, min(day) AS since, max(cents) AS most FROM silver GROUP BY customer_id",
    "latest_row": "SELECT id, seq, cents FROM bronze QUALIFY row_number() OVER (PARTITION BY id ORDER BY seq DESC) = 1",
    "running_sum": "SELECT seq, sum(cents) OVER (PARTITION BY status ORDER BY seq) AS total FROM bronze",
    "previous_row": "SELECT seq, lag(cents) OVER (PARTITION BY customer_id ORDER BY seq) AS earlier FROM bronze",
    "newest": "SELECT op, count(*) AS n FROM bronze WHERE seq > (SELECT max(seq) FROM bronze) - 5000 GROUP BY op",
}


def measure(settings: Settings, rows: int, changes: int) -> dict[str, Times]:
    folder = settings.folder / str(rows)
    source, pipeline = orders.Orders(rows), Pipeline(replace(settings, folder=folder), PIPELINE)
    inputs = {name: folder / name / "all.parquet" for name in ("silver", "customers")}
    for file in inputs.values():
        file.parent.mkdir()
    inputs["bronze"] = pipeline.landing / "*.parquet"
    source.land_initial(pipeline.landing, settings.stock)
    ids = pl.int_range(orders.CUSTOMERS)
    orders.write(pl.select(customer_id=ids, country=pl.format("country {}", ids % 20)), inputs["customers"])
    pipeline.run()
    for name, query in QUERIES.items():
        pipeline.run_only(f"CREATE MATERIALIZED VIEW {name} AS {query}")

    times: dict[str, Times] = defaultdict(Times)
    for number in range(1, settings.repeats + 1):
        progress(f"{rows:,} rows, change {number} of {settings.repeats}")
        source.land(source.changes(changes), pipeline.landing)
        columns = ["id", "customer_id", "cents", "status", "weight", "day"]
        orders.write(pl.concat(orders.current(pipeline.landing, columns)), inputs["silver"])
        pipeline.run()
        for name, query in QUERIES.items():
            refresh(pipeline, name, query, inputs, times[name])
    return times


def run(settings: Settings) -> Result:
    rows, changes = settings.rows or ROWS, settings.changes or CHANGES
    small, large = measure(settings, rows // 10, changes), measure(settings, rows, changes)
    growth = {name: median(large[name].ours) / median(small[name].ours) for name in QUERIES}
    what = f"{changes:,} changes to {rows:,} rows"
    races = [
        Race(
            f"{name}: {what}",
            own.ours,
            package("duckdb"),
            own.theirs,
            2,
            f"CPU time; {growth[name]:.1f}x that at a tenth of the rows",
        )
        for name, own in large.items()
    ]
    worst = max(growth, key=growth.__getitem__)
    return Result(
        races, [Figure("CPU time against a tenth of the rows, at the worst", growth[worst], "x", GROWTH_TARGET, worst)]
    )
