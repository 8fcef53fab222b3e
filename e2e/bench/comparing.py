"""Views beside DuckDB, in CPU time. Each is a pipeline of its own, and DuckDB computes its query anew from Parquet."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

import peers
from harness import Pipeline, cpu_timed
from tables import check_close, read


@dataclass
class Times:
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)


def refresh(pipeline: Pipeline, name: str, query: str, inputs: dict[str, Path], times: Times) -> None:
    """`inputs` are the files that hold the present rows of each table."""
    output = pipeline.landing.with_name("duckdb.parquet")
    tables = ", ".join(f"{table} AS NOT MATERIALIZED (FROM {peers.literal(files)})" for table, files in inputs.items())
    times.ours.append(cpu_timed(pipeline.run_only, f"CREATE MATERIALIZED VIEW {name} AS {query}"))
    times.theirs.append(cpu_timed(peers.run_duckdb, f"WITH {tables} FROM ({query})", output))
    check_close(read(pipeline.table(name)), pl.read_parquet(output))
