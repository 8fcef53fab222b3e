"""A seed's rows as queries."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal

import agate

from . import text

# Well within a statement's limits, and a message's.
_VALUES_IN_BATCH = 50_000
_CHARACTERS_IN_BATCH = 500_000


def number_type(column: agate.Column) -> str:
    numbers = [Decimal(value) for value in column.values_without_nulls()]
    if not all(number.is_finite() and number == number.to_integral_value() for number in numbers):
        return "double"
    return "bigint" if all(-(2**63) <= number < 2**63 for number in numbers) else "decimal(38,0)"


def queries(table: agate.Table, types: Mapping[str, str]) -> Iterator[str]:
    """At least one query. Together they give the seed's rows, and fail on a value that its type cannot hold."""
    columns = ", ".join(_cast(f"c{index}", name, types[name]) for index, name in enumerate(table.column_names))
    names = ", ".join(f"c{index}" for index in range(len(table.column_names)))
    if not table.rows:
        yield "select " + ", ".join(f"cast(null as {types[name]}) as {text.name(name)}" for name in types) + " limit 0"
    for rows in _batches(table):
        yield f"select {columns} from (values\n{rows}\n) as seed({names})"


def _cast(value: str, name: str, data_type: str) -> str:
    cast = f"try_cast({value} as {data_type})"
    complaint = f"concat({text.string(f'the column `{name}` of type {data_type} cannot hold ')}, {value})"
    return f"if({value} is not null and {cast} is null, raise_error({complaint}), {cast}) as {text.name(name)}"


def _batches(table: agate.Table) -> Iterator[str]:
    rows: list[str] = []
    characters = 0
    for row in table.rows:
        rows.append("(" + ", ".join(map(_as_text, row)) + ")")
        characters += len(rows[-1])
        if characters > _CHARACTERS_IN_BATCH or len(rows) * len(row) >= _VALUES_IN_BATCH:
            yield ",\n".join(rows)
            rows, characters = [], 0
    if rows:
        yield ",\n".join(rows)


def _as_text(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, Decimal) and value.is_finite():
        return text.string(str(int(value)) if value == value.to_integral_value() else format(value, "f"))
    return text.string(value.isoformat(" ") if isinstance(value, datetime) else str(value))
