"""`groupBy`, `rollup`, `cube`, `pivot` and `unpivot`."""

from . import edits, filtering, rows, selection
from .expressions import Node, aliased, listed, reference, references, render, render_item, template, unaliased
from .frame import Frame
from .layout import Layout
from .literals import typed
from .problems import Refusal
from .selection import Selection
from .steps import Step, slot
from .text import quote


def _keys(source: Frame, keys: list[Node]) -> str:
    # In SQL a bare number would stand for a position.
    written = (source.sql(unaliased(key)) for key in keys)
    return ", ".join(f"{key} + 0" if key.isdigit() else key for key in written)


def aggregate(source: Frame, keys: list[Node], values: list[Node], kind: str, sets: list[list[Node]]) -> Frame:
    chosen = Selection(source, [*keys, *values])
    grouping = f"{kind} ({_keys(source, keys)})" if kind and keys else _keys(source, keys)
    if sets:
        grouping = f"{_keys(source, keys)} GROUPING SETS ({', '.join(f'({_keys(source, each)})' for each in sets)})"
    sql = f"{chosen.sql()} GROUP BY {grouping}" if grouping else chosen.sql()
    return chosen.result(Step(sql, (source.step,), aggregates=True))


def pivot(
    source: Frame, keys: list[Node], aggregates: list[Node], column: Node, values: list[tuple[str, str]]
) -> Frame:
    """Each value is SQL, with the name of its column."""
    values = values or _values_of(source, column)
    nodes, layout = [source.resolve(aggregate) for aggregate in aggregates], source.layout()
    names = (name.parts[0] for node in nodes for name in references(node) if name.parts[0] != "*")
    stored = {field.stored.lower() for field in layout.fields}
    inputs = list(dict.fromkeys(name.lower() for name in names if name.lower() in stored or not layout.complete))
    labels = selection.select(source, keys).columns() if keys else []
    items = [aliased(source.resolve(key), f"_key{n}") for n, key in enumerate(keys)]
    items.append(aliased(source.resolve(column), "_pivot"))
    inner = f"SELECT {', '.join([*map(render_item, items), *map(quote, inputs)])} FROM {slot(0)}"
    cases = ", ".join(f"{value} AS {quote(label)}" for value, label in values)
    renamed = [f"_key{n} AS {quote(name)}" for n, name in enumerate(labels)]
    rest = edits.items(Layout(), dict.fromkeys(f"_key{n}" for n in range(len(labels))))
    clause = f"{', '.join(map(render_item, nodes))} FOR _pivot IN ({cases})"
    return Frame(
        Step(f"SELECT {', '.join(renamed + rest)} FROM ({inner}) PIVOT ({clause})", (source.step,), aggregates=True)
    )


def _values_of(source: Frame, column: Node) -> list[tuple[str, str]]:
    if source.step.streaming:
        raise Refusal("`pivot` of a stream without its values", "list them, as in pivot('year', [2023, 2024])")
    label = template("coalesce(CAST(", column, " AS STRING), 'null')")
    both = selection.select(source, [aliased(column, "value"), aliased(label, "label")])
    table, schema = rows.fetch(filtering.sort(filtering.distinct(both), [reference("value")]))
    return [(typed(row["value"], schema[0].dataType), row["label"]) for row in table.to_pylist()]


def unpivot(source: Frame, ids: list[Node], values: list[Node] | None, variable: str, value: str) -> Frame:
    if values is None:
        kept = selection.select(source, ids).layout()
        values = [reference(name) for name in source.columns() if not kept.called(name)]
    both = selection.select(source, [*ids, *values]).published()
    names = render(listed(map(reference, selection.select(source, values).columns())))
    clause = f"{quote(value)} FOR {quote(variable)} IN ({names})"
    return Frame(Step(f"SELECT * FROM {slot(0)} UNPIVOT INCLUDE NULLS ({clause})", (both.step,)))
