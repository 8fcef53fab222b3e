"""Rows that Python asks for, and `show`."""

import re
import unicodedata
from typing import Any

import pyarrow as pa
from pyspark.sql import types as spark
from pyspark.sql.pandas.types import to_arrow_type

from . import batches, selection
from .context import current
from .frame import Frame
from .problems import Refusal
from .steps import Step, slot
from .text import quote, string

_ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\t": "\\t", "\f": "\\f", "\b": "\\b", "\v": "\\v", "\a": "\\a"})


def _distinct_names(frame: Frame) -> Frame:
    """Generators may give two columns of one name, which only their places tell apart."""
    names = [field.stored.lower() for field in frame.layout().all()]
    return frame if len(set(names)) == len(names) else selection.named(frame, frame.columns())


def _run(frame: Frame, items: list[str], most: int | None = None) -> pa.Table:
    if frame.step.streaming:
        raise Refusal("looking at the rows of a stream from Python", "write it to a table, and read that")
    # A sort lasts only as far as something asks for it, which a limit does.
    limit = f" LIMIT {most or 2**40}" if most or frame.was_sorted else ""
    numbered = ", ".join(f"{item} AS _{index}" for index, item in enumerate(items or ["1"]))
    return current().graph.rows(Step(f"SELECT {numbered} FROM {slot(0)}{limit}", (frame.step,)))


def _is_one_row(step: Step) -> bool:
    """By its form, since the same call must be judged alike when a batch is tried again."""
    is_total = step.aggregates and not re.search(r"(?i)\b(group\s+by|over|pivot)\b", step.sql)
    return is_total or bool(re.search(r"(?i)\blimit 1\)?$", step.sql))


def fetch(frame: Frame) -> tuple[pa.Table, Any]:
    """The rows, and their schema."""
    schema, frame = frame.schema(), _distinct_names(frame)
    table = _run(frame, [quote(field.stored) for field in frame.layout().all()])
    if not len(schema):
        return table.select([]), schema
    if (batch := batches.active()) and (table.num_rows > 1 or not _is_one_row(frame.step)):
        is_grouped = any(step.aggregates or step.remembers for step in frame.step.closure())
        is_own = frame.step.reads() <= batch.tables and all(it.inputs or it.tables for it in frame.step.closure())
        batch.is_unsure |= not (is_own and (is_grouped or frame.was_sorted))
        if table.num_rows > 1 and is_grouped and not frame.was_sorted:
            # A function that writes for each of these rows must get them in the same order after a crash.
            keys = [repr(row) for row in table.to_pylist()]
            table = table.take(sorted(range(len(keys)), key=keys.__getitem__))
    arrays = [_as_declared(column, field.dataType) for column, field in zip(table.columns, schema, strict=True)]
    return pa.table(arrays, schema.names), schema


def _as_declared(column: Any, data_type: Any) -> Any:
    """A query gives a VARIANT as JSON."""
    if "variant" not in data_type.simpleString() or column.type == to_arrow_type(data_type, timezone="UTC"):
        return column
    return pa.array(
        [_variants(value, data_type) for value in column.to_pylist()], to_arrow_type(data_type, timezone="UTC")
    )


def _variants(value: Any, data_type: Any) -> Any:
    match data_type:
        case _ if value is None:
            return None
        case spark.VariantType():
            parsed = spark.VariantVal.parseJson(value)
            return {"value": parsed.value, "metadata": parsed.metadata}
        case spark.ArrayType():
            return [_variants(element, data_type.elementType) for element in value]
        case spark.MapType():
            return [(key, _variants(each, data_type.valueType)) for key, each in value]
        case spark.StructType():
            return {field.name: _variants(value[field.name], field.dataType) for field in data_type}
    return value


def _pretty(value: str, data_type: Any, depth: int = 0) -> str:
    """The SQL of a value's text in `show`, which differs from a cast for NULL and for bytes."""
    item = f"_item{depth}"

    def joined(values: str, inner: str, brackets: str) -> str:
        return f"'{brackets[0]}' || array_join(transform({values}, {item} -> {inner}), ', ') || '{brackets[1]}'"

    match data_type:
        case spark.ArrayType():
            sql = joined(value, _pretty(item, data_type.elementType, depth + 1), "[]")
        case spark.MapType():
            key, each = (
                _pretty(f"{item}.{name}", getattr(data_type, f"{name}Type"), depth + 1) for name in ("key", "value")
            )
            sql = joined(f"map_entries({value})", f"{key} || ' -> ' || {each}", "{}")
        case spark.StructType() if len({name.lower() for name in data_type.names}) == len(data_type):
            fields = "".join(f", {_pretty(f'{value}[{string(f.name)}]', f.dataType, depth)}" for f in data_type)
            sql = f"if({value} IS NULL, NULL, '{{' || concat_ws(', '{fields}) || '}}')"
        case spark.BinaryType():
            sql = f"'[' || trim(regexp_replace(hex({value}), '(..)', '$1 ')) || ']'"
        case spark.VariantType():
            sql = f"to_json({value})"
        case _:
            sql = f"CAST({value} AS STRING)"
    return f"coalesce({sql}, 'NULL')"


def _width(cell: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in cell)


def shown(frame: Frame, count: int, widest: int, is_vertical: bool) -> str:
    """As Spark prints it."""
    frame = _distinct_names(frame)
    fields = zip(frame.layout().all(), frame.schema(), strict=True)
    table = _run(frame, [_pretty(quote(field.stored), typed.dataType) for field, typed in fields], max(count, 0) + 1)

    def cut(cell: str) -> str:
        return (
            cell if widest <= 0 or len(cell) <= widest else cell[:widest] if widest < 4 else cell[: widest - 3] + "..."
        )

    def padded(cell: str, width: int, is_right: bool = False) -> str:
        return " " * (width - _width(cell)) * is_right + cell + " " * (width - _width(cell)) * (not is_right)

    names = [name.translate(_ESCAPES) for name in frame.columns()]
    rows = [[cut(cell.translate(_ESCAPES)) for cell in row.values()][: len(names)] for row in table.to_pylist()[:count]]
    if is_vertical:
        left, right = max([3, *map(_width, names)]), max([3, *(_width(cell) for row in rows for cell in row)])
        lines = [] if rows else ["(0 rows)"]
        for number, row in enumerate(rows):
            lines.append(f"-RECORD {number}".ljust(left + right + 5, "-"))
            lines += [f" {padded(name, left)} | {padded(cell, right)} " for name, cell in zip(names, row, strict=True)]
    else:
        widths = [max(3, *map(_width, column)) for column in zip(names, *rows, strict=True)]
        rule = f"+{'+'.join('-' * width for width in widths)}+"
        head, *body = (
            f"|{'|'.join(padded(cell, width, widest > 0) for cell, width in zip(row, widths, strict=True))}|"
            for row in (names, *rows)
        )
        lines = [rule, head, rule, *body, rule]
    more = f"only showing top {count} row{'s' * (count != 1)}" if table.num_rows > count else ""
    return "\n".join([*lines, more])
