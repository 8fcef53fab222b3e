"""SELECT lists: the SQL of their items, which SQLFrame writes, and the columns that they give."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sqlframe.base.operations import Operation
from sqlframe.standalone import StandaloneDataFrame
from sqlglot import exp

from . import edits
from .column import SQLFRAME, Column
from .context import current
from .expressions import (
    Node,
    aliased,
    parts_of,
    reference,
    render,
    template,
    unaliased,
)
from .layout import FRAMES, Field, Layout, nearest, unused
from .problems import Refusal
from .steps import Step, slot
from .text import quote

if TYPE_CHECKING:
    from .frame import DataFrame


def sqlframe_step(write: Callable[..., Any], *inputs: Step) -> Step:
    """The step that SQLFrame makes of a call, on DataFrames that stand for the inputs."""
    stand_ins = (
        StandaloneDataFrame(
            SQLFRAME, exp.select("*").from_(exp.Table(this=exp.Var(this=slot(n)))), last_op=Operation.FROM
        )
        for n in range(len(inputs))
    )
    return Step(render(write(*stand_ins).expression), inputs)


def opaque(node: Node) -> Column:
    """An expression whose names are settled, so that SQLFrame passes it on as it is."""
    inner = template(render(unaliased(node)))
    if isinstance(node, exp.Alias | exp.Aliases):
        return Column(aliased(inner, *_aliases(node)))
    return Column(inner)


def _aliases(node: Node) -> list[str]:
    return [node.alias] if isinstance(node, exp.Alias) else [name.name for name in node.expressions]


class Selection:
    """A SELECT list, and the columns that it gives."""

    def __init__(self, source: "DataFrame", nodes: list[Node]) -> None:
        if not nodes:
            raise Refusal("a DataFrame without columns")
        self.source = source
        self.items: list[Column] = []
        # Each gives its fields when they are needed, or None if only the catalog can tell their names.
        self._fields: list[Callable[[], list[Field] | None]] = []
        self._has_star = self._has_twins = False
        self._taken: list[Field] = []
        is_alone = len(nodes) == 1
        for node in nodes:
            if parts_of(node)[-1:] == ("*",):
                self._star(node, is_alone)
            else:
                self._item(node)

    def _star(self, node: Node, is_alone: bool) -> None:
        parts, frame, layout = parts_of(node), node.meta.get("frame"), self.source._layout
        if len(parts) > 1 and parts[-2].lower() in layout().qualifiers and not layout().called(parts[0]):
            chosen = [field for field in layout().fields if field.qualifier == parts[-2].lower()]
        elif len(parts) > 1:
            struct = self.source._resolve(reference(parts[:-1], frame))
            self.items.append(Column(template(render(struct), ".*")))
            self._fields.append(lambda: None)
            return
        elif frame is not None and layout().joined:
            chosen = []
            for own in FRAMES[frame]().shown:
                chosen += nearest([field for field in layout().fields if field.identity == own.identity], frame)[:1]
        else:
            chosen = None
        if chosen is not None and layout().joined:
            if not current().syntax_only:
                layout().all()
            if layout().complete:
                for field in chosen:
                    self._add(template(quote(field.stored)), field.name, functools.partial(lambda f: [f], field))
                return
        hidden = [field.stored for field in layout().fields if field.hidden] if self.source._has_twins else []
        if not is_alone and any(unused(field.stored, self._taken) != field.stored for field in layout().shown):
            for field in layout().all():
                self._add(template(quote(field.stored)), field.name, functools.partial(lambda f: [f], field))
            return
        self.items.append(Column(template(*edits.items(Layout(), dict.fromkeys(hidden)))))
        self._fields.append(lambda: layout().shown)
        self._has_star = True
        self._has_twins |= self.source._has_twins
        self._taken += [] if is_alone else layout().shown

    def _item(self, node: Node) -> None:
        resolved = self.source._resolve(node)
        if isinstance(node, exp.Aliases):
            self.items.append(opaque(resolved))
            self._fields.append(lambda: [Field(name, name) for name in _aliases(node)])
        elif parts := parts_of(node):

            def original() -> list[Field]:
                found, rest = self.source._layout().find(node, self.source._ancestors)
                return found if len(rest) == 1 else []

            self._add(resolved, parts[-1], original, keeps_name=parts_of(resolved)[-1] == parts[-1])
        elif name := node.alias if isinstance(node, exp.Alias) else node.meta.get("name"):
            self._add(resolved, name, list)
        else:
            self.items.append(opaque(resolved))
            self._fields.append(lambda: None)

    def _add(self, node: Node, name: str, original: Callable[[], list[Field]], keeps_name: bool = False) -> None:
        new = Field(name, unused(name, self._taken))
        self._taken.append(new)
        self._has_twins |= new.stored != name
        self.items.append(opaque(node if keeps_name and new.stored == name else aliased(node, new.stored)))
        self._fields.append(
            lambda: [replace(f, name=name, stored=new.stored, hidden=False) for f in original()] or [new]
        )

    def result(self, step: Step) -> "DataFrame":
        def layout() -> Layout:
            groups = [fields() for fields in self._fields]
            known = [field for group in groups for field in group or []]
            before = self.source._layout()
            complete = before.complete or not self._has_star
            if None in groups:
                by_name = {field.stored: field for field in known}
                described = frame._described()
                known = [by_name.get(field.stored, field) for field in described.fields] or known
                complete = described.complete
            return Layout(tuple(known), complete, before.qualifiers, before.joined)

        frame = type(self.source)(step, layout, self.source)
        frame._has_twins = self._has_twins
        return frame
