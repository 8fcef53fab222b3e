"""delta-rs and Polars read every kind of table that Alluvium writes, with filters, and get Alluvium's own answer."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable

import readers
from lakes import NO_RETENTION_CHECK, Lake, Row, connect, query
from readers import Filter, comparable, read_with_deltalake, read_with_polars

VECTORS = "TBLPROPERTIES (delta.enableDeletionVectors = true)"
CHANGES = "FROM STREAM(bronze) KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS id, city, cents"
PIPELINE = f"""
CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files('events', format => 'json',
    schema => 'id INT, seq INT, op STRING, city STRING, cents BIGINT');
CREATE STREAMING TABLE checked (CONSTRAINT has_city EXPECT (city IS NOT NULL) ON VIOLATION QUARANTINE)
    PARTITIONED BY (op) AS SELECT * FROM STREAM(bronze);

CREATE STREAMING TABLE type_1 {VECTORS};
APPLY CHANGES INTO type_1 {CHANGES};
CREATE STREAMING TABLE type_2 {VECTORS};
APPLY CHANGES INTO type_2 {CHANGES} STORED AS SCD TYPE 2;
CREATE STREAMING TABLE type_1_rewritten TBLPROPERTIES (delta.enableDeletionVectors = false);
APPLY CHANGES INTO type_1_rewritten {CHANGES};
CREATE STREAMING TABLE type_1_fed TBLPROPERTIES (delta.enableChangeDataFeed = true);
APPLY CHANGES INTO type_1_fed {CHANGES};

CREATE MATERIALIZED VIEW totals REFRESH POLICY INCREMENTAL STRICT
    AS SELECT city, count(*) AS n, sum(cents) AS cents FROM type_1 GROUP BY city;
CREATE MATERIALIZED VIEW large_fed TBLPROPERTIES (delta.enableChangeDataFeed = true, delta.enableDeletionVectors = true)
    REFRESH POLICY INCREMENTAL STRICT
    AS SELECT id, cents FROM type_1 WHERE cents > 100;
"""

# Each is written to a file of its own, whose bounds it then is, and again beside others.
EXTREMES = [
    f"(1, double('NaN'), float('NaN'), {'9' * 38}, 0.000000000000000001, '2024-03-01 12:00:00.000001', '{'a' * 200}y')",
    f"(2, double('Infinity'), 0.1, {'9' * 37}8, 12345678901234567890.1, '2024-03-01 12:00:00.000999', '{'a' * 200}z')",
    f"(3, double('-Infinity'), 3e38, -{'9' * 38}, 0.3, '9999-12-31 23:59:59.999999', '{'é' * 100}')",
    f"(4, 0.1, float('-Infinity'), 9007199254740993, -0.1, '0001-01-01 00:00:00', '{chr(0x10FFFF) * 40}')",
    "(5, 1e-320, NULL, NULL, NULL, '1969-12-31 23:59:59.999999', '')",
]
EXTREME_COLUMNS = "id INT, d DOUBLE, f FLOAT, whole DECIMAL(38, 0), part DECIMAL(38, 18), at TIMESTAMP, s STRING"


def numbers(start: int, end: int) -> str:
    return f"SELECT id, nullif(id % 4, 0) AS kind, concat('n', id) AS name FROM range({start}, {end})"


def filled(name: str, clauses: str = "") -> list[str]:
    """Three files, and then an update and a delete."""
    return [
        f"CREATE TABLE {name} {clauses} AS {numbers(0, 20)}",
        f"INSERT INTO {name} {numbers(20, 40)}",
        f"INSERT INTO {name} {numbers(40, 60)}",
        f"UPDATE {name} SET name = 'changed', kind = 7 WHERE id % 10 = 3",
        f"DELETE FROM {name} WHERE id IN (0, 21, 59)",
    ]


STATEMENTS = [
    f"CREATE TABLE plain AS {numbers(0, 20)}",
    f"INSERT INTO plain {numbers(20, 40)}",
    "CREATE TABLE empty (id INT, name STRING)",
    *filled("vectors", VECTORS),
    *filled("without_vectors", "TBLPROPERTIES (delta.enableDeletionVectors = false)"),
    *filled("partitioned", f"PARTITIONED BY (kind) {VECTORS}"),
    *filled("fed", "PARTITIONED BY (kind) TBLPROPERTIES (delta.enableChangeDataFeed = true)"),
    *filled("compacted", VECTORS),
    "OPTIMIZE compacted",
    *filled("z_ordered"),
    "OPTIMIZE z_ordered ZORDER BY (kind, name)",
    *filled("restored", VECTORS),
    "OPTIMIZE restored",
    "RESTORE restored TO VERSION AS OF 3",
    *filled("evolved"),
    "ALTER TABLE evolved ADD COLUMNS (small INT)",
    "INSERT INTO evolved VALUES (60, 1, 'new', 5)",
    "ALTER TABLE evolved ALTER COLUMN small TYPE BIGINT",
    "INSERT WITH SCHEMA EVOLUTION INTO evolved BY NAME SELECT 61 AS id, 5000000000 AS small, DATE '2024-03-01' AS day",
    *filled("mapped", "TBLPROPERTIES (delta.columnMapping.mode = 'name')"),
    "ALTER TABLE mapped RENAME COLUMN name TO `new name`",
    *filled("cleaned", VECTORS),
    "REORG TABLE cleaned APPLY (PURGE)",
    "DELETE FROM cleaned WHERE id = 30",
    NO_RETENTION_CHECK,
    "VACUUM cleaned RETAIN 0 HOURS",
    *filled("checkpointed", "TBLPROPERTIES (delta.checkpointInterval = 3)"),
    """CREATE TABLE constrained (id INT NOT NULL, twice INT GENERATED ALWAYS AS (id * 2),
        serial BIGINT GENERATED ALWAYS AS IDENTITY, CONSTRAINT positive CHECK (id > 0)) CLUSTER BY (id)""",
    "INSERT INTO constrained (id) VALUES (1), (2), (3)",
    """CREATE TABLE odd_partitions PARTITIONED BY (s, day, at, flag, price) AS SELECT * FROM VALUES
        (1, 'a/b c=%é:', DATE '2024-03-01', TIMESTAMP '2024-03-01 12:00:00.000001', true, 1.50),
        (2, 'a_b', DATE '1969-12-31', TIMESTAMP '1969-12-31 23:59:59', false, -0.01),
        (3, NULL, NULL, NULL, NULL, NULL) AS t(id, s, day, at, flag, price)""",
    """CREATE TABLE simple_types AS SELECT id, tinyint(id) AS tiny, smallint(id) AS small, id % 2 = 0 AS even,
        binary(string(id)) AS bytes, date_add(DATE '2024-02-27', int(id)) AS day,
        CAST(id / 3 AS DECIMAL(9, 2)) AS price FROM range(5)""",
    """CREATE TABLE nested AS SELECT id, named_struct('n', id, 'tags', array('a', NULL)) AS who,
        if(id = 1, NULL, array(named_struct('x', id / 2))) AS points, map('k', array(id)) AS extra FROM range(5)""",
    "UPDATE nested SET who.n = -1 WHERE id = 2",
    """CREATE TABLE encoded AS SELECT xxhash64(id) AS id, binary(string(id)) AS bytes,
        CAST((xxhash64(id) % 999999999) * 0.01 AS DECIMAL(9, 2)) AS price,
        CAST(nullif(xxhash64(id) % 999999999999999999, 5) * 0.001 AS DECIMAL(18, 3)) AS worth,
        CASE id WHEN 7 THEN NULL WHEN 8 THEN '' ELSE concat(repeat('é', int(id % 5)), id) END AS s FROM range(2500)""",
    "CREATE TABLE wall_clock (id INT, at TIMESTAMP_NTZ)",
    "INSERT INTO wall_clock VALUES (1, '2024-03-31 02:30:00.000001'), (2, NULL)",
    "INSERT INTO wall_clock VALUES (3, '1969-12-31 23:59:59.999999')",
    "CREATE TABLE odd_names (`Order ID` INT, `price (€), net` DOUBLE, `a.b` STRING, `x=1;{y}` INT)",
    "INSERT INTO odd_names VALUES (1, 1.5, 'a', NULL), (2, 2.5, 'b', 1)",
    "INSERT INTO odd_names VALUES (3, NULL, 'c', 2)",
    f"CREATE TABLE extremes ({EXTREME_COLUMNS})",
    *(f"INSERT INTO extremes VALUES {row}" for row in EXTREMES),
    "INSERT INTO extremes SELECT * FROM extremes WHERE id IN (1, 4)",
    "INSERT INTO extremes SELECT * FROM extremes WHERE id IN (2, 3, 5)",
]

# With the number of rows that each must have.
TABLES = {
    "bronze": 50,
    "checked": 38,
    "checked_quarantine": 12,
    "type_1": 27,
    "type_2": 44,
    "type_1_rewritten": 27,
    "type_1_fed": 27,
    "totals": 4,
    "large_fed": 19,
    "plain": 40,
    "empty": 0,
    "vectors": 57,
    "without_vectors": 57,
    "partitioned": 57,
    "fed": 57,
    "compacted": 57,
    "z_ordered": 57,
    "restored": 60,
    "evolved": 59,
    "mapped": 57,
    "cleaned": 56,
    "checkpointed": 57,
    "constrained": 3,
    "odd_partitions": 3,
    "simple_types": 5,
    "nested": 5,
    "encoded": 2500,
    "wall_clock": 3,
    "odd_names": 3,
    "extremes": 10,
}
READS = [
    pytest.param(name, read, id=f"{name}-{reader}")
    for name in TABLES
    for reader, read in {"deltalake": read_with_deltalake, "polars": read_with_polars}.items()
    # Polars does not know column mapping.
    if (name, reader) != ("mapped", "polars")
]

Answers = dict[Filter | None, list[str]]


def events(ids: range, seq: int, op: str) -> list[Row]:
    cities = ["Oslo", "Bern", "Rome", None]
    return [{"id": n, "seq": seq, "op": op, "city": cities[(n + seq) % 4], "cents": 10 * n + seq} for n in ids]


@pytest.fixture(scope="module")
def written(tmp_path_factory: pytest.TempPathFactory) -> Lake:
    lake = Lake(tmp_path_factory.mktemp("readers"))
    lake.define(PIPELINE)
    lake.land("events/1.json", events(range(30), 1, "I"))
    lake.run()
    lake.land("events/2.json", events(range(0, 33, 3), 5, "U") + events(range(1, 30, 5), 6, "D"))
    lake.land("events/3.json", events(range(31, 33), 2, "I") + events(range(9, 10), 3, "U"))
    lake.run()
    lake.sql(*STATEMENTS)
    return lake


@pytest.fixture(scope="module")
def connection(written: Lake) -> Iterator[dbapi.Connection]:
    with written.serve() as address, connect(address) as connection:
        yield connection


@pytest.fixture(scope="module")
def our_answers(connection: dbapi.Connection) -> Callable[[str], Answers]:
    @functools.cache
    def answers(name: str) -> Answers:
        whole = query(connection, f"SELECT * FROM {name}")
        filters = list(readers.filters_on(whole, every_value=name == "extremes"))
        parts = readers.read_with_alluvium(connection, name, filters)
        return dict(zip([None, *filters], map(comparable, [whole, *parts]), strict=True))

    return answers


@pytest.mark.parametrize(("name", "read"), READS)
def test_a_reader_gets_our_answer(
    written: Lake, our_answers: Callable[[str], Answers], name: str, read: Callable[[Path, Filter | None], pa.Table]
) -> None:
    answers = our_answers(name)
    assert len(answers[None]) == TABLES[name]
    assert comparable(read(written.table(name), None)) == answers[None]
    differing = [str(only) for only, ours in answers.items() if comparable(read(written.table(name), only)) != ours]
    assert differing == []


@pytest.mark.parametrize("name", ["fed", "type_1_fed", "large_fed"])
def test_deltalake_reads_our_change_feed(written: Lake, connection: dbapi.Connection, name: str) -> None:
    ours = query(connection, f"SELECT * EXCEPT (_commit_timestamp) FROM table_changes('{name}', 0)")
    theirs = pa.table(DeltaTable(written.table(name)).load_cdf(starting_version=0).read_all())
    assert {"insert", "delete"} <= set(ours["_change_type"].to_pylist())
    assert comparable(theirs.select(ours.column_names)) == comparable(ours)


def test_deltalake_reads_earlier_versions(written: Lake, connection: dbapi.Connection) -> None:
    for version in range(7):
        ours = query(connection, f"SELECT * FROM restored VERSION AS OF {version}")
        assert comparable(read_with_deltalake(written.table("restored"), version=version)) == comparable(ours)


def test_the_tables_are_of_the_kinds_that_their_names_say(written: Lake, connection: dbapi.Connection) -> None:
    def has_vectors(name: str) -> bool:
        return "deletionVectors" in (DeltaTable(written.table(name)).protocol().reader_features or [])

    assert all(map(has_vectors, ["vectors", "partitioned", "restored", "cleaned", "type_1", "type_2", "large_fed"]))
    assert not any(map(has_vectors, ["bronze", "plain", "without_vectors", "type_1_rewritten"]))

    stored = {name for file in written.table("type_1").glob("*.parquet") for name in pq.read_schema(file).names}
    assert stored > {"id", "city", "cents"}

    refreshes = query(connection, "SELECT strategy FROM system.batches WHERE dataset = 'totals' ORDER BY batch")
    assert refreshes["strategy"].to_pylist() == ["full", "incremental"]

    group = pq.read_metadata(next(written.table("encoded").glob("*.parquet"))).row_group(0)
    encodings = [encoding for n in range(5) for encoding in group.column(n).encodings if encoding != "RLE"]
    packed, by_length = "DELTA_BINARY_PACKED", "DELTA_LENGTH_BYTE_ARRAY"
    assert encodings == [packed, by_length, packed, packed, by_length]

    assert len(DeltaTable(written.table("compacted")).file_uris()) == 1
    assert list(written.table("checkpointed").glob("_delta_log/*3.checkpoint.parquet"))
    assert not list(written.table("cleaned").glob("_delta_log/*4.json"))
