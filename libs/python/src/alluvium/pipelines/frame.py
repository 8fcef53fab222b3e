"""What a DataFrame is here: a step of SQL, and what each name means in it."""

import functools
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from pyspark.sql.types import StructField, StructType

from . import edits, types
from .context import current
from .expressions import Node, references, render, rewrite
from .layout import Field, Layout, Origin
from .problems import AnalysisException
from .steps import Step, slot
from .text import quote

_AGGREGATES = (
    r"count\w*|\w*sum|\w*avg|mean|min|max|m(?:in|ax)_by|first\w*|last|last_value|any\w*|collect_\w+|\w+_agg|listagg|std\w*"
    r"|var_\w+|variance|\w*percentile\w*|approx_\w+|median|mode|bool_\w+|bit_(?:and|x?or)|some|every|corr|covar_\w+|regr_\w+"
    r"|skewness|kurtosis|histogram_numeric"
)
AGGREGATE = re.compile(rf"(?i)\b({_AGGREGATES})\s*\(")
# With one of these, a SELECT list may not give one row for each row that it reads.
ACROSS_ROWS = re.compile(rf"(?i)\b(over|\w*explode\w*|inline\w*|stack|window|{_AGGREGATES})\s*\(")


class Frame:
    def __init__(self, step: Step, layout: Callable[[], Layout] | None = None, *parents: "Frame") -> None:
        self.step = step
        self.typed = functools.cache(lambda: current().graph.describe(step))
        self.layout: Callable[[], Layout] = functools.cache(layout or self.described)
        self.origin = Origin(self.layout)
        self.ancestors: frozenset[int] = frozenset([self.origin.number]).union(*(p.ancestors for p in parents))
        # Until there is a join, a plain name is its own meaning, and the source need not be described.
        self.has_twins: bool = any(parent.has_twins for parent in parents)
        self.watermark: tuple[str, str] | None = parents[0].watermark if parents else None
        # The keys by which `repartition` has gathered the rows. With none, they are all together.
        self.gathered_by: list[Node] | None = None
        self.alias: str | None = None
        self.order: list[Node] = []
        # Spark would still have the rows in the order of an earlier sort, which `order` may no longer express.
        self.was_sorted = False
        self.edit: edits.Edit | None = None
        # For a step that works row by row: its input, and how to do the same to another.
        self.repeat: tuple[Frame, Callable[[Frame], Frame]] | None = None

    def described(self, qualifier: str | None = None) -> Layout:
        typed = self.typed()
        return Layout.of([name for name, _ in typed] if typed else None, qualifier)

    def resolve(self, node: Node) -> Node:
        is_plain = all(len(name.parts) == 1 and name.origin is None for name in references(node))
        if not is_plain or self.has_twins:
            return rewrite(node, lambda inner: self._late(inner) or self.layout().resolve(inner, self.ancestors))
        return rewrite(node, lambda inner: self._late(inner) or inner)

    def _late(self, node: Node) -> Node | None:
        return node.late(self) if node.late else None

    def sql(self, node: Node) -> str:
        return render(self.resolve(node))

    def type_of(self, resolved: Node) -> Any:
        probe = Frame(Step(f"SELECT {render(resolved)} AS _typed FROM {slot(0)}", (self.step,)))
        return probe.schema()[0].dataType

    def then(self, sql: str, **facts: Any) -> "Frame":
        """A step that reads this one, and has the same columns."""
        return self.with_step(Step(sql, (self.step,), **facts))

    def with_step(self, step: Step) -> "Frame":
        return Frame(step, self.layout, self)

    def in_order_of(self, other: "Frame") -> "Frame":
        self.order, self.was_sorted, self.gathered_by = other.order, other.was_sorted, other.gathered_by
        return self

    def published(self, unique: bool = True) -> "Frame":
        """Without hidden columns, and with the names that Python sees."""
        if not self.has_twins:
            return self
        layout = self.layout()
        fields: list[Field] = []
        changed: dict[str, str | None] = {field.stored: None for field in layout.fields if field.hidden}
        for field in layout.shown:
            has_twin = len(layout.called(field.name)) > 1
            if has_twin and unique:
                raise AnalysisException(
                    f"the result has two columns called `{field.name}`", "drop or rename one, or join by names"
                )
            fields.append(replace(field, stored=field.name) if unique else field)
            if fields[-1].stored != field.stored:
                changed[field.stored] = f"{quote(field.stored)} AS {quote(field.name)}"
        return self.edited(changed, [], fields) if changed else self

    def edited(
        self, changed: dict[str, str | None], added: list[str], fields: list[Field], reads: Iterable[Node] = ()
    ) -> "Frame":
        before = self.layout()
        written = {*changed, *({field.stored for field in fields} - {field.stored for field in before.fields})}
        read = frozenset(name.parts[0].lower() for node in reads for name in references(node))
        edit = edits.Edit(self.step, before, changed, tuple(added), read, frozenset(map(str.lower, written)))
        is_row_by_row = not ACROSS_ROWS.search(" ".join([*added, *filter(None, changed.values())]))
        edit = edit.after(self.edit) if is_row_by_row else edit
        result = Frame(edit.step(), lambda: replace(before, fields=tuple(fields)), self)
        result.was_sorted = self.was_sorted
        result.has_twins |= any(field.stored != field.name for field in fields)
        if is_row_by_row:
            result.edit = edit
            result.repeat = (self, lambda other: other.edited(changed, added, fields, reads))
        return result

    def columns(self) -> list[str]:
        return [field.name for field in self.layout().all()]

    def schema(self) -> Any:
        fields, typed = self.layout().all(), self.typed() or []
        if not typed:
            Layout(complete=False).all()
        # Generators may give two columns of one name.
        known: dict[str, list[str]] = {}
        for name, kind in typed:
            known.setdefault(name.lower(), []).append(kind)
        return StructType(
            [
                StructField(
                    f.name, types.parse(known[f.stored.lower()].pop(0)), metadata=json.loads(f.metadata or "{}")
                )
                for f in fields
            ]
        )
