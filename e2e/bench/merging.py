"""The merge workloads' method: the same change files go through Alluvium and through each peer's MERGE.

Our time is a whole process, which writes bronze as well as silver and syncs both to disk. The peer's is its work on
silver alone, in a process that is already warm. A change file holds each key once and is newer than all before it,
so the peer needs neither to remove duplicates nor to remember deletes. The first load is not timed.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from string import Template

import polars as pl
from deltalake import DeltaTable, WriterProperties, write_deltalake

import orders
from harness import Pipeline, Settings, package, progress, timed
from report import megabytes
from results import Figure, Race, Result
from tables import WriteMeter, check_equal, read

ROWS = 10_000_000
CHANGES = 10_000
BYTES_TARGET = 5
ZSTD_1 = WriterProperties(compression="ZSTD", compression_level=1)

BRONZE = "CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files('${landing}', format => 'parquet');\n"
PIPELINE = Template(f"""
{BRONZE.replace("$", "$$")}
CREATE STREAMING TABLE silver;
APPLY CHANGES INTO silver FROM STREAM(bronze)
KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq
COLUMNS id, seq, customer_id, cents, status, email, note, weight, day
STORED AS SCD TYPE $scd_type;
""")


@dataclass(frozen=True)
class Target:
    """A kind of silver table, and how the peer turns inserts into its rows and applies a change file to it."""

    scd_type: int
    rows: Callable[[pl.DataFrame], pl.DataFrame]
    merge: Callable[[Path, Path], None]


@dataclass(frozen=True)
class Peer:
    """An engine that applies a change file to its own copy of the loaded table, which `prepare` sees first."""

    name: str
    merge: Callable[[Path, Path], None]
    target: float | None = None
    prepare: Callable[[Path], None] = lambda table: None


def append(table: str | Path | DeltaTable, rows: pl.DataFrame, options: dict[str, str] | None = None) -> None:
    write_deltalake(table, rows.to_arrow(), mode="append", writer_properties=ZSTD_1, storage_options=options)


def upsert(table: DeltaTable, change_file: Path) -> None:
    changes = pl.read_parquet(change_file).to_arrow()
    (
        table.merge(changes, "t.id = s.id", source_alias="s", target_alias="t", writer_properties=ZSTD_1)
        .when_matched_delete("s.op = 'D' AND s.seq > t.seq")
        .when_matched_update_all("s.seq > t.seq", except_cols=["op"])
        .when_not_matched_insert_all("s.op <> 'D'", except_cols=["op"])
        .execute()
    )


TYPE_1 = Target(
    scd_type=1, rows=lambda inserts: inserts.drop("op"), merge=lambda table, file: upsert(DeltaTable(table), file)
)


def measure(
    settings: Settings, target: Target, speed_up: float, *, uuid_keys: bool = False, others: Sequence[Peer] = ()
) -> Result:
    """`speed_up` is the one to reach over delta-rs."""
    rows, changes = settings.rows or ROWS, settings.changes or CHANGES
    source = orders.Orders(rows, uuid_keys=uuid_keys)
    pipeline = Pipeline(settings, PIPELINE.substitute(scd_type=target.scd_type))
    peers = [Peer(package("deltalake"), target.merge, speed_up), *others]
    ours, loaded = pipeline.table("silver"), settings.folder / "loaded"
    copies = {settings.folder / f"peer-{number}": peer for number, peer in enumerate(peers)}

    progress(f"loading {rows:,} rows")
    for file in source.land_initial(pipeline.landing, settings.stock):
        append(loaded, target.rows(pl.read_parquet(file)))
    for table, peer in copies.items():
        shutil.copytree(loaded, table, copy_function=os.link)
        peer.prepare(table)
    pipeline.run()

    meters = {table: WriteMeter(table) for table in [ours, *copies]}
    times: dict[Path, list[float]] = {table: [] for table in meters}
    written: dict[Path, list[int]] = {table: [] for table in meters}
    landed = []
    for number in range(1, settings.repeats + 1):
        progress(f"change {number} of {settings.repeats}")
        change_file = source.land(source.changes(changes), pipeline.landing)
        landed.append(change_file.stat().st_size)
        times[ours].append(timed(pipeline.run))
        for table, peer in copies.items():
            times[table].append(timed(peer.merge, table, change_file))
        for table, meter in meters.items():
            written[table].append(meter.take())

    progress("comparing the tables")
    for table in copies:
        check_equal(read(ours), read(table))

    what = f"{changes:,} changes into {rows:,} rows"
    sizes = {table: megabytes(median(written[table])) for table in written}
    races = [
        Race(what, times[ours], peer.name, times[table], peer.target, f"wrote {sizes[ours]}, the peer {sizes[table]}")
        for table, peer in copies.items()
    ]
    ratio, notes = median(written[ours]) / median(landed), f"{sizes[ours]} against {megabytes(median(landed))}"
    return Result(races, [Figure("bytes written to silver, against the change file", ratio, "x", BYTES_TARGET, notes)])
