"""A query as the steps that the user's calls made, and the SQL of them all.

Each step is a CTE that carries the line of its call. Statements are laid out so that this is also its line in the
generated file, which has the Python file's name: whatever later goes wrong in the SQL then points at the Python.
Names count from the start of each query, so the same Python always gives the same SQL.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from .problems import Place, line_of_definition
from .text import mentioned

Piece = tuple[Place | None, str]

_serials = itertools.count()

# With a number, the alias under which a subquery reads the columns of the step that it stands in.
OUTER = "_outer"
# Ends each generated file. One without it was made by a release that wrote other SQL for the same Python.
MARK = "-- From Spark Connect plans."


def innermost_outer(sql: str) -> int:
    return max(map(int, re.findall(rf"`{OUTER}(\d+)`", sql)), default=0)


def slot(index: int) -> str:
    """Stands in a step's SQL for one of its inputs. No name or string can hold it."""
    return f"\0{index}\0"


@dataclass(eq=False)
class Step:
    sql: str
    inputs: tuple["Step", ...] = ()
    streaming: bool = False
    # It aggregates a stream, and so may revise its rows.
    aggregates: bool = False
    # Its rows for a stream may depend on earlier ones.
    remembers: bool = False
    # The last parts of the names of the tables that it may read, in lower case.
    tables: frozenset[str] = frozenset()
    is_source: bool = False
    # The clause of `withWatermark`, which SQL can only attach to a source.
    watermark: str | None = None
    # The quoted keys of `dropDuplicates`.
    distinct_on: tuple[str, ...] = ()
    # For a query that the user wrote: its text, and the names by which that knows the inputs.
    written: str = ""
    views: tuple[str, ...] = ()
    place: Place | None = field(default_factory=line_of_definition)
    serial: int = field(default_factory=lambda: next(_serials))
    depth: int = 0

    def __post_init__(self) -> None:
        self.streaming = self.streaming or any(step.streaming for step in self.inputs)
        if re.search(r"(?i)\(\s*(select|with)\b", self.sql):
            self.tables |= mentioned(self.sql)
        if (outer := innermost_outer(self.sql)) and f"AS `{OUTER}{outer}`" not in self.sql:
            self.sql = self.sql.replace(f"FROM {slot(0)}", f"FROM {slot(0)} AS `{OUTER}{outer}`")
        self.depth = max((step.depth + 1 for step in self.inputs), default=0)

    def closure(self, replace: Callable[["Step"], "Step"] = lambda step: step) -> dict["Step", "Step"]:
        """This step and all before it, in the order of their calls, each with what stands for it."""
        found: dict[Step, Step] = {}
        waiting = [self]
        while waiting:
            if (step := waiting.pop()) not in found:
                found[step] = replace(step)
                waiting += found[step].inputs
        return dict(sorted(found.items(), key=lambda pair: pair[0].serial))

    def after(self, inputs: tuple["Step", ...]) -> "Step":
        """The same step on other inputs, which may be newer than this one."""
        return dataclasses.replace(self, inputs=inputs, serial=next(_serials))

    def reads(self) -> set[str]:
        return {table for step in self.closure() for table in step.tables}

    def text(self) -> str:
        return " ".join(sql for _, sql in self.query())

    def query(self, replace: Callable[["Step"], "Step"] = lambda step: step) -> list[Piece]:
        steps = self.closure(replace)
        names = {step: f"_step{number}" for number, step in enumerate(steps, 1)}
        pieces: list[Piece] = []
        for step, written in steps.items():
            sql = written.sql
            for index, source in enumerate(written.inputs):
                sql = sql.replace(slot(index), names[source])
            if step is not self:
                sql = f"{'' if pieces else 'WITH '}{names[step]} AS ({sql}),"
            elif pieces:
                pieces[-1] = (pieces[-1][0], pieces[-1][1].removesuffix(","))
                sql = f"({sql})" if re.match(r"\s*with\b", sql, re.IGNORECASE) else sql
            pieces.append((step.place, sql))
        return pieces


@dataclass
class Statement:
    place: Place
    pieces: list[Piece]
    # SET and USE statements, which hold for the rest of a file.
    preamble: tuple[str, ...] = ()


def files(statements: list[Statement]) -> list[dict[str, str]]:
    """A Python file gives several of the same name if its statements share lines, as they do in a loop."""
    drafts: list[_Draft] = []
    for statement in sorted(statements, key=lambda statement: statement.place.line):
        draft = next((draft for draft in drafts if draft.fits(statement)), None)
        if draft is None:
            draft = _Draft(statement.place.file, statement.preamble, [f"{line}; " for line in statement.preamble])
            drafts.append(draft)
        draft.write(statement)
    return [{"path": draft.path, "text": f"{''.join(draft.text)}\n{MARK}\n"} for draft in drafts]


@dataclass
class _Draft:
    path: str
    preamble: tuple[str, ...]
    text: list[str]
    line: int = 1

    def fits(self, statement: Statement) -> bool:
        is_alike = (self.path, self.preamble) == (statement.place.file, statement.preamble)
        return is_alike and self.line < statement.place.line

    def write(self, statement: Statement) -> None:
        for index, (place, sql) in enumerate(statement.pieces):
            place = place if index else statement.place
            ahead = place.line - self.line if place and place.file == self.path else 0
            gap = "\n" * ahead + "  " * bool(index) if ahead > 0 else " " * bool(index)
            self.text.append(gap + sql)
            self.line += self.text[-1].count("\n")
        self.text.append(";")
