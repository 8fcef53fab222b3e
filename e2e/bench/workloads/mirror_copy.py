"""The first copy of a PostgreSQL table, beside a binary COPY that throws its bytes away."""

import os
from statistics import median

import postgres
from harness import Pipeline, Settings, cpu_timed, timed
from results import Race, Result

ROWS = 10_000_000
TARGET = 1 / 1.5


def run(settings: Settings) -> Result:
    rows, ours, theirs, used = settings.rows or ROWS, [], [], []
    with postgres.serving() as server:
        server.load(rows)
        pipeline = Pipeline(settings, server.mirror)
        for _ in range(settings.repeats):
            theirs.append(
                timed(server.client, "psql", "-Xo", os.devnull, "-c", "COPY orders TO STDOUT (FORMAT binary)")
            )
            pipeline.empty_lake()
            used.append(cpu_timed(lambda: ours.append(timed(pipeline.run))))
        server.check(pipeline.table("raw/orders"))
        peer, notes = f"binary COPY, {server.name}", f"Alluvium's own CPU time is {median(used):.1f} s"
        return Result([Race(f"the first copy of {rows:,} rows", ours, peer, theirs, round(TARGET, 2), notes)])
