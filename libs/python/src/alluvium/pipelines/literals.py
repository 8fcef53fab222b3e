"""Values as SQL: those of Spark Connect's plans, and those of Arrow tables."""

import datetime
import decimal
import json
import math
from typing import Any

import pyarrow as pa
from pyspark.sql import types as spark
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type

from . import text, types
from .problems import Refusal

_EPOCH = datetime.datetime(1970, 1, 1)


def _signed(number: str) -> str:
    return f"({number})" if number.startswith("-") else number


def plain(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case str():
            return text.option(value)
        case int():
            return _signed(str(value))
        case float() if math.isfinite(value):
            return _signed(f"{value!r}D")
        case float():
            return f"CAST('{str(value).replace('inf', 'Infinity').replace('nan', 'NaN')}' AS DOUBLE)"
        case decimal.Decimal():
            return _signed(f"{value:f}BD")
        case bytes():
            return f"X'{value.hex()}'"
        case datetime.datetime() if value.tzinfo:
            return f"TIMESTAMP '{value.isoformat(' ')}'"
        case datetime.datetime():
            return f"TIMESTAMP_NTZ '{value.isoformat(' ')}'"
        case datetime.date():
            return f"DATE '{value.isoformat()}'"
        case datetime.time():
            return f"TIME '{value.isoformat()}'"
        case datetime.timedelta():
            seconds = decimal.Decimal(value.seconds * 1_000_000 + value.microseconds).scaleb(-6)
            return f"make_dt_interval({plain(value.days)}, 0, 0, {plain(seconds)})"
    raise Refusal(f"a constant of the type {type(value).__name__}")


def of_plan(literal: Any) -> str:
    kind = literal.WhichOneof("literal_type")
    value = getattr(literal, kind)
    match kind:
        case "null":
            declared = proto_schema_to_pyspark_data_type(value)
            return "NULL" if isinstance(declared, spark.NullType) else f"CAST(NULL AS {types.ddl(declared)})"
        case "byte" | "short":
            return _signed(f"{value}{'Y' if kind == 'byte' else 'S'}")
        case "long" if -(2**31) <= value < 2**31:
            return _signed(f"{value}L")
        case "float":
            return f"CAST({plain(value)} AS FLOAT)"
        case "decimal":
            return plain(decimal.Decimal(value.value))
        case "date":
            return plain(_EPOCH.date() + datetime.timedelta(days=value))
        case "timestamp" | "timestamp_ntz":
            moment = _EPOCH + datetime.timedelta(microseconds=value)
            return plain(moment.replace(tzinfo=datetime.UTC) if kind == "timestamp" else moment)
        case "time":
            return plain((_EPOCH + datetime.timedelta(microseconds=value.nano // 1000)).time())
        case "day_time_interval":
            return plain(datetime.timedelta(microseconds=value))
        case "year_month_interval":
            return f"make_ym_interval(0, {plain(value)})"
        case "array":
            return f"array({', '.join(map(of_plan, value.elements))})"
    return plain(value)


def typed(value: Any, data_type: Any) -> str:
    """The value is as `to_pylist` gives it."""
    match data_type:
        case _ if value is None:
            pass
        case spark.StructType():
            fields = zip(data_type, value.values(), strict=True)
            return f"named_struct({', '.join(f'{text.string(f.name)}, {typed(v, f.dataType)}' for f, v in fields)})"
        case spark.ArrayType() if value:
            return f"array({', '.join(typed(element, data_type.elementType) for element in value)})"
        case spark.MapType() if value:
            pairs = (f"{typed(key, data_type.keyType)}, {typed(each, data_type.valueType)}" for key, each in value)
            return f"map({', '.join(pairs)})"
        case spark.ArrayType() | spark.MapType():
            return f"CAST({'array' if isinstance(data_type, spark.ArrayType) else 'map'}() AS {types.ddl(data_type)})"
        case spark.VariantType():
            return f"parse_json({text.string(spark.VariantVal(value['value'], value['metadata']).toJson())})"
    return "NULL" if isinstance(data_type, spark.NullType) else f"CAST({plain(value)} AS {types.ddl(data_type)})"


def rows(table: pa.Table, schema: Any, names: list[str]) -> str:
    """A query of the table's rows."""
    columns = [column.to_pylist() for column in table.columns]
    quoted = ", ".join(map(text.quote, names))
    if table.num_rows * len(names) > 20_000 and all(_is_json(field.dataType) for field in schema):
        # As one string, many rows stay within the limit on a statement's tokens.
        numbered = spark.StructType([spark.StructField(f"_{n}", f.dataType) for n, f in enumerate(schema)])
        records = [dict(zip(numbered.names, row, strict=True)) for row in zip(*columns, strict=True)]
        written = text.string(json.dumps(records, default=str, separators=(",", ":")))
        declared = text.string(types.ddl(spark.ArrayType(numbered)))
        return f"SELECT * FROM inline(from_json({written}, {declared}, map('mode', 'FAILFAST'))) AS _rows({quoted})"
    values = [
        f"({', '.join(typed(value, field.dataType) for value, field in zip(row, schema, strict=True))})"
        for row in list(zip(*columns, strict=True)) or [(None,) * len(names)]
    ]
    return f"SELECT * FROM VALUES {', '.join(values)} AS _rows({quoted})" + ("" if table.num_rows else " WHERE FALSE")


def _is_json(data_type: Any) -> bool:
    if isinstance(data_type, spark.ArrayType):
        return _is_json(data_type.elementType)
    times = spark.DateType | spark.TimestampType | spark.TimestampNTZType
    return isinstance(data_type, spark.NumericType | spark.StringType | spark.BooleanType | times)
