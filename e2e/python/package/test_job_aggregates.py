"""A job's aggregate takes each row once, with the tables that it is joined to as they were then."""

import pytest

from package.test_jobs import define, land, run

PRICES = """
import sys
spark.sql(f"CREATE OR REPLACE TABLE prices AS SELECT 1 AS id, {sys.argv[1]} AS price, 'tea' AS name, 0 AS n")
events.createOrReplaceTempView("events")
spark.table("prices").createOrReplaceTempView("listed")
"""
JOIN = "FROM events e JOIN prices p ON e.id = p.id"
SHAPES = {
    "twins": f"SELECT p.name, sum(e.n * price) AS total {JOIN} WHERE p.n = 0 GROUP BY name HAVING max(p.n) = 0",
    "using": "SELECT max(name), sum(events.n * listed.price) FROM listed RIGHT JOIN events USING (id) GROUP BY id",
    "comma": "SELECT 'tea', sum(e.n * p.price) FROM events AS e, (SELECT * FROM prices) p WHERE e.id = p.id",
    "cte": f"WITH j (what, cost) AS (SELECT name, e.n * price {JOIN}) SELECT what, sum(cost) FROM j GROUP BY ALL",
    "nested": f"SELECT * FROM (SELECT name, sum(cost) FROM (SELECT name, e.n * price cost {JOIN}) GROUP BY 1) t",
    "union": f"""SELECT name, sum(x) {JOIN} LATERAL VIEW explode(array(e.n * price)) v AS x GROUP BY p.name
        UNION ALL SELECT 'none', count(*) FROM events WHERE id < 0 GROUP BY id""",
    "filter": "SELECT 'tea', sum(n * 20) - 10 FROM events WHERE n * 10 + (SELECT max(price) FROM prices) IN (30, 20)",
}


def with_price(project, price):
    return project.command("run", "job.py", "--", str(price)).stdout


def test_an_aggregate_in_sql_keeps_what_its_earlier_rows_were_joined_to(project):
    body = f"""
for name, sql in {SHAPES!r}.items():
    totals = spark.sql(sql)
    shown = lambda rows, _: print(name, rows.columns == totals.columns, *map(tuple, rows.collect()))
    ready(totals, name).outputMode("complete").foreachBatch(shown).start().awaitTermination()
"""
    define(project, PRICES + body)
    land(project, 1, (1, 1))
    with_price(project, 20)
    land(project, 2, (1, 1))
    assert with_price(project, 10).splitlines() == [f"{name} True ('tea', 30)" for name in SHAPES]


def test_a_changed_table_updates_no_earlier_group(project):
    body = f"""
totals = spark.sql("SELECT e.n, sum(price) AS total {JOIN} GROUP BY e.n")
ready(totals).outputMode("update").foreachBatch(lambda rows, _: print(rows.collect())).start()
"""
    define(project, PRICES + body)
    for price in (20, 10):
        land(project, price, (1, price))
        assert with_price(project, price) == f"[Row(n={price}, total={price})]\n"


def test_a_join_after_an_aggregate_that_gives_updates_gets_a_warning(project):
    body = """
totals = events.groupBy("id").count().join(spark.table("prices"), "id")
ready(totals).outputMode("update").format("noop").start()
"""
    define(project, PRICES + body)
    land(project, 1, (1, 1))
    assert "updates the groups that it touches" in project.command("run", "job.py", "--", "1").stderr


def test_a_window_keeps_what_its_rows_were_joined_to_until_it_closes(project):
    body = """
timed = events.withColumn("at", F.timestamp_seconds("n")).withWatermark("at", "10 seconds")
timed.createOrReplaceTempView("timed")
by_calls = timed.join(spark.table("prices"), "id").groupBy(F.window("at", "1 minute")).agg(F.sum("price").alias("n"))
by_text = spark.sql("SELECT sum(price) AS n FROM timed JOIN prices USING (id) GROUP BY window(at, '1 minute')")
ready(by_calls.select("n")).toTable("by_calls").awaitTermination()
ready(by_text, "two").toTable("by_text")
"""
    define(project, PRICES + body)
    # The last row finds no price, and still closes the window.
    for price, row in ((20, (1, 1)), (10, (1, 2)), (5, (2, 125))):
        land(project, price, row)
        with_price(project, price)
    assert project.tables("by_calls", "by_text") == [[(30,)], [(30,)]]


@pytest.mark.parametrize(
    "totals",
    [
        "spark.sql('SELECT sum(n * (SELECT max(price) FROM prices)) AS n FROM events')",
        "events.agg(F.expr('sum(n * (SELECT max(price) FROM prices)) AS n'))",
        f"spark.sql('SELECT count(DISTINCT struct(p.*)) AS n {JOIN}')",
    ],
)
def test_an_aggregate_that_would_follow_a_table_is_refused(project, totals):
    land(project, 1, (1, 1))
    body = PRICES.replace("sys.argv[1]", "1") + f"ready({totals}).outputMode('complete').toTable('t')"
    assert "join and filter the stream in one temporary view" in run(project, body, status=1).stderr
