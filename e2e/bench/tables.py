"""Delta tables seen from outside: whether two hold the same rows, and how many bytes were written to one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from deltalake import DeltaTable, QueryBuilder
from polars import selectors
from polars.testing import assert_frame_equal

from harness import BenchmarkError


@dataclass(frozen=True)
class Contents:
    """A table in brief. The checksum is a sum of row hashes, so it ignores order but not duplicates."""

    columns: list[tuple[str, str]]
    rows: int
    checksum: int


def scan(table: Path | DeltaTable, columns: Sequence[str] = ("*",)) -> Iterable[Any]:
    """Reads a table with delta-rs, as batches of Arrow."""
    opened = table if isinstance(table, DeltaTable) else DeltaTable(table)
    return QueryBuilder().register("t", opened).execute(f"SELECT {', '.join(columns)} FROM t")


def read(table: Path | DeltaTable, columns: Sequence[str] = ("*",)) -> Iterator[pl.DataFrame]:
    return map(pl.DataFrame, scan(table, columns))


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


def check_close(ours: Iterable[pl.DataFrame], peers: pl.DataFrame) -> None:
    """For results whose columns the engines name and type differently. Numbers may differ from the sixth decimal on."""

    def plain(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(selectors.numeric().cast(pl.Float64))
        return rows.rename({name: str(place) for place, name in enumerate(rows.columns)}).sort(
            pl.all().exclude(pl.Float64), pl.col(pl.Float64)
        )

    try:
        assert_frame_equal(plain(pl.concat(ours)), plain(peers), rel_tol=1e-10, abs_tol=1e-6)
    except AssertionError as difference:
        raise BenchmarkError(f"our table differs from the peer's: {difference}") from difference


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
