"""Rebuilding structs field by field, which needs their types: for `withField`, `dropFields` and `unionByName`."""

from collections.abc import Callable
from typing import Any

from . import types
from .expressions import Node, call, literal, operand, template
from .problems import AnalysisException


def edit(struct: Node, path: tuple[str, ...], value: Node | None) -> Node:
    """Stands for the struct with a field set, or without it. `resolve` writes it out once its type can be asked for."""
    node = call("_edited", struct, *([] if value is None else [value]))
    node.meta["path"] = path
    return node


def resolve(node: Node, type_of: Callable[[Node], Any]) -> Node:
    def write(inner: Node) -> Node:
        if "path" not in inner.meta:
            return inner
        struct, *value = (resolve(part, type_of) for part in inner.expressions)
        return _edited(struct, type_of(struct), inner.meta["path"], value[0] if value else None)

    return node.transform(write) if any("path" in inner.meta for inner in node.walk()) else node


def _field(struct: Node, name: str) -> Node:
    return template(operand(struct.copy()), "[", literal(name), "]")


def _built(struct: Node, fields: list[tuple[str, Node]]) -> Node:
    built = call("named_struct", *(part for name, value in fields for part in (literal(name), value)))
    return template("if(", operand(struct.copy()), " IS NULL, NULL, ", built, ")")


def _edited(struct: Node, data_type: Any, path: tuple[str, ...], value: Node | None) -> Node:
    if not isinstance(data_type, types.StructType):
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
        case types.StructType(), types.StructType():
            lone = [f for f in left if not _named(right, f.name)], [f for f in right if not _named(left, f.name)]
            if any(lone) and not allows_missing:
                name = (lone[0] + lone[1])[0].name
                raise AnalysisException(f"only one side has the field `{name}`", "pass allowMissingColumns=True")
            pairs = ((field, (_named(right, field.name) or field).dataType) for field in left)
            fields = [types.StructField(f.name, union(f.dataType, other, allows_missing)) for f, other in pairs]
            return types.StructType(fields + lone[1])
        case types.ArrayType(), types.ArrayType():
            return types.ArrayType(union(left.elementType, right.elementType, allows_missing))
    return left


def align(value: Node, own: Any, wanted: Any, depth: int = 0) -> Node | None:
    """The value with its fields where `wanted` has them, or None if they are there already."""
    item = f"_item{depth}"
    match own, wanted:
        case types.StructType(), types.StructType():
            fields, is_changed = [], [f.name.lower() for f in own] != [f.name.lower() for f in wanted]
            for field in wanted:
                if old := _named(own, field.name):
                    aligned = align(_field(value, old.name), old.dataType, field.dataType, depth)
                    is_changed |= aligned is not None
                    fields.append((field.name, aligned or _field(value, old.name)))
                else:
                    fields.append((field.name, template(f"CAST(NULL AS {types.ddl(field.dataType)})")))
            return _built(value, fields) if is_changed else None
        case types.ArrayType(), types.ArrayType():
            aligned = align(template(item), own.elementType, wanted.elementType, depth + 1)
            return aligned and call("transform", value, template(f"{item} -> ", aligned))
    return None
