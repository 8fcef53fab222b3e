"""The merge workloads' method: the same change files go through Alluvium and through delta-rs MERGE.

Our time is a whole process, which writes bronze as well as silver and syncs both to disk. The peer's is its work on
silver alone, in a process that is already warm. A change file holds each key once and is newer than all before it,
so the peer needs neither to remove duplicates nor to remember deletes. The first load is not timed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from string import Template

import polars as pl
from deltalake import DeltaTable, WriterProperties, write_deltalake

import orders
from harness import Pipeline, Result, Settings, package, progress, timed
from report import megabytes
from tables import WriteMeter, check_equal, read

ROWS = 10_000_000
CHANGES = 10_000
ZSTD_1 = WriterProperties(compression="ZSTD", compression_level=1)

PIPELINE = Template("""
CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files('$${landing}', format => 'parquet');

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


def append(table: Path | DeltaTable, rows: pl.DataFrame) -> None:
    write_deltalake(table, rows.to_arrow(), mode="append", writer_properties=ZSTD_1)


def _upsert(table: Path, change_file: Path) -> None:
    changes = pl.read_parquet(change_file).to_arrow()
    (
        DeltaTable(table)
        .merge(changes, "t.id = s.id", source_alias="s", target_alias="t", writer_properties=ZSTD_1)
        .when_matched_delete("s.op = 'D' AND s.seq > t.seq")
        .when_matched_update_all("s.seq > t.seq", except_cols=["op"])
        .when_not_matched_insert_all("s.op <> 'D'", except_cols=["op"])
        .execute()
    )


TYPE_1 = Target(scd_type=1, rows=lambda inserts: inserts.drop("op"), merge=_upsert)


def measure(settings: Settings, target: Target, *, uuid_keys: bool = False) -> Result:
    rows, changes = settings.rows or ROWS, settings.changes or CHANGES
    source = orders.Orders(rows, uuid_keys=uuid_keys)
    pipeline = Pipeline(settings, PIPELINE.substitute(scd_type=target.scd_type))
    our_table, peer_table = pipeline.table("silver"), settings.folder / "peer"

    progress(f"loading {rows:,} rows")
    for file in source.land_initial(pipeline.landing):
        append(peer_table, target.rows(pl.read_parquet(file)))
    pipeline.run()

    our_meter, peer_meter = WriteMeter(our_table), WriteMeter(peer_table)
    our_times, peer_times, our_bytes, peer_bytes, change_bytes = [], [], [], [], []
    for number in range(1, settings.repeats + 1):
        progress(f"change {number} of {settings.repeats}")
        change_file = source.land(source.changes(changes), pipeline.landing)
        our_times.append(timed(pipeline.run))
        peer_times.append(timed(target.merge, peer_table, change_file))
        our_bytes.append(our_meter.take())
        peer_bytes.append(peer_meter.take())
        change_bytes.append(change_file.stat().st_size)

    progress("comparing the tables")
    check_equal(read(our_table), read(peer_table))

    written, landed = median(our_bytes), median(change_bytes)
    return Result(
        size=f"{changes:,} into {rows:,} rows",
        ours=our_times,
        peers={package("deltalake"): peer_times},
        notes=f"wrote {megabytes(written)} to silver, {written / landed:.1f}x the {megabytes(landed)} change file; "
        f"the peer wrote {megabytes(median(peer_bytes))}",
    )
