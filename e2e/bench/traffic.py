"""Requests to an object store, and what a set of them comes to."""

from dataclasses import dataclass
from statistics import median_high

from results import Figure


@dataclass(frozen=True)
class Request:
    """`key` is below the bucket, and empty for a listing. The sizes are those of the two bodies."""

    verb: str
    key: str
    status: int
    start: float
    end: float
    read: int
    written: int


@dataclass(frozen=True)
class Traffic:
    """The requests of one run or one batch."""

    requests: list[Request]

    @property
    def count(self) -> int:
        return len(self.requests)

    @property
    def in_a_row(self) -> int:
        """The most requests that can be picked so that no two overlap. Taking the earliest end each time finds them."""
        ends: list[float] = []
        for request in sorted(self.requests, key=lambda request: request.end):
            if not ends or ends[-1] <= request.start:
                ends.append(request.end)
        return len(ends)

    @property
    def read(self) -> int:
        return sum(request.read for request in self.requests)

    @property
    def written(self) -> int:
        return sum(request.written for request in self.requests)


def counted(what: str, counts: list[int], target: int | None = None) -> Figure:
    """The median, or the greater of the middle two."""
    return Figure(what, median_high(counts), "requests", target, f"{min(counts):,} to {max(counts):,}, n={len(counts)}")
