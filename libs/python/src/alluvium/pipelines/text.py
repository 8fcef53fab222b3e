"""SQL as text: writing names and strings so that they stay text, and reading the SQL that users hand over."""

import re

from .problems import AnalysisException, Refusal

# What `dbutils.secrets.get` gives in place of a value, which the bridge never sees.
SECRET = re.compile("\ue000([^\ue001]*)\ue001([^\ue002]*)\ue002")

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\0": "\\u0000"})
_PART = r"`(?:[^`]|``)*`|(?:\w|\$\{[^}]*\})+"
_TOKEN = re.compile(
    rf"""[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|--[^\n]*|/\*.*?\*/"""
    rf"""|\d+\.\d*\w*|(?:{_PART})(?:\.(?:{_PART}))*|\s+|.""",
    re.DOTALL,
)
_DOTTED = re.compile(r"(?:`((?:[^`]|``)*)`|([^.`]+))(?:\.|\Z)")


def quote(name: str) -> str:
    if not isinstance(name, str):
        raise AnalysisException(f"a name must be a string, and this is {type(name).__name__}")
    if re.search(r"[\0\n\r\ue000]|\$\{", name):
        raise Refusal(f"the name {name!r}", "leave out line breaks and `${`")
    return "`" + name.replace("`", "``") + "`"


def split_name(dotted: str) -> tuple[str, ...]:
    """The parts of ``a.`b.c` ``, by Spark's rules for the names of columns."""
    parts, at = [], 0
    while found := _DOTTED.match(dotted, at):
        parts.append(found[2] if found[1] is None else found[1].replace("``", "`"))
        at = found.end()
    if at < len(dotted) or not parts or dotted.endswith("."):
        raise AnalysisException(f"{dotted!r} is not a name", "put a part that holds a dot in backticks")
    return tuple(parts)


def name(dotted: str) -> str:
    if not isinstance(dotted, str):
        raise AnalysisException(f"a name must be a string, and this is {type(dotted).__name__}")
    return ".".join(quote(part) for part in split_name(dotted.strip()))


def delta_path(path: str) -> str:
    return f"delta.{quote(path if '/' in path else f'./{path}')}"


def string(value: str) -> str:
    if SECRET.search(value):
        raise Refusal(
            "a secret in a name, a path or a comment", "the SQL of a pipeline is stored, so it cannot hold one"
        )
    # Neighbouring strings are joined after parameters are filled in.
    return "'" + value.translate(_ESCAPES).replace("${", "$' '{") + "'"


def secret(scope: str, key: str) -> str:
    return f"\ue000{scope}\ue001{key}\ue002"


def setting(value: object) -> str:
    """The text that PySpark makes of an option's value."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def option(value: str) -> str:
    """A string, in which secrets become calls of `secret`."""
    first, *rest = SECRET.split(value)
    pieces = [string(first)]
    for scope, key, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        pieces += [f"secret({string(scope)}, {string(key)})", string(after)]
    return f"concat({', '.join(pieces)})" if rest else pieces[0]


def tokens(sql: str) -> list[str]:
    """Tokens and single blanks between them. A dotted name is one token. The text cannot end what it is put into."""
    if SECRET.search(sql):
        raise Refusal("a secret in SQL text", "pass it to `.option()` or `lit()`, or write secret('scope', 'key')")
    found, depth = [], 0
    for token in _TOKEN.findall(sql):
        depth += (token == "(") - (token == ")")
        if token in ("'", '"', "`", "\0") or depth < 0:
            raise AnalysisException(f"this SQL has a stray {token!r}: {sql.strip()[:200]}")
        if not token.isspace() and not token.startswith(("--", "/*")):
            found.append(token)
        elif found and found[-1] != " ":
            found.append(" ")
    while found and (found[-1].isspace() or found[-1] == ";"):
        found.pop()
    if not found:
        raise AnalysisException("this SQL is empty")
    if depth or ";" in found:
        raise AnalysisException(f"this SQL has a stray {'(' if depth else ';'!r}: {sql.strip()[:200]}")
    return found


def statements(sql: str) -> list[list[str]]:
    """The tokens of each, with its blanks and comments."""
    found: list[list[str]] = [[]]
    for token in _TOKEN.findall(sql):
        if token == ";":
            found.append([])
        else:
            found[-1].append(token)
    return found


def is_name(token: str) -> bool:
    return bool(re.match(r"`|[^\W\d]", token)) and token[-1] not in "'\"" and "${" not in token


def fragment(sql: str) -> str:
    """An expression or a list of columns, on one line."""
    return "".join(tokens(sql))


def mentioned(sql: str) -> set[str]:
    """In lower case, whatever could be the last part of a table's name."""
    names = (token for token in _TOKEN.findall(sql) if re.match(r"[\w`]", token) and token[-1] not in "'\"")
    return {re.split(r"\.", token)[-1].strip("`").lower() for token in names}
