"""A continuous pipeline under steady input: whether latency, memory, live files and the log level off.

Files land on a fixed schedule, whether or not the pipeline keeps up. Each figure is the median over the run's last
quarter against that over its second. One that grew steadily from nothing would come to 2.3.

A log checkpoint lists the files that were removed within the retention period. That is cut from 7 days to a tenth of
the run, so that the run outlasts it.
"""

import re
import time
from collections import deque
from dataclasses import dataclass, field
from statistics import median

import numpy as np

import streaming
from commits import Log
from harness import POLL_SECONDS, BenchmarkError, Running, Settings, progress
from report import number
from results import Figure, Result

SECONDS = 1200
CHANGES = 1000
FILES_PER_SECOND = 2
SAMPLES = 400
TARGET = 1.2


@dataclass
class Arrivals:
    """The files that are on their way to the view, and the milliseconds that the others took."""

    gold: Log
    waiting: deque[tuple[float, int]] = field(default_factory=deque)
    latencies: list[float] = field(default_factory=list)

    def all_arrived(self) -> bool:
        newest, now = self.gold.catch_up().newest, time.perf_counter()
        while self.waiting and self.waiting[0][1] <= newest:
            self.latencies.append((now - self.waiting.popleft()[0]) * 1000)
        return not self.waiting

    def watch_until(self, deadline: float) -> None:
        while not self.all_arrived() and time.perf_counter() < deadline:
            time.sleep(POLL_SECONDS)
        time.sleep(max(0, deadline - time.perf_counter()))


@dataclass(frozen=True)
class Sample:
    resident_bytes: int
    live_files: int
    bytes_to_open: int
    stored_bytes: int


def _sample(engine: Running, logs: list[Log]) -> Sample:
    engine.check_alive()
    return Sample(
        resident_bytes=engine.resident_bytes(),
        live_files=sum(log.catch_up().live_files for log in logs),
        bytes_to_open=sum(log.bytes_to_open() for log in logs),
        stored_bytes=sum(log.stored_bytes() for log in logs),
    )


def _trend(what: str, values: list[float], unit: str, target: float | None = TARGET) -> Figure:
    quarters = [median(values[len(values) * part // 4 : len(values) * (part + 1) // 4]) for part in range(4)]
    notes = f"by quarter: {', '.join(map(number, quarters))} {unit}"
    return Figure(f"{what}, last quarter against second", quarters[3] / quarters[1], "x", target, notes)


def _retaining(seconds: int) -> str:
    properties = f"TBLPROPERTIES (delta.deletedFileRetentionDuration = 'interval {seconds} seconds')"
    return re.sub(r"CREATE (STREAMING TABLE|MATERIALIZED VIEW) \w+", rf"\g<0> {properties}", streaming.PIPELINE)


def run(settings: Settings) -> Result:
    rows, changes, seconds = settings.rows or streaming.ROWS, settings.changes or CHANGES, settings.seconds or SECONDS
    files = seconds * FILES_PER_SECOND
    if files < 4:
        raise BenchmarkError("--seconds must be at least 2")
    retention = max(1, seconds // 10)
    source, pipeline = streaming.loaded(settings, rows, _retaining(retention))
    logs = [Log(pipeline.table(name)) for name in streaming.TABLES]
    arrivals, samples = Arrivals(logs[-1]), []

    with pipeline.continuous() as engine:
        arrivals.waiting.append(streaming.send(source, changes, pipeline.landing))
        engine.wait_until(arrivals.all_arrived)
        arrivals.latencies.clear()
        start = time.perf_counter()
        for sent in range(1, files + 1):
            arrivals.waiting.append(streaming.send(source, changes, pipeline.landing))
            arrivals.watch_until(start + sent / FILES_PER_SECOND)
            if sent % max(1, files // SAMPLES) == 0:
                samples.append(_sample(engine, logs))
            if sent % (60 * FILES_PER_SECOND) == 0:
                progress(f"{sent:,} of {files:,} files, {len(arrivals.waiting)} on their way: {samples[-1]}")
        engine.wait_until(arrivals.all_arrived)
    streaming.check(pipeline)

    to_open = [sample.bytes_to_open / 1e3 for sample in samples]
    load = f"{seconds:,} s of {changes:,} changes to {rows:,} rows, {FILES_PER_SECOND} times a second"
    return Result(
        figures=[
            Figure("99th percentile of latency", float(np.percentile(arrivals.latencies, 99)), "ms", notes=load),
            _trend("latency", arrivals.latencies, "ms"),
            _trend("resident memory", [sample.resident_bytes / 1e6 for sample in samples], "MB"),
            _trend("live files", [sample.live_files for sample in samples], "in three tables"),
            _trend(f"log that a reader loads ({retention} s of retention)", to_open, "kB"),
            # It cannot level off within a run: commits are kept for the log's retention period.
            _trend("log on disk (kept for 30 days)", [sample.stored_bytes / 1e6 for sample in samples], "MB", None),
        ]
    )
