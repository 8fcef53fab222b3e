"""Steps that choose rows or put them in order, and keep the columns."""

import re
from collections.abc import Callable

from .context import current
from .expressions import Node, listed, reference, references, render
from .frame import Frame
from .layout import MissingColumnError
from .problems import AnalysisException
from .steps import slot
from .text import split_name


def _goes_beneath(frame: Frame, nodes: list[Node]) -> bool:
    """Spark lets a filter or a sort use columns that the step before it left out. It then comes first."""
    if not frame.repeat:
        return False
    # Beneath the step, a filter also leaves an earlier sort within reach of a limit.
    source, is_missing = frame.repeat[0], frame.was_sorted and not frame.order
    for name in (name for node in nodes for name in references(node)):
        try:
            found = frame.layout().find(name, frame.ancestors)[0]
        except MissingColumnError:
            found = []
        if found and found[0].identity not in {field.identity for field in source.layout().fields}:
            return False
        is_missing |= not found and _ever_had(source, name)
    return is_missing and frame.layout().complete


def _ever_had(frame: Frame, name: Node) -> bool:
    return bool(frame.layout().find(name, frozenset())[0]) or (bool(frame.repeat) and _ever_had(_below(frame), name))


def _below(frame: Frame) -> Frame:
    assert frame.repeat
    return frame.repeat[0]


def _redone(frame: Frame, first: Callable[[Frame], Frame]) -> Frame:
    """The same columns, with `first` done to the input of the last step."""
    assert frame.repeat
    source, repeat = first(frame.repeat[0]), frame.repeat[1]
    result = frame.with_step(repeat(source).step)
    result.repeat, result.was_sorted = (source, repeat), source.was_sorted
    return result


def where(frame: Frame, condition: Node) -> Frame:
    if _goes_beneath(frame, [condition]):
        return _redone(frame, lambda source: where(source, condition))
    return frame.then(f"SELECT * FROM {slot(0)} WHERE {frame.sql(condition)}").in_order_of(frame)


def sort(frame: Frame, keys: list[Node]) -> Frame:
    if _goes_beneath(frame, keys):
        return _redone(frame, lambda source: sort(source, keys))
    order = [frame.resolve(key) for key in keys]
    result = frame.then(f"SELECT * FROM {slot(0)} ORDER BY {render(listed(order))}")
    result.order, result.was_sorted = order, True
    return result


def _is_sorted(frame: Frame) -> bool:
    return bool(frame.order) or (bool(frame.repeat) and _is_sorted(_below(frame)))


def sliced(frame: Frame, clause: str) -> Frame:
    """The clause is a LIMIT or an OFFSET."""
    if not frame.order and _is_sorted(frame):
        return _redone(frame, lambda source: sliced(source, clause))
    order = f" ORDER BY {render(listed(frame.order))}" if frame.order else ""
    return frame.then(f"SELECT * FROM {slot(0)}{order} {clause}", remembers=True).in_order_of(frame)


def distinct(frame: Frame) -> Frame:
    return frame.published(unique=False).then(f"SELECT DISTINCT * FROM {slot(0)}", remembers=True)


def first_rows(frame: Frame, names: list[str], is_within_watermark: bool) -> Frame:
    if is_within_watermark:
        current().warn("dropDuplicatesWithinWatermark also drops duplicates that are further apart than the watermark")
    keys = tuple(frame.sql(reference(name)) for name in names)
    if not keys:
        return sliced(frame, "LIMIT 1")
    window = f"PARTITION BY {', '.join(keys)} ORDER BY {render(listed(frame.order)) or keys[0]}"
    sql = f"SELECT * FROM {slot(0)} QUALIFY row_number() OVER ({window}) = 1"
    result = frame.then(sql, distinct_on=keys, remembers=True)
    if frame.watermark and (not frame.layout().complete or frame.layout().called(frame.watermark[0])):
        return with_watermark(result, *frame.watermark)
    return result


def with_watermark(frame: Frame, column: str, threshold: str) -> Frame:
    if not frame.step.streaming:
        return frame
    delay = re.sub(r"(?i)^\s*interval\s+", "", threshold).strip()
    if not re.fullmatch(r"(\d+\s*[a-zA-Z]+\s*)+", delay):
        raise AnalysisException(f"{threshold!r} is not a delay", "write it like '10 minutes'")
    delay = " ".join(re.findall(r"\d+|[a-zA-Z]+", delay))
    clause = f"WATERMARK {frame.sql(reference(*split_name(column)))} DELAY OF INTERVAL {delay}"
    result = frame.then(f"SELECT * FROM {slot(0)}", watermark=clause)
    result.watermark = (column, delay)
    return result
