"""The same changes into a table of ten times the rows."""

import math
from dataclasses import replace

import orders
from growing import Silver, slowdown
from harness import Settings
from results import Result

ROWS = 100_000_000
TARGET = 3


def _times(settings: Settings, rows: int) -> tuple[int, list[float]]:
    silver = Silver(replace(settings, folder=settings.folder / str(rows)), rows)
    times = [silver.change() for _ in range(settings.repeats)]
    silver.check(orders.TELLING_COLUMNS)
    return silver.changes, times


def run(settings: Settings) -> Result:
    rows = settings.rows or ROWS
    fewer = math.ceil(rows / 10)
    _, small = _times(settings, fewer)
    changes, large = _times(settings, rows)
    what = f"time of {changes:,} changes into {rows:,} rows, against {fewer:,} rows"
    return Result(figures=[slowdown(what, small, large, TARGET)])
