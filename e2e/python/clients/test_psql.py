"""The real psql, whose commands are queries of pg_catalog."""

from clients.port import Port


def test_a_query(port: Port) -> None:
    shown = port.psql("SELECT region, sum(price), max(placed) FROM orders WHERE paid GROUP BY 1 ORDER BY 1")
    assert shown.splitlines() == [
        "region|sum|max",
        "north|140.49|2024-03-10 07:30:00+00",
        "south|33.33|2024-12-30 18:45:59.999999+00",
        "(2 rows)",
    ]


def test_the_tables_of_the_default_schema(port: Port) -> None:
    for command in (r"\d", r"\dt"):
        assert port.psql(command).splitlines()[2:] == ["default|orders|table|alluvium", "(1 row)"]
    assert "|One row for each order" in port.psql(r"\dt+")


def test_the_tables_and_views_of_another_schema(port: Port) -> None:
    assert port.psql(r"\dt shop.*").splitlines()[2:] == ["shop|kinds|table|alluvium", "(1 row)"]
    assert "shop|paid_orders|view|alluvium" in port.psql("SET search_path = shop", r"\dv")


def test_the_columns_of_a_table(port: Port) -> None:
    rows = [line.split("|") for line in port.psql(r"\d+ orders").splitlines() if "|" in line][1:]
    assert [row[1] for row in rows] == [
        *("bigint", "text", "text", "integer", "numeric(10,2)", "double precision", "boolean", "date"),
        *("timestamp with time zone", "timestamp without time zone"),
    ]
    assert (rows[0][0], rows[0][3], rows[0][-1]) == ("id", "not null", "The number on the receipt")
    assert "numbers|integer[]" in port.psql(r"\d shop.kinds")
    assert "WHERE paid" in port.psql(r"\d+ shop.paid_orders")


def test_schemas_and_databases(port: Port) -> None:
    assert {"default|alluvium", "shop|alluvium"} <= set(port.psql(r"\dn").splitlines())
    catalog = port.psql("SELECT current_database()").splitlines()[1]
    assert f"\n{catalog}|alluvium|UTF8|" in port.psql(r"\l")


def test_mistakes(port: Port) -> None:
    assert "Did not find any relation" in port.psql(r"\d absent", status=1)
    assert "ERROR:  there is no column `prise`" in port.psql("SELECT prise FROM orders", status=1)
