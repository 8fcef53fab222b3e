"""What `writeStream` writes to, and the pipeline that does it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from ..pipelines import literals, plans, queues, rows, text, types
from ..pipelines.catalog import has_table
from ..pipelines.context import current
from ..pipelines.frame import Frame
from ..pipelines.graph import Declaration
from ..pipelines.problems import AnalysisException, Refusal
from ..pipelines.queries import Writer
from ..pipelines.steps import Statement, Step
from . import writes
from .checkpoints import Checkpoint

FLOW = "rows"


@dataclass
class Output:
    description: str
    # The clauses of CREATE SINK, if the services deliver the rows.
    sink: str = ""
    # Or else what is called with each batch.
    function: Callable[[Any, int], None] | None = None
    # Spark makes a checkpoint for the length of the query if it is given none.
    needs_checkpoint: bool = True
    # Is called once the query is known to be sound.
    prepare: Callable[[], None] = lambda: None


def _sink(kind: str, options: dict[str, str]) -> str:
    return f"FORMAT {kind} OPTIONS ({', '.join(f'{text.string(k)} = {text.option(v)}' for k, v in options.items())})"


def of(command: Any, frame: Frame, mode: str, part: Callable[[int], str]) -> Output:
    """`part` gives what tells a batch's file from all others."""
    options, kind = writes.lowered(command.options), command.format.lower() or "delta"
    path = command.path or options.get("path")
    if command.HasField("foreach_batch"):
        return Output(
            "foreachBatch", function=plans.take(command.foreach_batch.python_function.command), needs_checkpoint=False
        )
    if command.HasField("foreach_writer"):
        return Output(
            "foreach",
            function=_each_row(plans.take(command.foreach_writer.python_function.command)[0]),
            needs_checkpoint=False,
        )
    if command.table_name and path:
        raise Refusal("a table with a path of its own", "use toTable() without the path, or start(path)")
    if command.table_name or kind == "delta":
        if not command.table_name and not path:
            raise AnalysisException("`start` needs a path", "give one, or use toTable()")
        name = text.name(command.table_name) if command.table_name else text.delta_path(path or "")
        table = writes.Table(name, options, [*command.partitioning_column_names], [*command.clustering_column_names])
        return _delta(table, {"tableName": name} if command.table_name else {"path": path or ""}, frame, mode)
    if kind == "kafka" and mode != "complete":
        given = {key: command.options[key] for key in sorted(command.options) if key.lower() != "checkpointlocation"}
        return Output(f"kafka {options.get('topic', '')}", _sink("kafka", given))
    if kind in writes.FILES and command.partitioning_column_names:
        raise Refusal(f"`partitionBy` for {kind} files", "use the format delta")
    if kind in writes.FILES and path and mode == "append":
        return Output(
            path,
            function=lambda batch, n: writes.export(
                writes.query_of(plans.frame_of(batch)), kind, path, options, part(n)
            ),
        )
    if kind == "console":
        return Output(kind, function=lambda batch, number: _print(batch, number, options), needs_checkpoint=False)
    if kind == "noop":
        return Output(kind, function=lambda batch, number: None, needs_checkpoint=False)
    if kind == "memory":
        return _memory(command.query_name, frame, mode)
    raise Refusal(f"writing this stream as `{kind}` in {mode} mode", "use delta, or foreachBatch")


def _delta(table: writes.Table, place: dict[str, str], frame: Frame, mode: str) -> Output:
    def create() -> None:
        if (frame.typed() or table.clauses()) and not has_table(table.name):
            current().write(
                f"CREATE TABLE IF NOT EXISTS {table.name} ({types.columns(frame.schema())}){table.clauses()}"
            )

    description = text.split_name(table.name)[-1]
    if mode == "update":
        raise AnalysisException("a Delta table cannot be written in update mode", "MERGE the rows in foreachBatch")
    if mode == "complete":
        return Output(
            description,
            function=lambda batch, _: table.save(writes.query_of(plans.frame_of(batch)), "overwrite"),
            prepare=create,
        )
    return Output(description, _sink("delta", place), prepare=create)


def _each_row(process: Any) -> Callable[[Any, int], None]:
    def each_row(batch: Any, number: int) -> None:
        # The client's wrapper takes the batch's number from there.
        context = TaskContext._getOrCreate()
        context._localProperties = {"streaming.sql.batchId": str(number)}
        list(process(0, batch.toLocalIterator()))

    return each_row


def _print(batch: Any, number: int, options: dict[str, str]) -> None:
    widest = 20 * (options.get("truncate", "true").lower() == "true")
    shown = rows.shown(plans.frame_of(batch), int(options.get("numrows", 20)), widest, is_vertical=False)
    print(f"{'-' * 43}\nBatch: {number}\n{'-' * 43}\n{shown}", flush=True)


def _memory(name: str, frame: Frame, mode: str) -> Output:
    if not name:
        raise AnalysisException("the format memory needs a queryName()")
    batches: list[Any] = []

    def show(table: Any) -> None:
        current().shared_views[name.lower()] = Frame(Step(literals.rows(table, frame.schema(), frame.columns())))

    def keep(batch: Any, number: int) -> None:
        batches[:] = [*batches * (mode != "complete"), batch.toArrow()]
        show(pa.concat_tables(batches))

    def begin() -> None:
        if frame.typed():
            show(pa.table([[]] * len(frame.columns()), frame.columns()))

    return Output("memory", function=keep, needs_checkpoint=False, prepare=begin)


def state_of(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.table[:-1]}_rows`"


def statements(
    output: Output, checkpoint: Checkpoint, frame: Frame, mode: str, settings: dict[str, str]
) -> list[Statement]:
    writer = Writer(Declaration(checkpoint.table, lambda _: []), settings)
    query = queues.stream(writer, frame, state_of(checkpoint), mode, None if output.sink else FLOW)
    writer.add(
        f"CREATE SINK {checkpoint.table} {output.sink}"
        if output.sink
        else f"CREATE STREAMING TABLE {checkpoint.table} {queues.PROPERTIES}"
    )
    return writer.add(f"CREATE FLOW {text.quote(FLOW)} AS INSERT INTO {checkpoint.table} BY NAME", *query)
