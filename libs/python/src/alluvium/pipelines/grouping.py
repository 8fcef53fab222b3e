"""`groupBy`, `rollup`, `cube` and `pivot`."""

from typing import TYPE_CHECKING, Any, NoReturn

from sqlglot import exp

from . import edits, text, types
from .column import Column, flatten, item_of
from .context import current
from .expressions import (
    aliased,
    literal,
    parts_of,
    references,
    render,
    render_all,
    unaliased,
)
from .functions import FUNCTIONS, NO_PYTHON
from .layout import Layout
from .problems import Refusal
from .selection import Selection, sqlframe_step
from .steps import Step, slot
from .text import quote

if TYPE_CHECKING:
    from .frame import DataFrame


class GroupedData:
    def __init__(self, source: "DataFrame", keys: list[Any], kind: str = "", pivot: Any = None) -> None:
        self._source, self._kind, self._pivot = source, kind, pivot
        self._keys = [source[key - 1] if isinstance(key, int) else key for key in keys]

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Refusal(f"`GroupedData.{name}`", NO_PYTHON)

    def agg(self, *exprs: Any) -> "DataFrame":
        values = flatten(exprs)
        if len(exprs) == 1 and isinstance(exprs[0], dict):
            values = [FUNCTIONS[function.lower()](name) for name, function in exprs[0].items()]
        if self._pivot:
            return self._pivoted(values)
        keys = [item_of(key) for key in self._keys]
        selection = Selection(self._source, [*keys, *map(item_of, values)])
        # In SQL a bare number would stand for a position.
        written = [render(self._source._resolve(unaliased(key))) for key in keys]
        grouping = ", ".join(f"{key} + 0" if key.isdigit() else key for key in written)
        grouping = f"{self._kind} ({grouping})" if self._kind else grouping

        def write(df: Any) -> Any:
            selected = df.select(*selection.items, skip_update_display_name_mapping=True)
            selected.expression.set("group", exp.Group(expressions=[exp.Var(this=grouping)]) if keys else None)
            return selected

        return selection.result(sqlframe_step(write, self._source._step))

    def pivot(self, pivot_col: str, values: list[Any] | None = None) -> "GroupedData":
        if values is None:
            if self._source._step.reads() & current().graph.own_names() or self._source.isStreaming:
                raise Refusal("`pivot` without its values", "list them, as in pivot('year', [2023, 2024])")
            values = [row[0] for row in self._source.select(pivot_col).distinct().orderBy(1).collect()]
        return GroupedData(self._source, self._keys, self._kind, (pivot_col, values))

    def _pivoted(self, aggregates: list[Column]) -> "DataFrame":
        column, values = self._pivot
        nodes = [self._source._resolve(item_of(aggregate)) for aggregate in aggregates]
        layout = self._source._layout()
        names = (parts_of(name)[0] for node in nodes for name in references(node) if parts_of(name)[0] != "*")
        stored = {field.stored.lower() for field in layout.fields}
        inputs = list(dict.fromkeys(name.lower() for name in names if name.lower() in stored or not layout.complete))
        keys = self._source.select(*self._keys).columns if self._keys else []
        items = [aliased(self._source._resolve(item_of(key)), f"_key{n}") for n, key in enumerate(self._keys)]
        items.append(aliased(self._source._resolve(item_of(column)), "_pivot"))
        inner = f"SELECT {', '.join([*map(render, items), *map(quote, inputs)])} FROM {slot(0)}"
        labels = ["null" if value is None else text.setting(value) for value in values]
        cases = ", ".join(render(aliased(literal(value), label)) for value, label in zip(values, labels, strict=True))
        renamed = [f"_key{n} AS {quote(name)}" for n, name in enumerate(keys)]
        rest = edits.items(Layout(), dict.fromkeys(f"_key{n}" for n in range(len(keys))))
        sql = f"SELECT {', '.join(renamed + rest)} FROM ({inner}) PIVOT ({render_all(nodes)} FOR _pivot IN ({cases}))"
        return type(self._source)(Step(sql, (self._source._step,)))

    def count(self) -> "DataFrame":
        return self.agg(FUNCTIONS["count"]("*").alias("count"))

    def _each(self, function: str, names: tuple[str, ...]) -> "DataFrame":
        numeric = (
            quote(f.name) for f in (() if names else self._source.schema) if isinstance(f.dataType, types.NumericType)
        )
        return self.agg(*(FUNCTIONS[function](name) for name in names or numeric))

    def sum(self, *cols: str) -> "DataFrame":
        return self._each("sum", cols)

    def avg(self, *cols: str) -> "DataFrame":
        return self._each("avg", cols)

    mean = avg

    def min(self, *cols: str) -> "DataFrame":
        return self._each("min", cols)

    def max(self, *cols: str) -> "DataFrame":
        return self._each("max", cols)
