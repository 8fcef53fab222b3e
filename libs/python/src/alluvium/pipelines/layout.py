"""The columns of a DataFrame, and what a name means among them.

In Spark two columns may share a name, and `df.id` or `col("o.id")` still finds one of them many steps after a join.
In SQL each step's columns have names of their own, so a field has a `stored` name beside the one that Python sees.
"""

import itertools
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from .context import current
from .expressions import Node, reference, render, rewrite, template
from .problems import AnalysisException, NotYetKnown
from .text import quote

# With a number, it qualifies a column of a DataFrame that is no input. A query around this one may have it.
FOREIGN = "_dataframe"

_numbers = itertools.count()
_origins: "weakref.WeakValueDictionary[str, Origin]" = weakref.WeakValueDictionary()


class MissingColumnError(AnalysisException):
    pass


@dataclass(eq=False)
class Origin:
    """A DataFrame, as a column that was taken from it knows it."""

    layout: Callable[[], "Layout"]
    number: int = field(default_factory=lambda: next(_numbers))


def foreign_origin(qualifier: str) -> Origin | None:
    return _origins.get(qualifier)


@dataclass(frozen=True)
class Field:
    name: str
    stored: str
    # The same for as long as steps pass the column on unchanged.
    identity: int = field(default_factory=lambda: next(_numbers))
    # The table or alias, in lower case.
    qualifier: str | None = None
    # The key of one side of a join by names, which only a qualified name reaches.
    hidden: bool = False
    # The DataFrames that were joined to bring it here, each with those that it was made from.
    sides: tuple[tuple[int, frozenset[int]], ...] = ()
    # As JSON. Only Python sees it.
    metadata: str = ""

    def is_called(self, name: str) -> bool:
        return self.name.lower() == name.lower()


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...] = ()
    # False if there are columns besides, of a source that has no data yet.
    complete: bool = True
    qualifiers: frozenset[str] = frozenset()
    joined: bool = False

    @staticmethod
    def of(names: Iterable[str] | None, qualifier: str | None = None) -> "Layout":
        fields = tuple(Field(name, name, qualifier=qualifier) for name in names or ())
        return Layout(fields, names is not None, frozenset([qualifier] if qualifier else []))

    @staticmethod
    def named(names: Iterable[str]) -> "Layout":
        """The names may repeat."""
        fields: list[Field] = []
        for name in names:
            fields.append(Field(name, unused(name, fields)))
        return Layout(tuple(fields))

    @property
    def shown(self) -> list[Field]:
        return [field for field in self.fields if not field.hidden]

    def all(self) -> list[Field]:
        if not self.complete:
            raise NotYetKnown("this needs the columns of a source that has no data yet")
        return self.shown

    def called(self, name: str) -> list[Field]:
        return [field for field in self.shown if field.is_called(name)]

    def aliased(self, alias: str) -> "Layout":
        fields = (replace(field, qualifier=None if field.hidden else alias.lower()) for field in self.fields)
        return Layout(tuple(fields), self.complete, frozenset([alias.lower()]))

    def find(self, node: Node, ancestors: frozenset[int]) -> tuple[list[Field], tuple[str, ...]]:
        """The fields that a name may mean, and its parts from that of the column on."""
        parts, origin = node.parts, node.origin
        if origin is not None and (own := origin.layout().find(reference(*parts), frozenset()))[0]:
            identities = {field.identity for field in own[0]}
            if found := [field for field in self.fields if field.identity in identities]:
                return nearest(found, origin.number), own[1]
            if origin.number in ancestors and self.complete:
                raise MissingColumnError(
                    f"the column `{parts[0]}` of that DataFrame has since been dropped or replaced",
                    f'write col("{parts[0]}") for the present one',
                )
            if ancestors and origin.number not in ancestors and self.complete:
                _origins[f"{FOREIGN}{origin.number}"] = origin
                return [], (f"{FOREIGN}{origin.number}", *parts)
        for start in range(1, min(len(parts), 4)):
            qualifier = parts[start - 1].lower()
            if found := [f for f in self.fields if f.qualifier == qualifier and f.is_called(parts[start])]:
                return [field for field in found if not field.hidden] or found, parts[start:]
        is_qualified = len(parts) > 1 and parts[0].lower() in self.qualifiers and not self.called(parts[0])
        if not self.complete and (is_qualified or origin is not None):
            if self.joined and not current().syntax_only:
                raise NotYetKnown("a join needs the columns of a source that has no data yet")
            parts = parts[is_qualified:]
        return self.called(parts[0]), parts

    def resolve(self, node: Node, ancestors: frozenset[int]) -> Node:
        def stored(name: Node) -> Node:
            if name.parts[-1] == "*":
                return self._spread(name)
            found, parts = self.find(name, ancestors)
            if len(found) > 1:
                raise ambiguous(parts[0])
            if found and not found[0].is_called(found[0].stored):
                own = reference(found[0].stored, *parts[1:])
                return template(f"{render(own)} AS {quote(parts[-1])}") if name.is_field else own
            return name if parts == name.parts else reference(*parts)

        return rewrite(node, stored)

    def _spread(self, star: Node) -> Node:
        """A `*` among a function's arguments, which must not take in hidden columns or stored names."""
        *qualifier, _ = (part.lower() for part in star.parts)
        if not self.joined or not self.complete:
            return (
                reference("*")
                if qualifier and qualifier[-1] in self.qualifiers and not self.called(qualifier[0])
                else star
            )
        chosen = [field for field in self.fields if field.qualifier in qualifier] if qualifier else self.shown
        chosen = chosen if star.origin is None else self.of_origin(star.origin)
        items = (f"{quote(f.stored)} AS {quote(f.name)}" if star.is_field else quote(f.stored) for f in chosen)
        return template(", ".join(items)) if chosen else star

    def of_origin(self, origin: Origin) -> list[Field]:
        """What is left of that DataFrame's columns."""
        each = ([field for field in self.fields if field.identity == own.identity] for own in origin.layout().shown)
        return [field for found in each for field in nearest(found, origin.number)[:1]]


def nearest(found: list[Field], frame: int) -> list[Field]:
    """Tells the sides of a join of a table with itself apart."""
    exact = [field for field in found if any(frame == side for side, _ in field.sides)]
    derived = [field for field in found if any(frame in ancestors for _, ancestors in field.sides)]
    best = exact or derived or found
    return [field for field in best if not field.hidden] or best


def ambiguous(name: str) -> AnalysisException:
    return AnalysisException(
        f"the name `{name}` is ambiguous", f'give each side an alias, and write col("side.{name}"), or join by names'
    )


def unused(name: str, taken: Iterable[Field]) -> str:
    """A stored name that none of the fields has."""
    names = {field.stored.lower() for field in taken}
    own = name if name and not ({"\0", "\n", "\r"} & set(name) or "${" in name) else "_unnamed"
    candidates = itertools.chain([own], (f"{own}__{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate.lower() not in names)
