"""The outline of a query's text: its CTEs, the sides of a set operation, and the clauses and relations of a SELECT.

A part is a token or all that stands in a pair of brackets, with the blank that follows it.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from . import text

_SUBQUERY = re.compile(r"(?i)\([\s(]*(select|with|from|table)\b")
_AFTER_THE_ROWS = r"(group|order|sort|cluster|distribute) by |having |qualify |(limit|offset) (\d|all )|window \S+ as "
_OF_A_JOIN = ("natural", "inner", "cross", "left", "right", "full", "outer", "semi", "anti")


def parts(sql: str) -> list[str]:
    found: list[str] = []
    depth = 0
    for token in text.tokens(sql):
        if depth or (token == " " and found):
            found[-1] += token
        else:
            found.append(token)
        depth += (token == "(") - (token == ")")
    return found


def word(part: str) -> str:
    return part.strip().lower()


def inside(part: str) -> str:
    return part.strip()[1:-1]


def is_query(part: str) -> bool:
    return bool(_SUBQUERY.match(part))


def find(among: list[str], pattern: str, start: int = 0) -> int:
    """Where the first words that match begin, or else the end. Each word is followed by a blank."""
    matches = (
        at for at in range(start, len(among)) if re.match(pattern, "".join(f"{word(it)} " for it in among[at : at + 3]))
    )
    return next(matches, len(among))


def subqueries(among: list[str]) -> Iterator[str]:
    """The outermost ones."""
    for part in among:
        if is_query(part):
            yield part
        elif part.startswith("(") and inside(part).strip():
            yield from subqueries(parts(inside(part)))


def ctes(query: list[str]) -> tuple[list[tuple[str, str, str]], list[str]]:
    """The name, the list of columns and the query of each, and what follows them."""
    found: list[tuple[str, str, str]] = []
    while word(query[0]) == ("," if found else "with") and word(query[1]) != "recursive":
        end = next(at for at in range(2, len(query)) if is_query(query[at]) or word(query[at - 1]) == "as")
        columns = query[2] if end > 2 and query[2].startswith("(") else ""
        found.append((text.split_name(word(query[1]))[-1], columns, inside(query[end])))
        query = query[end + 1 :]
    return found, query


def sides(query: list[str]) -> list[tuple[list[str], str]]:
    """Each with the words that follow it: an operator, or the clauses that apply to them all."""
    found: list[tuple[list[str], str]] = []
    operator = r"(union|intersect|except|minus) (all |distinct |select |values |table |\(\s*select )"
    while (at := find(query, operator)) < len(query):
        end = find(query, r"select |\(|values |table |from ", at + 1)
        found.append((query[:at], "".join(query[at:end])))
        query = query[end:]
    end = find(query, r"(order|sort) by |limit \d") if found or query[0].startswith("(") else len(query)
    return [*found, (query[:end], "".join(query[end:]))]


@dataclass
class Relation:
    # The comma or the words of the join.
    before: list[str]
    own: list[str]
    condition: list[str]

    @property
    def alias(self) -> str | None:
        """In lower case. It is a guess where the relation has clauses of its own."""
        own = [word(part) for part in self.own]
        if own[:2] == ["lateral", "view"]:
            own = own[: find(own, "as ")]
        elif own[0] == "stream" and len(own) == 2:
            own = [own[1].strip("()").strip()]
        elif len(own) > 2 and own[-1].startswith("("):
            own = own[:-1]
        return text.split_name(own[-1])[-1] if text.is_name(own[-1]) else None

    @property
    def only_filters(self) -> bool:
        return not {"semi", "anti"}.isdisjoint(map(word, self.before))


@dataclass
class Select:
    # From the word SELECT on.
    items: list[str]
    relations: list[Relation]
    where: list[str]
    rest: list[str]

    @property
    def source(self) -> str:
        return " ".join("".join([*each.before, *each.own, *each.condition]) for each in self.relations)


def select(query: list[str]) -> Select | None:
    """None for any other form of query."""
    words = [word(part) for part in query]
    start = next((at for at, each in enumerate(words) if each == "from" and words[at - 1] != "distinct"), None)
    if words[:1] != ["select"] or start is None or ("|", ">") in itertools.pairwise(words):
        return None
    end = find(query, _AFTER_THE_ROWS, start + 2)
    where = min(end, find(query, "where ", start))
    relations = [Relation([], [], [])]
    for at in range(start + 1, where):
        last, part = relations[-1], query[at]
        is_a_view = [word(each) for each in last.own[:2]] == ["lateral", "view"]
        after_kinds = next(itertools.dropwhile(_OF_A_JOIN.__contains__, words[at:where]), "")
        if words[at : at + 2] == ["lateral", "view"]:
            relations.append(Relation([], [part], []))
        elif after_kinds == "join" or (words[at] == "," and not is_a_view):
            relations += [Relation([], [], [])] if last.own else []
            relations[-1].before.append(part)
        else:
            (last.condition if last.condition or words[at] in ("on", "using") else last.own).append(part)
    is_whole = all(relation.own for relation in relations)
    return Select(query[:start], relations, query[where:end], query[end:]) if is_whole else None
