"""Keeps the queries that format 1's translator wrote, for as long as the Python means the same.

A view's checkpoint has a fingerprint of its SQL. Other words for the same plan would have it rebuilt.
"""

import hashlib
import re
from collections.abc import Callable

from . import text
from .respelling import respelled
from .steps import MARK, Statement

_HEADING = re.compile(r"\s*CREATE (MATERIALIZED VIEW|VIEW|STREAMING TABLE|FLOW) ((?:`(?:[^`]|``)*`\.?)+)")
_KEEPS_STATE = re.compile(r"(?i)\b(group by|distinct|join|union|over|count|sum)\b")


def _split(tokens: list[str]) -> tuple[str, str]:
    """What comes before the query, and the query. That is empty if it does not end the statement."""
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if depth == 0 and token.upper() in ("WITH", "SELECT") and "MERGE" not in tokens[:index]:
            return "".join(tokens[:index]), "".join(tokens[index:])
    return "".join(tokens), ""


def keep_earlier(
    statements: list[Statement], deployed: list[dict[str, str]], is_same: Callable[[Statement, str, str], bool]
) -> None:
    earlier: dict[str, tuple[str, str, bool]] = {}
    for file in deployed:
        for head, query in map(_split, text.statements(file["text"])):
            if query and (heading := _HEADING.match(head)):
                earlier[heading[0].strip()] = head, text.fragment(query), MARK not in file["text"]
    for statement in statements if earlier else []:
        head, query = _split(text.statements(" ".join(sql for _, sql in statement.pieces))[0])
        heading = _HEADING.match(head)
        if not heading or not query or not ("VIEW" in heading[1] or _KEEPS_STATE.search(query)):
            continue
        query = text.fragment(query)
        note = f"/* The same as {hashlib.sha256(query.encode()).hexdigest()[:16]}. */"
        old_head, old, is_from_before = earlier.get(heading[0].strip(), ("", query, False))
        pairs = dict.fromkeys([(query, old), (respelled(query), respelled(old))] if is_from_before else [])
        if old != query and (note in old_head or any(is_same(statement, *pair) for pair in pairs)):
            statement.pieces = [(None, head.strip()), (None, note), (None, old)]
