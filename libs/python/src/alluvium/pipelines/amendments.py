"""Where the client differs from PySpark on Databricks, or would ask for a source's columns without need."""

from types import SimpleNamespace
from typing import Any, NoReturn

import pyspark.sql
import pyspark.sql.avro.functions as avro
from pyspark.sql import functions, types
from pyspark.sql.connect.column import Column
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.group import GroupedData
from pyspark.sql.connect.plan import NAFill
from pyspark.sql.connect.streaming.readwriter import DataStreamWriter

from ..jobs import held
from . import plans, rows
from .context import current
from .plans import amend
from .problems import AnalysisException
from .session import Partial

_SHOWS_NOTHING = "a pipeline shows nothing while it is defined; query its tables with `alluvium sql`"


def _show(self: Any, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
    if current().may_write:
        print(rows.shown(plans.frame_of(self), n, 20 if truncate is True else int(truncate), vertical))
    else:
        current().warn(_SHOWS_NOTHING)


def display(value: Any, *arguments: Any, **named: Any) -> None:
    if isinstance(value, DataFrame) and not value.isStreaming:
        _show(value, 1000, truncate=False)
    elif current().may_write:
        print(value)
    else:
        current().warn(_SHOWS_NOTHING)


def _is_empty(self: Any) -> bool:
    return not self.select().take(1)


def _for_each(self: Any, f: Any) -> None:
    """It runs in this process."""
    for each in self if isinstance(self, list) else self.toLocalIterator():
        f(each)


def _checkpoint(self: Any, *arguments: Any, **named: Any) -> Any:
    return plans.data_frame(held.hold(plans.frame_of(self))) if current().may_write else self


def _persist(self: Any, *arguments: Any, **named: Any) -> Any:
    frame = plans.frame_of(self)
    if current().may_write and not frame.step.streaming and held.may_differ(frame):
        plans.settle(self._plan._plan_id, held.hold(frame))
    return self


def _called(self: Any, *arguments: Any, **named: Any) -> NoReturn:
    name = getattr(self._expr, "_unparsed_identifier", None) or getattr(
        getattr(self._expr, "_extraction", None), "_value", ""
    )
    raise AnalysisException(f"the method `{name}` does not exist", "check its spelling")


def _from_avro(
    data: Any,
    jsonFormatSchema: Any = None,
    options: dict[str, Any] | None = None,
    subject: str | None = None,
    schemaRegistryAddress: str | None = None,
) -> Any:
    registry = {"schemaRegistrySubject": subject, "schemaRegistryAddress": schemaRegistryAddress}
    given = (options or {}) | {key: value for key, value in registry.items() if value}
    pairs = (
        [functions.create_map(*(functions.lit(str(part)) for pair in given.items() for part in pair))] if given else []
    )
    return functions.call_function("from_avro", data, functions.lit(jsonFormatSchema), *pairs)


def install() -> None:
    print_schema, fill, of_numbers = DataFrame.printSchema, DataFrame.fillna, GroupedData._numeric_agg

    def fill_named(self: Any, value: Any, subset: Any = None) -> Any:
        """A dict's value is cast to its column's type, even if it is the only one."""
        if not isinstance(value, dict) or len(value) != 1:
            return fill(self, value, subset)
        return DataFrame(NAFill(self._plan, [*value] * 2, [*value.values()] * 2), self._session)

    def aggregate_numbers(self: Any, function: str, names: list[str]) -> Any:
        return self.agg(*map(getattr(functions, function), names)) if names else of_numbers(self, function, names)

    amend(
        DataFrame,
        show=_show,
        display=display,
        printSchema=lambda self, *level: print_schema(self, *level) if current().may_write else _show(self),
        isEmpty=_is_empty,
        fillna=fill_named,
        foreach=_for_each,
        foreachPartition=lambda self, f: _for_each([self.toLocalIterator()], f),
        checkpoint=_checkpoint,
        localCheckpoint=_checkpoint,
        persist=_persist,
        rdd=property(lambda self: Partial("DataFrame.rdd", isEmpty=self.isEmpty, getNumPartitions=lambda: 1)),
        _jdf=property(lambda self: SimpleNamespace(sparkSession=lambda: self.sparkSession)),
    )
    amend(Column, __call__=_called)
    amend(DataStreamWriter, table=DataStreamWriter.toTable)
    amend(GroupedData, _numeric_agg=aggregate_numbers)
    amend(avro, from_avro=_from_avro)
    # `from pyspark.sql.functions import *` brings these along on Databricks, and pipelines have come to rely on it.
    leaked = {name: getattr(types, name) for name in ("StringType", "StructType", "ArrayType")}
    leaked |= {"DataFrame": DataFrame, "Column": pyspark.sql.Column}
    amend(functions, **leaked, __all__=[*functions.__all__, *leaked])
