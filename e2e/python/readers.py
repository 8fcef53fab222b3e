"""Reading one table with Alluvium, delta-rs and Polars, under the same filters, into rows that can be compared."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable, QueryBuilder

from lakes import query

OPERATORS = {"=": operator.eq, "<=": operator.le, ">=": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Filter:
    """A column compared with a value, or `IS NULL` if there is no value."""

    field: pa.Field
    comparison: str = "="
    value: object = None

    def __str__(self) -> str:
        return self._sql(self.field.name, repr(self.value))

    def for_alluvium(self) -> str:
        return self._sql(f"`{self.field.name}`", f"CAST({self._text()} AS {_type_names(self.field.type)[0]})")

    def for_deltalake(self) -> str:
        return self._sql(f'"{self.field.name}"', f"arrow_cast({self._text()}, '{_type_names(self.field.type)[1]}')")

    def for_polars(self) -> pl.Expr:
        column = pl.col(self.field.name)
        if self.value is None:
            return column.is_null()
        value = pl.Series(pa.array([self.value], self.field.type))
        return OPERATORS[self.comparison](column, pl.lit(self.value, value.dtype))

    def _sql(self, column: str, literal: str) -> str:
        return f"{column} IS NULL" if self.value is None else f"{column} {self.comparison} {literal}"

    def _text(self) -> str:
        text = format(self.value, "f") if isinstance(self.value, Decimal) else str(self.value)
        assert not {"'", "\\"} & set(text), "the dialects escape these differently"
        return f"'{text}'"


def _type_names(kind: pa.DataType) -> tuple[str, str]:
    """The type as Spark writes it, and as Arrow does."""
    if pa.types.is_decimal(kind):
        digits = f"({kind.precision}, {kind.scale})"
        return f"DECIMAL{digits}", f"Decimal128{digits}"
    if pa.types.is_timestamp(kind):
        return ("TIMESTAMP", 'Timestamp(µs, "UTC")') if kind.tz else ("TIMESTAMP_NTZ", "Timestamp(µs)")
    return {
        pa.bool_(): ("BOOLEAN", "Boolean"),
        pa.int8(): ("TINYINT", "Int8"),
        pa.int16(): ("SMALLINT", "Int16"),
        pa.int32(): ("INT", "Int32"),
        pa.int64(): ("BIGINT", "Int64"),
        pa.float32(): ("FLOAT", "Float32"),
        pa.float64(): ("DOUBLE", "Float64"),
        pa.string(): ("STRING", "Utf8"),
        pa.date32(): ("DATE", "Date32"),
    }[kind]


def filters_on(table: pa.Table, *, every_value: bool) -> Iterator[Filter]:
    """Filters at the edges of each column, where a wrong bound in the statistics would lose a row."""
    for field in table.schema:
        if pa.types.is_nested(field.type) or pa.types.is_binary(field.type):
            continue
        yield Filter(field)
        distinct = table[field.name].drop_null().unique().to_pylist()
        values = sorted(distinct, key=lambda value: (isinstance(value, float) and math.isnan(value), value))
        if every_value:
            yield from (Filter(field, comparison, value) for value in values for comparison in ("=", ">"))
        elif values:
            yield Filter(field, "<=", values[0])
            yield Filter(field, "=", values[len(values) // 2])
            yield Filter(field, ">=", values[-1])


def read_with_alluvium(connection: dbapi.Connection, name: str, filters: list[Filter]) -> list[pa.Table]:
    """The answer to each filter, from one query."""
    parts = (f"SELECT {n} AS asked, * FROM {name} WHERE {each.for_alluvium()}" for n, each in enumerate(filters))
    rows = query(connection, " UNION ALL ".join(parts))
    asked = rows["asked"].to_numpy()
    return [rows.filter(asked == n).drop_columns("asked") for n in range(len(filters))]


def read_with_deltalake(path: Path, only: Filter | None = None, version: int | None = None) -> pa.Table:
    where = f" WHERE {only.for_deltalake()}" if only else ""
    engine = QueryBuilder().register("t", DeltaTable(path, version))
    return pa.table(engine.execute(f"SELECT * FROM t{where}").read_all())


def read_with_polars(path: Path, only: Filter | None = None) -> pa.Table:
    rows = pl.scan_delta(str(path))
    return (rows.filter(only.for_polars()) if only else rows).collect().to_arrow()


def comparable(table: pa.Table) -> list[str]:
    """The rows in any order. As text, NaN equals itself, and no decimal passes for a float."""
    return sorted(repr(_plain(row)) for row in table.to_pylist())


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value
