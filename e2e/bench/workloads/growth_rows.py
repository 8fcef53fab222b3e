"""The same changes into a table of ten times the rows."""

import math
from dataclasses import replace

from growing import Silver, slowdown
from harness import Result, Settings

ROWS = 100_000_000


def _times(settings: Settings, rows: int) -> tuple[int, list[float]]:
    silver = Silver(replace(settings, folder=settings.folder / str(rows)), rows)
    times = [silver.change() for _ in range(settings.repeats)]
    silver.check()
    return silver.changes, times


def run(settings: Settings) -> Result:
    rows = settings.rows or ROWS
    fewer = math.ceil(rows / 10)
    _, small = _times(settings, fewer)
    changes, large = _times(settings, rows)
    return Result(
        f"{changes:,} into {rows:,} rows", large, {f"Alluvium, {fewer:,} rows": small}, slowdown(small, large)
    )
