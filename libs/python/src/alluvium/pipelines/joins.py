"""Joins, whose two sides may have columns of the same name."""

from dataclasses import dataclass, replace

from . import edits, subqueries
from .context import current
from .expressions import Node, operand, reference, render, rewrite
from .frame import Frame
from .layout import Field, Layout, ambiguous, unused
from .problems import AnalysisException, NotYetKnown
from .steps import Step, slot
from .text import quote

# By their numbers in a plan.
_KINDS = {1: "INNER", 2: "FULL", 3: "LEFT", 4: "RIGHT", 5: "LEFT ANTI", 6: "LEFT SEMI", 7: "INNER"}


@dataclass(frozen=True)
class Side:
    alias: str
    frame: int
    ancestors: frozenset[int]
    layout: Layout

    def fields(self) -> list[Field]:
        return [replace(f, sides=(*f.sides, (self.frame, self.ancestors))) for f in self.layout.fields]

    def column(self, field: Field) -> str:
        return f"{self.alias}.{quote(field.stored)}"

    def key(self, name: str) -> Field:
        found = [field for field in self.fields() if field.is_called(name) and not field.hidden]
        if len(found) > 1:
            raise ambiguous(name)
        if not found:
            names = ", ".join(f"`{field.name}`" for field in self.layout.shown[:30])
            which = "left" if self.alias == "_l" else "right"
            raise AnalysisException(f"the {which} side of the join has no column `{name}`", f"its columns are {names}")
        return found[0]


def join(left: Frame, right: Frame, names: list[str], condition: Node | None, kind: int) -> Frame:
    sides = (Side(alias, it.origin.number, it.ancestors, it.layout()) for alias, it in (("_l", left), ("_r", right)))
    sql, layout = _join(next(sides), next(sides), names, [condition] if condition else [], _KINDS[kind])
    remembers = right.step.streaming and (left.step.streaming or _KINDS[kind] != "INNER")
    remembers |= left.step.streaming and _KINDS[kind] in ("RIGHT", "FULL")
    result = Frame(Step(sql, (left.step, right.step), remembers=remembers), lambda: layout, left, right)
    result.has_twins = True
    return result


def lateral(left: Frame, right: Frame, condition: Node | None, kind: int) -> Frame:
    """The right side cannot be described by itself, so the two must not share a name."""
    left = left.published()
    query, alias = subqueries.correlated(right, left)
    sql = f"SELECT * FROM {slot(0)} AS {quote(alias)} {_KINDS[kind]} JOIN LATERAL ({query}) AS _r ON TRUE"

    def layout() -> Layout:
        own, all_columns = left.layout(), unconditional.described()
        added = (replace(field, qualifier=right.alias) for field in all_columns.fields[len(own.fields) :])
        qualifiers = own.qualifiers | ({right.alias} if right.alias else set())
        return Layout((*own.fields, *added), all_columns.complete, qualifiers, True)

    unconditional = Frame(Step(sql, (left.step,)), layout, left, right)
    if condition:
        sql = sql.removesuffix("TRUE") + unconditional.sql(condition)
    return unconditional.with_step(Step(sql, (left.step,)))


def _join(left: Side, right: Side, names: list[str], conditions: list[Node], kind: str) -> tuple[str, Layout]:
    tables = f"{slot(0)} AS _l {kind} JOIN {slot(1)} AS _r"
    is_filter = kind in ("LEFT SEMI", "LEFT ANTI")
    qualifiers = left.layout.qualifiers | right.layout.qualifiers
    terms = [render(operand(_resolve(condition, left, right))) for condition in conditions]
    if not (left.layout.complete and right.layout.complete):
        on = f"USING ({', '.join(map(quote, names))})" if names else f"ON {' AND '.join(terms) or 'TRUE'}"
        return f"SELECT * FROM {tables} {on}", left.layout if is_filter else Layout((), False, qualifiers, True)

    keys = [(left.key(name), right.key(name)) for name in names]
    terms += [f"{left.column(ours)} = {right.column(theirs)}" for ours, theirs in keys]
    items: list[str] = []
    fields: list[Field] = []
    for ours, theirs in keys:
        value = {"RIGHT": right.column(theirs), "FULL": f"coalesce({left.column(ours)}, {right.column(theirs)})"}
        items.append(f"{value.get(kind, left.column(ours))} AS {quote(ours.stored)}")
        fields.append(
            {"RIGHT": replace(theirs, stored=ours.stored), "FULL": Field(ours.name, ours.stored)}.get(kind, ours)
        )
    for index, side in enumerate([left] if is_filter else [left, right]):
        own_keys = [pair[index] for pair in keys]
        changed: dict[str, str | None] = dict.fromkeys(field.stored for field in own_keys)
        for field in (field for field in side.fields() if field.stored not in changed):
            stored = unused(field.stored, fields)
            if stored != field.stored:
                stored = unused(field.stored, (*fields, *side.layout.fields))
                changed[field.stored] = f"{side.column(field)} AS {quote(stored)}"
            fields.append(replace(field, stored=stored))
        items += edits.items(side.layout, changed, f"{side.alias}.")
    hidden = {"INNER": [right], "LEFT": [right], "RIGHT": [left], "FULL": [left, right]}.get(kind, [])
    for side in hidden:
        for key in (pair[side is right] for pair in keys):
            fields.append(replace(key, stored=unused(f"{key.name}__key", fields), hidden=True))
            items.append(f"{side.column(key)} AS {quote(fields[-1].stored)}")
    sql = f"SELECT {', '.join(items)} FROM {tables} ON {' AND '.join(terms) or 'TRUE'}"
    return sql, Layout(tuple(fields), True, qualifiers, True)


def _resolve(condition: Node, left: Side, right: Side) -> Node:
    fields = [replace(f, stored=f"{side.alias}.{f.stored}") for side in (left, right) for f in side.fields()]
    both = Layout(tuple(fields))

    def by_columns(name: Node) -> Node:
        found, parts = both.find(name, left.ancestors | right.ancestors)
        if len(found) > 1:
            raise ambiguous(parts[0])
        return reference(*found[0].stored.split(".", 1), *parts[1:]) if found else name

    def by_sides(name: Node) -> Node:
        parts, frame = name.parts, name.origin and name.origin.number
        sides = [side for side in (left, right) if frame == side.frame]
        sides = sides or [side for side in (left, right) if frame in side.ancestors]
        sides = sides or [side for side in (left, right) if parts[1:] and parts[0].lower() in side.layout.qualifiers]
        if len(sides) > 1 and not current().syntax_only:
            raise NotYetKnown("a join needs the columns of a source that has no data yet")
        if not sides:
            return name
        return reference(sides[0].alias, *sides[0].layout.resolve(name, sides[0].ancestors).parts)

    resolve = by_columns if left.layout.complete and right.layout.complete else by_sides
    return rewrite(condition, lambda name: resolve(name) if name.parts else name)
