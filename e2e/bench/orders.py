"""Seeded orders with ten columns, and changes to them. The same arguments always give the same rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness import BenchmarkError

SEED = 1
ROWS_PER_FILE = 1_000_000
CUSTOMERS = 100_000
STATUSES = pl.Series(["placed", "paid", "shipped", "delivered", "returned"])
FIRST_DAY = np.datetime64("2024-01-01")


class Orders:
    """A table's first rows, and then its changes. Sequence numbers only grow."""

    def __init__(self, rows: int, *, uuid_keys: bool = False) -> None:
        self._rows = rows
        self._uuid_keys = uuid_keys
        self._random = np.random.default_rng(SEED)
        self._next_id = rows
        self._next_seq = 0

    def initial(self, rows_per_file: int = ROWS_PER_FILE) -> Iterator[pl.DataFrame]:
        """The inserts that fill the table, a file's worth at a time."""
        for start in range(0, self._rows, rows_per_file):
            yield self._inserts(start, min(start + rows_per_file, self._rows))

    def appends(self, count: int) -> pl.DataFrame:
        """Inserts of new keys."""
        self._next_id += count
        return self._inserts(self._next_id - count, self._next_id)

    def changes(self, count: int) -> pl.DataFrame:
        """80% updates and 10% deletes of uniformly random keys, and 10% inserts. No key appears twice."""
        if count > self._rows:
            raise BenchmarkError(f"{count:,} changes need at least as many rows, not {self._rows:,}")
        inserts = deletes = count // 10
        updates = count - inserts - deletes
        existing = self._random.choice(self._next_id, updates + deletes, replace=False)
        new = np.arange(self._next_id, self._next_id + inserts)
        self._next_id += inserts

        ids = np.concatenate([existing, new])
        operations = np.repeat(["U", "D", "I"], [updates, deletes, inserts])
        order = self._random.permutation(count)
        return self._events(ids[order], pl.Series(operations[order]))

    def land_initial(self, folder: Path) -> list[Path]:
        return [write(inserts, folder / f"load-{number:04}.parquet") for number, inserts in enumerate(self.initial())]

    def land(self, events: pl.DataFrame, folder: Path) -> Path:
        """Lands the latest changes or appends."""
        return write(events, folder / f"change-{self._next_seq:012}.parquet")

    def _inserts(self, start: int, end: int) -> pl.DataFrame:
        return self._events(np.arange(start, end), pl.repeat("I", end - start, eager=True))

    def _events(self, ids: NDArray[np.int64], operations: pl.Series) -> pl.DataFrame:
        count, random = len(ids), self._random
        sequence = np.arange(self._next_seq, self._next_seq + count)
        self._next_seq += count
        customers = pl.Series(random.integers(CUSTOMERS, size=count))
        return pl.DataFrame(
            {
                "id": _uuids(ids) if self._uuid_keys else ids,
                "seq": sequence,
                "op": operations,
                "customer_id": customers,
                "cents": random.integers(100, 100_000, size=count),
                "status": STATUSES.gather(random.integers(len(STATUSES), size=count)),
                "email": "customer" + customers.cast(pl.String) + "@example.com",
                "note": _hex(random.bytes(16 * count)),
                "weight": random.random(count),
                "day": FIRST_DAY + random.integers(365, size=count).astype("timedelta64[D]"),
            }
        )


def write(events: pl.DataFrame, path: Path) -> Path:
    events.write_parquet(path, compression="zstd", compression_level=1)
    return path


def current(folder: Path) -> Iterator[pl.DataFrame]:
    """The rows that the landed events leave, a file's worth at a time."""
    latest = pl.read_parquet(sorted(folder.glob("change-*"))).unique("id", keep="last")
    for file in sorted(folder.glob("load-*")):
        yield pl.read_parquet(file).join(latest, on="id", how="anti").drop("op")
    yield latest.filter(pl.col("op") != "D").drop("op")


def _hex(data: bytes) -> pl.Series:
    """A string of 32 hexadecimal digits for every 16 bytes."""
    return pl.Series(np.frombuffer(data.hex().encode(), dtype="S32")).cast(pl.String)


def _uuids(ids: NDArray[np.int64]) -> pl.Series:
    """A random-looking UUID for each id. It is a function of the id, so no list of keys has to be kept."""
    high = _scramble(ids.astype(np.uint64))
    digits = _hex(np.column_stack([high, _scramble(high)]).tobytes())
    return digits.str.replace(r"(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")


def _scramble(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64, which is one-to-one: distinct ids stay distinct."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
