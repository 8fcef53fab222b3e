"""Rows that a pipeline's Python asks for while it is being defined, such as those of a table of settings."""

import base64
import datetime
import decimal
import json
from typing import Any

from . import types
from .context import current
from .problems import Refusal
from .steps import Step
from .text import quote, string

MAX_ROWS = 10_000


def fetch(step: Step, schema: types.StructType, stored: list[str]) -> list[types.Row]:
    context = current()
    if step.streaming:
        raise Refusal("looking at the rows of a stream from Python", "return the DataFrame from a table's function")
    if own := step.reads() & context.graph.own_names():
        raise Refusal(
            f"looking at the rows of `{min(own)}` from Python",
            "the Python runs before the pipeline's tables are updated; use a join or a subquery instead",
        )
    query = " ".join(sql for _, sql in step.query())
    record = ", ".join(f"{string(str(index))}, {quote(name)}" for index, name in enumerate(stored))
    options = "map('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS', 'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
    answer = context.ask(
        {"query": f"SELECT to_json(named_struct({record}), {options}) FROM ({query}) LIMIT {MAX_ROWS + 1}"}
    )
    if len(answer["rows"]) > MAX_ROWS or answer.get("truncated"):
        raise Refusal(f"bringing more than {MAX_ROWS:,} rows or 4 MB into Python", "use a join instead")
    records = (json.loads(row[0], parse_float=decimal.Decimal) for row in answer["rows"])
    return [_row(schema, [record.get(str(index)) for index in range(len(stored))]) for record in records]


def _row(schema: Any, values: list[Any]) -> types.Row:
    row = types.Row(*(_value(value, field.dataType) for value, field in zip(values, schema, strict=True)))
    row.__fields__ = schema.fieldNames()
    return row


def _value(value: Any, data_type: Any) -> Any:
    match data_type:
        case _ if value is None:
            return None
        case types.StructType():
            return _row(data_type, [value.get(field.name) for field in data_type])
        case types.ArrayType():
            return [_value(element, data_type.elementType) for element in value]
        case types.MapType():
            return {_value(k, data_type.keyType): _value(v, data_type.valueType) for k, v in value.items()}
        case types.TimestampType() | types.TimestampNTZType():
            return datetime.datetime.fromisoformat(value)
        case types.DateType():
            return datetime.date.fromisoformat(value)
        case types.BinaryType():
            return base64.b64decode(value)
        case types.DecimalType():
            return decimal.Decimal(value)
        case types.FloatType() | types.DoubleType():
            return float(value)
    return int(value) if isinstance(data_type, types.IntegralType) else value
