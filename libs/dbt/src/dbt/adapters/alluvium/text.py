"""Writes names and values as SQL, and parts a text into its statements."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal

from dbt_common.exceptions import DbtRuntimeError

_TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\n]*)|(?P<comment>/\*)|[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
    r"|\$\$.*?\$\$|\w+|.",
    re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


def name(text: str) -> str:
    if "${" in text:
        raise DbtRuntimeError(f"the name {text!r} cannot hold `${{`, which starts a parameter")
    return "`" + text.replace("`", "``") + "`"


def string(text: str) -> str:
    """Alluvium fills in `${name}` inside a string too. Adjacent strings are joined after that."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$' '{") + "'"


def literal(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int() | float() | Decimal() if Decimal(value).is_finite():
            return format(Decimal(str(value)), "f")
        case float() | Decimal():
            return f"cast('{Decimal(value)}' as double)"
        case datetime():
            return f"timestamp '{value.isoformat(' ')}'"
        case date():
            return f"date '{value}'"
        case bytes():
            return f"x'{value.hex()}'"
    return string(str(value))


def any_of(conditions: Sequence[str]) -> str:
    """Joins them as a balanced tree, since an expression's depth is limited."""
    if len(conditions) < 2:
        return conditions[0] if conditions else "false"
    half = len(conditions) // 2
    return f"({any_of(conditions[:half])} or {any_of(conditions[half:])})"


def statements(sql: str) -> list[str]:
    """A call takes one statement, while a hook or a macro may give several, or only a comment."""
    found, start, at, has_code = [], 0, 0, False
    while token := _TOKEN.match(sql, at):
        at = token.end()
        if token["comment"]:
            at = _end_of_comment(sql, at)
        elif token[0] == ";":
            if has_code:
                found.append(sql[start : token.start()])
            start, has_code = at, False
        elif not token["blank"]:
            has_code = True
    return [*found, sql[start:]] if has_code else found


def _end_of_comment(sql: str, at: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, at):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise DbtRuntimeError("a comment that starts with /* has no end")
