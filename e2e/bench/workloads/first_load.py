"""The first load of a type 1 table, beside DuckDB keeping each key's last row and sorting by the key."""

from dataclasses import replace

import polars as pl

import merging
import orders
import peers
from harness import Pipeline, Settings, cpu_timed, package
from results import Race, Result
from tables import check_equal, read

ROWS = 5_000_000


def measure(settings: Settings, kind: str) -> Race:
    rows, pipeline = settings.rows or ROWS, Pipeline(replace(settings, folder=settings.folder / kind), merging.BRONZE)
    orders.Orders(rows, uuid_keys=kind == "UUID").land_initial(pipeline.landing, settings.stock)
    output, columns = settings.folder / "duckdb.parquet", ", ".join(orders.COLUMNS)
    files = peers.literal(pipeline.landing / "*.parquet")
    latest = f"FROM {files} QUALIFY row_number() OVER (PARTITION BY id ORDER BY seq DESC) = 1"
    ours, theirs = [], []
    for _ in range(settings.repeats):
        pipeline.empty_lake()
        pipeline.define(merging.BRONZE)
        pipeline.run()
        pipeline.define(merging.PIPELINE.substitute(scd_type=1))
        ours.append(cpu_timed(pipeline.run))
        theirs.append(
            cpu_timed(peers.run_duckdb, f"SELECT {columns} FROM ({latest}) WHERE op <> 'D' ORDER BY id", output)
        )
    check_equal(read(pipeline.table("silver")), [pl.read_parquet(output)])
    return Race(f"{rows:,} rows with {kind} keys", ours, package("duckdb"), theirs, 1, "CPU time")


def run(settings: Settings) -> Result:
    return Result([measure(settings, kind) for kind in ("integer", "UUID")])
