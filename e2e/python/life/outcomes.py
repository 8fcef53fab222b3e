"""A kill or a race has several right outcomes. All are followed, until the tables rule them out."""

from collections import Counter
from collections.abc import Callable, Iterator

from life.model import Choose, Model

Tables = dict[str, Counter[tuple]]
Event = Callable[[Model, Choose], None]
QUARANTINED_COLUMNS = ("id", "who", "n")


class MismatchError(AssertionError):
    """Alluvium did what the model does not allow."""


def outcomes(model: Model, event: Event) -> Iterator[Model | MismatchError]:
    """What the event makes of the model, for each way of making its choices."""
    scripts: list[list[int]] = [[]]
    while scripts:
        fork = model.fork()
        try:
            event(fork, _following(scripts.pop(), scripts))
        except MismatchError as error:
            yield error
        else:
            yield fork


def _following(script: list[int], scripts: list[list[int]]) -> Choose:
    """Makes the script's choices. Beyond its end it takes the first option, and leaves a script for each other one."""
    made: list[int] = []

    def choose(options: int) -> int:
        if len(made) < len(script):
            made.append(script[len(made)])
        else:
            scripts.extend([*made, other] for other in range(1, options))
            made.append(0)
        return made[-1]

    return choose


def narrow(models: list[Model], event: Event, tables: Tables) -> list[Model]:
    """The outcomes that agree with the tables. If there is none, the error shows the nearest."""
    agreeing: list[Model] = []
    complaints, refusals = [], []
    for outcome in (outcome for model in models for outcome in outcomes(model, event)):
        if isinstance(outcome, MismatchError):
            refusals.append(outcome)
        elif found := list(_differences(outcome, tables)):
            complaints.append(found)
        elif equal := next((other for other in agreeing if other.tables == outcome.tables), None):
            equal.absorb(outcome)
        else:
            agreeing.append(outcome)
    if not agreeing:
        raise MismatchError("\n".join(min(complaints, key=len))) if complaints else refusals[0]
    return agreeing


def _differences(model: Model, tables: Tables) -> Iterator[str]:
    for table in model.pipeline:
        stored = model.tables[table.name]
        expected = [(table.name, table.columns, stored.rows)]
        if table.quarantines and not (stored.may_quarantine_lag or stored.is_quarantine_in_doubt):
            expected.append((f"{table.name}_quarantine", QUARANTINED_COLUMNS, stored.quarantine))
        for name, columns, rows in expected:
            wanted = Counter(row.values(columns) for row in rows)
            for word, odd in (("lacks", wanted - tables[name]), ("should not have", tables[name] - wanted)):
                yield from (f"{name} {word} {describe(columns, values)}" for values in odd.elements())


def describe(columns: tuple[str, ...], values: tuple) -> str:
    return " ".join(f"{column}={value}" for column, value in zip(columns, values, strict=True))
