"""Every type arrives whole, and the same from a copy, from the log and from a query."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

from readers import comparable

# Each has a type, a value as the database takes it, and the value in the lake.
COMMON = [
    ("smallint", "-32768", -32768),
    ("bigint", "-9223372036854775808", -(2**63)),
    ("double precision", "1.7976931348623157e308", 1.7976931348623157e308),
    ("double precision", "0.30000000000000004e0", 0.1 + 0.2),
    (
        "decimal(38, 10)",
        "-9999999999999999999999999999.0000000001",
        Decimal("-9999999999999999999999999999.0000000001"),
    ),
    ("decimal(50, 2)", "1" + "0" * 47 + ".25", "1" + "0" * 47 + ".25"),
    ("text", "'\\N'", "\\N"),
    ("text", "'tab\tline\nreturn\r\\U é 🦀'", "tab\tline\nreturn\r\\U é 🦀"),
    ("varchar(5)", "''", ""),
    ("date", "'1000-01-01'", date(1000, 1, 1)),
    ("time(6)", "'23:59:59.000001'", "23:59:59.000001"),
]
POSTGRES = [
    ("boolean", "false", False),
    ("real", "'-Infinity'", float("-inf")),
    ("real", "1.5", 1.5),
    ("numeric", "1e-30", "0." + "0" * 29 + "1"),
    ("numeric", "'NaN'", "NaN"),
    ("numeric(5, 2)", "'NaN'", "NaN"),
    ("numeric(3, -2)", "1200", Decimal(1200)),
    ("char(3)", "'a'", "a  "),
    ("bytea", "'\\x00ff5c'", b"\0\xff\\"),
    ("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("jsonb", '\'{"b": 1.10, "a": ["\\n"]}\'', '{"a": ["\\n"], "b": 1.10}'),
    ("timestamp", "'2024-03-01 01:02:03.000004'", datetime(2024, 3, 1, 1, 2, 3, 4)),
    ("timestamptz", "'1800-03-01 01:00+02'", datetime(1800, 2, 28, 23, tzinfo=UTC)),
    ("timetz", "'10:00+05:30'", "10:00:00+05:30"),
    ("interval", "'1 year 2 days -00:00:01.5'", "P1Y2DT-1.5S"),
    ("mood", "'sad'", "sad"),
    ("cents", "5", Decimal("5.00")),
    ("int[]", "'{1,NULL}'", [1, None]),
    ("text[]", "ARRAY['NULL', NULL, '', 'a,\"b\"\\', '{']", ["NULL", None, "", 'a,"b"\\', "{"]),
    ("bytea[]", "ARRAY['\\x01'::bytea]", [b"\1"]),
    ("timestamptz[]", "'{2024-01-01 00:00Z}'", [datetime(2024, 1, 1, tzinfo=UTC)]),
    ("mood[]", "'{}'", []),
    ("int[][]", "'{{1,2},{3,4}}'", "{{1,2},{3,4}}"),
    ("int4range", "'[1,3]'", "[1,4)"),
    ("inet", "'::1'", "::1"),
    ("bit(3)", "B'101'", "101"),
    ("point", "'(1,2)'", "(1,2)"),
]
MYSQL = [
    ("tinyint(1)", "7", 7),
    ("tinyint unsigned", "255", 255),
    ("mediumint", "-8388608", -8388608),
    ("mediumint unsigned", "16777215", 16777215),
    ("int unsigned", "4294967295", 4294967295),
    ("bigint unsigned", str(2**64 - 1), Decimal(2**64 - 1)),
    ("decimal(6, 2) zerofill", "1.5", Decimal("1.50")),
    ("float", "16777215", 16777215.0),
    ("bit(9)", "b'100000001'", 257),
    ("bit(64)", "x'ffffffffffffffff'", Decimal(2**64 - 1)),
    ("year", "0", 0),
    ("year", "2155", 2155),
    ("time(1)", "'-00:00:01.5'", "-00:00:01.5"),
    ("time", "'-838:59:59'", "-838:59:59"),
    ("time(4)", "'-12:00:00.0001'", "-12:00:00.0001"),
    ("date", "'0000-00-00'", "0000-00-00"),
    ("datetime(3)", "'2024-02-30 01:02:03.4'", "2024-02-30 01:02:03.400"),
    ("datetime(6)", "'9999-12-31 23:59:59.999999'", datetime(9999, 12, 31, 23, 59, 59, 999999)),
    ("timestamp(2) NULL", "'2038-01-19 03:14:07.5'", datetime(2038, 1, 19, 3, 14, 7, 500000, UTC)),
    ("timestamp NULL", "0", "0000-00-00 00:00:00"),
    ("char(3)", "'a '", "a"),
    ("char(200)", "'long'", "long"),
    ("binary(3)", "x'01'", b"\1\0\0"),
    ("blob", "x'00ff5c'", b"\0\xff\\"),
    ("varchar(5) CHARACTER SET latin1", "'é€'", "é€"),
    ("text CHARACTER SET cp932", "'表'", "表"),
    ("varchar(5) CHARACTER SET utf16", "'🦀'", "🦀"),
    ("enum('a', 'é') CHARACTER SET latin1", "'é'", "é"),
    ("set('a', 'b', 'c')", "'c,a'", "a,c"),
    ("json", '\'{"a": [1, 2.5, 1e100, null, "é\\n"], "bb": {}}\'', '{"a": [1, 2.5, 1e100, null, "é\\n"], "bb": {}}'),
    ("point", "POINT(0, 0)", b"\0\0\0\0\1\1" + bytes(19)),
    ("varchar(5)", "'last'", "last"),
]
MARIADB = [
    ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a00'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a00"),
    ("uuid", "'123e4567-e89b-12d3-a456-426655440000'", "123e4567-e89b-12d3-a456-426655440000"),
    ("inet6", "'2001:db8::'", "2001:db8::"),
    ("inet4", "'10.0.0.0'", "10.0.0.0"),
]


def test_each_type_is_the_same_from_the_copy_and_from_the_log(shop):
    is_mariadb = getattr(shop.server, "program", "") == "mariadbd"
    cases = COMMON + (POSTGRES if shop.db.is_postgres else MYSQL + MARIADB * is_mariadb)
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(cases))
    values = ", ".join(value for _, value, _ in cases)
    expected = {f"c{n}": value for n, (_, _, value) in enumerate(cases)}
    if shop.db.is_postgres:
        shop.db.sql("CREATE TYPE mood AS ENUM ('sad')", "CREATE DOMAIN cents AS numeric(6, 2)")
    shop.db.sql(*(f"CREATE TABLE {table} (id int PRIMARY KEY, {columns})" for table in ("copied", "logged")))
    shop.db.sql("INSERT INTO logged (id) VALUES (0)", f"INSERT INTO copied VALUES (1, {values})")
    shop.connect()
    shop.run()
    # A value that its type cannot hold has the table copied again, so only the second row is sure to be the log's.
    for number in (1, 2):
        shop.db.sql(f"INSERT INTO logged VALUES ({number}, {values})")
        shop.run()
    rows = {row["id"]: row for row in shop.rows("raw.logged")}
    for row in (*shop.rows("raw.copied"), rows[1], rows[2]):
        assert row == expected | {"id": row["id"]}
    assert rows[0] == dict.fromkeys(expected) | {"id": 0}
    assert shop.read("raw.copied").schema == shop.read("raw.logged").schema


def test_the_ends_of_time_come_back_through_a_sink(postgres):
    shop = postgres
    shop.db.sql(
        "CREATE TABLE times (id int PRIMARY KEY, day date, moment timestamptz, wall timestamp)",
        "INSERT INTO times SELECT n, t::date, t::timestamptz, t::timestamp FROM unnest(ARRAY['infinity', '-infinity', "
        "'0044-03-15 12:00 BC', '0001-02-29 BC', '12345-01-01 01:00']) WITH ORDINALITY a(t, n)",
    )
    shop.connect(
        "CREATE MIRROR raw FROM CONNECTION shop TABLES (times);"
        "CREATE SINK back FROM TABLE raw.times KEYS (id) TO CONNECTION shop TABLE again"
    )
    shop.run()
    shop.db.sql("INSERT INTO times SELECT -id, day, moment, wall FROM times")
    shop.run()
    assert shop.db.sql("SELECT count(*) FROM times NATURAL JOIN again") == [(10,)]
    assert shop.read("raw.times").schema.types[1:] == [pa.date32(), pa.timestamp("us", "UTC"), pa.timestamp("us")]
    assert shop.values("SELECT id FROM raw.times WHERE moment > '2020-01-01' AND id > 0 ORDER BY id") == [(1,), (5,)]


def test_a_generated_column_is_there_or_named_in_a_warning(postgres):
    shop = postgres
    shop.db.sql("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, n int)")
    shop.connect()
    said = shop.command("run", "pipeline.sql").stderr
    shop.db.sql("INSERT INTO t (id, n) VALUES (1, 5)")
    shop.run()
    is_logged = int(shop.db.sql("SHOW server_version_num")[0][0]) >= 180_000
    assert shop.rows("raw.t") == [{"id": 1, "n": 5} | ({"twice": 2} if is_logged else {})]
    assert ("generated column `twice`" in said) != is_logged


def test_a_remote_query_is_read_anew_in_each_update(shop):
    shop.db.sql(
        "CREATE TABLE rates (code varchar(3) PRIMARY KEY, rate decimal(9, 4), day date)",
        "INSERT INTO rates VALUES ('EUR', 1.1, '2024-03-01'), ('GBP', NULL, NULL)",
    )
    url = f"jdbc:{shop.server.kind.lower()}://127.0.0.1:{shop.server.port}/{shop.db.name}"
    login = f"url => '{url}', user => 'etl', password => secret('db', 'password')"
    shop.connect(f"""CREATE MIRROR raw FROM CONNECTION shop;
        CREATE MATERIALIZED VIEW asked AS SELECT * FROM remote_query('shop', query => 'SELECT * FROM rates -- all');
        CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n
            FROM remote_query({login}, dbtable => 'rates', fetchsize => 9)""")
    for count in (2, 1):
        shop.run()
        assert comparable(shop.read("asked")) == comparable(shop.read("raw.rates"))
        assert shop.rows("counted") == [{"n": count}]
        shop.db.sql("DELETE FROM rates WHERE rate IS NULL")
    query = "(SELECT sum(rate) AS total FROM rates) t"
    assert shop.values(f"SELECT double(total) FROM remote_query({login}, dbtable => '{query}')") == [(1.1,)]
    for query in ("DELETE FROM rates", "SELECT 1 AS a) q; DELETE FROM rates; SELECT * FROM (SELECT 1 AS a"):
        assert shop.attempt("sql", f"SELECT * FROM remote_query({login}, query => '{query}')").returncode != 0
    assert len(shop.db.rows("rates")) == 1
