"""Set operations, by position and by name."""

import functools
import re
from typing import Any

from . import selection, structs
from .expressions import Node, aliased, reference, template
from .frame import Frame
from .problems import AnalysisException
from .steps import Step, slot


def combine(left: Frame, operator: str, right: Frame) -> Frame:
    left, right = left.published(unique=False), right.published(unique=False)
    remembers = left.step.remembers or operator != "UNION ALL" or left.step.streaming != right.step.streaming
    if operator == "UNION ALL" and re.fullmatch("(SELECT \\* FROM \0\\d+\0( UNION ALL )?){2,}", left.step.sql):
        # A union that is built in a loop stays one step.
        sql = f"{left.step.sql} UNION ALL SELECT * FROM {slot(len(left.step.inputs))}"
        return left.with_step(Step(sql, (*left.step.inputs, right.step), remembers=remembers))
    sql = f"SELECT * FROM {slot(0)} {operator} SELECT * FROM {slot(1)}"
    return left.with_step(Step(sql, (left.step, right.step), remembers=remembers))


def by_name(left: Frame, right: Frame, allows_missing: bool) -> Frame:
    ours, theirs = ({name.lower(): name for name in frame.columns()} for frame in (left, right))
    if (lone := ours.keys() ^ theirs.keys()) and not allows_missing:
        raise AnalysisException(f"only one side has the column `{min(lone)}`", "pass allowMissingColumns=True")
    names = ours | {key: name for key, name in theirs.items() if key not in ours}
    a, b = _nested_types(left), _nested_types(right)
    both = {key: structs.union(a[key], b[key], allows_missing) for key in a if key in b}

    def aligned(frame: Frame, own: dict[str, str], nested: dict[str, Any]) -> Frame:
        rebuilt = {key: structs.align(reference(own[key]), nested[key], both[key]) for key in both}
        if list(own) == list(names) and not any(rebuilt.values()):
            return frame

        def item(key: str, name: str) -> Node:
            node = rebuilt.get(key)
            return reference(name) if key in own and not node else aliased(node or template("NULL"), name)

        return selection.select(frame, [item(key, name) for key, name in names.items()])

    return combine(aligned(left, ours, a), "UNION ALL", aligned(right, theirs, b))


def all_by_name(frames: list[Frame]) -> Frame:
    return functools.reduce(lambda left, right: by_name(left, right, allows_missing=True), frames)


def _nested_types(frame: Frame) -> dict[str, Any]:
    """Of the columns that hold structs. An empty source is waited for only if the Python builds one."""
    if not frame.typed() and not any("struct" in step.sql.lower() for step in frame.step.closure()):
        return {}
    return {f.name.lower(): f.dataType for f in frame.schema() if "struct<" in f.dataType.simpleString()}
