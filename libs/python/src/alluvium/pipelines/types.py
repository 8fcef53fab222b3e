"""PySpark's types as SQL writes them, and back."""

import json
import re
from typing import Any

import pyarrow as pa
from pyspark.sql import types as spark
from pyspark.sql.pandas.types import from_arrow_schema

from . import text
from .problems import AnalysisException

_ATOMS = {
    name: kind
    for kind, names in {
        spark.BooleanType: "boolean",
        spark.ByteType: "tinyint byte",
        spark.ShortType: "smallint short",
        spark.IntegerType: "int integer",
        spark.LongType: "bigint long",
        spark.FloatType: "float real",
        spark.DoubleType: "double",
        spark.StringType: "string",
        spark.BinaryType: "binary",
        spark.DateType: "date",
        spark.TimeType: "time",
        spark.TimestampType: "timestamp timestamp_ltz",
        spark.TimestampNTZType: "timestamp_ntz",
        spark.VariantType: "variant",
        spark.NullType: "void",
        spark.CalendarIntervalType: "interval",
    }.items()
    for name in names.split()
}
_UNITS = {"year": 0, "month": 1, "day": 0, "hour": 1, "minute": 2, "second": 3}
_FIELD = r"(`(?:[^`]|``)*`|[^:<`']*(?=:)|\S+(?=\s))\s*:?\s*(.+?)(\s+not\s+null)?(\s+comment\s+'.*')?"


def of_json(written: str) -> Any:
    return spark._parse_datatype_json_value(json.loads(written))


def of_arrow(schema: pa.Schema) -> Any:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def ddl(data_type: Any) -> str:
    match data_type:
        case spark.StructType():
            return f"STRUCT<{', '.join(f'{text.quote(field.name)}: {ddl(field.dataType)}' for field in data_type)}>"
        case spark.ArrayType():
            return f"ARRAY<{ddl(data_type.elementType)}>"
        case spark.MapType():
            return f"MAP<{ddl(data_type.keyType)}, {ddl(data_type.valueType)}>"
    return str(data_type.simpleString()).upper()


def columns(schema: Any, declared: bool = False) -> str:
    """A list of columns, or a type that is no struct. Those of a table that is `declared` have their constraints."""
    if isinstance(schema, str):
        return text.fragment(schema)
    if not isinstance(schema, spark.DataType):
        raise AnalysisException(f"a schema must be a string or a StructType, and this is {type(schema).__name__}")
    if not isinstance(schema, spark.StructType):
        return ddl(schema)

    def column(field: Any) -> str:
        comment = field.metadata.get("comment") if declared else None
        more = " NOT NULL" * (declared and not field.nullable) + (f" COMMENT {text.string(comment)}" if comment else "")
        return f"{text.quote(field.name)} {ddl(field.dataType)}{more}"

    return ", ".join(map(column, schema))


def parse(written: str) -> Any:
    """A type, or a list of columns, which is a struct."""
    written = written.strip()
    lower = " ".join(written.lower().split())
    if outer := re.fullmatch(r"(array|map|struct)\s*<(.*)>", written, re.IGNORECASE | re.DOTALL):
        kind, inner = outer[1].lower(), outer[2]
        if kind == "map":
            return spark.MapType(*map(parse, _split(inner)))
        return spark.ArrayType(parse(inner)) if kind == "array" else _struct(inner)
    if sized := re.fullmatch(r"(decimal|dec|numeric|varchar|char|time) ?(?:\( ?(\d+) ?(?:, ?(\d+) ?)?\))?", lower):
        if sized[1] in ("varchar", "char"):
            return spark.StringType()
        return (
            spark.TimeType(int(sized[2] or 6))
            if sized[1] == "time"
            else spark.DecimalType(int(sized[2] or 10), int(sized[3] or 0))
        )
    if (units := re.fullmatch(r"interval (\w+)(?: to (\w+))?", lower)) and {
        units[1],
        units[2] or "day",
    } <= _UNITS.keys():
        interval = spark.YearMonthIntervalType if units[1] in ("year", "month") else spark.DayTimeIntervalType
        return interval(_UNITS[units[1]], _UNITS[units[2] or units[1]])
    if collated := re.fullmatch(r"string collate (\w+)", lower):
        return spark.StringType(collated[1].upper())
    return _ATOMS[lower]() if lower in _ATOMS else _struct(written)


def _struct(written: str) -> Any:
    struct = spark.StructType()
    for field in _split(written):
        found = re.fullmatch(_FIELD, field, re.DOTALL | re.IGNORECASE)
        if not found:
            raise AnalysisException(f"`{field}` is not a type")
        name = found[1][1:-1].replace("``", "`") if found[1].startswith("`") else found[1].strip()
        struct.add(name, parse(found[2]), nullable=not found[3])
    return struct


def _split(written: str) -> list[str]:
    items, depth = [""], 0
    for token in re.findall(r"`[^`]*`|'[^']*'|.", written, re.DOTALL):
        depth += (token in "<(") - (token in ">)")
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]
