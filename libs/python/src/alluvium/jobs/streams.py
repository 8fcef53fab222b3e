"""The commands that start streaming queries and ask about them."""

import json
from typing import Any

from google.protobuf.json_format import ParseDict
from pyspark.errors import StreamingQueryException
from pyspark.sql.connect import proto

from ..errors import AlluviumError
from ..pipelines import aggregating, filtering, plans, settings
from ..pipelines.context import current
from ..pipelines.frame import Frame
from ..pipelines.problems import AnalysisException, Refusal
from ..v1.pipeline_pb2 import Definition
from . import checkpoints, held, outputs, writes
from .query import Query, wait

# By their run ids.
_queries: dict[str, Query] = {}
# Those that `awaitAnyTermination` no longer counts.
_forgotten: set[str] = set()


def _check_mode(frame: Frame, mode: str) -> None:
    steps = [step for step in frame.step.closure() if step.streaming]
    if not steps:
        raise AnalysisException("writeStream needs a DataFrame that reads a stream", "use spark.readStream, or write")
    if mode not in ("append", "update", "complete"):
        raise AnalysisException(f"`{mode}` is not an output mode", "use append, update or complete")
    if mode == "complete" and not aggregating.revises(frame.step):
        raise AnalysisException("complete mode needs a query that aggregates its stream", "use append mode")
    # What the user wrote as SQL is left to the services.
    if (
        mode == "append"
        and any(it.aggregates and not it.remembers for it in steps)
        and not any(it.watermark for it in steps)
    ):
        raise AnalysisException(
            "append mode needs a watermark for a query that aggregates its stream", "use update or complete mode"
        )


def _location(command: Any) -> str | None:
    base = settings.parameter("spark.sql.streaming.checkpointLocation", None)
    by_name = f"{base.rstrip('/')}/{command.query_name}" if base and command.query_name else None
    return writes.lowered(command.options).get("checkpointlocation", by_name)


def _sorted_like(frame: Frame, batch: Any) -> Any:
    return plans.data_frame(filtering.sort(plans.frame_of(batch), frame.order))


def _start(command: Any) -> Any:
    writes.check_may_write("writeStream")
    context = current()
    if not context.client:
        raise Refusal("starting a query from a pipeline's function")
    frame, mode, location = (
        plans.input_of(command.input).published(),
        command.output_mode.lower() or "append",
        _location(command),
    )
    _check_mode(frame, mode)
    output = outputs.of(command, frame, mode, lambda number: f"{number:08}-{checkpoint.id}")
    if mode == "complete" and frame.order and (function := output.function):
        output.function = lambda batch, number: function(_sorted_like(frame, batch), number)
    if output.needs_checkpoint and not location:
        raise AnalysisException("this query needs a checkpoint", "add .option('checkpointLocation', 'some/folder')")
    context.has_written = True
    checkpoint = checkpoints.of(location, command.query_name or output.description)
    if any(
        query.is_active and (query.id == checkpoint.id or query.name == command.query_name != "")
        for query in _queries.values()
    ):
        raise AnalysisException("a query with this checkpoint or this name is running already", "stop it first")
    interval = command.processing_time_interval
    own = {"pipelines.trigger.interval": interval} if interval and interval.split()[0] != "0" else {}
    files = context.graph.files_of({}, outputs.statements(output, checkpoint, frame, mode, own))
    definition = ParseDict(context.with_files(files) | {"name": checkpoint.pipeline}, Definition())
    client = context.client()
    frame.typed()
    output.prepare()
    try:
        # A job that was killed may have left its update running on a server.
        if checkpoint.has_begun and any(each.name == checkpoint.pipeline for each in client.pipelines()):
            client.stop(checkpoint.pipeline)
        warnings = client._deploy(definition, [], replace=True).warnings
    except AlluviumError as error:
        raise AnalysisException(error.message, checkpoints.advice(error.help)) from None
    for warning in warnings:
        context.warn(warning)
    trigger = "once" if command.once else "available" if command.available_now else "continuous"
    if trigger == "continuous":
        context.on_running_for_good()
    query = Query(client, checkpoint, output, command.query_name, trigger, mode == "complete")
    _queries[query.run_id] = query
    return proto.WriteStreamOperationStartResult(query_id=_id(query), name=query.name)


def _id(query: Query) -> Any:
    return proto.StreamingQueryInstanceId(id=query.id, run_id=query.run_id)


def _raise_if_failed(query: Query) -> None:
    if query.error:
        query.has_been_reported = True
        raise StreamingQueryException(f"the query {query.name or query.id} failed: {query.error}") from query.error


def _wait(condition: Any, limit: Any) -> bool:
    return wait(condition, limit.timeout_ms / 1000) if limit.HasField("timeout_ms") else wait(condition)


def _of_one(command: Any) -> Any:
    query, result = _queries[command.query_id.run_id], proto.StreamingQueryCommandResult(query_id=command.query_id)
    match command.WhichOneof("command"):
        case "status":
            status, is_busy = result.status, query.is_busy
            status.is_active, status.is_trigger_active, status.is_data_available = query.is_active, is_busy, is_busy
            waiting = "Waiting for data to arrive" if query.is_active else "Stopped"
            status.status_message = (
                f"Terminated with exception: {query.error}"
                if query.error
                else "Processing new data"
                if is_busy
                else waiting
            )
        case "last_progress" | "recent_progress":
            result.recent_progress.recent_progress_json.extend(map(json.dumps, query.progress()))
        case "stop":
            query.stop()
        case "process_all_available":
            query.process_all_available()
            _raise_if_failed(query)
        case "await_termination":
            result.await_termination.terminated = _wait(lambda: not query.is_active, command.await_termination)
            _raise_if_failed(query)
        case "exception" if query.error:
            query.has_been_reported = True
            result.exception.exception_message = f"{type(query.error).__name__}: {query.error}"
        case "explain":
            raise Refusal("`explain` of a running query", "call it on the DataFrame")
    return result


def _ended() -> list[Query]:
    return [query for query in _queries.values() if not query.is_active and query.run_id not in _forgotten]


def _of_all(command: Any) -> Any:
    result, active = proto.StreamingQueryManagerCommandResult(), [it for it in _queries.values() if it.is_active]
    match command.WhichOneof("command"):
        case "active":
            for query in active:
                result.active.active_queries.add(id=_id(query), name=query.name)
        case "get_query":
            for query in (query for query in active if query.id == command.get_query):
                result.query.id.CopyFrom(_id(query))
                result.query.name = query.name
        case "await_any_termination":
            result.await_any_termination.terminated = _wait(_ended, command.await_any_termination)
            for query in _ended():
                _raise_if_failed(query)
        case "reset_terminated":
            _forgotten.update(query.run_id for query in _ended())
        case _:
            raise Refusal("a listener", "read recentProgress, or follow `alluvium events`")
    return result


def wait_for_all() -> None:
    """Raises the first failure that the script has not been told of."""

    def failed() -> list[Query]:
        return [query for query in _queries.values() if query.error and not query.has_been_reported]

    wait(lambda: failed() or not any(query.is_active for query in _queries.values()))
    for query in failed():
        _raise_if_failed(query)


def only_continuous_ones_run() -> bool:
    return {query.trigger for query in _queries.values() if query.is_active} == {"continuous"}


def stop_all() -> None:
    for query in list(_queries.values()):
        query.stop()
    held.drop_all()


COMMANDS = {
    "write_stream_operation_start": _start,
    "streaming_query_command": _of_one,
    "streaming_query_manager_command": _of_all,
}
