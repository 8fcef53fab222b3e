"""The merge into a type 2 table. The peer takes two steps: a MERGE ends versions, and an append adds the new ones."""

from pathlib import Path

import polars as pl
from deltalake import DeltaTable

import merging
from harness import Settings
from results import Result


def versions(events: pl.DataFrame) -> pl.DataFrame:
    upserts = events.filter(pl.col("op") != "D").drop("op")
    return upserts.with_columns(pl.col("seq").alias("__START_AT"), pl.lit(None, pl.Int64).alias("__END_AT"))


def merge(path: Path, change_file: Path) -> None:
    changes = pl.read_parquet(change_file)
    table = DeltaTable(path)
    table.merge(
        changes.select("id", "seq").to_arrow(),
        't.id = s.id AND t."__END_AT" IS NULL',
        source_alias="s",
        target_alias="t",
        writer_properties=merging.ZSTD_1,
    ).when_matched_update({"`__END_AT`": "s.seq"}).execute()
    merging.append(table, versions(changes))


def run(settings: Settings) -> Result:
    return merging.measure(settings, merging.Target(scd_type=2, rows=versions, merge=merge), speed_up=10)
