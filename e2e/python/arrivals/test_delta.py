"""What Delta's protocol asks of a reader and a writer of others' tables."""

import json
import os
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import orc, parquet

from arrivals.landing import Landing
from lakes import NO_RETENTION_CHECK, Row
from readers import read_with_deltalake


def column(name: str, kind: object, nullable: bool = True, metadata: Row | None = None) -> Row:
    return {"name": name, "type": kind, "nullable": nullable, "metadata": metadata or {}}


def struct(*fields: Row) -> Row:
    return {"type": "struct", "fields": fields}


def add(path: str, file: Path) -> Row:
    size = file.stat().st_size
    return {"add": {"path": path, "size": size, "partitionValues": {}, "modificationTime": 1, "dataChange": True}}


def commit(table: Path, version: int, *actions: Row) -> None:
    (table / "_delta_log").mkdir(parents=True, exist_ok=True)
    (table / "_delta_log" / f"{version:020}.json").write_text("".join(json.dumps(it) + "\n" for it in actions))


def create(table: Path, schema: Row, *actions: Row, mapping: str | None = None) -> None:
    metadata = {
        "id": "6f1d2b0c-55aa-4c1e-9d57-0a3c5e7f9b11",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(schema),
        "partitionColumns": [],
        "configuration": {"delta.columnMapping.mode": mapping, "delta.columnMapping.maxColumnId": "9"}
        if mapping
        else {},
    }
    protocol = {"minReaderVersion": 2 if mapping else 1, "minWriterVersion": 5 if mapping else 2}
    commit(table, 0, {"protocol": protocol}, {"metaData": metadata}, *actions)


def write_file(table: Path, rows: pa.Table) -> Row:
    table.mkdir(parents=True, exist_ok=True)
    parquet.write_table(rows, table / "rows.parquet")
    return add("rows.parquet", table / "rows.parquet")


def test_columns_mapped_by_id_are_read_and_written_by_id(lake: Landing) -> None:
    def mapped(name: str, number: int) -> Row:
        notes = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
        return column(name, "long", metadata=notes)

    def stored(name: str, number: int) -> pa.Field:
        return pa.field(name, pa.int64(), metadata={"PARQUET:field_id": str(number)})

    # Each column of the file has the other's physical name.
    rows = pa.table([[1, 2], [10, 20]], schema=pa.schema([stored("col-2", 1), stored("col-1", 2)]))
    table = lake.table("t")
    create(table, struct(mapped("id", 1), mapped("qty", 2)), write_file(table, rows), mapping="id")
    assert lake.sql("SELECT * FROM t WHERE qty > 15") == [{"id": 2, "qty": 20}]

    lake.sql("INSERT INTO t VALUES (3, 30)")
    [ours] = set(table.glob("*.parquet")) - {table / "rows.parquet"}
    schema = parquet.read_schema(ours)
    assert [schema.field(name).metadata[b"PARQUET:field_id"] for name in ("col-1", "col-2")] == [b"1", b"2"]


@pytest.mark.parametrize("scheme", ["file:", "file://"])
def test_a_shallow_clone_is_read(lake: Landing, scheme: str) -> None:
    original, clone = lake.folder / "the original" / "rows.parquet", lake.folder / "clone"
    write_file(original.parent, pa.table({"id": [1, 2]}))
    borrowed = add(original.as_uri().replace("file://", scheme), original)
    create(clone, struct(column("id", "long")), borrowed, write_file(clone, pa.table({"id": [3]})))
    lake.define("CREATE STREAMING TABLE t AS SELECT * FROM STREAM delta.`clone`")
    lake.run()
    assert lake.rows() == [{"id": 1}, {"id": 2}, {"id": 3}]


def test_vacuum_of_a_shallow_clone_spares_the_original(lake: Landing) -> None:
    original = lake.folder / "original" / "rows.parquet"
    write_file(original.parent, pa.table({"id": [1, 2]}))
    create(lake.table("t"), struct(column("id", "long")), add(original.as_uri(), original))
    left = lake.sql(NO_RETENTION_CHECK, "DELETE FROM t", "VACUUM t RETAIN 0 HOURS", "SELECT count(*) AS n FROM t")
    assert left[-1] == {"n": 0}
    assert parquet.read_table(original)["id"].to_pylist() == [1, 2]


def test_parsed_statistics_skip_files(lake: Landing) -> None:
    table = lake.folder / "theirs"
    only_parsed = {"delta.checkpoint.writeStatsAsJson": "false", "delta.checkpoint.writeStatsAsStruct": "true"}
    write_deltalake(table, pa.table({"id": [1, 2]}), configuration=only_parsed)
    [low] = table.glob("*.parquet")
    write_deltalake(table, pa.table({"id": [8, 9]}), mode="append")
    DeltaTable(table).create_checkpoint()
    [checkpoint] = table.glob("_delta_log/*.checkpoint.parquet")
    adds = parquet.read_table(checkpoint)["add"].drop_null().to_pylist()
    assert sorted((it["stats_parsed"]["maxValues"]["id"], it.get("stats")) for it in adds) == [(2, None), (9, None)]
    (table / "_delta_log" / f"{0:020}.json").unlink()
    # The query can succeed only if it leaves this file alone.
    low.unlink()
    assert lake.sql("SELECT id FROM delta.`theirs` WHERE id > 5 ORDER BY id") == [{"id": 8}, {"id": 9}]


def test_vacuum_is_refused_on_an_unknown_writer_feature(lake: Landing) -> None:
    table = lake.table("t")
    write_deltalake(table, pa.table({"id": [1]}))
    commit(table, 1, {"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["futureIndex"]}})
    index = table / "index.parquet"
    index.write_bytes(b"kept by the feature")
    os.utime(index, (0, 0))
    assert "futureIndex" in lake.refusal("VACUUM t")
    assert index.exists()
    assert lake.sql("SELECT * FROM t") == [{"id": 1}]


def test_append_only_stops_a_restore(lake: Landing) -> None:
    write_deltalake(lake.table("t"), pa.table({"id": [1]}), configuration={"delta.appendOnly": "true"})
    lake.sql("INSERT INTO t VALUES (2)")
    assert "delta.appendOnly" in lake.refusal("RESTORE TABLE t TO VERSION AS OF 0")
    assert lake.rows() == [{"id": 1}, {"id": 2}]


def test_not_null_holds_within_a_struct(lake: Landing) -> None:
    buyer = struct(column("name", "string", nullable=False))
    create(lake.table("t"), struct(column("id", "long"), column("buyer", buyer)))
    lake.sql("INSERT INTO t VALUES (1, named_struct('name', 'Ada'))")
    refusal = lake.refusal("INSERT INTO t VALUES (2, named_struct('name', CAST(NULL AS STRING)))")
    assert "NOT NULL on a part of `buyer`" in refusal
    assert read_with_deltalake(lake.table("t")).to_pylist() == [{"id": 1, "buyer": {"name": "Ada"}}]


def test_changes_are_read_by_path(lake: Landing) -> None:
    table = lake.folder / "theirs"
    write_deltalake(table, pa.table({"id": [1, 2]}), configuration={"delta.enableChangeDataFeed": "true"})
    write_deltalake(table, pa.table({"id": [3]}), mode="append")
    DeltaTable(table).delete("id = 1")
    write_deltalake(table, pa.table({"id": [4]}), mode="append")
    changes = f"SELECT id, _change_type, _commit_version FROM table_changes_by_path('{table}', 1, 2) ORDER BY 3"
    assert [tuple(row.values()) for row in lake.sql(changes)] == [(3, "insert", 1), (1, "delete", 2)]


@pytest.mark.parametrize("source", ["delta.`theirs`", "parquet.`theirs/rows.parquet`"], ids=["delta", "parquet"])
@pytest.mark.parametrize(
    ("notes", "day"),
    [
        ({"org.apache.spark.version": "2.4.8"}, 1),
        ({"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""}, 1),
        ({"org.apache.spark.version": "3.5.1"}, 6),
    ],
    ids=["spark-2", "legacy-mode", "spark-3"],
)
def test_the_legacy_calendar_is_rebased(lake: Landing, source: str, notes: dict[str, str], day: int) -> None:
    # 1 January 1000 of the Julian calendar is 6 January of the Gregorian.
    rows = pa.table({"day": [date(1000, 1, 6), date(2024, 3, 1)], "at": [datetime(1000, 1, 6, 12, tzinfo=UTC), None]})
    table = lake.folder / "theirs"
    file = write_file(table, rows.replace_schema_metadata(notes))
    if source.startswith("delta"):
        create(table, struct(column("day", "date"), column("at", "timestamp")), file)
    assert lake.sql(
        f"SELECT string(day) AS day, string(`at`) AS moment FROM {source} WHERE day <= '1000-01-0{day}'"
    ) == [{"day": f"1000-01-0{day}", "moment": f"1000-01-0{day} 12:00:00"}]


def test_only_sparks_orc_is_rebased(lake: Landing) -> None:
    file = pa.BufferOutputStream()
    orc.write_table(pa.table({"day": [date(1000, 1, 2)]}), file)
    lake.put("landing/arrow.orc", file.getvalue().to_pybytes())
    lake.load("spark.orc", Path(__file__).with_name("written_by_spark.orc").read_bytes(), "format => 'orc'")
    assert lake.sql("SELECT string(day) AS day, string(moment) AS moment FROM t ORDER BY 1") == [
        {"day": "1000-01-01", "moment": "1000-01-01 12:00:00"},
        {"day": "1000-01-02", "moment": None},
        {"day": "2024-03-01", "moment": None},
    ]


def test_a_table_is_not_read_as_loose_parquet(lake: Landing) -> None:
    write_deltalake(lake.folder / "landing", pa.table({"id": [1]}))
    write_deltalake(lake.folder / "landing", pa.table({"id": [2]}), mode="overwrite")
    lake.stream("format => 'parquet'")
    assert "is a Delta table" in lake.command("run", "pipeline.sql", status=2).stderr
    lake.stream("format => 'delta'")
    lake.run()
    assert lake.rows() == [{"id": 2}]
