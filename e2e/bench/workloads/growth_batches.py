"""The thousandth batch of changes against the tenth. Each batch is a run of its own, with whatever upkeep is due."""

from statistics import mean

import merging
from growing import Silver, slowdown
from harness import BenchmarkError, Result, Settings, progress

EARLY = 10
BATCHES = 1000


def run(settings: Settings) -> Result:
    rows, batches = settings.rows or merging.ROWS, settings.batches or BATCHES
    if batches <= EARLY:
        raise BenchmarkError(f"--batches must be more than {EARLY}")
    silver, times = Silver(settings, rows), []
    for number in range(1, batches + settings.repeats):
        times.append(silver.change())
        if number % 100 == 0:
            progress(f"batch {number} took {times[-1]:.3f} s")
    silver.check()

    early, late = times[EARLY - 1 :][: settings.repeats], times[batches - 1 :]
    return Result(
        size=f"batch {batches:,}, of {silver.changes:,} into {rows:,} rows",
        ours=late,
        peers={f"Alluvium, batch {EARLY}": early},
        notes=f"{slowdown(early, late)}; a batch took {mean(times):.3f} s on average, {max(times):.3f} s at most",
    )
