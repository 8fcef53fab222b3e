"""One streaming query. It is a pipeline of its own, and a thread here starts its updates and hands its batches on."""

import math
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from typing import Any

from pyspark.sql.connect.session import SparkSession

from ..client import Client
from ..errors import AlluviumError
from ..pipelines import queues, text
from ..pipelines.context import current
from ..pipelines.problems import NotYetKnown, Refusal
from . import outputs
from .checkpoints import Checkpoint, advice, vacuum
from .outputs import Output

_MOST_PROGRESS = 100

# Guards what the threads of all queries share with the script's.
_CHANGED = threading.Condition()
_GLANCE_SECONDS = 0.1
# A signal's own exception is lost if it is raised in a finaliser, and waits if it comes just before a lock is taken.
signals: list[int] = []


def wait(condition: Callable[[], object], seconds: float = math.inf) -> bool:
    """For something that a query's thread does."""
    deadline = time.monotonic() + seconds
    with _CHANGED:
        while not condition():
            if signals and threading.current_thread() is threading.main_thread():
                raise KeyboardInterrupt
            if time.monotonic() >= deadline:
                return False
            _CHANGED.wait(min(_GLANCE_SECONDS, deadline - time.monotonic()))
    return True


class Query:
    def __init__(
        self, client: Client, checkpoint: Checkpoint, output: Output, name: str, trigger: str, is_complete: bool
    ) -> None:
        """The trigger is "once", "available" or "continuous"."""
        self.id, self.run_id, self.name, self.trigger = checkpoint.id, str(uuid.uuid4()), name, trigger
        self.is_active, self.is_busy, self.has_been_reported = True, True, False
        self.error: BaseException | None = None
        self._client, self._checkpoint, self._output, self._is_complete = client, checkpoint, output, is_complete
        self._updates: list[str] = []
        self._progress: list[dict[str, Any]] | None = None
        self._is_stopping = False
        # How often it has been asked to take all that there is, and how many of those it has answered.
        self._asked = self._answered = 0
        # Keeps a stop from coming between the decision to start an update and its start.
        self._starting = threading.Lock()
        self._thread = threading.Thread(target=self._run, args=(SparkSession.active(),), daemon=True)
        self._thread.start()

    def _run(self, spark: SparkSession) -> None:
        SparkSession._set_default_and_active_session(spark)
        try:
            while self._update():
                pass
        except (NotYetKnown, Refusal, SystemExit, Exception) as error:
            self.error = error
        try:
            self._client.stop(self._checkpoint.pipeline)
            if self._checkpoint.location is None:
                self._remove()
            elif self._checkpoint.has_begun:
                vacuum(self._checkpoint.table)
        except Exception as error:
            self.error = self.error or error
        with _CHANGED:
            self.is_active = self.is_busy = False
            _CHANGED.notify_all()

    def _update(self) -> bool:
        """Returns whether another is to follow."""
        pipeline = self._checkpoint.pipeline
        with self._starting:
            if self._is_stopping:
                return False
            asked = self._asked
            is_continuous = self.trigger == "continuous" and asked == self._answered
            self._updates.append(self._client.start(pipeline, continuous=is_continuous, once=self.trigger == "once"))
        seen = -1
        with closing(self._client.watch(pipeline)) as states:
            for update in states:
                for warning in update.warnings:
                    current().warn(warning)
                batches = sum(table.batches for table in update.tables.values())
                if batches != seen or update.state != "running":
                    seen, self.is_busy = batches, True
                    self._deliver()
                self.is_busy = not is_continuous or any(table.backlog for table in update.tables.values())
                if error := next((table.error for table in update.tables.values() if table.error), None):
                    raise AlluviumError(error.kind, error.message, advice(error.help), error.location)
        with _CHANGED:
            self._answered = asked if update.state == "done" and not is_continuous else self._answered
            _CHANGED.notify_all()
        # Someone else may have stopped it, as with `alluvium stop`.
        return self.trigger == "continuous" and (update.state == "done" or self._asked != self._answered)

    def _deliver(self) -> None:
        self._checkpoint.note_progress()
        if function := self._output.function:
            whole = outputs.state_of(self._checkpoint) if self._is_complete else None
            queues.drain(self._checkpoint.table, function, whole, lambda: not self._is_stopping)

    def _remove(self) -> None:
        self._progress = self.progress()
        self._client.delete(self._checkpoint.pipeline)
        for table in (self._checkpoint.table, outputs.state_of(self._checkpoint)):
            current().run(f"DROP TABLE IF EXISTS {table} FORCE")

    def stop(self) -> None:
        with self._starting:
            was_running, self._is_stopping = self.is_active and not self._is_stopping, True
        if was_running:
            self._stop_update()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _stop_update(self) -> None:
        try:
            self._client.stop(self._checkpoint.pipeline)
        except AlluviumError as error:
            if error.kind != "not_found":
                raise

    def process_all_available(self) -> None:
        with self._starting:
            self._asked += 1
            asked = self._asked
            if self.trigger == "continuous" and self.is_active and asked == self._answered + 1:
                self._stop_update()
        wait(lambda: self._answered >= asked or not self.is_active)

    def progress(self) -> list[dict[str, Any]]:
        """As Spark's JSON, for the latest batches."""
        if self._progress is not None:
            return self._progress
        table = ".".join(text.split_name(self._checkpoint.table))
        updates = ", ".join(map(text.string, self._updates[-1000:] or [""]))
        own = f"SELECT * FROM system.batches WHERE update_id IN ({updates}) AND endswith(dataset, {{}})"
        latest = f" ORDER BY batch DESC LIMIT {_MOST_PROGRESS}"
        # A query that keeps state has taken its input into a table before this one.
        found = current().run(own.format(text.string(f"{table}_rows")) + latest).to_pylist()
        found = (
            found or current().run(f"{own.format(text.string(table))} AND flow = '{outputs.FLOW}'{latest}").to_pylist()
        )
        return [self._as_progress(batch) for batch in reversed(found)]

    def _as_progress(self, batch: dict[str, Any]) -> dict[str, Any]:
        rate = 1000 * batch["input_rows"] / max(batch["duration_ms"], 1)
        rows = {"numInputRows": batch["input_rows"], "inputRowsPerSecond": rate, "processedRowsPerSecond": rate}
        source = {
            "description": self._checkpoint.pipeline,
            "startOffset": None,
            "endOffset": None,
            "latestOffset": None,
        }
        return rows | {
            "id": self.id,
            "runId": self.run_id,
            "name": self.name or None,
            "timestamp": batch["timestamp"].isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "batchId": batch["batch"] - 1,
            "batchDuration": batch["duration_ms"],
            "durationMs": {"triggerExecution": batch["duration_ms"]},
            "stateOperators": [],
            "sources": [source | rows | {"metrics": {"numFilesOutstanding": str(batch["backlog"])}}],
            "sink": {"description": self._output.description, "numOutputRows": batch["output_rows"]},
        }
