"""Which cells of a workbook are read, and as what."""

from datetime import UTC, date, datetime, time, timedelta

import pytest

from arrivals.formats import workbook
from arrivals.landing import Landing
from lakes import Row

SHEETS = {
    "Scratch": [["secret"], [0]],
    "Stock": [["id", "item"], [1, "nail"], [2, "screw"]],
    "Sales 2024": [
        [None, "Sales by town"],
        [],
        [None, "id", "town", "sold"],
        [None, 7, "Oslo", 1.5],
        [None, 8, "Bern", 2],
    ],
}
SALES = [{"id": 7, "town": "Oslo", "sold": 1.5}, {"id": 8, "town": "Bern", "sold": 2.0}]


def test_the_first_visible_sheet_is_read_with_a_warning(lake: Landing) -> None:
    warnings = lake.load("book.xlsx", workbook(SHEETS, hidden="Scratch"), "format => 'excel'")
    assert lake.rows() == [{"id": 1, "item": "nail"}, {"id": 2, "item": "screw"}]
    assert "only `Stock` is read" in warnings


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("dataAddress => 'Sales 2024'", SALES),
        ("""dataAddress => "'Sales 2024'!B3", headerRows => 1""", SALES),
        ("""dataAddress => "'Sales 2024'!$B$3:$C$4" """, [{"id": 7, "town": "Oslo"}]),
        ("dataAddress => 'Stock!A2:B3', headerRows => 0", [{"_c0": 1, "_c1": "nail"}, {"_c0": 2, "_c1": "screw"}]),
    ],
    ids=["sheet", "corner", "range", "no-header"],
)
def test_an_address_chooses_the_cells(lake: Landing, options: str, wanted: list[Row]) -> None:
    warnings = lake.load("book.xlsx", workbook(SHEETS), f"format => 'excel', {options}")
    assert lake.rows() == wanted
    assert "several sheets" not in warnings


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [("dataAddress => 'Returns'", 1, "no sheet `Returns`"), ("headerRows => 2", 2, "`headerRows` cannot be `2`")],
)
def test_what_cannot_be_followed_is_refused(lake: Landing, option: str, status: int, message: str) -> None:
    lake.put("landing/book.xlsx", workbook(SHEETS))
    assert message in lake.refusal(f"SELECT * FROM read_files('landing', format => 'excel', {option})", status)


def test_dates_and_times_are_not_serial_numbers(lake: Landing) -> None:
    lines = [
        ["id", "day", "moment", "opens", "took"],
        [1, date(2024, 2, 29), datetime(2024, 3, 4, 15, 5, 6), time(9, 30), timedelta(hours=26, minutes=1)],
        [2, date(1900, 3, 1), datetime(2024, 3, 5), time(23, 59, 59), timedelta(seconds=5)],
    ]
    lake.load("book.xlsx", workbook({"Times": lines}), "format => 'excel'")
    assert [list(row.values()) for row in lake.rows()] == [
        [1, date(2024, 2, 29), datetime(2024, 3, 4, 15, 5, 6, tzinfo=UTC), "09:30:00", "26:01:00"],
        [2, date(1900, 3, 1), datetime(2024, 3, 5, tzinfo=UTC), "23:59:59", "00:00:05"],
    ]
