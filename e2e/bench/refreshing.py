"""The view workloads' method: Alluvium takes a landed file through to a view, and the peers compute the query anew.

Our time is a whole process, with every table on the way. A peer's is one query over Parquet files that already hold
the current rows, in a process that is already warm. The first load is not timed.
"""

from collections.abc import Callable
from pathlib import Path

import polars as pl

import peers
from harness import Pipeline, Settings, package, progress, timed
from results import Race, Result
from tables import check_equal, read

ROWS = 30_000_000
CHANGES = 10_000
TOTALS = "count(*) AS n, CAST(sum(cents) AS BIGINT) AS cents"


def measure(
    settings: Settings,
    pipeline: Pipeline,
    query: str,
    inputs: dict[str, Path],
    change: Callable[[], object],
    what: str,
    target: float,
) -> Result:
    """The pipeline's view `gold` is `query`. `inputs` are the peers' folders, by the names that it reads.

    The target is a speed-up over DuckDB.
    """
    duckdb_output, polars_output = settings.folder / "duckdb.parquet", settings.folder / "polars.parquet"
    files = {name: folder / "*.parquet" for name, folder in inputs.items()}
    ctes = ", ".join(f"{name} AS (FROM read_parquet({peers.literal(glob)}))" for name, glob in files.items())

    def with_polars() -> None:
        frames = pl.SQLContext({name: pl.scan_parquet(glob) for name, glob in files.items()})
        peers.run_polars(frames.execute(query, eager=False), polars_output)

    pipeline.run()
    ours, duckdb_times, polars_times = [], [], []
    for number in range(1, settings.repeats + 1):
        progress(f"change {number} of {settings.repeats}")
        change()
        ours.append(timed(pipeline.run))
        duckdb_times.append(timed(peers.run_duckdb, f"WITH {ctes} {query}", duckdb_output))
        polars_times.append(timed(with_polars))
        for output in (duckdb_output, polars_output):
            check_equal(read(pipeline.table("gold")), [pl.read_parquet(output).cast({"n": pl.Int64})])

    return Result(
        [Race(what, ours, package("duckdb"), duckdb_times, target), Race(what, ours, package("polars"), polars_times)]
    )
