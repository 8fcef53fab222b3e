"""Expressions as templates: SQL text around the names that it holds.

SQL that the user wrote is never parsed and printed again. Only its names are found, since a join may store a column
under another name than Python sees.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from . import text
from .problems import AnalysisException

# Words that cannot be an alias without AS before them, or stand before one.
_WORDS = """and or not is in between like ilike rlike regexp case when then else interval distinct from div escape
    collate over"""
_JOINTS = frozenset(_WORDS.split())
_ENDINGS = frozenset(["end", "null", "true", "false", "unknown", "nulls", "asc", "desc", "first", "last"])
_UNITS = frozenset(["year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"])
_CONSTANTS = ("null", "true", "false", "current_date", "current_timestamp", "current_user")


@dataclass(frozen=True, eq=False)
class Node:
    pieces: tuple["str | Node", ...] = ()
    # Set for a column's name, which may end in `*`.
    parts: tuple[str, ...] = ()
    # The `layout.Origin` of the DataFrame that such a name was taken from.
    origin: Any = None
    # Such a name as it stands in the user's SQL.
    written: str | None = None
    # Such a name also names a field of a struct.
    is_field: bool = False
    aliases: tuple[str, ...] = ()
    # Spark's name for the column, where SQL would give it another.
    label: str | None = None
    # JSON that goes with its alias.
    metadata: str = ""
    # An operator beside it could bind to a part of it.
    is_loose: bool = False
    # It can be written only once the `Frame` is known that it is used on.
    late: Callable[[Any], "Node"] | None = None
    # For `colRegex`: the names that it stands for.
    pattern: str | None = None


def template(*pieces: str | Node, is_loose: bool = False) -> Node:
    return Node(pieces, is_loose=is_loose)


def listed(items: Iterable[str | Node]) -> Node:
    return template(*[piece for item in items for piece in (", ", item)][1:])


def call(function: str, *arguments: str | Node) -> Node:
    return template(f"{function}(", listed(arguments), ")")


def operand(node: Node) -> Node:
    return template("(", node, ")") if node.is_loose else node


def infix(left: Node, operator: str, right: Node) -> Node:
    return template(operand(left), f" {operator} ", operand(right), is_loose=True)


def reference(*parts: str) -> Node:
    return Node(parts=parts)


def aliased(node: Node, *names: str) -> Node:
    return replace(node, aliases=names)


def unaliased(node: Node) -> Node:
    return replace(node, aliases=()) if node.aliases else node


def references(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        if (inner := waiting.pop()).parts:
            yield inner
        waiting += [piece for piece in reversed(inner.pieces) if isinstance(piece, Node)]


def rewrite(node: Node, change: Callable[[Node], Node]) -> Node:
    """Changes the names, and what is late. Their aliases stay."""
    if node.parts or node.late:
        changed = change(node)
        return changed if changed is node else replace(changed, aliases=node.aliases, label=node.label)
    return replace(node, pieces=tuple(p if isinstance(p, str) else rewrite(p, change) for p in node.pieces))


def render(node: Node) -> str:
    """Without its alias."""
    if node.parts:
        return node.written or ".".join(part if part == "*" else text.quote(part) for part in node.parts)
    if node.late or node.pattern is not None:
        raise AnalysisException("this expression cannot be used here", "compute it as a column of a DataFrame first")
    return "".join([piece if isinstance(piece, str) else render(piece) for piece in node.pieces])


def render_item(node: Node) -> str:
    names = ", ".join(map(text.quote, node.aliases))
    return render(node) + (f" AS ({names})" if node.aliases[1:] else f" AS {names}" if names else "")


def parse(sql: str) -> Node:
    """An item of a SELECT list, as `expr` takes it."""
    tokens, aliases = _split_aliases(text.tokens(sql))
    if tokens == ["*"] or (tokens[1:] == [".", "*"] and text.is_name(tokens[0])):
        return reference(*(text.split_name(tokens[0]) if tokens[1:] else ()), "*")
    pieces: list[str | Node] = []
    for index, token in enumerate(tokens):
        is_call = next((later for later in tokens[index + 1 : index + 3] if later != " "), "") == "("
        if tokens[index - 1 : index + 2] == ["(", "*", ")"]:
            function = "".join(tokens[: index - 1]).rstrip().lower()
            pieces.append(
                "*" if function.endswith("count") else Node(parts=("*",), is_field=function.endswith("struct"))
            )
        elif text.is_name(token) and not is_call and tokens[index - 1 : index] not in (["."], [":"]):
            pieces.append(Node(parts=text.split_name(token), written=token))
        else:
            pieces.append(token)
    if len(pieces) == 1 and isinstance(pieces[0], Node) and tokens[0].lower() not in _CONSTANTS:
        return aliased(pieces[0], *aliases)
    return aliased(template(*pieces, is_loose=True), *aliases)


def _split_aliases(tokens: list[str]) -> tuple[list[str], list[str]]:
    depth, body = 0, None
    for index, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if depth == 0 and token.lower() == "as":
            body = index
    if body is None and _ends_in_alias(tokens):
        body = len(tokens) - 2
    if body is None:
        return tokens, []
    names = [text.split_name(token)[-1] for token in tokens[body + 1 :] if token not in (" ", "(", ")", ",")]
    while body and tokens[body - 1] == " ":
        body -= 1
    if not names or not body:
        raise AnalysisException(f"this is not an expression: {''.join(tokens)}")
    return tokens[:body], names


def _ends_in_alias(tokens: list[str]) -> bool:
    """A name that follows a value, with no AS between them."""
    if len(tokens) < 3 or tokens[-2] != " " or not text.is_name(tokens[-1]):
        return False
    before, last = tokens[-3].lower(), tokens[-1].lower()
    is_unit = last.removesuffix("s") in _UNITS and "interval" in (token.lower() for token in tokens[-12:])
    ends_value = (before[-1].isalnum() or before[-1] in "_)]`'\"") and before not in _JOINTS
    return ends_value and not is_unit and last not in _ENDINGS
