"""A source whose columns outgrow their types, one after another."""

import csv
import json
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from enum import StrEnum
from pathlib import Path
from random import Random
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

WORD = "oops"
KEYS = (1, 2, 3, 7)


class Format(StrEnum):
    JSON = "json"
    CSV = "csv"
    PARQUET = "parquet"
    GIVEN = "given"  # JSON under a schema that is wide from the start, with no rescued column.


class Drift(StrEnum):
    FRACTIONS = "fractions"
    FIRST_VALUES = "first values"
    TIMES = "times"
    PADDED_CODES = "padded codes"
    PADDED_KEYS = "padded keys"
    LARGE_KEYS = "large keys"
    LARGE_SEQUENCES = "large sequences"
    WORDS = "words"


class Event(NamedTuple):
    n: int  # Its place in the feed.
    id: int | str
    seq: int
    op: str
    amount: int | float | str
    late: int | None
    day: date
    code: int | str


@dataclass
class Feed:
    format: Format
    drifts: set[Drift] = field(default_factory=set)
    events: list[Event] = field(default_factory=list)
    ends: list[int] = field(default_factory=lambda: [0])  # How many events there were after each file.

    def drift(self, random: Random) -> None:
        impossible = {Drift.PADDED_CODES, Drift.PADDED_KEYS, Drift.WORDS} if self.format == Format.PARQUET else set()
        left = [drift for drift in Drift if drift not in self.drifts | impossible]
        self.drifts.update(random.sample(left, min(len(left), random.randint(0, 2))))

    def draw(self, random: Random) -> list[Event]:
        for _ in range(random.randint(3, 5)):
            self.events.append(self._draw_event(random))
        self.ends.append(len(self.events))
        return self.events[self.ends[-2] :]

    def _draw_event(self, random: Random) -> Event:
        """Many are late, and none tie. The first is in every table, so that each exists once it has been run."""

        def either(drift: Drift, new: object, old: object) -> object:
            return new if drift in self.drifts and random.random() < 0.35 else old

        n, amount, day = len(self.events), random.randint(1, 20), random.randint(1, 28)
        key = either(Drift.PADDED_KEYS, "007", either(Drift.LARGE_KEYS, 2**33, random.choice(KEYS)))
        return Event(
            n=n,
            id=key if n else 0,
            seq=either(Drift.LARGE_SEQUENCES, 2**33, 0) + 1000 * random.randint(1, 9) + n,
            op=random.choice("UUUUD") if n else "U",
            amount=either(Drift.WORDS, WORD, either(Drift.FRACTIONS, amount + 0.25, amount)),
            late=either(Drift.FIRST_VALUES, random.randint(1, 20), None),
            day=either(Drift.TIMES, datetime(2024, 3, day, 10, 30, tzinfo=UTC), date(2024, 3, day)),
            code=either(Drift.PADDED_CODES, "01234", random.randint(1230, 1239)),
        )

    def write(self, file: Path, events: list[Event]) -> None:
        if self.format == Format.PARQUET:
            pq.write_table(self._typed(events), file)
        elif self.format == Format.CSV:
            with file.open("w", newline="") as text:
                csv.writer(text).writerows([Event._fields, *(e._replace(day=e.day.isoformat()) for e in events)])
        else:
            file.write_text("".join(json.dumps(e._replace(day=e.day.isoformat())._asdict()) + "\n" for e in events))

    def _typed(self, events: list[Event]) -> pa.Table:
        def either(drift: Drift, new: pa.DataType, old: pa.DataType) -> pa.DataType:
            return new if drift in self.drifts else old

        types = {
            "n": pa.int32(),
            "id": either(Drift.LARGE_KEYS, pa.int64(), pa.int32()),
            "seq": either(Drift.LARGE_SEQUENCES, pa.int64(), pa.int32()),
            "op": pa.string(),
            "amount": either(Drift.FRACTIONS, pa.float64(), pa.int32()),
            "late": either(Drift.FIRST_VALUES, pa.int32(), pa.null()),
            "day": either(Drift.TIMES, pa.timestamp("us", "UTC"), pa.date32()),
            "code": pa.int32(),
        }
        if Drift.TIMES in self.drifts:
            events = [event._replace(day=moment(event.day)) for event in events]
        return pa.Table.from_pylist([event._asdict() for event in events], pa.schema(types))


def moment(day: date) -> datetime:
    return day if isinstance(day, datetime) else datetime(day.year, day.month, day.day, tzinfo=UTC)
