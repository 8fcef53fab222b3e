"""Statements over Arrow Flight SQL. pyarrow has only Flight, so the few messages are written here."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.flight as flight
from google.protobuf import any_pb2, wrappers_pb2

from .connection import Endpoint
from .v1.flight_pb2 import FilesRead, RunStatement
from .v1.pipeline_pb2 import Definition


def _command(name: str, first_field: bytes) -> bytes:
    """Each message that is needed has one field that matters, its first, so `BytesValue` has the same encoding."""
    value = wrappers_pb2.BytesValue(value=first_field).SerializeToString()
    return any_pb2.Any(
        type_url=f"type.googleapis.com/arrow.flight.protocol.sql.{name}", value=value
    ).SerializeToString()


def _first_field(message: bytes) -> bytes:
    return wrappers_pb2.BytesValue.FromString(message).value


def _bound(endpoint: Endpoint, sql: str, parameters: Sequence[object]) -> bytes:
    action = flight.Action("CreatePreparedStatement", _command("ActionCreatePreparedStatementRequest", sql.encode()))
    (created,) = endpoint.flight.do_action(action, endpoint.options)
    handle = _first_field(any_pb2.Any.FromString(created.body.to_pybytes()).value)
    values = pa.record_batch({str(index): pa.array([value]) for index, value in enumerate(parameters)})
    descriptor = flight.FlightDescriptor.for_command(_command("CommandPreparedStatementQuery", handle))
    writer, reader = endpoint.flight.do_put(descriptor, values.schema, endpoint.options)
    with writer:
        writer.write_batch(values)
        writer.done_writing()
        answer = reader.read()
    # The handle holds the statement and its values. The server keeps nothing, so there is nothing to close.
    return _command("CommandPreparedStatementQuery", _first_field(answer.to_pybytes()))


def run_in(endpoint: Endpoint, sql: str, context: Definition) -> tuple[pa.Table, list[str]]:
    """For a statement of a program, which has settings, mounts, views and functions. It also returns the warnings."""
    ticket = any_pb2.Any()
    ticket.Pack(RunStatement(sql=sql, context=context), type_url_prefix="/")
    stream = endpoint.flight.do_get(flight.Ticket(ticket.SerializeToString()), endpoint.options)
    chunks = list(stream)
    notes = [FilesRead.FromString(chunk.app_metadata.to_pybytes()) for chunk in chunks if chunk.app_metadata]
    table = pa.Table.from_batches([chunk.data for chunk in chunks if chunk.data is not None], stream.schema)
    return table, [warning for note in notes for warning in note.report.warnings]


def run(endpoint: Endpoint, sql: str, parameters: Sequence[object]) -> pa.RecordBatchReader:
    command = _bound(endpoint, sql, parameters) if parameters else _command("CommandStatementQuery", sql.encode())
    info = endpoint.flight.get_flight_info(flight.FlightDescriptor.for_command(command), endpoint.options)
    stream = endpoint.flight.do_get(info.endpoints[0].ticket, endpoint.options)

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            with endpoint.errors():
                yield from (chunk.data for chunk in stream if chunk.data is not None)
        finally:
            stream.cancel()

    return pa.RecordBatchReader.from_batches(stream.schema, batches())
