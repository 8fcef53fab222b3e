"""From a commit in PostgreSQL to a view over its mirror, in continuous mode, one transaction at a time."""

import random
import time
from functools import partial
from statistics import median

import numpy as np

import postgres
from commits import Log
from harness import Pipeline, Settings
from results import Figure, Result

ROWS = 1_000_000
CHANGES = 100
TRANSACTIONS = 200
WARM_UP = 10
TARGET_MS = 250
GOLD = (
    "CREATE MATERIALIZED VIEW gold AS SELECT status, sum(price) AS total, max(seq) AS newest FROM raw.orders GROUP BY 1"
)


def run(settings: Settings) -> Result:
    rows, changes, count = settings.rows or ROWS, settings.changes or CHANGES, settings.batches or TRANSACTIONS
    draw, latencies = random.Random(1), []
    with postgres.serving() as server:
        server.load(rows)
        pipeline = Pipeline(settings, server.mirror + GOLD)
        pipeline.run()
        gold = Log(pipeline.table("gold"))
        with pipeline.continuous() as engine:
            for seq in range(rows + 1, rows + 1 + WARM_UP + count):
                # An uneven pause keeps the transactions out of step with any polling.
                time.sleep(draw.uniform(0.05, 0.15))
                keys = ", ".join(str(draw.randint(1, rows)) for _ in range(changes))
                server.sql(f"BEGIN; UPDATE orders SET seq = {seq}, price = price + 1 WHERE id IN ({keys})")
                start = time.perf_counter()
                server.sql("COMMIT")
                engine.wait_until(partial(lambda seq: gold.catch_up().newest >= seq, seq))
                latencies.append((time.perf_counter() - start) * 1000)
        server.check(pipeline.table("raw/orders"))
    what = f"median time from a commit of {changes:,} changes to {rows:,} rows until gold has it"
    notes = f"of {count} commits; the 99th percentile is {np.percentile(latencies[WARM_UP:], 99):.0f} ms"
    return Result(figures=[Figure(what, median(latencies[WARM_UP:]), "ms", TARGET_MS, notes)])
