"""Rebuilding structs field by field, which needs their types: for `withField`, `dropFields` and `unionByName`."""

from typing import Any

from pyspark.sql import types as spark

from . import types
from .expressions import Node, call, operand, template
from .problems import AnalysisException
from .text import string


def edit(struct: Node, path: tuple[str, ...], value: Node | None) -> Node:
    """The struct with a field set, or without it."""

    def write(frame: Any) -> Node:
        resolved = frame.resolve(struct)
        return _edited(resolved, frame.type_of(resolved), path, value and frame.resolve(value))

    return Node(late=write)


def _field(struct: Node, name: str) -> Node:
    return template(operand(struct), f"[{string(name)}]")


def _built(struct: Node, fields: list[tuple[str, Node]]) -> Node:
    built = call("named_struct", *(part for name, value in fields for part in (string(name), value)))
    return template("if(", operand(struct), " IS NULL, NULL, ", built, ")")


def _edited(struct: Node, data_type: Any, path: tuple[str, ...], value: Node | None) -> Node:
    if not isinstance(data_type, spark.StructType):
        raise AnalysisException(f"only a struct has a field `{path[0]}`, and this is {data_type.simpleString()}")
    old = _named(data_type, path[0])
    if path[1:] and not old:
        raise AnalysisException(f"the struct has no field `{path[0]}`")
    if path[1:]:
        value = _edited(_field(struct, old.name), old.dataType, path[1:], value)
    new = [] if value is None else [(path[0], value)]
    fields = [pair for f in data_type for pair in (new if f is old else [(f.name, _field(struct, f.name))])]
    if not fields:
        raise AnalysisException("a struct cannot lose all its fields")
    return _built(struct, fields if old else fields + new)


def _named(struct: Any, name: str) -> Any:
    return next((field for field in struct if field.name.lower() == name.lower()), None)


def union(left: Any, right: Any, allows_missing: bool) -> Any:
    """The type that has the fields of both, those of `left` first. As in Spark, structs in a map go by position."""
    match left, right:
        case spark.StructType(), spark.StructType():
            lone = [f for f in left if not _named(right, f.name)], [f for f in right if not _named(left, f.name)]
            if any(lone) and not allows_missing:
                name = (lone[0] + lone[1])[0].name
                raise AnalysisException(f"only one side has the field `{name}`", "pass allowMissingColumns=True")
            pairs = ((field, (_named(right, field.name) or field).dataType) for field in left)
            fields = [spark.StructField(f.name, union(f.dataType, other, allows_missing)) for f, other in pairs]
            return spark.StructType(fields + lone[1])
        case spark.ArrayType(), spark.ArrayType():
            return spark.ArrayType(union(left.elementType, right.elementType, allows_missing))
    return left


def align(value: Node, own: Any, wanted: Any, depth: int = 0) -> Node | None:
    """The value with its fields where `wanted` has them, or None if they are there already."""
    item = f"_item{depth}"
    match own, wanted:
        case spark.StructType(), spark.StructType():
            fields, is_changed = [], [f.name.lower() for f in own] != [f.name.lower() for f in wanted]
            for field in wanted:
                if old := _named(own, field.name):
                    aligned = align(_field(value, old.name), old.dataType, field.dataType, depth)
                    is_changed |= aligned is not None
                    fields.append((field.name, aligned or _field(value, old.name)))
                else:
                    fields.append((field.name, template(f"CAST(NULL AS {types.ddl(field.dataType)})")))
            return _built(value, fields) if is_changed else None
        case spark.ArrayType(), spark.ArrayType():
            aligned = align(template(item), own.elementType, wanted.elementType, depth + 1)
            return aligned and call("transform", value, template(f"{item} -> ", aligned))
    return None
