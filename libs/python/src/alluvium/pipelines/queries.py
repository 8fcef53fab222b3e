"""From the DataFrame that a function returns to a query, and to the tables that it needs beside it.

SQL has no way to keep the first row of each key of a stream, or to put a watermark on a computed column. For those, the
rows up to that step go into a streaming table of their own.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from pyspark.sql import DataFrame

from . import plans, text
from .context import current
from .frame import Frame
from .graph import Declaration, preamble
from .problems import AnalysisException, Refusal, call_users
from .steps import Piece, Statement, Step


def frame_of(function: Callable[[], Any]) -> Frame:
    return checked(call_users(function), f"the function `{getattr(function, '__name__', '?')}`")


def checked(result: Any, origin: str) -> Frame:
    if not isinstance(result, DataFrame):
        raise AnalysisException(f"{origin} must return a DataFrame, and it returned {type(result).__name__}")
    frame: Frame = plans.frame_of(result)
    for step in (step for step in frame.step.closure() if "input_file_name(" in step.sql.lower()):
        if any("\0 UNION ALL " in earlier.sql for earlier in step.closure()):
            raise Refusal("input_file_name() after a union or a list of paths", "use a glob, or call it on each side")
    return frame.published()


class Writer:
    """Collects the statements of one declaration."""

    def __init__(self, declaration: Declaration, settings: dict[str, str] | None, label: str = "") -> None:
        self._declaration, self._settings, self._label = declaration, settings or {}, label
        self._stages: dict[Step, str] = {}
        self.statements: list[Statement] = []

    def add(self, *pieces: Piece | str) -> list[Statement]:
        placed = [(None, piece) if isinstance(piece, str) else piece for piece in pieces if piece]
        settings = preamble(self._declaration, self._settings, placed)
        self.statements.append(Statement(self._declaration.place, placed, settings))
        return self.statements

    def query(self, root: Step, closes_windows: bool = True, kept: Sequence[Step] = ()) -> list[Piece]:
        """The rows of the `kept` steps go through tables of their own."""
        self._declaration.reads |= root.reads()
        has_window = closes_windows and any(
            re.search(r"(?i)\b(session_)?window\s*\(", step.sql) for step in root.closure()
        )

        def replace(step: Step) -> Step:
            if step.streaming and step.distinct_on:
                return Step(f"SELECT * FROM STREAM {self._first_rows(step)}")
            if step in kept:
                return Step(f"SELECT * FROM STREAM {self._copy(step)}")
            if not step.watermark:
                return step
            source = step.inputs[0]
            is_direct = source.is_source and not any(map(current().graph.is_view, source.tables))
            if is_direct and (has_window or self._declaration.is_view):
                return Step(f"{source.sql} {step.watermark}")
            if has_window:
                return Step(f"SELECT * FROM STREAM {self._copy(source)} {step.watermark}")
            if self._declaration.is_view:
                current().warn("this watermark does not reach the view's readers; set it where window() is", step.place)
            return step

        return root.query(replace)

    def _stage(self, step: Step, purpose: str) -> str:
        *schema, table = text.split_name(self._declaration.name.strip())
        number = len(self._stages) + 1
        name = "_".join(
            [table, *filter(None, [re.sub(r"\W", "_", self._label)]), f"_{purpose}{number if number > 1 else ''}"]
        )
        self._stages[step] = ".".join(map(text.quote, [*schema, name]))
        return self._stages[step]

    def _copy(self, step: Step) -> str:
        if step not in self._stages:
            self.add(f"CREATE STREAMING TABLE {self._stage(step, 'events')} AS", *self.query(step))
        return self._stages[step]

    def _first_rows(self, step: Step) -> str:
        if step not in self._stages:
            name, keys = self._stage(step, "distinct"), step.distinct_on
            first = f"row_number() OVER (PARTITION BY {', '.join(keys)} ORDER BY monotonically_increasing_id()) = 1"
            rows = self.query(step.inputs[0])
            self.add(f"CREATE STREAMING TABLE {name}")
            self.add(
                f"CREATE FLOW {name} AS MERGE WITH SCHEMA EVOLUTION INTO {name} AS _kept USING (SELECT * FROM (",
                *rows,
                (step.place, f") QUALIFY {first}) AS _new ON"),
                " AND ".join(f"_kept.{key} <=> _new.{key}" for key in keys),
                "WHEN NOT MATCHED THEN INSERT *",
            )
        return self._stages[step]
