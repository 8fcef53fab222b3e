"""SQLAlchemy's own dialect for PostgreSQL."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal

import pytest
import sqlalchemy as sa

from clients.port import Port


@pytest.fixture(scope="module")
def engine(port: Port) -> Iterator[sa.Engine]:
    engine = sa.create_engine("postgresql+psycopg://", connect_args=port.options, pool_pre_ping=True)
    yield engine
    engine.dispose()


def test_inspection(engine: sa.Engine) -> None:
    inspector = sa.inspect(engine)
    assert inspector.default_schema_name == "default"
    assert {"default", "shop"} <= set(inspector.get_schema_names())
    assert inspector.get_table_names() == ["orders"]
    assert inspector.get_view_names("shop") == ["paid_orders"]
    assert "WHERE paid" in inspector.get_view_definition("paid_orders", "shop")
    assert (inspector.has_table("kinds", "shop"), inspector.has_table("kinds")) == (True, False)


def test_a_reflected_table_can_be_queried(engine: sa.Engine) -> None:
    orders = sa.Table("orders", sa.MetaData(), autoload_with=engine)
    assert orders.comment == "One row for each order"
    assert (orders.c.id.nullable, orders.c.id.comment) == (False, "The number on the receipt")
    assert (str(orders.c.price.type), orders.c.placed.type.timezone) == ("NUMERIC(10, 2)", True)
    total = sa.func.sum(orders.c.price).label("Total")
    chosen = orders.c.day >= date(2024, 1, 1), orders.c.region.in_(["north", "south"])
    query = sa.select(orders.c.region, total).where(*chosen).group_by(orders.c.region).order_by(total.desc()).limit(5)
    with engine.connect() as connection:
        assert connection.execute(query).all() == [("north", Decimal("140.49")), ("south", Decimal("38.33"))]


def test_a_whole_schema(engine: sa.Engine) -> None:
    found = sa.MetaData(schema="shop")
    found.reflect(engine, views=True)
    assert set(found.tables) == {"shop.kinds", "shop.paid_orders"}
    with engine.connect().execution_options(stream_results=True) as connection:
        row = connection.execute(found.tables["shop.kinds"].select()).mappings().one()
    assert (row["Mixed Case"], row["numbers"], row["pairs"]) == ('naïve "text"', [1, None, 3], {"k": 2})
