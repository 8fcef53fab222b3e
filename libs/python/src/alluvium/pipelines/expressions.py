"""The expression trees inside SQLFrame's columns, and their SQL.

SQLGlot rewrites what it parses, which can change a date pattern or a type. So SQL that the user wrote is never parsed
and printed again: it is kept as a template of verbatim text around the names that it holds.
"""

import datetime
import decimal
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import sqlglot
from sqlframe.base.types import Row
from sqlglot import exp

from . import text
from .problems import AnalysisException

Node = exp.Expr

_TEMPLATE = "__template"
_OPERATORS = (exp.Binary, exp.Not, exp.Neg, exp.BitwiseNot, exp.In, exp.Between)


def template(*pieces: str | Node) -> Node:
    """Text and expressions, written one after the other."""
    nodes = [exp.Var(this=piece) if isinstance(piece, str) else piece for piece in pieces if piece != ""]
    return exp.Anonymous(this=_TEMPLATE, expressions=nodes)


def call(function: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=function, expressions=list(arguments))


def reference(parts: tuple[str, ...], frame: int | None = None, written: str | None = None) -> Node:
    """A column's name, which may end in `*`. `frame` is the DataFrame that it was taken from."""
    node = exp.Column(this=exp.Identifier(this=parts[-1], quoted=True))
    node.meta.update(parts=parts, frame=frame, written=written)
    return node


def parts_of(node: Node) -> tuple[str, ...]:
    """Empty unless the node is a name."""
    return node.meta.get("parts", ()) if isinstance(node, exp.Column) else ()


def references(node: Node) -> Iterator[Node]:
    return (column for column in node.find_all(exp.Column) if parts_of(column))


def rename(node: Node, change: Callable[[Node], Node]) -> Node:
    return node.transform(lambda inner: change(inner) if parts_of(inner) else inner)


def aliased(node: Node, *names: str) -> Node:
    identifiers = [exp.Identifier(this=name, quoted=True) for name in names]
    if len(names) == 1:
        return exp.Alias(this=unaliased(node), alias=identifiers[0])
    return exp.Aliases(this=unaliased(node), expressions=identifiers)


def unaliased(node: Node) -> Node:
    return node.this if isinstance(node, exp.Alias | exp.Aliases) else node


def parse(sql: str) -> Node:
    """An item of a SELECT list, as `expr` takes it."""
    tokens, aliases = _split_aliases(text.tokens(sql))
    if tokens == ["*"] or (tokens[1:] == [".", "*"] and text.is_name(tokens[0])):
        return reference((*(text.split_name(tokens[0]) if tokens[1:] else ()), "*"))
    pieces: list[str | Node] = []
    for index, token in enumerate(tokens):
        is_call = next((later for later in tokens[index + 1 : index + 3] if later != " "), "") == "("
        is_column = text.is_name(token) and not is_call and tokens[index - 1 : index] not in (["."], [":"])
        if (
            token == "*"
            and tokens[index - 1 : index + 2] == ["(", "*", ")"]
            and not "".join(tokens[: index - 1]).rstrip().lower().endswith("count")
        ):
            pieces.append(reference(("*",)))
            continue
        pieces.append(reference(text.split_name(token), written=token) if is_column else token)
    is_constant = tokens[0].lower() in ("null", "true", "false", "current_date", "current_timestamp", "current_user")
    if len(pieces) == 1 and not isinstance(pieces[0], str) and not is_constant:
        node = pieces[0]
    else:
        node = template(*pieces)
        node.meta["loose"] = True
    return aliased(node, *aliases) if aliases else node


def _split_aliases(tokens: list[str]) -> tuple[list[str], list[str]]:
    depth, body = 0, None
    for index, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if depth == 0 and token.lower() == "as":
            body = index
    if body is None and tokens[-2:-1] == [" "] and text.is_name(tokens[-1]):
        try:
            body = len(tokens) - 2 if isinstance(sqlglot.parse_one("".join(tokens), "databricks"), exp.Alias) else None
        except sqlglot.errors.SqlglotError:
            body = None
    if body is None:
        return tokens, []
    names = [text.split_name(token)[-1] for token in tokens[body + 1 :] if token not in (" ", "(", ")", ",")]
    while body and tokens[body - 1] == " ":
        body -= 1
    if not names or not body:
        raise AnalysisException(f"this is not an expression: {''.join(tokens)}")
    return tokens[:body], names


def literal(value: Any) -> Node:
    """A Python value, with the type that PySpark gives it."""
    match value:
        case None:
            return exp.Null()
        case bool():
            return exp.Boolean(this=value)
        case str():
            return exp.Literal.string(value)
        case int():
            return template(f"({value})" if value < 0 else str(value))
        case float() if math.isfinite(value):
            return template(f"({float(value)!r}D)" if math.copysign(1, value) < 0 else f"{float(value)!r}D")
        case float():
            return template(f"CAST('{str(value).replace('inf', 'Infinity').replace('nan', 'NaN')}' AS DOUBLE)")
        case decimal.Decimal():
            return template(f"({value:f}BD)")
        case bytes() | bytearray():
            return template(f"X'{value.hex()}'")
        case datetime.datetime():
            return template(f"TIMESTAMP '{value.isoformat(' ')}'")
        case datetime.date():
            return template(f"DATE '{value.isoformat()}'")
        case datetime.timedelta():
            return call("make_dt_interval", *map(literal, (value.days, 0, 0, _seconds(value))))
        case Row() if hasattr(value, "__fields__"):
            return call("named_struct", *(literal(part) for pair in value.asDict().items() for part in pair))
        case list() | tuple():
            return call("array", *map(literal, value))
        case dict():
            return call("map", *(literal(part) for pair in value.items() for part in pair))
    if isinstance(node := getattr(value, "__dict__", {}).get("expression"), exp.Expr):
        return unaliased(node)
    if type(value).__module__ == "numpy":
        return literal(value.tolist())
    raise AnalysisException(f"a value of the type {type(value).__name__} cannot be a literal")


def _seconds(span: datetime.timedelta) -> decimal.Decimal:
    return decimal.Decimal(span.seconds * 1_000_000 + span.microseconds).scaleb(-6)


def _is_template(node: Node) -> bool:
    return isinstance(node, exp.Anonymous) and node.this == _TEMPLATE


def operand(node: Node) -> Node:
    """In parentheses if an operator beside it could bind to a part of it."""
    is_loose = isinstance(node, _OPERATORS) and not isinstance(node, exp.Func)
    return exp.Paren(this=node) if is_loose or isinstance(node, exp.Connector) or node.meta.get("loose") else node


def render(node: Node) -> str:
    root = exp.Tuple(expressions=[node.copy()])
    for inner in reversed(list(root.dfs())):
        if (written := _verbatim(inner)) is not None:
            inner.replace(exp.Var(this=written))
    return _generate(root.expressions[0])


def _generate(node: Node) -> str:
    if isinstance(node, exp.Var):
        return str(node.this)
    return node.sql("spark", copy=False, normalize_functions="lower", unsupported_level=sqlglot.ErrorLevel.RAISE)


def _verbatim(node: Node) -> str | None:
    if parts := parts_of(node):
        quoted = ".".join(part if part == "*" else text.quote(part) for part in parts)
        return node.meta.get("written") or quoted
    if _is_template(node):
        return "".join(_generate(piece) for piece in node.expressions)
    if isinstance(node, exp.Literal) and node.is_string and not re.fullmatch(r"[\w ]*", node.this):
        return text.string(node.this)
    if isinstance(node, exp.Identifier) and node.quoted and not parts_of(node.parent or node):
        text.quote(node.this)
    return None


def render_all(nodes: list[Node]) -> str:
    return ", ".join(map(render, nodes))
