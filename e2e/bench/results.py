"""What a workload found, and the file that keeps the latest findings of every workload."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from harness import BenchmarkError


@dataclass(frozen=True)
class Race:
    """The seconds that each repeat took us and a peer. The target is the least speed-up."""

    what: str
    ours: list[float]
    peer: str
    theirs: list[float]
    target: float | None = None
    notes: str = ""

    @property
    def speed_up(self) -> float:
        return median(self.theirs) / median(self.ours)

    @property
    def misses(self) -> bool:
        return self.target is not None and self.speed_up < self.target


@dataclass(frozen=True)
class Figure:
    """A cost, such as memory or a ratio between two of our own times. The target is the most that it may be."""

    what: str
    value: float
    unit: str
    target: float | None = None
    notes: str = ""

    @property
    def misses(self) -> bool:
        return self.target is not None and self.value > self.target


@dataclass(frozen=True)
class Result:
    races: list[Race] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)


@dataclass(frozen=True)
class Record:
    """One run of a workload. It has no result if the workload failed."""

    conditions: str
    result: Result | None


def load(path: Path) -> dict[str, Record]:
    if not path.exists():
        return {}
    try:
        saved = json.loads(path.read_text())
        return {name: Record(record["conditions"], _result(record["result"])) for name, record in saved.items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BenchmarkError(f"{path} does not hold results ({error!r}); remove it or give another --output") from error


def save(path: Path, name: str, record: Record) -> None:
    """Replaces one workload's record, and keeps the others."""
    records = load(path) | {name: record}
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps({name: asdict(records[name]) for name in sorted(records)}, indent=1) + "\n")
    draft.replace(path)


def _result(saved: dict[str, list[dict[str, Any]]] | None) -> Result | None:
    if saved is None:
        return None
    return Result([Race(**race) for race in saved["races"]], [Figure(**figure) for figure in saved["figures"]])
