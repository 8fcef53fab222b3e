"""The batch that a function of the user's is working on, and that it gets again after a crash."""

import contextlib
import hashlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import text

_MOST_STATEMENTS = 1_000_000
_BEFORE_A_TARGET = ("into", "overwrite", "table", "exists", "update", "from")
# The names of tables that last only as long as a batch or a job start with this.
HELD = "_held_"
_SLOT = "_alluvium_batch"


@dataclass
class Batch:
    # Those that it comes from, by the last parts of their names.
    tables: set[str]
    sender: str
    number: int
    # As on Spark, those of one query's function are not another's.
    views: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    when_done: list[Callable[[], None]] = field(default_factory=list)
    # The function has seen rows that may be others the next time, or in another order, and may write for each of them.
    is_unsure: bool = False
    is_done: bool = False
    _thread: threading.Thread = field(default_factory=threading.current_thread)
    # For each table that it has written: the names that each statement held.
    _statements: dict[str, list[str]] = field(default_factory=dict)

    def transaction(self, statement: str, views: Iterable[str]) -> tuple[str, str] | None:
        """What a table knows a statement by, so that it takes it once. None if the next attempt might mistake it.

        That is its place among the batch's writes to the table, and the names in it and in those before it. So it
        outlasts an edit elsewhere in the function and a literal that changes, and a statement with new names is run.
        """
        target = _target(statement)
        # After a DELETE that is passed over, the INSERT that follows must be passed over too.
        if threading.current_thread() is not self._thread or (self.is_unsure and target not in self._statements):
            return None
        names = text.mentioned(" ".join([statement, *views])) - self.views.keys()
        earlier = self._statements.setdefault(target, [])
        earlier.append(" ".join(sorted(name for name in names if not (name[:1].isdigit() or name.startswith(HELD)))))
        identity = hashlib.sha256(repr([self.sender, target, *dict.fromkeys(earlier)]).encode()).hexdigest()[:32]
        return f"alluvium.batches.{identity}", str(self.number * _MOST_STATEMENTS + len(earlier))


def _target(statement: str) -> str:
    words = [token.lower() for token in text.tokens(statement) if not token.isspace()]
    following = (word for before, word in itertools.pairwise(words) if before in _BEFORE_A_TARGET)
    names = (word for word in following if word not in (*_BEFORE_A_TARGET, "if") and text.is_name(word))
    return text.split_name(next(names, "none"))[-1]


def active() -> Batch | None:
    batch: Batch | None = vars(threading.current_thread()).get(_SLOT)
    return None if batch is None or batch.is_done else batch


@contextlib.contextmanager
def working_on(batch: Batch) -> Iterator[None]:
    vars(threading.current_thread())[_SLOT] = batch
    try:
        yield
    finally:
        batch.is_done = True
        for action in batch.when_done:
            action()


def install() -> None:
    """A thread that the function starts has its views too."""
    start = threading.Thread.start

    def start_within(thread: threading.Thread) -> None:
        vars(thread)[_SLOT] = active()
        start(thread)

    setattr(threading.Thread, "start", start_within)  # noqa: B010 - mypy refuses to assign a method
