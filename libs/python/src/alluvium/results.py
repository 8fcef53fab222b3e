"""What the client's calls return."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Self, cast

from .errors import AlluviumError, from_problem
from .v1 import catalog_pb2 as wire

State = Literal["idle", "queued", "running", "done", "waiting", "failed", "skipped", "stopped"]
# Each value is as `CAST(value AS STRING)` gives it.
TextRow = dict[str, str | None]


def _state(number: int) -> State:
    return cast(State, wire.State.Name(number).removeprefix("STATE_").lower().replace("unspecified", "idle"))


def time_of(text: str) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


@dataclass(frozen=True)
class Deployment:
    name: str
    warnings: list[str]
    # The continuous update that now runs the new definition, if there is one.
    update_id: str | None


@dataclass(frozen=True)
class PastDeployment:
    number: int
    timestamp: datetime | None
    # Such as "edited orders.sql" or "rolled back to 3".
    summary: str


@dataclass(frozen=True)
class Rollback:
    # The deployment whose definition is in force again.
    number: int
    warnings: list[str]
    # The continuous update that now runs it, if there is one.
    update_id: str | None


@dataclass(frozen=True)
class TablePlan:
    name: str
    kind: str
    action: str
    detail: str
    # A query of it was not checked, since the columns of an input are not known.
    is_unchecked: bool = False

    @classmethod
    def of(cls, table: wire.TablePlan) -> Self:
        return cls(table.name, table.kind, table.action, table.detail, table.is_unchecked)


@dataclass(frozen=True)
class Validation:
    """True only if every table was checked and has no mistake."""

    problems: list[AlluviumError]
    tables: list[TablePlan]
    warnings: list[str]

    @property
    def unchecked(self) -> list[str]:
        return [table.name for table in self.tables if table.is_unchecked]

    def __bool__(self) -> bool:
        return not self.problems and not self.unchecked


def _rows(names: Sequence[str], rows: Iterable[wire.Row]) -> list[TextRow]:
    texts = ([cell.text if cell.HasField("text") else None for cell in row.cells] for row in rows)
    return [dict(zip(names, row, strict=False)) for row in texts]


@dataclass(frozen=True)
class Preview:
    # From each name to its type.
    columns: dict[str, str]
    rows: list[TextRow]
    truncated: bool
    warnings: list[str]

    @classmethod
    def of(cls, result: wire.QueryResponse, earlier_warnings: list[str]) -> Self:
        columns = {column.name: column.type for column in result.columns}
        return cls(columns, _rows(list(columns), result.rows), result.truncated, [*earlier_warnings, *result.warnings])


@dataclass(frozen=True)
class TableDiff:
    name: str
    change: str
    # For each column that changes, its types before and after. None where it is absent.
    columns: dict[str, tuple[str | None, str | None]]
    # A changed row counts in both.
    added_rows: int
    removed_rows: int
    # Up to five of each, with the columns that the table has both before and after.
    added: list[TextRow]
    removed: list[TextRow]
    error: AlluviumError | None

    @classmethod
    def of(cls, table: wire.TableDiff) -> Self:
        return cls(
            name=table.name,
            change=table.change,
            columns={column.name: (column.before or None, column.after or None) for column in table.columns},
            added_rows=table.added_rows,
            removed_rows=table.removed_rows,
            added=_rows(table.compared, table.added),
            removed=_rows(table.compared, table.removed),
            error=from_problem(table.problem) if table.HasField("problem") else None,
        )


@dataclass(frozen=True)
class Diff:
    # By name, sources before their dependants.
    tables: dict[str, TableDiff]
    warnings: list[str]


@dataclass(frozen=True)
class Verdict:
    """How one unit test went."""

    file: str
    name: str
    # None if it passed.
    failure: str | None
    duration: timedelta

    @classmethod
    def of(cls, result: wire.TestResult) -> Self:
        return cls(result.file, result.name, result.failure or None, timedelta(milliseconds=result.duration_ms))


@dataclass(frozen=True)
class Pipeline:
    name: str
    state: State
    schedule: str | None
    next_run: datetime | None
    # A continuous update is still "running" when it has either of these.
    failed_tables: list[str] = field(default_factory=list)
    missing_services: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, summary: wire.PipelineSummary) -> Self:
        return cls(
            name=summary.name,
            state=_state(summary.state),
            schedule=summary.schedule.cron or None,
            next_run=time_of(summary.next_run),
            failed_tables=list(summary.failed_tables),
            missing_services=list(summary.missing_services),
        )


@dataclass(frozen=True)
class TableProgress:
    """What an update has done to one table so far."""

    name: str
    state: State
    batches: int
    input_rows: int
    output_rows: int
    deleted_rows: int
    dropped_rows: int
    backlog: int
    duration: timedelta
    strategy: str
    reason: str
    error: AlluviumError | None

    @classmethod
    def of(cls, table: wire.TableProgress) -> Self:
        return cls(
            name=table.name,
            state=_state(table.state),
            batches=table.batches,
            input_rows=table.input_rows,
            output_rows=table.output_rows,
            deleted_rows=table.deleted_rows,
            dropped_rows=table.dropped_rows,
            backlog=table.backlog,
            duration=timedelta(milliseconds=table.duration_ms),
            strategy=table.strategy,
            reason=table.reason,
            error=from_problem(table.problem) if table.HasField("problem") else None,
        )


@dataclass(frozen=True)
class Update:
    id: str
    state: State
    # By name, sources before their dependants.
    tables: dict[str, TableProgress]
    warnings: list[str]

    @classmethod
    def of(cls, progress: wire.WatchUpdateResponse, earlier_warnings: list[str]) -> Self:
        tables = {table.name: TableProgress.of(table) for table in progress.tables}
        return cls(progress.update_id, _state(progress.state), tables, [*earlier_warnings, *progress.warnings])


@dataclass(frozen=True)
class Event:
    # Pass it as `after` to carry on from here.
    position: int
    timestamp: datetime
    level: str
    pipeline: str
    update_id: str
    dataset: str
    event_type: str
    message: str
    details: Any

    @classmethod
    def of(cls, event: wire.Event) -> Self:
        return cls(
            position=event.position,
            timestamp=datetime.fromisoformat(event.timestamp),
            level=event.level,
            pipeline=event.pipeline,
            update_id=event.update_id,
            dataset=event.dataset,
            event_type=event.event_type,
            message=event.message,
            details=json.loads(event.details) if event.details else None,
        )


@dataclass(frozen=True)
class Receipt:
    """Says that pushed rows are committed."""

    rows: int
    # The table's version that holds them. None if there was nothing to send.
    version: int | None
    # The producer had pushed this sequence number before, so nothing was written.
    duplicate: bool
