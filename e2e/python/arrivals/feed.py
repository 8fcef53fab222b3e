"""Rows of a feed whose columns outgrow their first types."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from random import Random

from lakes import Row

LENGTH = 12
PUNCTUATION = ['"', '""', ",", ";", "\t", "\n", "'", "<&>", " ", "|"]


def draw_rows(random: Random, letters: str) -> list[Row]:
    """Each column changes at a row of its own, and never at the first."""
    turns = {name: random.randrange(1, LENGTH) for name in ("price", "serial", "seen", "late", "postcode")}
    return [
        _row(random, number, {name for name, turn in turns.items() if number >= turn}, letters)
        for number in range(LENGTH)
    ]


def _row(random: Random, number: int, changed: set[str], letters: str) -> Row:
    def text() -> str:
        middle = "".join(random.choices([*PUNCTUATION, *letters], k=random.randint(1, 6)))
        return f"x{middle}{random.choice(letters)}"

    price, day = random.randint(-900, 900), date(2024, 1, 1) + timedelta(random.randrange(700))
    return {
        "id": number,
        "price": price + random.choice([0.25, 0.5]) if "price" in changed else price,
        "serial": Decimal(10**22 + random.getrandbits(60)) if "serial" in changed else random.getrandbits(30),
        "seen": midnight(day) + timedelta(seconds=random.randrange(1, 86_400)) if "seen" in changed else day,
        "late": random.randrange(100) if "late" in changed else None,
        "postcode": f"0{random.randint(1000, 9999)}" if "postcode" in changed else str(random.randint(10_000, 99_999)),
        "paid": random.random() < 0.5,
        "note": text(),
        "buyer": {"name": text(), "scores": random.sample(range(50), 1 + number // 5)},
    }


def midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def widened(row: Row) -> Row:
    """The row in the types that the whole feed needs."""
    seen = row["seen"] if isinstance(row["seen"], datetime) else midnight(row["seen"])
    return row | {"price": float(row["price"]), "serial": Decimal(row["serial"]), "seen": seen}


def cut(random: Random, rows: list[Row]) -> list[list[Row]]:
    edges = [0, *sorted(random.sample(range(1, len(rows)), 2)), len(rows)]
    return [rows[start:end] for start, end in pairwise(edges)]
