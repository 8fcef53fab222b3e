"""Sinks to databases and to Delta tables."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from cluster.waiting import eventually
from databases.servers import PASSWORD
from databases.shops import same_rows
from lakes import NO_RETENTION_CHECK
from readers import read_with_deltalake

ORDERS = "CREATE STREAMING TABLE orders AS SELECT id, country, cents FROM STREAM read_files('in', format => 'json');"
REVENUE = """CREATE MATERIALIZED VIEW revenue AS SELECT country, sum(cents) AS cents FROM orders GROUP BY country;
    CREATE SINK dashboard FROM TABLE revenue KEYS (country) TO CONNECTION shop TABLE revenue;"""
LARGE = """CREATE SINK large TO CONNECTION shop TABLE large;
    CREATE FLOW picked AS INSERT INTO large BY NAME SELECT id FROM STREAM(orders) WHERE cents > 5;"""


def land(shop, *orders):
    shop.land(f"in/{orders[0][0]}.json", (dict(zip(("id", "country", "cents"), row, strict=True)) for row in orders))


def test_a_table_of_the_database_follows_ours(shop):
    land(shop, (1, "a", 1), (2, "A", 2), (3, "a ", 3), (4, None, 4), (5, "x'); DROP TABLE revenue; -- \\", 5))
    shop.connect(ORDERS + REVENUE)
    shop.run()
    same_rows(shop.db.rows("revenue"), shop.rows("revenue"))
    land(shop, (6, None, 6))
    shop.run()
    same_rows(shop.db.rows("revenue"), shop.rows("revenue"))
    assert shop.values("SELECT input_rows FROM system.batches WHERE dataset = 'dashboard' ORDER BY batch") == [
        (5,),
        (2,),
    ]
    for change in [
        lambda: shop.sql("DELETE FROM orders WHERE id < 3"),
        lambda: shop.sql("RESTORE TABLE orders TO VERSION AS OF 0"),
        lambda: shop.connect(ORDERS + REVENUE.replace("AS cents", 'AS cents, count(*) AS `how "many"`')),
        lambda: shop.connect(ORDERS + REVENUE.replace("dashboard", "renamed").replace("AS cents", "+ 1 AS cents")),
        lambda: (shop.db.sql("DROP TABLE revenue"), land(shop, (7, "b", 1))),
    ]:
        change()
        shop.run()
        same_rows(shop.db.rows("revenue"), shop.rows("revenue"))
    shop.db.sql("UPDATE revenue SET cents = 0")
    shop.run("--full-refresh", "renamed")
    same_rows(shop.db.rows("revenue"), shop.rows("revenue"))


def test_a_sink_writes_each_type(shop):
    columns = """1 AS id, true AS yes, 1.5F AS small, 0.1D AS fraction, 12345678901234567890.12 AS exact,
        X'00ff' AS bytes, DATE'2024-03-01' AS day, TIMESTAMP'2024-03-01 01:02:03.000004Z' AS moment,
        array(named_struct('a', 'é')) AS nested"""
    shop.connect(f"""CREATE MATERIALIZED VIEW one AS SELECT {columns};
        CREATE SINK s FROM TABLE one KEYS (id) TO CONNECTION shop TABLE one""")
    shop.run()
    [(*plain, nested)] = shop.db.sql("SELECT * FROM one")
    moment = datetime(2024, 3, 1, 1, 2, 3, 4, UTC if shop.db.is_postgres else None)
    assert plain == [1, True, 1.5, 0.1, Decimal("12345678901234567890.12"), b"\0\xff", date(2024, 3, 1), moment]
    assert (nested if shop.db.is_postgres else json.loads(nested)) == [{"a": "é"}]


def test_a_sink_refuses_to_lose_rows(either):
    shop = either
    land(shop, (1, "a", 1), (2, "a", 2))
    shop.db.sql("CREATE TABLE revenue (country varchar(9), cents bigint)", "INSERT INTO revenue VALUES ('theirs', 1)")
    shop.connect(ORDERS + REVENUE)
    assert "rows that this pipeline did not write" in shop.fails()
    shop.connect(ORDERS + "CREATE SINK s FROM TABLE orders KEYS (country) TO CONNECTION shop TABLE twice")
    assert "the same key" in shop.fails()
    assert (shop.db.rows("twice"), len(shop.db.rows("revenue"))) == ([], 1)


def test_a_sink_that_fails_holds_back_only_itself_and_later_catches_up(either):
    shop = either
    land(shop, (1, "a", 10))
    shop.connect(ORDERS + REVENUE + LARGE)
    shop.run()
    shop.environment["ALLUVIUM_SECRET_DB_PASSWORD"] = "wrong"
    for number in (2, 3):
        land(shop, (number, "a", 10))
        shop.fails()
    assert shop.rows("revenue") == [{"country": "a", "cents": 30}]
    shop.sql(NO_RETENTION_CHECK, *(f"VACUUM {table} RETAIN 0 HOURS" for table in ("orders", "revenue", "large")))
    shop.environment["ALLUVIUM_SECRET_DB_PASSWORD"] = PASSWORD
    shop.run()
    same_rows(shop.db.rows("revenue"), shop.rows("revenue"))
    shop.run("--full-refresh-all")
    shop.connect(ORDERS + REVENUE + LARGE.replace("picked", "renamed"))
    land(shop, (4, "a", 10))
    shop.run()
    assert sorted(shop.db.sql("SELECT id FROM large")) == [(1,), (2,), (3,), (4,)]


def test_a_delta_sink_appends_once_beside_another_writer(lake):
    lake.define(f"""{ORDERS} CREATE SINK out FORMAT delta OPTIONS (path 'outside');
        CREATE FLOW every AS INSERT INTO out BY NAME SELECT id FROM STREAM(orders)""")
    land(lake, (1, "a", 1))
    lake.run()
    write_deltalake(lake.folder / "outside", pa.table({"id": [0]}), mode="append")
    land(lake, (2, "a", 1))
    # The lake loses the commit that follows the delivery, as after a kill between the two.
    lake.run()
    max(lake.table("out/_delta_log").glob("*.json")).unlink()
    land(lake, (3, "a", 1))
    lake.run()
    assert sorted(read_with_deltalake(lake.folder / "outside")["id"].to_pylist()) == [0, 1, 2, 3]


def test_a_sink_widens_its_own_columns_and_rounds_nothing(either):
    shop = either
    sink = "CREATE SINK s FROM TABLE v KEYS (id) TO CONNECTION shop TABLE {};"
    sink += "CREATE MATERIALIZED VIEW v AS SELECT 1 AS id, {} AS x"
    for value, expected in [("1", 1), (f"{2**40}L", 2**40), ("'text'", "text")]:
        shop.connect(sink.format("ours", value))
        shop.run()
        assert shop.db.sql("SELECT x FROM ours") == [(expected,)]
    time = "TIMESTAMP'2024-03-01 01:02:03{}Z'"
    for number, (kind, kept, lost) in enumerate(
        [
            ("decimal(5, 1)", "1.2D", "1.26D"),
            ("float4", "7L", "123456789123L"),
            ("timestamp(0)", time.format(""), time.format(".6")),
        ]
    ):
        shop.db.sql(f"CREATE TABLE theirs{number} (id int, x {kind})")
        shop.connect(sink.format(f"theirs{number}", lost))
        assert "cannot keep a value as it is" in shop.fails()
        shop.connect(sink.format(f"theirs{number}", kept))
        shop.run()
        assert len(shop.db.rows(f"theirs{number}")) == 1


def test_a_table_follows_one_sink_and_is_filled_again_once_it_is_emptied(either):
    shop = either
    land(shop, (1, "a", 1))
    shop.connect(ORDERS + REVENUE + "CREATE SINK second FROM TABLE orders KEYS (id) TO CONNECTION shop TABLE revenue")
    assert "writes the same table" in shop.fails("validate")
    shop.connect(ORDERS + REVENUE)
    shop.run()
    assert "that this pipeline did not write" in shop.fails("run", "--storage", "trial")
    shop.db.sql("TRUNCATE revenue")
    land(shop, (2, "b", 1))
    shop.storage.rename(shop.folder / "moved")
    shop.run("--storage", "moved")
    assert sorted(shop.db.sql("SELECT * FROM revenue")) == [("a", 1), ("b", 1)]


def test_a_renamed_sink_repeats_no_row(either):
    shop = either
    land(shop, (1, "a", 10))
    shop.connect(ORDERS + LARGE)
    shop.run()
    shop.connect(ORDERS + LARGE.replace("SINK large", "SINK big").replace("INTO large", "INTO big"))
    assert "would repeat its rows" in shop.fails()
    assert shop.db.sql("SELECT id FROM large") == [(1,)]


@pytest.mark.parametrize(
    "table",
    [
        "alluvium_sinks (table_name text, writer text, reached text, written text, PRIMARY KEY (table_name, writer))",
        "large (id bigint)",
    ],
)
def test_a_sink_takes_the_table_that_another_was_making_at_that_moment(postgres, table):
    shop = postgres
    land(shop, (1, "a", 10))
    shop.connect(ORDERS + LARGE)
    with ThreadPoolExecutor() as pool, shop.db.server.connect(shop.db.name) as other:
        other.execute(f"SET ROLE etl; BEGIN; CREATE TABLE {table}")
        run = pool.submit(shop.run)
        waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"
        eventually("the sink waits for the table", lambda: bool(shop.db.sql(waiting)))
        other.execute("COMMIT")
        run.result()
    assert shop.db.sql("SELECT id FROM large") == [(1,)]
