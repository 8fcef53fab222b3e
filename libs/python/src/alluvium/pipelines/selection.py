"""SELECT lists and other steps that choose columns: their SQL, and the columns that they give."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace

from . import edits
from .context import current
from .expressions import Node, aliased, reference, references, render, render_item, template, unaliased
from .frame import ACROSS_ROWS, AGGREGATE, Frame
from .layout import Field, Layout, ambiguous, unused
from .problems import AnalysisException
from .steps import Step, slot
from .text import quote


class Selection:
    """A SELECT list, and the columns that it gives."""

    def __init__(self, source: Frame, nodes: list[Node]) -> None:
        self.source = source
        self.items: list[str] = []
        # Each gives its fields when they are needed, or None if only the catalog can tell their names.
        self._fields: list[Callable[[], list[Field] | None]] = []
        self._has_star = self._has_twins = False
        self._taken: list[Field] = []
        for node in nodes:
            if node.pattern is not None:
                self._each([f for f in source.layout().all() if re.fullmatch(node.pattern, f.name, re.IGNORECASE)])
            elif node.parts[-1:] == ("*",):
                self._star(node, is_alone=len(nodes) == 1)
            else:
                self._item(node)
        if not self.items:
            # SQL has no rows without columns.
            self.items, self._has_twins = ["1 AS _none"], True
            self._fields = [lambda: [Field("_none", "_none", hidden=True)]]

    def _each(self, fields: list[Field]) -> None:
        for field in fields:
            self._add(template(quote(field.stored)), field.name, functools.partial(lambda f: [f], field))

    def _star(self, node: Node, is_alone: bool) -> None:
        parts, layout = node.parts, self.source.layout
        chosen: list[Field] | None
        if len(parts) > 1 and parts[-2].lower() in layout().qualifiers and not layout().called(parts[0]):
            chosen = [field for field in layout().fields if field.qualifier == parts[-2].lower()]
        elif len(parts) > 1:
            self.items.append(self.source.sql(replace(node, parts=parts[:-1], written=None)) + ".*")
            self._fields.append(lambda: None)
            return
        else:
            chosen = layout().of_origin(node.origin) if node.origin is not None and layout().joined else None
        if chosen is not None and layout().joined:
            if not current().syntax_only:
                layout().all()
            if layout().complete:
                self._each(chosen)
                return
        hidden = [field.stored for field in layout().fields if field.hidden] if self.source.has_twins else []
        if not is_alone and any(unused(field.stored, self._taken) != field.stored for field in layout().shown):
            self._each(layout().all())
            return
        self.items += edits.items(Layout(), dict.fromkeys(hidden))
        self._fields.append(lambda: layout().shown)
        self._has_star = True
        self._has_twins |= self.source.has_twins
        self._taken += [] if is_alone else layout().shown

    def _item(self, node: Node) -> None:
        resolved = self.source.resolve(node)
        if node.aliases[1:]:
            self.items.append(render_item(resolved))
            self._fields.append(lambda: [Field(name, name) for name in node.aliases])
        elif name := next(iter(node.aliases), node.label):
            self._add(resolved, name, functools.partial(lambda f: [f], Field(name, name, metadata=node.metadata)))
        elif node.parts:

            def original() -> list[Field]:
                found, rest = self.source.layout().find(node, self.source.ancestors)
                return found if len(rest) == 1 else []

            self._add(resolved, node.parts[-1], original, keeps_name=resolved.parts[-1] == node.parts[-1])
        else:
            self.items.append(render(resolved))
            self._fields.append(lambda: None)

    def _add(self, node: Node, name: str, original: Callable[[], list[Field]], keeps_name: bool = False) -> None:
        new = Field(name, unused(name, self._taken))
        self._taken.append(new)
        self._has_twins |= new.stored != name
        self.items.append(render_item(node if keeps_name and new.stored == name else aliased(node, new.stored)))
        self._fields.append(
            lambda: [replace(f, name=name, stored=new.stored, hidden=False) for f in original()] or [new]
        )

    def sql(self) -> str:
        return f"SELECT {', '.join(self.items)} FROM {slot(0)}"

    def result(self, step: Step) -> Frame:
        def layout() -> Layout:
            groups = [fields() for fields in self._fields]
            known = [field for group in groups for field in group or []]
            before = self.source.layout()
            complete = before.complete or not self._has_star
            if None in groups:
                by_name = {field.stored: field for field in known}
                described = frame.described()
                known = [by_name.pop(field.stored, field) for field in described.fields] or known
                complete = described.complete
            return Layout(tuple(known), complete, before.qualifiers, before.joined)

        frame = Frame(step, layout, self.source)
        frame.has_twins = self._has_twins
        return frame


def select(source: Frame, nodes: list[Node]) -> Frame:
    selection = Selection(source, nodes)
    step = Step(selection.sql(), (source.step,), aggregates=bool(AGGREGATE.search(selection.sql())))
    result = selection.result(step)
    result.was_sorted = source.was_sorted
    if not ACROSS_ROWS.search(step.sql):
        result.repeat = (source, lambda other: selection.result(Step(step.sql, (other.step,), place=step.place)))
    return result


def with_columns(source: Frame, columns: list[Node]) -> Frame:
    """Each has an alias."""
    layout = source.layout()
    fields, added, reads = list(layout.fields), [], []
    changed: dict[str, str | None] = {}
    for column in columns:
        name, node = column.aliases[0], source.resolve(unaliased(column))
        reads.append(node)
        old = layout.called(name)
        if not old and not layout.complete and any(n.parts[0].lower() == name.lower() for n in references(node)):
            old = [Field(name, name)]
            fields += old
        for field in [*old] if old else [None]:
            new = Field(name, unused(name, [other for other in fields if other is not field]), metadata=column.metadata)
            if field:
                changed[field.stored] = render_item(aliased(node, new.stored))
                fields = [new if other is field else other for other in fields]
            else:
                added.append(render_item(aliased(node, new.stored)))
                fields.append(new)
    return source.edited(changed, added, fields, reads)


def renamed(source: Frame, existing: str, new: str) -> Frame:
    layout = source.layout()
    fields = list(layout.fields)
    if not layout.complete and not layout.called(existing):
        fields.append(Field(existing, existing))
    changed: dict[str, str | None] = {}
    for index, field in enumerate(fields):
        if field.is_called(existing) and not field.hidden:
            fields[index] = Field(new, unused(new, fields[:index] + fields[index + 1 :]))
            changed[field.stored] = f"{quote(field.stored)} AS {quote(fields[index].stored)}"
    return source.edited(changed, [], fields) if changed else source


def dropped(source: Frame, names: list[str], columns: list[Node]) -> Frame:
    layout = source.layout()
    found = [(layout.called(name), (name,)) for name in names]
    for column in (column for column in columns if column.parts):
        if layout.find(column, frozenset())[0][1:]:
            raise ambiguous(column.parts[-1])
    gone: list[Field] = []
    # Spark ignores an expression that is not a column.
    for fields, parts in [*found, *(layout.find(column, frozenset()) for column in columns if column.parts)]:
        if len(parts) == 1:
            gone += fields or ([] if layout.complete else [Field(parts[0], parts[0])])
    kept = [field for field in layout.fields if field not in gone]
    if not kept and layout.complete:
        return select(source, [])
    return source.edited(dict.fromkeys(field.stored for field in gone), [], kept) if gone else source


def named(source: Frame, names: list[str]) -> Frame:
    if source.layout().complete and len(source.columns()) != len(names):
        raise AnalysisException(f"toDF got {len(names)} names for {len(source.columns())} columns")
    layout = Layout.named(names)
    sql = f"SELECT * FROM {slot(0)} AS _named({', '.join(quote(field.stored) for field in layout.fields)})"
    result = Frame(Step(sql, (source.published(unique=False).step,)), lambda: layout, source)
    result.has_twins = any(field.stored != field.name for field in layout.fields)
    result.was_sorted = source.was_sorted
    return result


def stored(field: Field) -> Node:
    """The field, whatever others share its name."""
    return template(render(reference(field.stored)))
