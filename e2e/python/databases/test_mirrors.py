"""What each change in a database does to its mirror."""

from contextlib import closing

import pyarrow.parquet

from cluster.waiting import eventually
from databases.shops import MIRROR, same_rows
from lakes import NO_RETENTION_CHECK

ORDERS = (
    "CREATE TABLE orders (id int PRIMARY KEY, item varchar(40), cents int)",
    "INSERT INTO orders VALUES (1, 'tea', 100), (2, NULL, 200), (3, 'a\tb\\N', NULL)",
)
HISTORY = "CREATE MIRROR past FROM CONNECTION shop TABLES (orders STORED AS SCD TYPE 2);"
EVENTS = "CREATE STREAMING TABLE events AS SELECT * FROM STREAM read_changes('shop', table => 'orders');"


def copies(shop, table="raw.orders"):
    return shop.values(f"SELECT count(*) FROM system.batches WHERE dataset = '{table}' AND strategy = 'copy'")[0][0]


def test_a_mirror_follows_rows_and_takes_later_tables(shop):
    shop.db.sql(*ORDERS)
    shop.connect(MIRROR + "CREATE MATERIALIZED VIEW total AS SELECT sum(cents) AS cents FROM raw.orders")
    shop.command("validate", "pipeline.sql")
    shop.mirrors("orders")
    shop.db.sql(
        "UPDATE orders SET id = 9, cents = 5 WHERE id = 1",
        "DELETE FROM orders WHERE id = 2",
        "INSERT INTO orders VALUES (1, 'again', 7)",
        *["BEGIN", "DELETE FROM orders", "ROLLBACK"],
        'CREATE TABLE "it\'s ""odd""" ("a b" int PRIMARY KEY, "x`;--" text)',
        'INSERT INTO "it\'s ""odd""" VALUES (1, \'\')',
    )
    shop.mirrors("orders")
    assert (shop.rows("total"), copies(shop)) == ([{"cents": 12}], 1)
    assert shop.rows("raw.it_s _odd_") == [{"a b": 1, "x`;--": ""}]
    version = shop.values("DESCRIBE HISTORY raw.orders LIMIT 1")
    shop.run()
    assert shop.values("DESCRIBE HISTORY raw.orders LIMIT 1") == version


def test_history_and_events_have_each_commit(shop):
    shop.db.sql(*ORDERS, *["ALTER TABLE orders REPLICA IDENTITY FULL"] * shop.db.is_postgres)
    shop.connect(MIRROR + HISTORY + EVENTS)
    shop.run()
    shop.db.sql(
        *["BEGIN", "UPDATE orders SET cents = 1 WHERE id = 1", "UPDATE orders SET cents = 2 WHERE id = 1", "COMMIT"],
        "UPDATE orders SET id = 4 WHERE id = 1",
        "TRUNCATE orders",
        "INSERT INTO orders VALUES (1, 'new', 3)",
    )
    shop.mirrors("orders")
    events = shop.values("SELECT _op, id, cents FROM events ORDER BY _sequence, id")
    assert events == [
        *[("r", 1, 100), ("r", 2, 200), ("r", 3, None), ("u", 1, 1), ("u", 1, 2), ("d", 1, 2), ("c", 4, 2)],
        *[("t", None, None), ("c", 1, 3)],
    ]
    versions = shop.values("SELECT id, cents, __END_AT > __START_AT FROM past.orders ORDER BY id, __START_AT")
    assert versions == [(1, 100, True), (1, 2, True), (1, 3, None), (2, 200, True), (3, None, True), (4, 2, True)]
    assert shop.values("SELECT __START_AT FROM past.orders EXCEPT SELECT _commit_time FROM events") == []
    if shop.db.is_postgres:
        assert shop.db.sql("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()") == [(1,)]


def test_columns_are_added_renamed_widened_and_dropped(shop):
    shop.db.sql(*ORDERS)
    shop.connect(MIRROR + HISTORY + "CREATE MATERIALIZED VIEW every AS SELECT * FROM raw.orders")
    shop.run()
    wider = "ALTER cents TYPE bigint" if shop.db.is_postgres else "MODIFY cents bigint"
    for number, change in enumerate(
        ["ADD note text", "ADD rate decimal(4, 1) DEFAULT 1.5", "RENAME COLUMN item TO product", wider, "DROP note"]
    ):
        shop.db.sql(
            f"INSERT INTO orders (id) VALUES ({10 + number})",
            f"ALTER TABLE orders {change}",
            f"UPDATE orders SET cents = {2**40 if number > 3 else number} WHERE id = 1",
        )
        shop.mirrors("orders")
        shop.same_tables("every", "raw.orders")
        current = [row for row in shop.rows("past.orders") if not row["__END_AT"]]
        same_rows([row | {"__START_AT": None} for row in current], shop.db.rows("orders"))
    assert shop.read("raw.orders").column_names == ["id", "product", "cents", "note", "rate"]
    assert shop.values("SELECT product, cents FROM past.orders ORDER BY __START_AT, id LIMIT 1") == [("tea", 100)]


def test_another_type_stops_one_table_until_its_full_refresh(shop):
    shop.db.sql(*ORDERS, "CREATE TABLE other (id int PRIMARY KEY)")
    shop.connect()
    shop.run()
    change = "ALTER cents TYPE text" if shop.db.is_postgres else "MODIFY cents text"
    shop.db.sql(f"ALTER TABLE orders {change}", "INSERT INTO other VALUES (1)")
    assert "`cents` has changed from int to string" in shop.fails().lower()
    assert shop.rows("raw.other") == [{"id": 1}]
    shop.run("--full-refresh", "raw.orders")
    shop.db.sql("UPDATE orders SET cents = 'free' WHERE id = 1")
    shop.mirrors("orders", "other")


def test_a_table_without_a_key_keeps_its_duplicates(shop):
    shop.db.sql("CREATE TABLE notes (a int, b text)", "INSERT INTO notes VALUES (1, 'x'), (1, 'x'), (NULL, NULL)")
    shop.connect()
    if shop.db.is_postgres:
        assert 'ALTER TABLE "public"."notes" REPLICA IDENTITY FULL;' in shop.fails("validate")
        shop.fails()
        shop.db.sql("UPDATE notes SET a = a", "ALTER TABLE notes REPLICA IDENTITY FULL")
    shop.mirrors("notes")
    one = "ctid = (SELECT min(ctid) FROM notes WHERE a = 1)" if shop.db.is_postgres else "a = 1 LIMIT 1"
    shop.db.sql("INSERT INTO notes SELECT * FROM notes", f"DELETE FROM notes WHERE {one}")
    shop.mirrors("notes")
    shop.db.sql(f"UPDATE notes SET b = 'y' WHERE {one}", "DELETE FROM notes WHERE a IS NULL")
    shop.mirrors("notes")
    shop.db.sql("ALTER TABLE notes ADD c int DEFAULT 4", "DELETE FROM notes WHERE b = 'y'")
    shop.mirrors("notes")


def test_large_values_that_the_log_leaves_out_are_kept(postgres):
    shop = postgres
    large = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)"
    shop.db.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, n int, body text, parts text[], image bytea, empty text)",
        f"INSERT INTO orders SELECT n, 0, n || {large}, ARRAY[{large}], {large}::bytea FROM generate_series(1, 4) n",
    )
    shop.connect(MIRROR + HISTORY)
    shop.run()
    shop.db.sql(
        "UPDATE orders SET n = 1",
        "UPDATE orders SET id = 11 WHERE id = 1",
        "UPDATE orders SET id = 1, parts = NULL WHERE id = 2",
        "UPDATE orders SET id = 12, n = 2 WHERE id = 11",
        *["BEGIN", "INSERT INTO orders (id, body) SELECT 5, body FROM orders WHERE id = 3"],
        *["UPDATE orders SET id = 6 WHERE id = 5", "UPDATE orders SET n = 3", "COMMIT"],
    )
    shop.mirrors("orders")
    assert shop.values("SELECT count(*) FROM past.orders WHERE length(body) = 16001") == [(16,)]
    shop.connect(MIRROR + HISTORY + EVENTS)
    assert "REPLICA IDENTITY FULL" in shop.fails("validate")


def test_partitions_and_rewrites_that_the_log_does_not_tell_are_found(postgres):
    shop = postgres
    shop.db.sql(
        "CREATE TYPE mood AS ENUM ('sad')",
        "CREATE TABLE orders (id int PRIMARY KEY, cents int, mood mood) PARTITION BY RANGE (id)",
        *(f"CREATE TABLE part{n} PARTITION OF orders FOR VALUES FROM ({n}0) TO ({n + 1}0)" for n in (1, 2)),
        "INSERT INTO orders VALUES (10, 1, 'sad'), (11, 2, NULL), (20, 3, 'sad')",
        "CREATE TABLE plain AS SELECT * FROM orders",
        "ALTER TABLE plain ADD PRIMARY KEY (id)",
    )
    shop.connect()
    shop.run()
    for change in [
        "UPDATE orders SET id = 21 WHERE id = 11",
        "CREATE TABLE part3 (LIKE orders); INSERT INTO part3 VALUES (30, 4);"
        "ALTER TABLE orders ATTACH PARTITION part3 FOR VALUES FROM (30) TO (40)",
        "TRUNCATE part1",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
        "ALTER TABLE plain ALTER cents TYPE int USING cents * 2; ALTER TABLE orders ALTER cents TYPE int USING -cents",
        "DROP TABLE part2",
        "ALTER TABLE plain ADD luck float8 DEFAULT random()",
        "ALTER TABLE plain DROP luck, ADD luck float8",
        "DROP TABLE plain; CREATE TABLE plain (id int PRIMARY KEY, cents int); INSERT INTO plain VALUES (1, 1)",
    ]:
        shop.db.sql(change)
        shop.mirrors("orders", "plain")
    assert sorted(folder.name for folder in shop.table("raw").iterdir()) == ["orders", "plain"]


def test_statements_that_the_binlog_has_as_text_are_followed(mysql):
    shop = mysql
    shop.db.sql(*ORDERS)
    shop.connect()
    shop.run()
    for change in [
        ["SET binlog_format = STATEMENT", "UPDATE orders SET cents = 1"],
        ["SET binlog_row_image = MINIMAL", "UPDATE orders SET cents = 2"],
        ["XA START 'x'", "UPDATE orders SET cents = 3", "XA END 'x'", "XA PREPARE 'x'", "XA ROLLBACK 'x'"],
        ["XA START 'x'", "UPDATE orders SET cents = 4", "XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"],
        ["FLUSH LOGS", "ALTER TABLE orders ADD first int FIRST", "UPDATE orders SET first = id", "FLUSH LOGS"],
        [
            "CREATE TABLE new LIKE orders",
            "INSERT INTO new (id) VALUES (7)",
            "RENAME TABLE orders TO old, new TO orders",
        ],
        ["ALTER TABLE orders ADD twice int AS (id * 2) VIRTUAL", "INSERT INTO orders (id) VALUES (8)"],
        ["SET binlog_transaction_compression = ON"] * (shop.server.program == "mysqld")
        + [f"INSERT INTO orders (id, item) SELECT n + 10, 'much the same' FROM {shop.db.numbers(900)}"],
    ]:
        shop.db.sql(*change)
        shop.mirrors("orders")


def test_a_cascade_is_followed_or_refused(shop):
    shop.db.sql(
        *ORDERS,
        "CREATE TABLE parts (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES orders (id) ON DELETE CASCADE)",
        "INSERT INTO parts VALUES (1), (2)",
    )
    shop.connect()
    if getattr(shop.server, "program", "") == "mariadbd":
        assert "a foreign key changes its rows" in shop.fails("validate")
        shop.connect("CREATE MIRROR raw FROM CONNECTION shop EXCEPT (parts)")
        shop.mirrors("orders")
    else:
        shop.run()
        shop.db.sql("DELETE FROM orders WHERE id = 1")
        shop.mirrors("orders", "parts")


def test_a_copy_resumes_after_a_kill_and_blocks_no_writer(shop):
    shop.db.sql(ORDERS[0], f"INSERT INTO orders SELECT n, 'thing', n FROM {shop.db.numbers(60_000)}")
    shop.connect(maxBytesPerTrigger="100KB")
    journal = shop.table("__journal")
    with shop.running(), closing(shop.server.connect(shop.db.name)) as writer, writer.cursor() as cursor:
        eventually("a part is copied", lambda: len(list(journal.glob("*/_delta_log/*.json"))) > 4)
        cursor.execute("UPDATE orders SET cents = 0 WHERE id % 1000 = 0")
    copied = set(journal.glob("*/*.parquet"))
    assert not shop.table("raw/orders/_delta_log").exists()
    shop.db.sql("DELETE FROM orders WHERE id % 999 = 0", "UPDATE orders SET id = -id WHERE id % 998 = 0")
    shop.mirrors("orders")
    read = shop.values("SELECT sum(input_rows) FROM system.batches WHERE startswith(dataset, '__journal')")[0][0]
    assert copied and read < 62_000
    assert shop.values("SELECT count(*) > 0 FROM system.batches WHERE reason LIKE 'copying %orders%'") == [(True,)]


def test_a_transaction_and_a_table_of_ten_times_the_memory_load(either):
    shop, count = either, 82_000
    body = "repeat(md5(n::text), 63)" if shop.db.is_postgres else "repeat(left(sha2(n, 256), 32), 63)"
    shop.db.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, body text)",
        f"INSERT INTO orders SELECT n, {body} FROM {shop.db.numbers(count)}",
    )
    shop.connect()
    total = "SELECT count(*), sum(id), sum(length(body)), count(DISTINCT left(body, 32)) FROM "
    for change in ("SELECT 1", "UPDATE orders SET body = concat('x', body)"):
        shop.db.sql(change)
        shop.run("--memory", "16MB")
        assert shop.values(total + "raw.orders") == shop.db.sql(total + "orders")
    assert shop.values("SELECT count(*) FROM system.batches WHERE dataset = 'raw.orders'") == [(2,)]


def test_a_mirror_meets_a_rename_a_restore_and_a_full_refresh(either):
    shop = either
    shop.db.sql(*ORDERS)
    shop.connect(MIRROR + HISTORY)
    shop.run()
    shop.db.sql("UPDATE orders SET cents = 1")
    shop.run()
    shop.db.sql("UPDATE orders SET item = 'jam' WHERE id = 2")
    shop.run()
    shop.sql("RESTORE TABLE raw.orders TO VERSION AS OF 0")
    shop.mirrors("orders")
    assert "--allow-data-loss" in shop.fails("run", "--full-refresh", "past.orders")
    shop.sql("DELETE FROM raw.orders WHERE id = 3")
    shop.run("--full-refresh", "raw.orders", "--allow-data-loss")
    shop.mirrors("orders")
    shop.connect(MIRROR.replace("raw", "fresh") + HISTORY)
    shop.db.sql("DELETE FROM orders WHERE id = 1")
    shop.run()
    same_rows(shop.rows("fresh.orders"), shop.db.rows("orders"))
    shop.connect(MIRROR + HISTORY)
    shop.mirrors("orders")
    assert len(shop.rows("past.orders")) == 7


def test_an_erased_row_leaves_the_journal_too(either):
    shop = either
    shop.db.sql(*ORDERS, "INSERT INTO orders VALUES (4, 'ann@example.com', 1)")
    shop.connect()
    shop.run()
    shop.db.sql("UPDATE orders SET cents = 2")
    shop.run()
    shop.db.sql("DELETE FROM orders WHERE id = 4")
    shop.run()

    def traces():
        files = [file for file in shop.storage.rglob("*") if file.is_file()]
        read = {".parquet": lambda file: repr(pyarrow.parquet.read_table(file).to_pylist()).encode()}
        return [file for file in files if b"ann@example" in read.get(file.suffix, type(file).read_bytes)(file)]

    assert traces()
    shop.sql(NO_RETENTION_CHECK, "REORG TABLE raw.orders APPLY (PURGE)", "VACUUM raw.orders RETAIN 0 HOURS")
    assert traces() == []
    shop.db.sql("INSERT INTO orders VALUES (4, 'bob', 1)")
    shop.mirrors("orders")


def test_a_continuous_mirror_goes_on_while_tables_come_and_go(either):
    shop = either
    shop.db.sql(*ORDERS, "CREATE TABLE early (id int PRIMARY KEY)")
    shop.connect()
    shop.run()
    with shop.running("--continuous") as run:
        shop.db.sql("INSERT INTO early VALUES (1)")
        eventually("it follows", lambda: shop.rows("raw.early"))
        shop.db.sql("ALTER TABLE early RENAME TO late")
        eventually("it has the new name", shop.table("raw/late/_delta_log/00000000000000000000.json").exists)
        shop.db.sql("DELETE FROM orders WHERE id > 1")
        eventually("it still follows", lambda: len(shop.rows("raw.orders")) == 1)
        assert run.poll() is None


def test_names_that_clash_are_told_apart_and_a_slip_in_except_is_refused(postgres):
    shop = postgres
    tables = ["a.b", "a_b", "a.passwords"]
    shop.db.sql("CREATE SCHEMA a", *(f"CREATE TABLE {table} (id int PRIMARY KEY)" for table in tables))
    shop.db.sql("INSERT INTO a_b VALUES (1)")
    shop.connect("CREATE MIRROR raw FROM CONNECTION shop EXCEPT (pasword)")
    assert "did you mean `passwords`" in shop.fails()
    shop.connect("CREATE MIRROR raw FROM CONNECTION shop EXCEPT (passwords, long_since_dropped)")
    shop.mirrors("a_b")
    assert [folder.name[:3] for folder in shop.table("raw").iterdir()] == ["a_b", "a_b"]


def test_a_stream_is_warned_of_columns_that_change_without_events(either):
    shop = either
    shop.db.sql(*ORDERS, *["ALTER TABLE orders REPLICA IDENTITY FULL"] * shop.db.is_postgres)
    shop.connect(EVENTS)
    shop.run()
    for change, warns in [("ADD z int DEFAULT 4", True), ("ADD y int", False), ("RENAME COLUMN item TO it", True)]:
        shop.db.sql(f"ALTER TABLE orders {change}", "UPDATE orders SET cents = cents + 1")
        assert ("a mirror follows both" in shop.command("run", "pipeline.sql").stderr) == warns, change
