"""Steps that replace, rename, drop or add some columns, and leave the others to `*`.

With a list of every column, one that a source gained later would be lost without a word.
"""

from dataclasses import dataclass

from .layout import Layout
from .steps import Step, slot
from .text import quote

# Beyond this many steps, edits that do not touch each other share one, since a query may be only so deep.
_SHARED_FROM_DEPTH = 24


@dataclass(frozen=True)
class Edit:
    source: Step
    layout: Layout
    # By stored name: the item that takes its place, or None.
    changed: dict[str, str | None]
    added: tuple[str, ...]
    # The names that it reads and those that it writes, in lower case.
    reads: frozenset[str]
    writes: frozenset[str]

    def after(self, earlier: "Edit | None") -> "Edit":
        if not earlier or self.source.depth < _SHARED_FROM_DEPTH or (self.reads | self.writes) & earlier.writes:
            return self
        changed, added = earlier.changed | self.changed, earlier.added + self.added
        return Edit(earlier.source, earlier.layout, changed, added, self.reads, earlier.writes | self.writes)

    def step(self) -> Step:
        return Step(
            f"SELECT {', '.join([*items(self.layout, self.changed), *self.added])} FROM {slot(0)}", (self.source,)
        )


def items(layout: Layout, changed: dict[str, str | None], table: str = "") -> list[str]:
    """A SELECT list in which each replacement stands where its column stood."""
    stored = [field.stored for field in layout.fields] if layout.complete else []
    listed = stored[: max((index + 1 for index, name in enumerate(stored) if changed.get(name)), default=0)]
    left_out = [*listed, *(name for name in changed if name not in listed)]
    star = f"{table}*" + (f" EXCEPT ({', '.join(map(quote, left_out))})" if left_out else "")
    front = [changed.get(name, table + quote(name)) for name in listed]
    back = [item for name, item in changed.items() if name not in listed]
    return [item for item in (*front, star, *back) if item]
