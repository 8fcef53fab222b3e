"""Rows that a job keeps as they are now, for `checkpoint` and `persist`."""

import functools
import re
import uuid
from collections.abc import Callable

from ..pipelines import batches, text
from ..pipelines.context import current
from ..pipelines.frame import Frame
from ..pipelines.steps import Step
from .checkpoints import own_table, vacuum

_BY_CHANCE = r"(?i)\b(uuid|rand\w*|shuffle|now|current_timestamp|monotonically_increasing_id)\s*\("
_at_the_end: list[Callable[[], None]] = []


def may_differ(frame: Frame) -> bool:
    """Whether it may give other rows each time, from the same tables."""
    sql, functions = frame.step.text(), current().functions
    called = (functions[name] for name in text.mentioned(sql) & functions.keys())
    return bool(re.search(_BY_CHANCE, sql)) or not all(function.get("deterministic") for function in called)


def hold(frame: Frame) -> Frame:
    name, batch = f"{batches.HELD}{uuid.uuid4().hex}", batches.active()
    table = own_table(name)
    current().run(f"CREATE TABLE {table} AS {frame.step.text()}", current().graph.files_of({}))
    if batch:
        batch.held[name] = frame.step.text()
    (batch.when_done if batch else _at_the_end).append(functools.partial(_drop, table))
    return frame.with_step(Step(f"SELECT * FROM {table}", tables=frozenset([name])))


def _drop(table: str) -> None:
    # A dropped table would keep its files for a week.
    current().run(f"TRUNCATE TABLE {table}")
    vacuum(table)
    current().run(f"DROP TABLE {table}")


def drop_all() -> None:
    while _at_the_end:
        _at_the_end.pop()()
