"""`pyspark.sql.types`: SQLFrame's types, with what PySpark has besides, and their spelling in SQL."""

import json
import re
from typing import Any, Self

from sqlframe.base import types as base
from sqlframe.base.types import (
    ArrayType,
    BinaryType,
    BooleanType,
    ByteType,
    CharType,
    DataType,
    DateType,
    DecimalType,
    DoubleType,
    FloatType,
    IntegerType,
    LongType,
    MapType,
    Row,
    ShortType,
    StringType,
    StructField,
    TimestampNTZType,
    TimestampType,
    VarcharType,
)

from . import text
from .problems import AnalysisException

__all__ = [
    "ArrayType",
    "BinaryType",
    "BooleanType",
    "ByteType",
    "CharType",
    "DataType",
    "DateType",
    "DayTimeIntervalType",
    "DecimalType",
    "DoubleType",
    "FloatType",
    "IntegerType",
    "LongType",
    "MapType",
    "NullType",
    "Row",
    "ShortType",
    "StringType",
    "StructField",
    "StructType",
    "TimestampNTZType",
    "TimestampType",
    "VarcharType",
    "VariantType",
]


class NullType(DataType):
    @classmethod
    def typeName(cls) -> str:
        return "void"


class VariantType(DataType):
    pass


class DayTimeIntervalType(DataType):
    def simpleString(self) -> str:
        return "interval day to second"


class _Family(type):
    """For `isinstance(field.dataType, NumericType)`."""

    members: tuple[type, ...]

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.members)


IntegralType = _Family("IntegralType", (), {"members": (ByteType, ShortType, IntegerType, LongType)})
FractionalType = _Family("FractionalType", (), {"members": (FloatType, DoubleType, DecimalType)})
NumericType = _Family("NumericType", (), {"members": (IntegralType, FractionalType)})


class StructType(base.StructType):
    def add(self, field: Any, data_type: Any = None, nullable: bool = True, metadata: Any = None) -> Self:
        if not isinstance(field, StructField):
            field = StructField(
                field, parse(data_type) if isinstance(data_type, str) else data_type, nullable, metadata
            )
        self.fields.append(field)
        self.names.append(field.name)
        return self

    def __getitem__(self, key: str | int | slice) -> Any:
        if isinstance(key, str):
            return {field.name: field for field in self.fields}[key]
        return StructType(self.fields[key]) if isinstance(key, slice) else self.fields[key]

    def json(self) -> str:
        return json.dumps(self.jsonValue())

    def toDDL(self) -> str:
        return columns(self)

    @staticmethod
    def fromDDL(ddl: str) -> DataType:
        return parse(ddl)

    @staticmethod
    def fromJson(json: Any) -> Any:
        if isinstance(json, str):
            return parse(json)
        read = StructType.fromJson
        if json["type"] == "array":
            return ArrayType(read(json["elementType"]))
        if json["type"] == "map":
            return MapType(read(json["keyType"]), read(json["valueType"]))
        fields = json["fields"]
        return StructType(
            [StructField(f["name"], read(f["type"]), f.get("nullable", True), f.get("metadata")) for f in fields]
        )


# PySpark writes no blank after a comma, and pipelines compare this text.
DecimalType.simpleString = lambda self: f"decimal({self.precision},{self.scale})"  # type: ignore[method-assign]

_ATOMS: dict[str, DataType] = {
    spelling: kind()
    for kind in (
        *(BinaryType, BooleanType, ByteType, DateType, DoubleType, FloatType, IntegerType, LongType, NullType),
        *(ShortType, StringType, TimestampNTZType, TimestampType, VariantType),
    )
    for spelling in (kind.typeName(), kind().simpleString())
}


def ddl(data_type: Any) -> str:
    match data_type:
        case str():
            return text.fragment(data_type)
        case base.StructType():
            return f"STRUCT<{', '.join(f'{text.quote(f.name)}: {ddl(f.dataType)}' for f in data_type.fields)}>"
        case ArrayType():
            return f"ARRAY<{ddl(data_type.elementType)}>"
        case MapType():
            return f"MAP<{ddl(data_type.keyType)}, {ddl(data_type.valueType)}>"
        case DataType():
            return data_type.simpleString().upper()
    raise AnalysisException(f"{data_type!r} is not a type", "write a string such as 'int', or IntegerType()")


def columns(schema: Any, declared: bool = False) -> str:
    """A list of columns. Those of a table are `declared`, and keep their constraints and comments."""
    if not isinstance(schema, base.StructType):
        return ddl(schema)
    written = []
    for field in schema.fields:
        column = f"{text.quote(field.name)} {ddl(field.dataType)}"
        if declared:
            generated, comment = field.metadata.get("delta.generationExpression"), field.metadata.get("comment")
            column += "" if field.nullable else " NOT NULL"
            column += f" GENERATED ALWAYS AS ({text.fragment(generated)})" if generated else ""
            column += f" COMMENT {text.string(comment)}" if comment else ""
        written.append(column)
    return ", ".join(written)


def parse(written: str) -> DataType:
    """A type, or a list of columns, which is a struct."""
    written = written.strip()
    if outer := re.fullmatch(r"(array|map|struct)\s*<(.*)>", written, re.IGNORECASE | re.DOTALL):
        kind, inner = outer[1].lower(), outer[2]
        if kind == "map":
            key, value = _split(inner)
            return MapType(parse(key), parse(value))
        return ArrayType(parse(inner)) if kind == "array" else _struct(inner)
    if sized := re.fullmatch(r"(decimal|varchar|char)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?", written.lower()):
        return DecimalType(int(sized[2] or 10), int(sized[3] or 0)) if sized[1] == "decimal" else StringType()
    if written.lower().startswith("interval"):
        return DayTimeIntervalType()
    return _ATOMS.get(written.lower()) or _struct(written)


def _struct(written: str) -> StructType:
    struct = StructType()
    for field in _split(written):
        found = re.fullmatch(r"(`(?:[^`]|``)*`|[^:<`]+(?=:)|\S+(?=\s))\s*:?\s*(.+?)(?i:\s+not null)?", field, re.DOTALL)
        if not found:
            raise AnalysisException(f"`{field}` is not a type")
        name = found[1]
        struct.add(name[1:-1].replace("``", "`") if name.startswith("`") else name.strip(), parse(found[2]))
    return struct


def _split(written: str) -> list[str]:
    items, depth = [""], 0
    for token in re.findall(r"`[^`]*`|.", written, re.DOTALL):
        depth += (token in "<(") - (token in ">)")
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]
