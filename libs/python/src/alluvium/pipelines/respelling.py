"""One spelling for what format 1's translator and the client write differently, so that their plans can be compared.

The result is never run.
"""

import re

from . import clauses
from .clauses import word

# The client's name, and the earlier one.
_SYNONYMS = {
    "bit_get": "getbit",
    "char": "chr",
    "char_length": "length",
    "character_length": "length",
    "lcase": "lower",
    "position": "locate",
    "signum": "sign",
    "string_agg": "listagg",
    "substr": "substring",
    "ucase": "upper",
}
# `replace` gets doubles from the client. Up to this size, every type of number compares alike with a whole one.
_WHOLE = r"(\(?-?\d{1,7})\.0D"


def respelled(sql: str) -> str:
    parts = clauses.parts(sql)
    words = ["", "", *map(word, parts)]
    for at, part in enumerate(parts):
        if part.startswith("(") and (inner := clauses.inside(part).strip()):
            before, name = words[at : at + 2]
            parts[at] = f"({respelled(inner)}) "
            if call := before != "as" and _call(name, parts[at], before == "from"):
                parts[at - 1 : at + 1] = "", call
            elif (before, name) == ("then", "cast"):
                parts[at] = re.sub(rf"^\({_WHOLE}(?=\)? ?AS )", r"(\1", parts[at])
        if word(part) == "then" and words[at : at + 1] == ["="] and words[at + 3 : at + 4] == ["cast"]:
            parts[at - 1] = re.sub(f"^{_WHOLE}", r"\1", parts[at - 1])
    return "".join(parts)


def _call(name: str, arguments: str, is_a_table: bool) -> str | None:
    inner = clauses.parts(clauses.inside(arguments))
    match name:
        case "isnotnull":
            return f"({arguments} IS NOT NULL) "
        case "timestampadd" | "timestampdiff":
            return f"{name}({inner[0].upper()}{''.join(inner[1:])}) "
        # The plan of a range does not show its bounds.
        case "range" if is_a_table:
            return f"(SELECT 0L AS id FROM VALUES (CAST(array{arguments} AS STRING)) AS _range(bounds)) "
        case "position" if "in" in map(word, inner):
            return None
    return _SYNONYMS[name] + arguments if name in _SYNONYMS else None
