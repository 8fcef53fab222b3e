"""What the client's calls return."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Self, cast

from .errors import AlluviumError, from_problem
from .v1 import catalog_pb2 as wire

State = Literal["idle", "queued", "running", "done", "waiting", "failed", "skipped", "stopped"]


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
class TablePlan:
    name: str
    kind: str
    action: str
    detail: str


@dataclass(frozen=True)
class Pipeline:
    name: str
    state: State
    schedule: str | None
    next_run: datetime | None

    @classmethod
    def of(cls, summary: wire.PipelineSummary) -> Self:
        return cls(summary.name, _state(summary.state), summary.schedule.cron or None, time_of(summary.next_run))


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
