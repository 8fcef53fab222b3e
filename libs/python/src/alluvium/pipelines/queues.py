"""Streams whose batches go to a function, and streams of changed rows.

A flow appends each batch to a table, with its number. The function is called for the batch, which is then deleted.
After a crash in between it is called again, with the same rows and the same number.
Notes of the function's writes lie among those rows, in the place of a flow's name, and are deleted with them.
"""

import json
import threading
from collections.abc import Callable
from typing import Any

from . import aggregating, plans, text
from .batches import Batch, Note, working_on
from .context import current
from .frame import Frame
from .problems import AnalysisException, call_users
from .queries import Writer
from .steps import Piece, Step, slot

_FLOW, _NUMBER = "_from_flow", "_of_batch"
_NOTE = "note of "
# Its flows' input has been delivered, so a full refresh would deliver it again.
PROPERTIES = "TBLPROPERTIES (pipelines.reset.allowed = false, delta.deletedFileRetentionDuration = 'interval 1 day')"


def stream(writer: Writer, frame: Frame, state: str, mode: str, flow: str | None) -> list[Piece]:
    """The query of a flow that appends the rows of an output mode. With the name of the `flow`, it is for a queue.

    The table `state` holds the query's state, if any. In complete mode the queue only says that this has changed.
    """
    step, numbered = frame.step, f", {text.string(flow or '')} AS {_FLOW}, {{}} AS {_NUMBER}" * (flow is not None)
    if mode != "append" and aggregating.revises(step):
        step, kept = aggregating.with_inputs_to_keep(step, mode == "update")
        writer.add(f"CREATE STREAMING TABLE {state} AS", *writer.query(step, False, kept))
        values = "* EXCEPT (_change_type, _commit_version, _commit_timestamp)" if mode == "update" else "1 AS changed"
        newer = " WHERE _change_type IN ('insert', 'update_postimage')" * (mode == "update")
        feed = f"STREAM {state} WITH (readChangeFeed = true)"
        return [(None, f"SELECT {values}{numbered.replace('{}', '_commit_version')} FROM {feed}{newer}")]
    if current().client:
        step = aggregating.joined_on_arrival(step)
    if flow is None:
        return writer.query(step)
    if any(each.streaming and (each.aggregates or each.remembers) for each in step.closure()):
        writer.add(f"CREATE STREAMING TABLE {state} AS", *writer.query(step))
        step = Step(f"SELECT * FROM STREAM {state}")
    return writer.query(
        Step(f"SELECT *{numbered.replace('{}', 'monotonically_increasing_id() >> 33')} FROM {slot(0)}", (step,))
    )


class _Notes:
    def __init__(self, queue: str, flow: str, number: int) -> None:
        self._queue, self._number, self._turn = queue, number, threading.Lock()
        self.prefix = f"{_NOTE}{json.dumps(flow)} "

    def keep(self, note: Note) -> None:
        values = f"{text.string(self.prefix + json.dumps(note))}, {self._number}"
        with self._turn:
            current().run(f"INSERT INTO {self._queue} ({_FLOW}, {_NUMBER}) VALUES ({values})")

    def among(self, found: list[tuple[str, int]]) -> list[Note]:
        own = (flow for flow, number in found if number == self._number and flow.startswith(self.prefix))
        return [Note(*json.loads(flow.removeprefix(self.prefix))) for flow in own]


def drain(
    queue: str,
    function: Callable[[Any, int], None],
    whole: str | None = None,
    goes_on: Callable[[], bool] = lambda: True,
) -> None:
    """With `whole`, the function gets all the rows of that table for each batch."""
    context = current()
    try:
        batches = context.run(f"SELECT DISTINCT {_FLOW}, {_NUMBER} FROM {queue} ORDER BY 2, 1").to_pylist()
    except AnalysisException as error:
        if error.message.startswith("there is no table"):
            return
        raise
    sender = context.run(f"DESCRIBE DETAIL {queue}")["id"][0] if batches else ""
    found = [(batch[_FLOW], batch[_NUMBER]) for batch in batches]
    for flow, number in (batch for batch in found if not batch[0].startswith(_NOTE)):
        if not goes_on():
            return
        notes = _Notes(queue, flow, number)
        own, name = (
            f"{_FLOW} = {text.string(flow)} AND {_NUMBER} = {number}",
            text.split_name(whole or queue)[-1].lower(),
        )
        sql = (
            f"SELECT * FROM {whole} VERSION AS OF {number}"
            if whole
            else f"SELECT * EXCEPT ({_FLOW}, {_NUMBER}) FROM {queue} WHERE {own}"
        )
        with working_on(Batch({name}, f"{sender} {flow}", number, notes.among(found), notes.keep)):
            call_users(function, plans.data_frame(Frame(Step(sql, tables=frozenset([name])))), number)
        noted = f"startswith({_FLOW}, {text.string(notes.prefix)}) AND {_NUMBER} = {number}"
        context.run(f"DELETE FROM {queue} WHERE {own} OR {noted}")
