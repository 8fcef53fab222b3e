"""Streams whose batches go to a function, and streams of changed rows.

A flow appends each batch to a table, with its number. The function is called for the batch, which is then deleted.
After a crash in between it is called again, with the same rows and the same number.
"""

from collections.abc import Callable
from typing import Any

from . import plans, text
from .batches import Batch, working_on
from .context import current
from .frame import Frame
from .problems import AnalysisException, call_users
from .queries import Writer
from .steps import Piece, Step, slot

_FLOW, _NUMBER = "_from_flow", "_of_batch"
# Its flows' input has been delivered, so a full refresh would deliver it again.
PROPERTIES = "TBLPROPERTIES (pipelines.reset.allowed = false, delta.deletedFileRetentionDuration = 'interval 1 day')"


def revises(frame: Frame) -> bool:
    return any(step.aggregates and step.streaming for step in frame.step.closure())


def _inputs_to_keep(root: Step) -> list[Step]:
    """An aggregate is kept like a view. Its earlier input must not follow a table that it was joined to, or an edit."""
    inputs = (step.inputs[0] for step in root.closure() if step.aggregates and len(step.inputs) == 1)
    computed = (step for step in inputs if not all(each.is_source or each.watermark for each in step.closure()))
    return [it for it in computed if it.streaming and not any(s.aggregates and s.streaming for s in it.closure())]


def stream(writer: Writer, frame: Frame, state: str, mode: str, flow: str | None) -> list[Piece]:
    """The query of a flow that appends the rows of an output mode. With the name of the `flow`, it is for a queue.

    The table `state` holds the query's state, if any. In complete mode the queue only says that this has changed.
    """
    step, numbered = frame.step, f", {text.string(flow or '')} AS {_FLOW}, {{}} AS {_NUMBER}" * (flow is not None)
    if mode != "append" and revises(frame):
        writer.add(f"CREATE STREAMING TABLE {state} AS", *writer.query(step, False, _inputs_to_keep(step)))
        values = "* EXCEPT (_change_type, _commit_version, _commit_timestamp)" if mode == "update" else "1 AS changed"
        newer = " WHERE _change_type IN ('insert', 'update_postimage')" * (mode == "update")
        feed = f"STREAM {state} WITH (readChangeFeed = true)"
        return [(None, f"SELECT {values}{numbered.replace('{}', '_commit_version')} FROM {feed}{newer}")]
    if flow is None:
        return writer.query(step)
    if any(each.streaming and (each.aggregates or each.remembers) for each in step.closure()):
        writer.add(f"CREATE STREAMING TABLE {state} AS", *writer.query(step))
        step = Step(f"SELECT * FROM STREAM {state}")
    return writer.query(
        Step(f"SELECT *{numbered.replace('{}', 'monotonically_increasing_id() >> 33')} FROM {slot(0)}", (step,))
    )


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
    for flow, number in (batch.values() for batch in batches):
        if not goes_on():
            return
        own, name = (
            f"{_FLOW} = {text.string(flow)} AND {_NUMBER} = {number}",
            text.split_name(whole or queue)[-1].lower(),
        )
        sql = (
            f"SELECT * FROM {whole} VERSION AS OF {number}"
            if whole
            else f"SELECT * EXCEPT ({_FLOW}, {_NUMBER}) FROM {queue} WHERE {own}"
        )
        with working_on(Batch({name}, f"{sender} {flow}", number)):
            call_users(function, plans.data_frame(Frame(Step(sql, tables=frozenset([name])))), number)
        context.run(f"DELETE FROM {queue} WHERE {own}")
