"""A DataFrame inside an expression or a lateral join, where it may use the columns of the query around it."""

import re
from typing import Any

from . import text
from .expressions import Node, reference, render, template
from .layout import FOREIGN, foreign_origin
from .steps import OUTER, innermost_outer


def embedded(inner: Any) -> Node:
    return Node(late=lambda outer: template(f"({correlated(inner, outer)[0]})"))


def correlated(inner: Any, outer: Any) -> tuple[str, str]:
    """The query of one `Frame`, and the alias under which it reads the columns of the other."""
    sql = inner.published(unique=False).step.text()
    alias = f"{OUTER}{innermost_outer(sql) + 1}"
    # Such a name in SQL that the user wrote may be an alias that is given there.
    own = {name.lower() for name in re.findall(r"(?i)\b(?:from|join)\s+[\w.`]+\s+(?:as\s+)?(\w+)", sql)}

    def outward(token: str) -> str:
        parts = text.split_name(token) if text.is_name(token) else ()
        if parts[1:] and parts[0].startswith(FOREIGN):
            name = Node(parts=parts[1:], origin=foreign_origin(parts[0]))
        elif parts[1:] and parts[0].lower() in outer.layout().qualifiers - own:
            name = reference(*parts)
        else:
            return token
        found, rest = outer.layout().find(name, outer.ancestors)
        return render(reference(alias, found[0].stored, *rest[1:])) if found else token

    return "".join(map(outward, text.tokens(sql))), alias
