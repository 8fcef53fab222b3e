"""The manners in which a function is called. Each takes a batch of arguments, and gives one value for each row."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from . import values

Message = dict[str, Any]


class _Call:
    def __init__(self, manner: str, function: Any, returns: str, keywords: list[str]) -> None:
        self._function, self._returns, self._keywords = function, values.declared(returns), keywords
        self._is_pandas, self._iterates = "pandas" in manner, "iterator" in manner
        self._waiting: list[Any] = []
        self._results: Iterator[Any] | None = None
        self.zone = "UTC"

    def _apply(self, *arguments: Any) -> Any:
        first = len(arguments) - len(self._keywords)
        return self._function(*arguments[:first], **dict(zip(self._keywords, arguments[first:], strict=True)))

    def _column(self, array: pa.Array) -> Any:
        return values.to_series(array, self.zone, is_argument=True) if self._is_pandas else array

    def _array(self, result: Any, data_type: Any) -> pa.Array:
        return values.of_pandas(result, data_type, self.zone) if self._is_pandas else values.of_arrow(result, data_type)

    def _table(self, rows: pa.StructArray, is_batch: bool) -> Any:
        if self._is_pandas:
            return values.to_data_frame(rows, self.zone)
        return (pa.RecordBatch if is_batch else pa.Table).from_struct_array(rows)

    def rows(self, batch: pa.RecordBatch) -> pa.Array:
        function, columns = (
            self._apply if self._keywords else self._function,
            list(map(values.to_values, batch.columns)),
        )
        results = list(map(function, *columns)) if columns else [function() for _ in range(batch.num_rows)]
        # A StopIteration from the function ends `map` in silence.
        _check_length(len(results), batch)
        return values.of_values(results, self._returns)

    def columns(self, batch: pa.RecordBatch) -> pa.Array:
        return self._array(self._apply(*map(self._column, batch.columns)), self._returns)

    def iterator(self, batch: pa.RecordBatch) -> pa.Array:
        """One call of the function takes batch after batch, unless it asks for the next before it has answered."""

        def batches() -> Iterator[Any]:
            while self._waiting:
                yield self._waiting.pop()
            self._results = None

        columns = tuple(map(self._column, batch.columns))
        self._waiting.append(columns if len(columns) > 1 else columns[0])
        # A function that is no generator may have taken all that there is before it returns.
        if self._results is None:
            self._results = iter(())
            results = iter(self._function(batches()))
            self._results = self._results and results
        else:
            results = self._results
        arrays: list[pa.Array] = []
        while sum(map(len, arrays)) < batch.num_rows and (result := next(results, None)) is not None:
            arrays.append(self._array(result, self._returns))
        _check_length(sum(map(len, arrays)), batch)
        return pa.concat_arrays(arrays)

    def aggregate(self, batch: pa.RecordBatch) -> pa.Array:
        def result(rows: pa.StructArray) -> Any:
            columns = tuple(map(self._column, rows.flatten()))
            value = (
                self._function(iter([columns if columns[1:] else columns[0]]))
                if self._iterates
                else self._apply(*columns)
            )
            return value.as_py() if isinstance(value, pa.Scalar) else value

        results = [result(rows) for rows in _groups(batch.column(0))]
        if not self._is_pandas or self._returns.typeName() == "struct":
            return values.of_values(results, self._returns)
        import pandas

        return self._array(pandas.Series(results), self._returns)

    def partition(self, batch: pa.RecordBatch) -> pa.Array:
        """It takes an array of rows in each row, or else the whole batch, whose result then goes into its first row."""
        column = batch.column(0)
        parts = list(_groups(column)) if pa.types.is_list(column.type) else [column]
        results = [list(self._function(iter([self._table(rows, is_batch=True)]))) for rows in parts]
        return self._lists(results + [[]] * (batch.num_rows - len(results)))

    def group(self, batch: pa.RecordBatch) -> pa.Array:
        keys, *sides = batch.columns
        takes_key = len(inspect.getfullargspec(self._function).args) - inspect.ismethod(self._function) > len(sides)
        all_keys = [tuple(key or ()) for key in values.to_values(keys)] if takes_key and self._is_pandas else keys
        results = []
        for key, *groups in zip(all_keys, *map(_groups, sides), strict=True):
            tables = [self._table(rows, self._iterates) for rows in groups]
            key = tuple(key.values()) if isinstance(key, pa.StructScalar) else key if isinstance(key, tuple) else ()
            result = self._function(*[key] * takes_key, *([iter(tables)] if self._iterates else tables))
            results.append(list(result) if self._iterates else [result])
        return self._lists(results)

    def _lists(self, results: list[list[Any]]) -> pa.Array:
        element = self._returns.elementType
        arrays = [[self._array(table, element) for table in tables] for tables in results]
        ends = itertools.accumulate((sum(map(len, each)) for each in arrays), initial=0)
        flat = pa.concat_arrays([*itertools.chain(*arrays)] or [pa.array([], values.arrow_type(element))])
        return pa.ListArray.from_arrays(pa.array(ends, pa.int32()), flat)


def _groups(lists: pa.ListArray) -> Iterator[pa.StructArray]:
    return (lists.values[:0] if group.values is None else group.values for group in lists)


def _check_length(count: int, batch: pa.RecordBatch) -> None:
    if count != batch.num_rows:
        raise ValueError(f"it must give one value for each row, and gave {count} for {batch.num_rows}")


def prepare(
    manner: str, function: Any, returns: str, keywords: list[str]
) -> Callable[[Message, Any], tuple[Message, Any]]:
    call = _Call(manner, function, returns, keywords)
    compute = getattr(call, manner.removeprefix("pandas ").removeprefix("arrow ").split()[0])

    def answer(request: Message, body: Any) -> tuple[Message, Any]:
        call.zone, batch = request["zone"], pa.ipc.open_stream(body).read_next_batch()
        array = compute(batch)
        _check_length(len(array), batch)
        result, written = pa.record_batch([array], ["value"]), pa.BufferOutputStream()
        with pa.ipc.new_stream(written, result.schema) as writer:
            writer.write_batch(result)
        return {}, written.getvalue()

    return answer
