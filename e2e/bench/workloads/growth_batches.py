"""The thousandth batch of changes against the tenth. Each batch is a run of its own, with whatever upkeep is due.

Then what those batches cost other engines: a full scan of the table, against one of a copy that we write in one go.
Deleted rows gather and are purged in cycles, so the scans are also timed at a few earlier batches, to find the worst.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import polars as pl

import merging
import orders
from growing import Silver, slowdown
from harness import BenchmarkError, Pipeline, Settings, package, progress, timed
from results import Figure, Result
from tables import check_equal, read, scan

EARLY = 10
# Each time is the median of the batches up to that one, since some of them bring a round of upkeep.
WINDOW = 7
BATCHES = 1000
TARGET = 2
READERS_TARGET = 1.5
SCANS = 5
SHARE_BETWEEN_SCANS = 0.05
READERS: dict[str, Callable[[Path], int]] = {
    "deltalake": lambda table: sum(batch.num_rows for batch in scan(table)),
    "polars": lambda table: pl.scan_delta(table).collect().height,
}


def _readers(pipeline: Pipeline, batches: int, repeats: int) -> list[Figure]:
    progress("scanning the table and a fresh copy")
    pipeline.sql(f"CREATE TABLE fresh_{batches} AS SELECT * FROM silver")
    aged, fresh = pipeline.table("silver"), pipeline.table(f"fresh_{batches}")
    check_equal([pl.scan_delta(aged).collect()], read(fresh))

    figures = []
    for name, reader in READERS.items():
        if reader(aged) != reader(fresh):
            raise BenchmarkError(f"{name} finds another number of rows in the table than in its copy")
        fresh_times, aged_times = [], []
        for _ in range(repeats):
            fresh_times.append(timed(reader, fresh))
            aged_times.append(timed(reader, aged))
        what = f"time of a full scan by {package(name)} after {batches:,} batches, against a fresh copy"
        figures.append(slowdown(what, fresh_times, aged_times, READERS_TARGET))
    shutil.rmtree(fresh)
    return figures


def _worst(figures: tuple[Figure, ...], batches: list[int]) -> Figure:
    ratios = ", ".join(f"{figure.value:.2f}x" for figure in figures)
    what = f"the same, at the worst of batches {', '.join(map(str, batches))}"
    return Figure(what, max(figure.value for figure in figures), "x", notes=ratios)


def run(settings: Settings) -> Result:
    rows, batches = settings.rows or merging.ROWS, settings.batches or BATCHES
    if batches <= EARLY:
        raise BenchmarkError(f"--batches must be more than {EARLY}")
    scanned = sorted({round(batches * (1 - back * SHARE_BETWEEN_SCANS)) for back in range(SCANS)})
    silver, times, scans = Silver(settings, rows), [], []
    for number in range(1, batches + 1):
        times.append(silver.change())
        if number in scanned:
            scans.append(_readers(silver.pipeline, number, settings.repeats))
        if number % 100 == 0:
            progress(f"batch {number} took {times[-1]:.3f} s")
    silver.check(orders.COLUMNS)

    early, late = times[EARLY - WINDOW : EARLY], times[-WINDOW:]
    what = f"time of batch {batches:,} against batch {EARLY}, each of {silver.changes:,} changes into {rows:,} rows"
    return Result(
        figures=[
            slowdown(what, early, late, TARGET),
            Figure("mean time of a batch, with upkeep", mean(times) * 1000, "ms", notes=f"at most {max(times):.3f} s"),
            *(figure for own in zip(*scans, strict=True) for figure in (own[-1], _worst(own, scanned))),
        ]
    )
