"""The protocol, through psycopg 3."""

import json
import math
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest
from psycopg import Connection, errors
from psycopg.pq import TransactionStatus
from psycopg.types.json import Json, Jsonb

from clients.port import ENDLESS, Port

FORMS = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])
NEVER_ENDS = f"SELECT sum(id % 7) FROM {ENDLESS}"
KINDS = {
    "id": 1,
    "flag": True,
    "tiny": -8,
    "small": -300,
    "big": 2**63 - 1,
    "single": 1.5,
    "wide": 0.1,
    "exact": Decimal("-12345678901234567890.000100"),
    "Mixed Case": 'naïve "text"',
    "bytes": b"\x00\xff\\",
    "day": date(1969, 12, 31),
    "instant": datetime(2024, 6, 1, 12, 0, 0, 123, UTC),
    "wall": datetime(1999, 12, 31, 23, 59, 59, 500000),
    "numbers": [1, None, 3],
    "words": ["a,b", "NULL", None, "", 'q"\\'],
    "record": {"a": 1, "b": ["x"]},
    "pairs": {"k": 2},
    "nested": [[1], [2, 3]],
    "anything": '{"v":[1,null]}',
}
VALUES = [
    *(None, True, False, 0, -(2**15), 2**31 - 1, -(2**63), 10**30, 0.1, -1e300, 5e-324, math.inf, -math.inf),
    *map(Decimal, ["0", "-0.00001", "10000", "1E+10", "1E-20", "12345678901234567890.123456789012345678"]),
    *("", "Zoë 🌊", b"", b"\x00'\\\xff", date(1, 1, 1), date(9999, 12, 31), time(23, 59, 59, 1)),
    *(datetime(1969, 12, 31, 23, 59, 59, 999999), datetime.fromisoformat("2024-06-01T12:00:00.5+05:30")),
    *(timedelta(0), timedelta(days=3, microseconds=1), timedelta(hours=-1, microseconds=-500)),
    *([1, None, 2**40], [0.5], [True], [Decimal("1.50")], [date(2024, 2, 29)], [b"\\\x00"]),
]
HOSTILE = [
    *("'; DROP TABLE orders; --", "\\", "\\'", "\\' OR true --", "''", '"', "`", "$1", "$all", "${x}", "?", ":name"),
    *("/*", "a\nb\r\t", "\\u0041", "' || 'x", "{{secrets/a/b}}"),
]


def value(connection: Connection, query: str, *parameters: object, **options: object) -> object:
    return connection.execute(query, parameters or None, **options).fetchone()[0]


@FORMS
def test_results_of_every_type(connection: Connection, binary: bool) -> None:
    with connection.cursor(binary=binary, row_factory=psycopg.rows.dict_row) as cursor:
        row = cursor.execute("SELECT * FROM shop.kinds").fetchone()
        assert row == KINDS
        assert [type(one) for one in row.values()] == [type(one) for one in KINDS.values()]
        assert cursor.description[7].type_display == "numeric(26,6)"
        missing = cursor.execute("SELECT k.* FROM orders o LEFT JOIN shop.kinds k ON k.id = o.id WHERE o.id = 2")
        assert missing.fetchone() == dict.fromkeys(KINDS)


@FORMS
@pytest.mark.parametrize("given", VALUES, ids=repr)
def test_a_parameter_comes_back(connection: Connection, binary: bool, given: object) -> None:
    assert value(connection, "SELECT %b" if binary else "SELECT %t", given, binary=binary) == given


@FORMS
def test_parameters_that_come_back_otherwise(connection: Connection, binary: bool) -> None:
    query, key = "SELECT %b" if binary else "SELECT %t", UUID(int=2**100 + 7)
    assert math.isnan(value(connection, query, math.nan, binary=binary))
    assert value(connection, query, key) == str(key)
    for kind in (Json, Jsonb):
        assert json.loads(value(connection, query, kind({"a": ["'"]}))) == {"a": ["'"]}


def test_parameters_in_their_usual_places(connection: Connection) -> None:
    query = "SELECT id FROM orders WHERE region = ANY(%s) AND day >= %s AND price > %s ORDER BY id LIMIT %s OFFSET %s"
    assert connection.execute(query, (["north", "south"], "2024-02-01", Decimal(1), 2, 1)).fetchall() == [(3,), (6,)]
    assert value(connection, "SELECT count(*) FROM orders WHERE id = ANY(%s)", []) == 0
    assert value(connection, "SELECT date_trunc(%s, wall) FROM orders WHERE id = %s", "year", 1) == datetime(2024, 1, 1)


@pytest.mark.parametrize("text", HOSTILE)
def test_text_is_never_taken_for_sql(connection: Connection, text: str) -> None:
    query = "SELECT %t, %b, concat(%s::text, '!'), %s::text[], (SELECT count(*) FROM orders WHERE customer = %s)"
    parameters, wanted = (text, text, text, [text], text), (text, text, f"{text}!", [text], 0)
    assert connection.execute(query, parameters).fetchone() == wanted
    # This cursor writes the values into the query.
    written = psycopg.ClientCursor(connection).execute(query.replace("%t", "%s").replace("%b", "%s"), parameters)
    assert written.fetchone() == wanted


def test_prepared_statements(connection: Connection) -> None:
    query = "SELECT customer FROM orders WHERE id = %s"
    assert [value(connection, query, key, prepare=True) for key in (1, 2, 5)] == ["Ada", "bob", None]
    connection.prepared_max = 1
    assert [value(connection, f"SELECT {number}", prepare=True) for number in (1, 2, 1, 2)] == [1, 2, 1, 2]


def test_statements_in_a_pipeline(connection: Connection) -> None:
    with connection.pipeline():
        cursors = [connection.execute("SELECT %s + 1", [number]) for number in range(3)]
    assert [cursor.fetchone() for cursor in cursors] == [(1,), (2,), (3,)]
    with pytest.raises(errors.UndefinedTable), connection.pipeline():
        connection.execute("SELECT * FROM absent")
        connection.execute("SELECT 1")
    assert value(connection, "SELECT 2") == 2


@FORMS
def test_a_named_cursor_reads_only_what_is_asked(connection: Connection, binary: bool) -> None:
    with connection.transaction(), connection.cursor("endless", binary=binary) as cursor:
        cursor.execute(f"SELECT id FROM {ENDLESS} WHERE id >= %s", [5])
        assert cursor.fetchmany(3) == [(5,), (6,), (7,)]
        assert value(connection, "SELECT count(*) FROM orders") == 6
        assert len(set(cursor.fetchmany(20_000))) == 20_000


def test_only_a_cursor_with_hold_outlives_its_transaction(connection: Connection) -> None:
    with connection.transaction():
        connection.execute("DECLARE held CURSOR WITH HOLD FOR SELECT id FROM orders ORDER BY id")
        connection.execute("DECLARE plain CURSOR FOR SELECT 1")
    assert connection.execute("FETCH 2 FROM held").fetchall() == [(1,), (2,)]
    with pytest.raises(psycopg.Error, match="no cursor"):
        connection.execute("FETCH plain")
    with pytest.raises(psycopg.Error, match="only moves forward"):
        connection.execute("FETCH BACKWARD 1 FROM held")


def test_a_failed_transaction_takes_nothing_until_it_ends(port: Port) -> None:
    with port.connect(autocommit=False) as connection:
        assert value(connection, "SELECT 1") == 1
        assert connection.info.transaction_status == TransactionStatus.INTRANS
        with pytest.raises(errors.UndefinedColumn), connection.transaction():
            connection.execute("SELECT absent FROM orders")
        assert value(connection, "SELECT 2") == 2
        with pytest.raises(errors.UndefinedFunction):
            connection.execute("SELECT absent()")
        with pytest.raises(errors.InFailedSqlTransaction):
            connection.execute("SELECT 3")
        connection.rollback()
        assert connection.info.transaction_status == TransactionStatus.IDLE
        assert value(connection, "SELECT 4") == 4


def test_a_snapshot_is_not_promised(connection: Connection) -> None:
    with pytest.raises(psycopg.Error, match="READ COMMITTED"):
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")


def test_cancel(connection: Connection) -> None:
    with ThreadPoolExecutor() as pool:
        running = pool.submit(connection.execute, NEVER_ENDS)
        while not wait([running], timeout=0.2).done:
            connection.cancel_safe()
    assert isinstance(running.exception(), errors.QueryCanceled)
    assert value(connection, "SELECT 1") == 1


@pytest.mark.parametrize("limit", ["200", "'200ms'", "'1s'"])
def test_statement_timeout(connection: Connection, limit: str) -> None:
    connection.execute(f"SET statement_timeout = {limit}")
    with pytest.raises(errors.QueryCanceled, match="statement_timeout"):
        connection.execute(NEVER_ENDS)
    connection.execute("RESET statement_timeout")
    assert value(connection, "SHOW statement_timeout") == "0"


@FORMS
def test_the_time_zone(connection: Connection, binary: bool) -> None:
    def placed() -> str:
        return value(connection, "SELECT placed FROM orders WHERE id = 1", binary=binary).isoformat()

    connection.execute("SET TIME ZONE 'Asia/Kolkata'")
    assert placed() == "2024-02-01T05:00:00+05:30"
    with connection.transaction():
        connection.execute("SET LOCAL timezone = 'America/New_York'")
        assert placed() == "2024-01-31T18:30:00-05:00"
    with pytest.raises(psycopg.Error, match="Atlantis"):
        connection.execute("SET TIME ZONE 'Atlantis'")
    assert value(connection, "SELECT placed::date FROM orders WHERE id = 1") == date(2024, 2, 1)


def test_settings_when_connecting(port: Port) -> None:
    with port.connect(options="-c search_path=shop -c TimeZone=Asia/Tokyo") as connection:
        assert value(connection, "SELECT instant FROM kinds").hour == 21


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO orders (id) VALUES (7)",
        "UPDATE orders SET price = 0",
        "DELETE FROM orders",
        "DROP VIEW shop.paid_orders",
        "CREATE TABLE copied AS SELECT 1 AS one",
        "SELECT * INTO copied FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "WITH one AS (SELECT 7 AS id) INSERT INTO orders (id) SELECT id FROM one",
        "COPY orders FROM STDIN",
    ],
)
def test_not_even_an_admin_writes(port: Port, statement: str) -> None:
    with port.connect(password=port.deployment.token) as connection:
        with pytest.raises(errors.ReadOnlySqlTransaction):
            connection.execute(statement)
        assert value(connection, "SELECT count(*) FROM shop.paid_orders WHERE price > 0") == 3


def test_a_wrong_token(port: Port) -> None:
    with pytest.raises(psycopg.OperationalError, match="give the token as the password"):
        port.connect(password="the-token-of-no-one")


def test_tls_is_required(port: Port, connection: Connection) -> None:
    assert connection.pgconn.ssl_in_use
    with pytest.raises(psycopg.OperationalError, match="needs TLS"):
        port.connect(sslmode="disable")


def test_the_size_of_a_statement(port: Port, connection: Connection) -> None:
    assert value(connection, f"SELECT length('{'x' * 1_000_000}')") == 1_000_000
    with pytest.raises(psycopg.Error, match="1 MB"):
        connection.execute(f"SELECT '{'x' * 2**20}'")
    assert value(connection, "SELECT 1") == 1
    # The server hangs up, which the client may notice before it reads why.
    with port.connect() as other, pytest.raises(psycopg.Error):
        other.execute(f"SELECT '{'x' * 2**22}'")
    assert other.closed
    assert value(connection, "SELECT 1") == 1
