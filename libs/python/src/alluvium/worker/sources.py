"""Reads a `DataSource` into a file of Arrow batches."""

import contextlib
import functools
import inspect
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkNotImplementedError
from pyspark.sql.datasource import CaseInsensitiveDict, SimpleDataSourceStreamReader

from . import values

_BATCH_ROWS = 8192


class Source:
    def __init__(self, made: Any, schema: str, options: dict[str, str]) -> None:
        self._source, self._schema = made(CaseInsensitiveDict(options)), values.declared(schema)

    def read(self, request: dict[str, Any], body: Any) -> tuple[dict[str, Any], bytes]:
        """The file stays empty if there are no rows."""
        offset = None
        if request["range"] is None:
            rows = self._all()
        else:
            rows, end = self._between(*(written and json.loads(written) for written in request["range"]))
            offset = json.dumps(end, sort_keys=True)
        with contextlib.ExitStack() as stack:
            writer = None
            for batch in (batch for batch in self._batches(rows) if batch.num_rows):
                writer = writer or stack.enter_context(pa.ipc.new_stream(request["file"], batch.schema))
                writer.write_batch(batch)
        return {"offset": offset}, b""

    def _all(self) -> Iterable[Any]:
        reader = self._source.reader(self._schema)
        try:
            partitions = reader.partitions()
        except PySparkNotImplementedError:
            partitions = None
        return itertools.chain.from_iterable(map(reader.read, partitions or [None]))

    @functools.cached_property
    def _stream(self) -> Any:
        try:
            return self._source.streamReader(self._schema)
        except PySparkNotImplementedError:
            return self._source.simpleStreamReader(self._schema)

    def _between(self, start: Any, end: Any) -> tuple[Iterable[Any], Any]:
        """`end` is given only when rows are read again."""
        reader = self._stream
        if start is not None and end is None:
            reader.commit(start)
        start = reader.initialOffset() if start is None else start
        if isinstance(reader, SimpleDataSourceStreamReader):
            return reader.read(start) if end is None else (reader.readBetweenOffsets(start, end), end)
        if end is None:
            takes_limit = inspect.signature(reader.latestOffset).parameters
            end = reader.latestOffset(start, reader.getDefaultReadLimit()) if takes_limit else reader.latestOffset()
        partitions = [] if start == end else reader.partitions(start, end)
        return itertools.chain.from_iterable(map(reader.read, partitions)), end

    def _batches(self, rows: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        rows = iter(rows)
        for first in rows:
            if isinstance(first, pa.RecordBatch):
                yield pa.RecordBatch.from_struct_array(values.of_arrow(first, self._schema))
                continue
            some = [first, *itertools.islice(rows, _BATCH_ROWS - 1)]
            if wrong := [row for row in some if not isinstance(row, tuple | list) or len(row) != len(self._schema)]:
                raise ValueError(f"a row must be a tuple of {len(self._schema)} values, and one is {wrong[0]!r}")
            # A Row has names of its own.
            some = [[row[name] for name in self._schema.names] if hasattr(row, "__fields__") else row for row in some]
            columns = zip(zip(*some, strict=True), self._schema, strict=True)
            yield pa.record_batch(
                [values.of_values(list(each), field.dataType) for each, field in columns], self._schema.names
            )
