"""`DataFrame.na`. As in Spark, NaN counts as missing, and a value only goes into columns of its own kind."""

from typing import Any

from pyspark.sql import types as spark

from . import columns, filtering, literals, selection, types
from .expressions import template
from .frame import Frame
from .layout import Field
from .problems import AnalysisException
from .text import quote

# Only a float has the text NaN, or a string, which the second term tells apart.
_IS_PRESENT = "({0} IS NOT NULL AND NOT (typeof({0}) IN ('double', 'float') AND CAST({0} AS STRING) = 'NaN'))"


def drop(frame: Frame, names: list[str], least: int | None) -> Frame:
    chosen = [columns.name(name) for name in names] or [selection.stored(field) for field in frame.layout().all()]
    present = [_IS_PRESENT.format(frame.sql(column)) for column in chosen]
    if least is None or least == 1:
        return filtering.where(frame, template((" OR " if least else " AND ").join(present)))
    return filtering.where(frame, template(f"{' + '.join(f'CAST({term} AS INT)' for term in present)} >= {least}"))


def _typed_fields(frame: Frame, names: list[str]) -> list[tuple[Field, Any]]:
    layout, chosen = frame.layout(), []
    for name in names:
        found = layout.find(columns.name(name), frozenset())[0] or layout.called(name)
        if not found:
            raise AnalysisException(f"there is no column `{name}`", f"the columns are {', '.join(frame.columns())}")
        chosen += found
    pairs = zip(layout.all(), (field.dataType for field in frame.schema()), strict=True)
    return [pair for pair in pairs if pair[0] in chosen or not names]


def _recomputed(frame: Frame, values: dict[Field, str]) -> Frame:
    changed: dict[str, str | None] = {f.stored: f"{sql} AS {quote(f.stored)}" for f, sql in values.items()}
    return frame.edited(changed, [], list(frame.layout().fields)) if changed else frame


def _value(literal: Any) -> str:
    return literals.plain(literal.long) if literal.HasField("long") else literals.of_plan(literal)


def fill(frame: Frame, names: list[str], values: list[Any]) -> Frame:
    """With one value, it goes into every column that suits it."""
    filled = {}
    for chosen, value in (
        [([name], value) for name, value in zip(names, values, strict=False)] if values[1:] else [(names, values[0])]
    ):
        for field, data_type in _typed_fields(frame, chosen):
            if values[1:] or _suits(value, data_type):
                own, kind = quote(field.stored), types.ddl(data_type)
                own = f"nanvl({own}, NULL)" if isinstance(data_type, spark.FloatType | spark.DoubleType) else own
                filled[field] = f"CAST(coalesce({own}, CAST({_value(value)} AS {kind})) AS {kind})"
    return _recomputed(frame, filled)


def replace(frame: Frame, names: list[str], pairs: list[Any]) -> Frame:
    replaced = {}
    for field, data_type in _typed_fields(frame, names):
        own, kind = quote(field.stored), types.ddl(data_type)
        cases = [
            f"WHEN {own} = {_value(pair.old_value)} THEN CAST({_value(pair.new_value)} AS {kind})"
            for pair in pairs
            if _suits(pair.old_value, data_type)
        ]
        if cases:
            replaced[field] = f"CASE {' '.join(cases)} ELSE {own} END"
    return _recomputed(frame, replaced)


def _suits(literal: Any, data_type: Any) -> bool:
    kinds = {"boolean": spark.BooleanType, "string": spark.StringType}
    return isinstance(data_type, kinds.get(literal.WhichOneof("literal_type"), spark.NumericType))
