"""How much a new process reads from an object store to apply a few changes to a large type 2 table."""

from statistics import median

import merging
import orders
import remote
from harness import Settings, progress
from report import megabytes, seconds
from results import Figure, Result
from tables import check_equal, read

CHANGES = 100
TARGET_MB = 10


def run(settings: Settings) -> Result:
    rows, changes = settings.rows or remote.ROWS, settings.changes or CHANGES
    runs = []
    with remote.loaded(settings, rows, merging.PIPELINE.substitute(scd_type=2)) as pipeline:
        for number in range(1, settings.repeats + 1):
            progress(f"change {number} of {settings.repeats}")
            pipeline.land(pipeline.source.changes(changes))
            runs.append(pipeline.watch(pipeline.run))

        progress("comparing the table with the landed files")
        check_equal(read(pipeline.table("silver")), [orders.history(pipeline.landing)])

    what = f"bytes read for {changes:,} changes into a type 2 table of {rows:,} rows"
    sizes = [run.traffic.read for run in runs]
    notes = f"at most {megabytes(max(sizes))}; took {seconds([run.seconds for run in runs])}"
    return Result(figures=[Figure(what, median(sizes) / 1e6, "MB", TARGET_MB, notes)])
