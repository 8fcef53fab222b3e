"""Large joins run in the order that leaves the fewest rows, and give the same answer."""

import duckdb
import pytest

TABLES = {
    "sales": "SELECT id, id * 7 % 5000 AS buyer, id * 11 % 2000 AS item, id % 90 AS cents FROM range(120000) t(id)",
    "buyers": "SELECT id AS buyer, id % 50 AS town FROM range(5000) t(id)",
    "items": "SELECT id AS item, id % 7 AS kind FROM range(2000) t(id)",
    "towns": "SELECT id AS town, 'town ' || id AS name FROM range(50) t(id)",
}
# The filter that leaves least comes last.
QUERY = """SELECT kind, count(*) AS n, sum(cents) AS cents FROM sales
    JOIN items ON items.item = sales.item JOIN buyers ON buyers.buyer = sales.buyer
    JOIN towns ON towns.town = buyers.town
    WHERE towns.town = 3 AND cents > 9 AND cents <= 80 GROUP BY kind"""


@pytest.fixture
def peer(lake):
    statements = [f"CREATE TABLE {name} AS {query}" for name, query in TABLES.items()]
    lake.sql(*statements)
    with duckdb.connect() as peer:
        peer.execute(";".join(statements))
        yield peer


def rows(lake, query):
    return sorted(tuple(row.values()) for row in lake.sql(query))


def test_the_largest_table_is_joined_after_the_filter_and_is_never_held(lake, peer):
    plan = [row["plan"] for row in lake.sql(f"EXPLAIN {QUERY}")]
    # A join's held side is printed first.
    read = [name for line in plan for name in ("[town@", "[buyer@", "cents@", "[item@") if name in line]
    assert read.index("[town@") < read.index("[buyer@") < read.index("cents@"), plan
    assert rows(lake, QUERY) == sorted(peer.sql(QUERY).fetchall())


def test_a_view_that_was_built_in_another_order_follows_its_tables(lake, peer):
    lake.define(f"CREATE MATERIALIZED VIEW totals AS {QUERY}")
    for change in ("DELETE FROM sales WHERE id % 1000 = 29", "UPDATE buyers SET town = 3 WHERE buyer < 20"):
        lake.run()
        assert rows(lake, "SELECT * FROM totals") == sorted(peer.sql(QUERY).fetchall())
        lake.sql(change)
        peer.execute(change)
    lake.run()
    assert rows(lake, "SELECT * FROM totals") == sorted(peer.sql(QUERY).fetchall())
    strategies = lake.sql("SELECT strategy FROM system.batches ORDER BY batch")
    assert [row["strategy"] for row in strategies] == ["full", "incremental", "incremental"]
