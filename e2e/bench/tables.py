"""Delta tables seen from outside: whether two hold the same rows, and how many bytes were written to one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from deltalake import DeltaTable, QueryBuilder

from harness import BenchmarkError


@dataclass(frozen=True)
class Contents:
    """A table in brief. The checksum is a sum of row hashes, so it ignores order but not duplicates."""

    columns: list[tuple[str, str]]
    rows: int
    checksum: int


def scan(path: Path, columns: Sequence[str] = ("*",)) -> Iterable[Any]:
    """Reads a table with delta-rs, as batches of Arrow."""
    return QueryBuilder().register("t", DeltaTable(path)).execute(f"SELECT {', '.join(columns)} FROM t")


def read(path: Path, columns: Sequence[str] = ("*",)) -> Iterator[pl.DataFrame]:
    return map(pl.DataFrame, scan(path, columns))


def contents(batches: Iterable[pl.DataFrame]) -> Contents:
    columns, rows, checksum = [], 0, 0
    for batch in batches:
        columns = [(name, str(kind)) for name, kind in batch.schema.items()]
        hashes = batch.hash_rows().to_numpy()
        rows += len(hashes)
        checksum = (checksum + int(hashes.sum())) % 2**64
    return Contents(columns, rows, checksum)


def check_equal(ours: Iterable[pl.DataFrame], peers: Iterable[pl.DataFrame]) -> None:
    got, expected = contents(ours), contents(peers)
    if got != expected:
        raise BenchmarkError(f"our table differs from the peer's\n  ours: {got}\n  peer: {expected}")


class WriteMeter:
    """Counts the bytes of new files under a table: data, deletion vectors, log and hidden state alike."""

    def __init__(self, table: Path) -> None:
        self._table = table
        self._seen = self._files()

    def take(self) -> int:
        """The bytes written since the last call."""
        before, self._seen = self._seen, self._files()
        return sum(size for _, _, size in self._seen - before)

    def _files(self) -> set[tuple[Path, int, int]]:
        stats = ((path, path.stat()) for path in self._table.rglob("*") if path.is_file())
        return {(path, stat.st_mtime_ns, stat.st_size) for path, stat in stats}
