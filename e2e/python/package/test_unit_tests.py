"""The fixture `check_pipeline`."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import alluvium
import pytest
from alluvium.testing import check_pipeline

from package.projects import Project
from package.test_sessions import python

SHOP = """
    CREATE STREAMING TABLE orders (CONSTRAINT positive EXPECT (price > 0) ON VIOLATION FAIL UPDATE)
    AS SELECT * FROM STREAM read_files('landing/orders', format => 'json');
    CREATE MATERIALIZED VIEW revenue AS SELECT day, sum(price) * ${rate} AS total FROM orders GROUP BY day;
    CREATE MATERIALIZED VIEW stock AS SELECT * FROM warehouse.items;
    CREATE MATERIALIZED VIEW types AS SELECT typeof(a) AS a, typeof(b) AS b FROM warehouse.items;
"""
DAY = date(2026, 1, 5)


@pytest.fixture
def shop(project: Project) -> Path:
    return project.write("shop.sql", SHOP.replace("${rate}", "2"))


def test_batches_build_on_each_other(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ALLUVIUM_ONLY", "a name that no test has")
    order = {"day": DAY, "price": Decimal("0.10")}
    check_pipeline(
        project.write("shop.sql", SHOP),
        configuration={"rate": 3},
        given={"landing/orders": [order], "warehouse.items": "a,b\n1,x\n"},
        batches=[
            {"given": {"landing/orders": [order] * 2}, "expect": {"revenue": [{"day": DAY, "total": Decimal("0.9")}]}},
            {"replace": {"warehouse.items": [{"a": 2, "b": "y"}]}},
        ],
        expect={"stock": "a,b\n2,y\n"},
    )


def test_values_keep_their_types(shop: Path) -> None:
    noon = datetime(2026, 1, 5, 12, 0, 0, 5, tzinfo=UTC)
    row = {
        "a": noon.astimezone(timezone(timedelta(hours=9))),
        "b": {"on": [DAY], "price": Decimal("12345678901234567890.123"), "n": 1},
        "c": float("inf"),
        "text": '1e3 \U0001f600 \x7f\x85\u2028 "\n',
    }
    types = {"a": "timestamp", "b": "struct<on:array<date>,price:decimal(23,3),n:bigint>"}
    check_pipeline(shop, given={"warehouse.items": [row]}, expect={"stock": [row | {"a": noon}], "types": [types]})
    check_pipeline(
        shop,
        columns={"warehouse.items": "c STRUCT<x: INT, b: INT>, `A` DECIMAL(5, 2)"},
        given={"warehouse.items": [{"a": Decimal(1), "b": DAY}]},
        expect={"types": [{"a": "decimal(5,2)", "b": "date"}]},
    )


def test_a_failure_is_asserted_and_a_mistake_is_an_error(project: Project, shop: Path) -> None:
    check_pipeline(shop, given={"landing/orders": [{"day": DAY, "price": -1}]}, fails="positive")
    with pytest.raises(AssertionError, match="did not fail with `positive`"):
        check_pipeline(shop, given={"landing/orders": [{"day": DAY, "price": 1}]}, fails="positive")
    with pytest.raises(alluvium.AlluviumError, match=r"^the test `shop\.sql` expects nothing"):
        check_pipeline(shop, given={"warehouse.items": "a\n1\n"})
    with pytest.raises(alluvium.AlluviumError, match="of the type bytes"):
        check_pipeline(shop, expect={"stock": [{"a": b""}]})
    with pytest.raises(alluvium.AlluviumError) as raised:
        check_pipeline(project.write("wrong.sql", "CREATE TABLE t AS SELECT 1"), expect={"t": []})
    assert (raised.value.kind, raised.value.location.line) == ("invalid", 1)


def test_pytest_shows_the_diff_of_a_pipeline_in_python(project: Project) -> None:
    project.python("""
        print("this is no part of the answer")
        @dlt.table
        def revenue():
            return spark.table("orders").groupBy("country").agg(sum(udf(lambda n: n * 2, "long")("n")).alias("n"))
    """)
    project.write(
        "test_shop.py",
        """
        import pytest

        @pytest.mark.parametrize("total", [6, 7])
        def test_revenue(check_pipeline, total):
            orders = [{"country": "FR", "n": 1}, {"country": "FR", "n": 2}]
            check_pipeline("pipeline.py", given={"orders": orders}, expect={"revenue": [{"country": "FR", "n": total}]})
        """,
    )
    # The helper wants the status 0.
    run = "import pytest; assert pytest.main(['-p', 'alluvium.pytest_plugin', '-p', 'no:cacheprovider']) == 1"
    printed = python(project, "-c", run).stdout
    for part in ("1 failed, 1 passed", "AssertionError: `revenue` has other rows", "+ FR      | 6", "- FR      | 7"):
        assert part in printed
    assert not project.storage.exists()
