"""Rows into a streaming table, exactly once.

Each record batch is numbered, and the table remembers each producer's last number with its rows. So a batch whose
answer was lost can simply be sent again.
"""

import json
import sys
import threading
import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.flight as flight

from .connection import Connection, Endpoint
from .errors import AlluviumError
from .results import Receipt

# A server takes 64 MB in a message.
_MAX_BYTES = 60_000_000
_PIECE_BYTES = 16_000_000


def as_table(data: Any) -> pa.Table:
    try:
        if isinstance(data, list):
            names = dict.fromkeys(name for row in data for name in row)
            return pa.table({name: [row.get(name) for row in data] for name in names})
        if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
            return pa.Table.from_pandas(data, preserve_index=False)
        return pa.table(data)
    except (pa.ArrowException, TypeError, ValueError, AttributeError) as error:
        help = "push an Arrow table, a pandas or Polars DataFrame, a dict of columns or a list of dicts"
        raise AlluviumError("invalid", f"these rows cannot be made an Arrow table: {error}", help) from None


def _batch(rows: pa.Table) -> pa.RecordBatch:
    batches = rows.combine_chunks().to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], rows.schema)


def _pieces(rows: pa.Table) -> Iterator[pa.Table]:
    if rows.nbytes <= _PIECE_BYTES or rows.num_rows == 1:
        yield rows
    else:
        yield from _pieces(rows.slice(0, rows.num_rows // 2))
        yield from _pieces(rows.slice(rows.num_rows // 2))


def send(connection: Connection, table: str, rows: pa.Table, producer: str, sequence: int) -> Receipt:
    if rows.nbytes > _MAX_BYTES:
        message = f"one sequence number can carry 60 MB, and these rows have {rows.nbytes // 1_000_000} MB"
        raise AlluviumError("invalid", message, "push slices of them, each with a number of its own")
    batch, label = _batch(rows), json.dumps({"producer": producer, "sequence": sequence}).encode()

    def put(endpoint: Endpoint) -> Receipt:
        descriptor = flight.FlightDescriptor.for_path(*table.split("."))
        writer, reader = endpoint.flight.do_put(descriptor, batch.schema, endpoint.options)
        with writer:
            writer.write_with_metadata(batch, label)
            writer.done_writing()
            answer = reader.read()
        if answer is None:
            raise AlluviumError("unavailable", f"{endpoint.address} ended the push without an answer")
        fields = json.loads(answer.to_pybytes())
        return Receipt(fields["rows"], fields["version"], fields["duplicate"])

    return connection.retrying(put)


class Anonymous:
    """Numbers the pushes whose caller does not. A thread is one producer for each table, so that tables track few."""

    def __init__(self) -> None:
        self._own = threading.local()

    def send(self, connection: Connection, table: str, rows: pa.Table) -> Receipt:
        producers: dict[str, tuple[str, int]] = vars(self._own)
        version = None
        for piece in _pieces(rows) if rows.num_rows else ():
            # After a failure nobody knows whether the number was used, so the producer is not put back.
            producer, sequence = producers.pop(table, (f"python-{uuid.uuid4().hex}", 0))
            version = send(connection, table, piece, producer, sequence).version
            producers[table] = (producer, sequence + 1)
        return Receipt(rows.num_rows, version, duplicate=False)
