"""Has an aggregate of a stream take each row once, with the tables that it is joined to as they are then.

The services keep an aggregate like a view, which follows all that it reads. So the rows that go into it are first put
into a table of their own. For that, a text of SQL is parted into steps, with its FROM and WHERE before its GROUP BY.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from . import clauses, sql_text, text
from .clauses import Select, word
from .context import current
from .frame import AGGREGATE, Frame
from .problems import AnalysisException, Place, Refusal
from .steps import Step, slot
from .text import quote

Views = dict[str, Step]
# By a relation's alias and one of its columns, both in lower case.
Names = dict[tuple[str, ...], str]

_ROWS, _COUNTS = "_rows", "_counts"
_HOW = "join and filter the stream in one temporary view or DataFrame, and aggregate only its columns in another"


def _aggregates(step: Step) -> bool:
    return step.aggregates and step.streaming


def revises(root: Step) -> bool:
    return any(map(_aggregates, root.closure()))


def with_inputs_to_keep(root: Step, gives_updates: bool) -> tuple[Step, list[Step]]:
    """For update and complete mode: the same query, and those of its steps that go through tables."""
    parting = _Parting(closes_windows=False)
    root = parting.of(root)
    for step in root.closure() if gives_updates else ():
        if any(map(revises, step.inputs)) and parting.joins_a_table(step):
            message = "a change in the table that is joined here updates the groups that it touches, unlike on Spark"
            current().warn(f"{message}; join it before the aggregate, or in the batch's function", step.place)
    inputs = (step.inputs[0] for step in root.closure() if _aggregates(step) and len(step.inputs) == 1)
    computed = (step for step in inputs if not all(each.is_source or each.watermark for each in step.closure()))
    return root, [step for step in computed if step.streaming and not revises(step)]


def joined_on_arrival(root: Step) -> Step:
    """For append mode, where a window's rows would otherwise be joined when it closes."""
    if not revises(root) or not any(step.watermark or _has_own_watermark(step) for step in root.closure()):
        return root
    parting = _Parting(closes_windows=True)
    parted = parting.of(root)
    return parted if parting.has_staged else root


def _has_own_watermark(step: Step) -> bool:
    return bool(re.search(r"(?i)\bwatermark\b.*\bdelay\s+of\b", step.sql))


def _has_lookup(parts: list[str]) -> bool:
    return any(re.search(r"(?i)\b(from|table)\s+[\w`]", subquery) for subquery in clauses.subqueries(parts))


def _columns(step: Step) -> list[str]:
    return Frame(step).columns()


class _Parting:
    def __init__(self, closes_windows: bool) -> None:
        self._closes_windows, self.has_staged = closes_windows, False
        # The steps whose own SQL reads a table.
        self._lookups: set[Step] = set()
        self._place: Place | None = None

    def of(self, root: Step) -> Step:
        made: dict[Step, Step] = {}
        for step in root.closure():
            inputs, self._place = tuple(made[each] for each in step.inputs), step.place
            if step.streaming and step.written:
                made[step] = self._query(step.written, dict(zip(step.views, inputs, strict=True)))
            elif step.streaming and inputs:
                has_lookup = _has_lookup(clauses.parts(re.sub("\0\\d+\0", "()", step.sql)))
                if step.aggregates and (has_lookup or len(inputs) > 1):
                    raise self._refusal("a subquery in an aggregate of a stream")
                made[step] = step.after((self._arrived(inputs[0]),) if step.aggregates else inputs)
                self._lookups |= {made[step]} if has_lookup else set()
            else:
                made[step] = step
        return made[root]

    def _refusal(self, what: str, help: str = _HOW) -> Refusal:
        refusal = Refusal(what, help)
        refusal.place = self._place
        return refusal

    def _step(self, sql: str, views: Views, names: Collection[str], aggregates: bool = False) -> Step:
        used = {name: step for name, step in views.items() if name in names}
        return replace(sql_text.step_of(sql, used), aggregates=aggregates, place=self._place)

    def _named(self, step: Step, columns: str) -> Step:
        return Step(f"SELECT * FROM {slot(0)} AS _named{columns}", (step,), place=self._place)

    def _query(self, sql: str, views: Views) -> Step:
        ctes, body = clauses.ctes(clauses.parts(sql))
        for name, columns, query in ctes:
            step = self._query(query, views)
            views = views | {name: self._named(step, columns) if columns else step}
        sides = clauses.sides(body)
        if len(sides) == 1 and not sides[0][1]:
            return self._side(body, views)
        inputs = tuple(self._side(side, views) for side, _ in sides)
        sql = " ".join(f"SELECT * FROM {slot(index)} {after}" for index, (_, after) in enumerate(sides))
        return Step(sql, inputs, remembers=True, place=self._place)

    def _side(self, parts: list[str], views: Views) -> Step:
        if len(parts) == 1 and parts[0].startswith("("):
            return self._query(clauses.inside(parts[0]), views)
        if select := clauses.select(parts):
            return self._select(select, dict(views))
        sql = "".join(parts)
        step = self._step(sql, views, _mentioned(sql, views))
        if step.streaming and sql_text.aggregates(sql):
            raise self._refusal("an aggregate of a stream in this form", "write SELECT .. FROM .. GROUP BY")
        self._lookups.add(step)
        return step

    def _select(self, select: Select, views: Views) -> Step:
        names: set[str] = set()
        streams: list[bool] = []
        has_lookup = _has_lookup([*select.items, *select.where, *select.rest])
        for number, relation in enumerate(select.relations):
            first = relation.own[0]
            if clauses.is_query(first) and (inner := self._query(clauses.inside(first), views)).streaming:
                views[name := f"_from{number}"] = inner
                first = relation.own[0] = f"{name} "
            name = ".".join(text.split_name(word(first))) if text.is_name(word(first)) else ""
            is_nested = not name or any(clauses.subqueries(relation.own)) or name == "stream"
            own = _mentioned("".join(relation.own), views) if is_nested else {name}
            alone = self._step(f"SELECT * FROM {''.join(relation.own)}", views, own)
            streams.append(alone.streaming)
            names |= own
            has_lookup |= _has_lookup([*relation.own, *relation.condition]) or first.startswith("(")
            has_lookup |= not alone.streaming and name != "lateral"
        conditions = [part for relation in select.relations for part in relation.condition]
        for subquery in clauses.subqueries([*select.items, *conditions, *select.where, *select.rest]):
            names |= _mentioned(subquery, views)
        pivots = any(word(part) == "pivot" for relation in select.relations for part in relation.own)
        whole = f"{''.join(select.items)} FROM {select.source} {''.join([*select.where, *select.rest])}"
        step = self._step(whole, views, names, aggregates=_groups(select) or pivots)
        self._lookups |= {step} if has_lookup else set()
        if not _aggregates(step) or any(map(revises, step.inputs)):
            return step
        if _has_lookup([*select.items, *select.rest]):
            raise self._refusal("a subquery in an aggregate of a stream")
        if pivots and has_lookup:
            raise self._refusal("PIVOT beside a join of a stream")
        if pivots or (len(streams) == 1 and not select.where and not has_lookup):
            return step.after(tuple(map(self._arrived, step.inputs)))
        # An outer join of streams revises its rows, which only the aggregate itself can follow.
        if (sum(streams) > 1 or self._closes_windows) and not self._reads_a_table(step):
            return step
        if len(streams) == 1:
            return self._filtered_first(select, step)
        try:
            return self._joined_first(select, streams, step)
        except AnalysisException as error:
            raise self._refusal(f"this aggregate of a joined stream ({error.message})") from None

    def _rows(self, items: str, select: Select, whole: Step) -> Step:
        views = dict(zip(whole.views, whole.inputs, strict=True))
        rows = self._step(f"SELECT {items} FROM {select.source} {''.join(select.where)}", views, views)
        self._lookups |= {rows} if whole in self._lookups else set()
        return rows

    def _aggregate(self, sql: str, rows: Step) -> Step:
        return Step(sql, (self._arrived(rows),), aggregates=True, remembers=True, place=self._place)

    def _filtered_first(self, select: Select, whole: Step) -> Step:
        """It needs no columns, which a source without files does not have yet."""
        alias = quote(select.relations[0].alias or _ROWS)
        sql = f"{''.join(select.items)} FROM {slot(0)} AS {alias} {''.join(select.rest)}"
        return self._aggregate(sql, self._rows("*", select, whole))

    def _joined_first(self, select: Select, streams: list[bool], whole: Step) -> Step:
        """The stream's columns keep their names and the others are numbered by their table, whatever is added later."""
        # What each column of the kept rows holds, and which of them each qualified name means.
        kept: dict[str, str] = {}
        meant: Names = {}
        own = streams.index(True) if any(streams) else 0
        for number, relation in enumerate(select.relations):
            if relation.alias and not relation.only_filters:
                prefix = "" if number == own else f"_{number + (number < own)}_"
                for name in _columns(self._rows(f"{quote(relation.alias)}.*", select, whole)):
                    kept[prefix + name] = f"{quote(relation.alias)}.{quote(name)}"
                    meant[relation.alias, name.lower()] = prefix + name
        plain = _columns(self._rows("*", select, whole))
        lowered = [name.lower() for name in plain]
        # Then the key of USING need not be that of the first side.
        keeps_right = any(word(part) in ("right", "full") for each in select.relations for part in each.before)
        shown: dict[str, str] = {}
        for name in (name for name in plain if lowered.count(name.lower()) == 1):
            owners = [stored for (_, column), stored in meant.items() if column == name.lower()]
            if not owners or (owners[1:] and keeps_right):
                owners = [f"_0_{name}" if owners else name]
                kept[owners[0]] = quote(name)
            shown[owners[0]] = name
        shown |= {stored: f"_of_{stored}" for stored in kept if stored not in shown}
        visible = {name: shown[stored] for name, stored in meant.items()}
        head = "".join(_requalified(_with_names(select.items, visible), visible, lowered))
        rest = "".join(_requalified(select.rest, visible, lowered))
        step = self._aggregate(
            f"{head} FROM (SELECT {_aliased({name: quote(it) for it, name in shown.items()})} FROM {slot(0)}) "
            f"AS {_ROWS} {rest}",
            self._rows(_aliased(kept), select, whole),
        )
        wanted, given = Frame(whole).typed() or [], Frame(step).typed() or []
        if [kind for _, kind in wanted] != [kind for _, kind in given]:
            raise AnalysisException("it takes all the columns of the join")
        return step if wanted == given else self._named(step, f"({', '.join(quote(name) for name, _ in wanted)})")

    def joins_a_table(self, step: Step) -> bool:
        return step in self._lookups or not all(each.streaming for each in step.inputs)

    def _reads_a_table(self, root: Step) -> bool:
        return any(not step.streaming or step in self._lookups for step in root.closure())

    def _arrived(self, rows: Step) -> Step:
        """The input of a window, with its watermark once more, which has it put into a table."""
        if not self._closes_windows or not rows.streaming or revises(rows) or not self._reads_a_table(rows):
            return rows
        marks = [step for step in rows.closure() if step.watermark]
        if not marks and not any(map(_has_own_watermark, rows.closure())):
            return rows
        later = rows.closure().keys() - marks[-1].closure().keys() if marks else rows.closure().keys()
        if not any(not step.streaming or step in self._lookups for step in later):
            return rows
        columns = list(map(quote, _columns(rows)))
        time = clauses.parts(marks[-1].watermark or "")[1].strip() if marks else ""
        if time.lower() not in map(str.lower, columns) or not later.isdisjoint(marks):
            raise self._refusal(
                "this watermark before a join with a table and an aggregate",
                "call withWatermark() after the join, or write the joined rows to a table first",
            )
        # A row that finds no partner still moves the watermark.
        times = ", ".join(time if column.lower() == time.lower() else "NULL" for column in columns)
        both = f"SELECT {', '.join(columns)}, TRUE AS {_COUNTS} FROM {slot(0)} UNION ALL SELECT {times}, FALSE"
        rows = Step(f"{both} FROM {slot(1)}", (rows, marks[-1]), place=self._place)
        rows = Step(f"SELECT * FROM {slot(0)}", (rows,), watermark=marks[-1].watermark, place=self._place)
        self.has_staged = True
        return Step(f"SELECT * EXCEPT ({_COUNTS}) FROM {slot(0)} WHERE {_COUNTS}", (rows,), place=self._place)


def _aliased(values: dict[str, str]) -> str:
    return ", ".join(f"{value} AS {quote(name)}" for name, value in values.items())


def _mentioned(sql: str, views: Views) -> set[str]:
    names = text.mentioned(sql)
    return {name for name in views if name.split(".")[-1] in names}


def _groups(select: Select) -> bool:
    items = "".join(select.items)
    for subquery in clauses.subqueries(select.items):
        items = items.replace(subquery, "")
    return clauses.find(select.rest, "group by |having ") < len(select.rest) or bool(AGGREGATE.search(items))


def _with_names(items: list[str], visible: Names) -> list[str]:
    """A column that is selected as it is keeps its name, by which GROUP BY and ORDER BY may know it."""
    words, named = [*map(word, items), ","], list(items)
    for at in range(1, len(items)):
        if words[at - 1] in ("select", "distinct", ",") and words[at + 1] == "," and text.is_name(words[at]):
            name = text.split_name(items[at].strip())
            named[at] += f" AS {quote(name[-1])} " * (tuple(map(str.lower, name[-2:])) in visible)
    return named


def _requalified(parts: list[str], visible: Names, columns: list[str]) -> Iterator[str]:
    for token in text.tokens("".join(parts)) if parts else []:
        name = text.split_name(token) if text.is_name(token) else ()
        lowered = tuple(map(str.lower, name))
        # A schema and a catalog may stand before the table.
        starts = range(1 if lowered and lowered[0] in columns else 3)
        at = next((at for at in starts if lowered[at : at + 2] in visible), None)
        yield token if at is None else ".".join(map(quote, [_ROWS, visible[lowered[at : at + 2]], *name[at + 2 :]]))
