"""`mapInPandas`, `applyInPandas` and their like, which give rows for a batch or for a group."""

from typing import Any

from . import columns, udfs
from .expressions import Node, unaliased
from .frame import Frame
from .plans import input_of
from .steps import Step, slot
from .text import quote, string


def _row(frame: Frame) -> str:
    """With its present columns, since the function's code knows those."""
    return f"named_struct({', '.join(f'{string(f.name)}, {quote(f.stored)}' for f in frame.layout().all())})"


def _grouped(frame: Frame, keys: list[Node]) -> Step:
    """Has the keys as `_key0` and on, and each group's rows as `_rows`."""
    written = [frame.sql(unaliased(key)) for key in keys]
    items = "".join(f"{key} AS _key{index}, " for index, key in enumerate(written))
    grouping = f" GROUP BY {', '.join(map(str, range(1, len(keys) + 1)))}" if keys else " HAVING count(*) > 0"
    return Step(
        f"SELECT {items}collect_list({_row(frame)}) AS _rows FROM {slot(0)}{grouping}", (frame.step,), aggregates=True
    )


def _inlined(name: str, arguments: str, source: Step) -> Frame:
    return Frame(Step(f"SELECT inline({name}({arguments})) FROM {slot(0)}", (source,)))


def _key(keys: list[str]) -> str:
    return (
        f"named_struct({', '.join(f'{string(str(index))}, {key}' for index, key in enumerate(keys))})"
        if keys
        else "NULL"
    )


def partitions(relation: Any) -> Frame:
    frame = input_of(relation.input)
    if frame.gathered_by is not None and not frame.step.streaming:
        # The code may count on having all the rows of a key together.
        return _inlined(udfs.define(relation.func, []), "_rows", _grouped(frame, frame.gathered_by))
    # All the rows for a batch come with its first row, so the result is not one of that row alone.
    return _inlined(udfs.define(relation.func, [], is_deterministic=False), _row(frame), frame.step)


def groups(relation: Any) -> Frame:
    keys = [columns.of(key) for key in relation.grouping_expressions]
    name, source = udfs.define(relation.func, []), _grouped(input_of(relation.input), keys)
    return _inlined(name, f"{_key([f'_key{index}' for index in range(len(keys))])}, _rows", source)


def cogroups(relation: Any) -> Frame:
    sides = [
        (relation.input, relation.input_grouping_expressions),
        (relation.other, relation.other_grouping_expressions),
    ]
    left, right = (_grouped(input_of(side), [columns.of(key) for key in keys]) for side, keys in sides)
    numbers = range(len(relation.input_grouping_expressions))
    on = " AND ".join(f"_l._key{n} <=> _r._key{n}" for n in numbers) or "TRUE"
    key = _key([f"coalesce(_l._key{n}, _r._key{n})" for n in numbers])
    sql = f"SELECT {key} AS _key, _l._rows AS _left, _r._rows AS _right"
    sql += f" FROM {slot(0)} AS _l FULL JOIN {slot(1)} AS _r ON {on}"
    return _inlined(udfs.define(relation.func, []), "_key, _left, _right", Step(sql, (left, right)))
