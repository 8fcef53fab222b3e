"""What BI tools ask must have the answer that PostgreSQL gives."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from clients.port import ORDERS, Port
from databases import servers

LINES = [
    line for line in Path(__file__).with_name("queries.sql").read_text().splitlines() if line[:2] not in ("", "--")
]
TABLE = """CREATE TABLE orders (
    id bigint, customer text, region text, quantity int, price numeric(10, 2), weight float8, paid bool, day date,
    placed timestamptz, wall timestamp)"""
# What depends on the session's time zone is also asked in one that has summer time.
ZONED = [line for line in LINES if re.search("placed|timestamptz|TIME ZONE|interval", line)]

Pair = tuple[psycopg.Connection, psycopg.Connection]


@pytest.fixture(scope="module")
def both(port: Port) -> Iterator[Pair]:
    with servers.running("postgres") as real, real.connect() as theirs, port.connect() as ours:
        theirs.execute(TABLE)
        theirs.execute(f"INSERT INTO orders SELECT *, column9 FROM ({ORDERS}) v")
        yield ours, theirs


def comparable(value: object) -> object:
    """A number may have another type, and differ after its twelfth digit."""
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return float(f"{float(value):.12g}")
    return value


def answer(connection: psycopg.Connection, query: str) -> object:
    try:
        return comparable(connection.execute(query).fetchall())
    except psycopg.Error as error:
        assert error.sqlstate not in (None, "XX000"), error
        return error


@pytest.mark.parametrize(
    ("zone", "line"), [("UTC", line) for line in LINES] + [("America/New_York", line) for line in ZONED]
)
def test_the_answer_is_that_of_postgresql(both: Pair, zone: str, line: str) -> None:
    text = line.lstrip("!~ ")
    query = text if text.startswith(("SELECT", "WITH", "TABLE")) else f"SELECT {text} FROM orders ORDER BY id"
    for connection in both:
        connection.execute(f"SET TIME ZONE '{zone}'")
    ours, theirs = (answer(connection, query) for connection in both)
    if line.startswith("~"):
        assert isinstance(ours, list) and isinstance(theirs, list) and ours != theirs, f"{ours} <> {theirs}"
    elif line.startswith("!"):
        assert isinstance(ours, psycopg.Error) and not isinstance(theirs, psycopg.Error), f"{ours} <> {theirs}"
    elif isinstance(theirs, psycopg.Error):
        assert isinstance(ours, psycopg.Error), f"{ours} <> {theirs}"
    else:
        assert ours == theirs, f"{ours} <> {theirs}"


def test_24_hours_are_a_day_here_when_the_clocks_change(both: Pair) -> None:
    for connection in both:
        connection.execute("SET TIME ZONE 'America/New_York'")
    query = "SELECT extract(hour FROM timestamptz '2024-03-10 12:00' - interval '24 hours')"
    assert [answer(connection, query) for connection in both] == [[[12]], [[11]]]
