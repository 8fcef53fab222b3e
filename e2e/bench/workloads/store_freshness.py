"""What one small file costs a continuous pipeline on an object store: over three hops, and from bronze into 16 tables.

A batch lasts from the first request for the landed file to the answer to its last commit, so the wait for the listing
that finds the file is left out. Every request that begins in that time counts. The first files are a warm-up.
"""

import random
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

import polars as pl

import commits
import merging
import orders
import remote
import streaming
from harness import BenchmarkError, Settings, progress
from report import spread
from results import Figure, Result
from tables import check_equal, read
from traffic import counted

CHANGES = 100
FILES = 30
WARM_UP = 3
REQUESTS_TARGET = 20
IN_A_ROW_TARGET = 12

BRANCHES = [f"branch_{number}" for number in range(16)]
BRANCHES_TARGET = 16
BRANCH_QUERY = f"SELECT id, cents, seq AS newest FROM {{}} WHERE id % {len(BRANCHES)} = {{}}"
FAN_OUT = merging.BRONZE + "".join(
    f"CREATE STREAMING TABLE {name} AS {BRANCH_QUERY.format('STREAM(bronze)', number)};\n"
    for number, name in enumerate(BRANCHES)
)


class _Arrival:
    """Lands a file, and follows it to the tables by the commits that pass the proxy."""

    def __init__(self, pipeline: remote.Pipeline, events: pl.DataFrame, tables: Sequence[str]) -> None:
        self._pipeline = pipeline
        self._first_seq: int = events["seq"][0]
        self._waiting = {remote.table_key(name) for name in tables}
        self._seen = len(pipeline.proxy.requests)
        self._key = remote.landed_key(pipeline.land(events))
        self._end = 0.0

    def is_done(self) -> bool:
        for request in self._pipeline.proxy.requests[self._seen :]:
            self._seen += 1
            commit = re.fullmatch(r"(.+)/_delta_log/\d+\.json", request.key)
            if not (commit and commit[1] in self._waiting and (request.verb, request.status) == ("PUT", 200)):
                continue
            # A commit of upkeep holds none of the file's events.
            if commits.newest(self._pipeline.store.get(request.key)) >= self._first_seq:
                self._waiting.remove(commit[1])
                self._end = max(self._end, request.end)
        return not self._waiting

    def batch(self) -> remote.Run:
        start = min(request.start for request in self._pipeline.proxy.requests if request.key == self._key)
        return remote.Run(self._end - start, self._pipeline.proxy.begun(start, self._end))


def _batches(
    pipeline: remote.Pipeline, events: Callable[[], pl.DataFrame], tables: Sequence[str], files: int
) -> list[remote.Run]:
    pauses, arrivals = random.Random(orders.SEED), []
    progress(f"sending {files} files")
    with pipeline.continuous() as engine:
        for _ in range(WARM_UP + files):
            arrivals.append(_Arrival(pipeline, events(), tables))
            # The proxy keeps the times, and frequent looks would only hold it up.
            engine.wait_until(arrivals[-1].is_done, pause=0.05)
            # The requests under way end, and the files stay out of step with the listings.
            time.sleep(pauses.uniform(0.3, 0.8))
    return [arrival.batch() for arrival in arrivals[WARM_UP:]]


def _time(what: str, batches: list[remote.Run]) -> Figure:
    times = [batch.seconds for batch in batches]
    return Figure(what, median(times), "s", notes=spread(times))


def _three_hops(settings: Settings, rows: int, changes: int, files: int) -> list[Figure]:
    with remote.loaded(settings, rows, streaming.PIPELINE) as pipeline:
        batches = _batches(pipeline, lambda: pipeline.source.changes(changes), ["gold"], files)
        streaming.check(pipeline)
    return [
        _time(f"time of a file of {changes:,} changes to {rows:,} rows, over three hops", batches),
        counted("requests over three hops", [batch.traffic.count for batch in batches], REQUESTS_TARGET),
        counted("requests in a row over three hops", [batch.traffic.in_a_row for batch in batches], IN_A_ROW_TARGET),
    ]


def _fan_out(settings: Settings, rows: int, appends: int, files: int) -> list[Figure]:
    with remote.loaded(settings, rows, FAN_OUT) as pipeline:
        batches = _batches(pipeline, lambda: pipeline.source.appends(appends), BRANCHES, files)
        progress("comparing the tables with the landed files")
        landed = pl.SQLContext(landed=pl.read_parquet(pipeline.landing / "*.parquet"))
        for number, name in enumerate(BRANCHES):
            check_equal(read(pipeline.table(name)), [landed.execute(BRANCH_QUERY.format("landed", number)).collect()])
    into = f"from bronze into {len(BRANCHES)} tables"
    return [
        _time(f"time of a file of {appends:,} rows, {into}", batches),
        counted(f"requests in a row {into}", [batch.traffic.in_a_row for batch in batches], BRANCHES_TARGET),
    ]


def run(settings: Settings) -> Result:
    rows, changes, files = settings.rows or streaming.ROWS, settings.changes or CHANGES, settings.batches or FILES
    if min(rows, changes) < len(BRANCHES):
        raise BenchmarkError(f"--rows and --changes must be at least {len(BRANCHES)}, so that each table gets a row")
    hops = _three_hops(replace(settings, folder=settings.folder / "hops"), rows, changes, files)
    fan_out = _fan_out(replace(settings, folder=settings.folder / "fan-out"), rows, changes, files)
    return Result(figures=hops + fan_out)
