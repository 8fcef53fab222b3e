"""Seeded orders with ten columns, and changes to them. The same arguments always give the same rows."""

from collections.abc import Iterator, Sequence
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
COLUMNS = ("id", "seq", "customer_id", "cents", "status", "email", "note", "weight", "day")
# Enough to tell which event each row came from, where comparing every column would take minutes.
TELLING_COLUMNS = ("id", "seq", "cents", "status")


class Orders:
    """A table's first rows, and then its changes. Sequence numbers only grow."""

    def __init__(self, rows: int, *, uuid_keys: bool = False) -> None:
        self._rows = rows
        self._uuid_keys = uuid_keys
        self._random = np.random.default_rng(SEED)
        self._next_id = rows
        self._next_seq = rows

    def initial(self, rows_per_file: int = ROWS_PER_FILE) -> Iterator[pl.DataFrame]:
        """The inserts that fill the table, a file's worth at a time."""
        for start in range(0, self._rows, rows_per_file):
            yield self._first_rows(start, min(start + rows_per_file, self._rows))

    def appends(self, count: int) -> pl.DataFrame:
        """Inserts of new keys."""
        self._next_id += count
        return self._next_events(np.arange(self._next_id - count, self._next_id), pl.repeat("I", count, eager=True))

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
        return self._next_events(ids[order], pl.Series(operations[order]))

    def land_initial(self, folder: Path, stock: Path) -> list[Path]:
        """Tables of all sizes begin with the same files, so each is written once, in `stock`, and linked to."""
        files = []
        for number, start in enumerate(range(0, self._rows, ROWS_PER_FILE)):
            end = min(start + ROWS_PER_FILE, self._rows)
            original = stock / f"{'uuid' if self._uuid_keys else 'integer'}-{start}-{end}.parquet"
            if not original.exists():
                write(self._first_rows(start, end), original)
            files.append(folder / f"load-{number:04}.parquet")
            files[-1].hardlink_to(original)
        return files

    def land(self, events: pl.DataFrame, folder: Path) -> Path:
        """Lands the latest changes or appends, by renaming a whole file into place."""
        return write(events, folder / ".draft").rename(folder / f"change-{self._next_seq:012}.parquet")

    def _first_rows(self, start: int, end: int) -> pl.DataFrame:
        random = np.random.default_rng([SEED, start, end])
        return self._events(np.arange(start, end), pl.repeat("I", end - start, eager=True), start, random)

    def _next_events(self, ids: NDArray[np.int64], operations: pl.Series) -> pl.DataFrame:
        self._next_seq += len(ids)
        return self._events(ids, operations, self._next_seq - len(ids), self._random)

    def _events(
        self, ids: NDArray[np.int64], operations: pl.Series, first_seq: int, random: np.random.Generator
    ) -> pl.DataFrame:
        count = len(ids)
        sequence = np.arange(first_seq, first_seq + count)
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


def current(folder: Path, columns: Sequence[str] = COLUMNS) -> Iterator[pl.DataFrame]:
    """The rows that the landed events leave, a file's worth at a time."""
    needed = list({"id", "op", *columns})
    changes = pl.read_parquet(sorted(folder.glob("change-*")), columns=needed)
    latest = changes.unique("id", keep="last")
    for file in sorted(folder.glob("load-*")):
        rows = pl.read_parquet(file, columns=needed)
        changed = latest.select("id").filter(pl.col("id").is_between(rows["id"].min(), rows["id"].max()))
        yield rows.join(changed, on="id", how="anti").select(columns)
    yield latest.filter(pl.col("op") != "D").select(columns)


def history(folder: Path) -> pl.DataFrame:
    """The versions that the landed events leave in a type 2 table. Each lasts until its key's next event."""
    events = pl.scan_parquet(folder / "*.parquet").sort("id", "seq")
    end = pl.when(pl.col("id").shift(-1) == pl.col("id")).then(pl.col("seq").shift(-1))
    versions = events.with_columns(pl.col("seq").alias("__START_AT"), end.alias("__END_AT"))
    return versions.filter(pl.col("op") != "D").drop("op").collect()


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
