"""A function that gives the next snapshot and its version, as one query over all the snapshots.

The function is asked from the start each time, so that the query also serves a full refresh; the flow passes over the
versions that it has applied. The newest version is kept as a property of the target. If the old snapshots are gone and
the function no longer gets that far from the start, it is asked from there.
"""

import datetime
import json
from collections.abc import Callable, Iterator
from typing import Any

from pyspark.sql import functions

from . import columns, filtering, rows, selection, text, unions
from .context import current
from .expressions import aliased
from .frame import Frame
from .problems import AnalysisException, NotYetKnown, Refusal, call_users
from .queries import checked

VERSION = "_snapshot_version"
PROPERTY = "pipelines.lastSnapshotVersion"
_MAX_SNAPSHOTS = 2000
_TYPES: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "str": str,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}


def gather(function: Callable[[Any], Any], target: str) -> tuple[Frame | None, str | None]:
    """All the snapshots with their versions, and the text of the newest version."""
    context = current()
    if context.syntax_only:
        raise NotYetKnown("its snapshots depend on the data")
    applied = _applied(target)
    found: list[tuple[Frame, Any]] = []
    context.checks_paths = True
    try:
        found.extend(_walk(function, None))
    except Exception:
        if applied is None:
            raise
    if applied is not None and (not found or found[-1][1] < applied):
        found.extend(_walk(function, applied))
    for frame, version in found:
        is_new = applied is None or version > applied
        if is_new and not frame.step.reads() & context.graph.own_names() and _is_empty(frame):
            raise Refusal(f"the empty snapshot {version}", "it would delete every row; have the function pass over it")
    newest = max([version for _, version in found] + ([] if applied is None else [applied]), default=None)
    versions = (aliased(columns.of_column(functions.lit(version)), VERSION) for _, version in found)
    frames = [selection.with_columns(frame, [version]) for (frame, _), version in zip(found, versions, strict=True)]
    return unions.all_by_name(frames) if frames else None, None if newest is None else json.dumps(
        [type(newest).__name__, str(newest)]
    )


def _is_empty(frame: Frame) -> bool:
    return not rows.fetch(filtering.sliced(selection.select(frame, []), "LIMIT 1"))[0].num_rows


def _walk(function: Callable[[Any], Any], last: Any) -> Iterator[tuple[Frame, Any]]:
    for _ in range(_MAX_SNAPSHOTS):
        result = call_users(function, last)
        if result is None:
            return
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise AnalysisException("a snapshot function must return (DataFrame, version), or None")
        frame, version = result
        if type(version).__name__ not in _TYPES:
            raise AnalysisException(f"a version must be a number, a string or a time, and this is {version!r}")
        if last is not None and not version > last:
            raise AnalysisException(f"the snapshot after {last} has the version {version}", "return None at the end")
        yield checked(frame, "a snapshot function"), version
        last = version
    raise Refusal(f"a function with more than {_MAX_SNAPSHOTS:,} snapshots", "return None when there is no newer one")


def _applied(target: str) -> Any:
    try:
        properties = dict(row.values() for row in current().look(f"SHOW TBLPROPERTIES {text.name(target)}").to_pylist())
    except AnalysisException:
        return None  # The table does not exist yet.
    if PROPERTY not in properties:
        return None
    kind, version = json.loads(properties[PROPERTY])
    return _TYPES[kind](version)
