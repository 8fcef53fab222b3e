"""From a small file to the end of three hops, in continuous mode, one file at a time.

Our hops are an append, a merge and an aggregate. Spark Structured Streaming has the easier task of three plain appends
to Parquet, with no pause between triggers. The first files warm each engine up, and are not counted.
"""

import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import orders
import spark
import streaming
from commits import Log
from harness import Running, Settings, package, progress
from results import Figure, Race, Result
from tables import check_equal

CHANGES = 100
FILES = 200
SPARK_FILES = 30
WARM_UP = 10
TARGET = 5
SPARK_PROGRAM = Path(spark.__file__).with_name("spark_appends.py")


def _latencies(
    engine: Running, send: Callable[[], tuple[float, int]], has_arrived: Callable[[int, int], bool], files: int
) -> list[float]:
    """`has_arrived` is given the file's number, from 1, and its last sequence number."""
    pauses, latencies = random.Random(orders.SEED), []
    for number in range(1, min(WARM_UP, files) + files + 1):
        # An uneven pause keeps the files out of step with any polling.
        time.sleep(pauses.uniform(0.05, 0.15))
        start, last = send()
        engine.wait_until(partial(has_arrived, number, last))
        latencies.append(time.perf_counter() - start)
    return latencies[-files:]


def _ours(settings: Settings, rows: int, changes: int, files: int) -> list[float]:
    source, pipeline = streaming.loaded(settings, rows)
    gold, send = Log(pipeline.table("gold")), partial(streaming.send, source, changes, pipeline.landing)
    progress(f"sending {files} files")
    with pipeline.continuous() as engine:
        latencies = _latencies(engine, send, lambda _, last: gold.catch_up().newest >= last, files)
    streaming.check(pipeline)
    return latencies


def _sparks(folder: Path, rows: int, changes: int, files: int) -> list[float]:
    source, landing, gold = orders.Orders(rows), folder / "landing", folder / "gold"
    landing.mkdir(parents=True)
    send = partial(streaming.send, source, changes, landing)

    def has_batch(number: int) -> bool:
        return any((gold / "_spark_metadata" / name).exists() for name in (str(number), f"{number}.compact"))

    progress(f"sending {files} files to Spark")
    send()
    with spark.submit(SPARK_PROGRAM, folder) as engine:
        engine.wait_until(partial(has_batch, 0), pause=0.1)
        latencies = _latencies(engine, send, lambda number, _: has_batch(number), files)
    # Had a batch been empty, the later ones would have been taken for the wrong files, and the last would be missing.
    check_equal([pl.read_parquet(landing / "*.parquet")], [pl.read_parquet(gold / "part-*.parquet")])
    return latencies


def run(settings: Settings) -> Result:
    rows, changes, files = settings.rows or streaming.ROWS, settings.changes or CHANGES, settings.batches or FILES
    ours = _ours(settings, rows, changes, files)
    theirs = _sparks(settings.folder / "spark", rows, changes, min(files, SPARK_FILES))

    what = f"a file of {changes:,} changes to {rows:,} rows, over three hops"
    notes = "ours are an append, a merge and an aggregate; Spark's are three appends"
    tail = f"of {len(ours)} files; the slowest of Spark's {len(theirs)} took {max(theirs) * 1000:,.0f} ms"
    return Result(
        [Race(what, ours, f"Structured Streaming, {package('pyspark')}", theirs, TARGET, notes)],
        [Figure("99th percentile of latency", float(np.percentile(ours, 99)) * 1000, "ms", notes=tail)],
    )
