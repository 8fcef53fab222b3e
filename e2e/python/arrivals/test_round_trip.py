"""Typed rows come back the same, whatever their format and however they are cut into batches."""

from random import Random

import pyarrow as pa
import pytest

from arrivals.feed import cut, draw_rows, widened
from arrivals.formats import FORMATS
from arrivals.landing import Landing, seeds
from readers import read_with_deltalake, read_with_polars


@pytest.mark.parametrize("seed", seeds())
@pytest.mark.parametrize("name", FORMATS)
def test_rows_come_back_the_same(lake: Landing, name: str, seed: int) -> None:
    random, form = Random(f"{name} {seed}"), FORMATS[name]
    rows = form.fitted(draw_rows(random, form.letters))
    for number, batch in enumerate(cut(random, rows)):
        lake.load(f"{number}.{form.suffix}", form.write(batch), form.options)

    for read in read_with_deltalake, read_with_polars:
        table = read(lake.table("t"))
        assert table["_rescued_data"].to_pylist() == [None] * len(rows)
        assert set(table.column_names) - {"_rescued_data", "_op", "_source"} == set(rows[0])
        found = table.select(list(rows[0])).to_pylist()
        assert sorted(found, key=lambda row: row["id"]) == [widened(row) for row in rows]
        assert pa.types.is_float64(table["price"].type)
        assert pa.types.is_decimal(table["serial"].type)
        assert pa.types.is_integer(table["late"].type)
        assert pa.types.is_boolean(table["paid"].type)


def test_an_escaped_quote_may_end_a_line(lake: Landing) -> None:
    lake.load("a.csv", b'id,note\n1,"a\\"b"\n2,"x\\"\ny"\n', "format => 'csv'")
    assert [row["note"] for row in lake.rows()] == ['a"b', 'x"\ny']
