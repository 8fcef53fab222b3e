"""Flight SQL, through the ADBC driver."""

import math
import os
import threading
from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from adbc_driver_manager import AdbcStatusCode

from lakes import Lake, connect, query

ENDLESS = "range(1000000000000000)"


@pytest.fixture(scope="module")
def served(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Lake, str]]:
    lake = Lake(tmp_path_factory.mktemp("flight"))
    lake.define("CREATE MATERIALIZED VIEW shop.gold.squares AS SELECT id, id * id AS square FROM range(5)")
    lake.run()
    with lake.serve() as address:
        yield lake, address


@pytest.fixture
def connection(served: tuple[Lake, str]) -> Iterator[dbapi.Connection]:
    with connect(served[1]) as connection:
        yield connection


def column(connection: dbapi.Connection, sql: str, *parameters: object) -> list[object]:
    return query(connection, sql, *parameters)[0].to_pylist()


def test_a_query_keeps_its_names_and_types(connection: dbapi.Connection) -> None:
    rows = query(connection, "SELECT 1 AS `An Int`, 1.50 AS d, array('a') AS a, map('k', 2L) AS m, struct(1 AS x) AS s")
    assert rows.to_pylist() == [{"An Int": 1, "d": Decimal("1.50"), "a": ["a"], "m": [("k", 2)], "s": {"x": 1}}]
    assert rows.schema.types[:2] == [pa.int32(), pa.decimal128(3, 2)]


def test_an_empty_result_has_its_columns(connection: dbapi.Connection) -> None:
    rows = query(connection, "SELECT * FROM shop.gold.squares WHERE id < 0")
    assert (rows.num_rows, rows.column_names) == (0, ["id", "square"])


def test_a_large_result_comes_in_batches(connection: dbapi.Connection) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT id, repeat('x', 100) AS filler FROM range(300000)")
        sums = [batch["id"].to_numpy().sum() for batch in cursor.fetch_record_batch()]
    assert len(sums) > 10
    assert sum(sums) == sum(range(300_000))


def test_rows_arrive_before_the_query_ends_and_the_rest_can_be_left(connection: dbapi.Connection) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id FROM {ENDLESS}")
        assert cursor.fetchmany(3) == [(0,), (1,), (2,)]
    assert column(connection, "SELECT 1") == [1]


def test_statements_change_a_table_once(served: tuple[Lake, str], connection: dbapi.Connection) -> None:
    query(connection, "CREATE TABLE stock (item STRING NOT NULL, qty INT)")
    assert column(connection, "INSERT INTO stock VALUES ('a', 1), ('b', 2), ('c', 3)") == [3]
    assert column(connection, "UPDATE stock SET qty = qty + ? WHERE item < ?", 10, "c") == [2]
    assert column(connection, "DELETE FROM stock WHERE item = 'a'") == [1]
    merge = """MERGE INTO stock t USING (SELECT ? AS item, ? AS qty) s ON t.item = s.item
        WHEN MATCHED THEN UPDATE SET qty = t.qty + s.qty WHEN NOT MATCHED THEN INSERT *"""
    assert column(connection, merge, "c", 4) == [1]
    rows = served[0].sql("SELECT * FROM stock ORDER BY item")
    assert rows == [{"item": "b", "qty": 12}, {"item": "c", "qty": 7}]


def test_a_statement_runs_even_if_its_answer_is_not_fetched(connection: dbapi.Connection) -> None:
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE unfetched (id INT)")
        cursor.execute("INSERT INTO unfetched VALUES (1)")
    assert column(connection, "SELECT id FROM unfetched") == [1]


def test_executemany(connection: dbapi.Connection) -> None:
    rows = [(1, "it's"), (2, None), (3, "${x}")]
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE many (id INT, name STRING)")
        cursor.executemany("INSERT INTO many VALUES (?, ?)", rows)
        assert cursor.rowcount == 3
        with pytest.raises(dbapi.Error, match="up to 1000 sets of parameters"):
            cursor.executemany("INSERT INTO many VALUES (?, ?)", [(n, "too many") for n in range(1001)])
        cursor.execute("SELECT * FROM many ORDER BY id")
        assert cursor.fetchall() == rows


@pytest.mark.parametrize(
    "value",
    [
        "",
        'it\'s "quoted" and `ticked`',
        "'); DROP TABLE shop.gold.squares; --",
        "${x} and $x",
        "back\\slash\\",
        "? /* \n \0 é 🙂",
        b"\xff\x00'",
        True,
        -(2**63),
        0.1,
        -math.inf,
        Decimal("-12345678901234567890.123456789012345678"),
        date(1, 1, 1),
        datetime(9999, 12, 31, 23, 59, 59, 999999),
        datetime(2024, 3, 1, 12, 0, 0, 1, UTC),
        None,
    ],
    ids=ascii,
)
def test_a_parameter_comes_back_as_it_went_in(connection: dbapi.Connection, value: object) -> None:
    assert column(connection, "SELECT ? AS v", value) == [value]


def test_only_a_bare_question_mark_is_a_marker(connection: dbapi.Connection) -> None:
    rows = query(connection, "SELECT '?' AS `?`, /* ? */ ? AS given, 'x'?::int AS tried -- ?", 5)
    assert rows.to_pylist() == [{"?": "?", "given": 5, "tried": None}]


def test_a_prepared_statement_runs_again_with_other_values(connection: dbapi.Connection) -> None:
    with connection.cursor() as cursor:
        for n in range(3):
            cursor.execute("SELECT square FROM shop.gold.squares WHERE id = ?", (n,))
            assert cursor.fetchall() == [(n * n,)]


def test_a_limit_can_be_a_parameter(connection: dbapi.Connection) -> None:
    assert column(connection, "SELECT id FROM shop.gold.squares ORDER BY id LIMIT ? OFFSET ?", 2, 1) == [1, 2]


def test_metadata(connection: dbapi.Connection) -> None:
    assert connection.adbc_get_info()["vendor_name"] == "Alluvium"
    assert sorted(connection.adbc_get_table_types()) == ["MATERIALIZED VIEW", "TABLE", "VIEW"]

    schema = connection.adbc_get_table_schema("squares", catalog_filter="shop", db_schema_filter="gold")
    assert (schema.names, schema.types) == (["id", "square"], [pa.int64(), pa.int64()])

    [catalog] = connection.adbc_get_objects(catalog_filter="shop").read_all().to_pylist()
    [gold] = catalog["catalog_db_schemas"]
    [table] = gold["db_schema_tables"]
    assert (gold["db_schema_name"], table["table_name"], table["table_type"]) == (
        "gold",
        "squares",
        "MATERIALIZED VIEW",
    )
    assert [each["column_name"] for each in table["table_columns"]] == ["id", "square"]


def test_metadata_has_tables_without_a_schema(connection: dbapi.Connection) -> None:
    query(connection, "CREATE TABLE bare (id INT)")
    assert connection.adbc_get_table_schema("bare").names == ["id"]
    catalogs = connection.adbc_get_objects(table_name_filter="bar_").read_all().to_pylist()
    schemas = [schema for catalog in catalogs for schema in catalog["catalog_db_schemas"]]
    assert [table["table_name"] for schema in schemas for table in schema["db_schema_tables"]] == ["bare"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1 +", "expected"),
        ("SELECT * FROM nowhere", "there is no table `nowhere`"),
        ("SELECT sqare FROM shop.gold.squares", "sqare"),
        ("SELECT 1; SELECT 2", "only one statement"),
        ("SELECT ?", "1 parameters, and 0 values"),
        ("DELETE FROM shop.gold.squares", "is a materialized view"),
        ("SELECT if(id < 50000, id, raise_error('late failure')) FROM range(100000)", "late failure"),
    ],
)
def test_an_error_says_why_and_the_connection_goes_on(connection: dbapi.Connection, sql: str, message: str) -> None:
    with pytest.raises((dbapi.Error, pa.ArrowException, OSError), match=message):
        query(connection, sql)
    assert column(connection, "SELECT count(*) FROM shop.gold.squares") == [5]


def test_a_mistake_in_the_sql_is_an_invalid_argument(connection: dbapi.Connection) -> None:
    with pytest.raises(dbapi.ProgrammingError) as caught:
        query(connection, "SELEC 1")
    assert caught.value.status_code == AdbcStatusCode.INVALID_ARGUMENT


def test_a_query_can_be_cancelled(connection: dbapi.Connection) -> None:
    ended = threading.Event()

    def keep_cancelling(cursor: dbapi.Cursor) -> None:
        while not ended.wait(1):
            cursor.adbc_cancel()

    # More queries than the server has threads, so it would stall if a cancelled one went on.
    for _ in range(os.cpu_count() + 1):
        ended.clear()
        with connection.cursor() as cursor:
            canceller = threading.Thread(target=keep_cancelling, args=[cursor])
            canceller.start()
            try:
                with pytest.raises((dbapi.Error, pa.ArrowException, OSError), match=r"(?i)cancel"):
                    cursor.execute(f"SELECT max(id % 7) FROM {ENDLESS}")
                    cursor.fetchall()
            finally:
                ended.set()
                canceller.join()
    assert column(connection, "SELECT 1") == [1]
