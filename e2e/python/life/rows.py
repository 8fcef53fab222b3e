"""Rows, and the files in which they land."""

from dataclasses import dataclass, field
from datetime import date
from random import Random
from typing import NamedTuple

FOLDERS = ("web", "shop")
PEOPLE = (1, 2, 3, 4)
EXPIRED, FRESH = date(2020, 1, 1), date(2999, 1, 1)
EVENT_COLUMNS = ("id", "who", "n", "seq", "op", "day")


class Row(NamedTuple):
    """A row of any table, which shows some of these fields."""

    id: int = 0
    who: str = ""
    n: int = 0
    seq: int = 0
    op: str = "U"
    day: date = FRESH
    members: int = 0
    until: int | None = None
    is_current: bool = True
    # No table shows these. A parcel is a landed file, and the flows by which it came here.
    parcel: str = ""
    line: int = 0

    def values(self, columns: tuple[str, ...] = EVENT_COLUMNS) -> tuple:
        return tuple(getattr(self, column) for column in columns)

    @property
    def identity(self) -> tuple[str, int]:
        return self.parcel, self.line


def address(person: int) -> str:
    return f"person-{person}@example.com"


def row_of(person: int, n: int) -> Row:
    return Row(person, address(person), n)


def anchor(folder: str) -> Row:
    """It passes every filter, join and rule, and nobody deletes it. So a table exists once it has been run."""
    return row_of(0, 0)._replace(seq=FOLDERS.index(folder))


def draw_events(random: Random, folder: str, *, wide: bool) -> list[Row]:
    """Many are tied or late. Those of two folders never tie, since the order of two flows is not defined."""
    events: list[Row] = []
    for _ in range(random.randint(2, 5)):
        person, seq = random.choice(PEOPLE), 2 * random.randint(1, 6) + FOLDERS.index(folder)
        if events and random.random() < 0.35:
            person, seq = events[-1].id, events[-1].seq
        n = random.randint(1, 7) + (2**33 if wide and random.random() < 0.3 else 0)
        op, day = random.choice("UUUUD"), random.choice([FRESH, FRESH, EXPIRED])
        events.append(Row(person, address(person), n, seq, op, day))
    return events


@dataclass
class Landing:
    """What has ever landed, by path and in order of arrival."""

    files: dict[str, list[Row]] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    # Deleted by hand from a snapshot's table, and so from the exports that follow.
    departed: set[int] = field(default_factory=set)

    def ever(self, folder: str) -> list[str]:
        return [path for path in self.files if path.startswith(f"{folder}/")]

    def present(self, folder: str) -> list[str]:
        return [path for path in self.ever(folder) if path not in self.removed]

    def add(self, folder: str, rows: list[Row]) -> str:
        path = f"{folder}/{len(self.files):03}.json"
        self.files[path] = [row._replace(parcel=path, line=line) for line, row in enumerate(rows)]
        return path
