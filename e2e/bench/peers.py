"""DuckDB and Polars, each writing a query's result as one Parquet file, compressed as our tables are."""

from pathlib import Path

import duckdb
import polars as pl


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def run_duckdb(query: str, output: Path) -> None:
    # The order of rows is no part of any result, and keeping it would slow DuckDB down.
    with duckdb.connect(config={"preserve_insertion_order": False}) as connection:
        connection.execute(f"COPY ({query}) TO {literal(output)} (COMPRESSION zstd, COMPRESSION_LEVEL 1)")


def run_polars(query: pl.LazyFrame, output: Path) -> None:
    query.sink_parquet(output, compression="zstd", compression_level=1, maintain_order=False)
