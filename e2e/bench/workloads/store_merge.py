"""The merge into a type 1 table, on an object store. The peer opens its table anew, and has the change file on disk."""

from pathlib import Path
from statistics import median, median_high

import polars as pl
from deltalake import DeltaTable

import merging
import remote
import seaweed
from harness import Settings, package, progress
from report import megabytes
from results import Figure, Race, Result
from tables import check_equal, read
from traffic import Traffic

TARGET = 10
PEERS_TABLE = seaweed.url("peer")


def _merge(endpoint: seaweed.Endpoint, change_file: Path) -> None:
    merging.upsert(DeltaTable(PEERS_TABLE, storage_options=endpoint.options()), change_file)


def _costs(ours: list[Traffic], theirs: list[Traffic]) -> list[Figure]:
    def requests(what: str, our_counts: list[int], their_counts: list[int]) -> Figure:
        return Figure(what, median_high(our_counts), "requests", notes=f"the peer {median_high(their_counts):,}")

    def size(what: str, our_sizes: list[int], their_sizes: list[int]) -> Figure:
        return Figure(what, median(our_sizes) / 1e6, "MB", notes=f"the peer {megabytes(median(their_sizes))}")

    return [
        requests("requests of a run", [run.count for run in ours], [run.count for run in theirs]),
        requests("requests in a row", [run.in_a_row for run in ours], [run.in_a_row for run in theirs]),
        size("bytes read", [run.read for run in ours], [run.read for run in theirs]),
        size("bytes written", [run.written for run in ours], [run.written for run in theirs]),
    ]


def run(settings: Settings) -> Result:
    rows, changes = settings.rows or remote.ROWS, settings.changes or merging.CHANGES
    ours, theirs = [], []
    with remote.loaded(settings, rows, merging.PIPELINE.substitute(scd_type=1)) as pipeline:
        direct = pipeline.store.options()
        for inserts in map(pl.read_parquet, sorted(pipeline.landing.iterdir())):
            merging.append(PEERS_TABLE, merging.TYPE_1.rows(inserts), direct)

        for number in range(1, settings.repeats + 1):
            progress(f"change {number} of {settings.repeats}")
            change_file = pipeline.land(pipeline.source.changes(changes))
            ours.append(pipeline.watch(pipeline.run))
            theirs.append(pipeline.watch(_merge, pipeline.proxy.endpoint, change_file))

        progress("comparing the tables")
        check_equal(read(pipeline.table("silver")), read(DeltaTable(PEERS_TABLE, storage_options=direct)))

    what = f"{changes:,} changes into {rows:,} rows"
    race = Race(what, [run.seconds for run in ours], package("deltalake"), [run.seconds for run in theirs], TARGET)
    return Result([race], _costs([run.traffic for run in ours], [run.traffic for run in theirs]))
