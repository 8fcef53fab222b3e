"""Pushing rows with pyarrow's Flight client."""

import json
from collections.abc import Iterable

import pyarrow as pa
from pyarrow import flight

from cluster import rpc
from cluster.rpc import Json
from cluster.waiting import PATIENCE_SECONDS

IDS = pa.schema([("id", pa.int64())])


def ids(numbers: Iterable[int]) -> pa.RecordBatch:
    return pa.record_batch([list(numbers)], schema=IDS)


def options(token: str | None = None) -> flight.FlightCallOptions:
    headers = [(name.encode(), value.encode()) for name, value in rpc.bearer(token)]
    return flight.FlightCallOptions(timeout=PATIENCE_SECONDS, headers=headers)


class Push:
    """One DoPut."""

    def __init__(
        self,
        client: flight.FlightClient,
        table: str,
        producer: str | None = None,
        schema: pa.Schema = IDS,
        token: str | None = None,
    ) -> None:
        self._client, self._producer = client, producer
        descriptor = flight.FlightDescriptor.for_path(*table.split("."))
        self.writer, self._reader = client.do_put(descriptor, schema, options(token))

    def send(self, batch: pa.RecordBatch, sequence: int | None = None) -> None:
        if sequence is None:
            self.writer.write_batch(batch)
        else:
            metadata = json.dumps({"producer": self._producer, "sequence": sequence})
            self.writer.write_with_metadata(batch, metadata.encode())

    def acknowledgement(self) -> Json:
        """The next one. If the call has failed instead, this raises its error."""
        if (answer := self._reader.read()) is None:
            self.writer.close()
            raise AssertionError("the call ended well, with a batch that was not acknowledged")
        return json.loads(answer.to_pybytes())

    def exchange(self, batch: pa.RecordBatch, sequence: int | None = None) -> Json:
        self.send(batch, sequence)
        return self.acknowledgement()

    def once(self, batch: pa.RecordBatch, sequence: int | None = None) -> Json:
        with self.writer:
            return self.exchange(batch, sequence)
