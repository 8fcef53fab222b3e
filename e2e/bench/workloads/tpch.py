"""The 22 queries of TPC-H as views: first builds, and refreshes as orders come and go. No TPC benchmark result."""

import json
import os
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

import polars as pl

import orders
from comparing import Times, refresh
from harness import BenchmarkError, Pipeline, Settings, call, package, progress
from results import Race, Result

ORDERS_AT_SCALE_1 = 1_500_000
KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey, l_linenumber"}
OTHERS = ["customer", "nation", "part", "partsupp", "region", "supplier"]
PRINT_QUERIES = """
import duckdb, duckdb_extension_tpch, json, pathlib
duckdb.load_extension(str(next(pathlib.Path(duckdb_extension_tpch.__path__[0]).rglob("*.duckdb_extension"))))
print(json.dumps({f"q{number}": text.strip("; \\n") for number, text in duckdb.sql("FROM tpch_queries()").fetchall()}))
"""


def loading() -> str:
    stream = "CREATE STREAMING TABLE {} AS SELECT * FROM STREAM read_files('${{landing}}/{}', format => 'parquet');"
    statements = [stream.format(table, table) for table in OTHERS]
    for table, keys in KEYS.items():
        statements += [
            stream.format(f"{table}_changes", table),
            f"CREATE STREAMING TABLE {table}; APPLY CHANGES INTO {table} FROM STREAM({table}_changes) KEYS ({keys})",
            "APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS * EXCEPT (op, seq);",
        ]
    return "\n".join(statements)


def land(pipeline: Pipeline, table: str, number: int, **rows: pl.DataFrame) -> None:
    """The keywords are operations."""
    events = pl.concat(own.with_columns(op=pl.lit(operation), seq=number) for operation, own in rows.items())
    orders.write(events, pipeline.landing / table / f"{number}.parquet")


def change(pipeline: Pipeline, files: dict[str, Path], number: int, count: int) -> None:
    """Deletes a run of orders, and copies the next one to keys that the generator leaves free."""
    keys = pl.read_parquet(files["orders"], columns=["o_orderkey"]).to_series().sort()
    keys = keys.filter(keys % 32 < 8).slice(number * 3 * count, 2 * count)
    for table in KEYS:
        key, rows = pl.col(f"{table[0]}_orderkey"), pl.read_parquet(files[table])
        is_gone = key.is_in(keys.head(count).implode())
        new = rows.filter(key.is_in(keys.tail(count).implode())).with_columns(key + 8)
        land(pipeline, table, number, I=new, D=rows.filter(is_gone))
        orders.write(pl.concat([rows.filter(~is_gone), new]), files[table])


def race(what: str, times: dict[str, Times], target: float) -> Race:
    """Between the geometric means over the queries, for each repeat."""
    ours = [geometric_mean(each) for each in zip(*(own.ours for own in times.values()), strict=True)]
    theirs = [geometric_mean(each) for each in zip(*(own.theirs for own in times.values()), strict=True)]
    worst, name = min((median(own.theirs) / median(own.ours), name) for name, own in times.items())
    return Race(what, ours, package("duckdb"), theirs, target, f"CPU time; the worst is {name}, at {worst:.2f}x")


def run(settings: Settings) -> Result:
    if not settings.tpch:
        raise BenchmarkError("it needs --tpch")
    count, data, pipeline = settings.rows or ORDERS_AT_SCALE_1, settings.folder / "data", Pipeline(settings, loading())
    scale, changes = count / ORDERS_AT_SCALE_1, settings.changes or count // 1000
    queries = json.loads(call("DuckDB", [settings.tpch, "-c", PRINT_QUERIES], settings.folder, dict(os.environ)))
    generator = settings.tpch.with_name("tpchgen-cli")
    call("tpchgen", [generator, "parquet", "-s", str(scale), "-c", "ZSTD(1)", "-o", data], settings.folder, {})
    files = {table: data / f"{table}.parquet" for table in [*OTHERS, *KEYS]}
    for table, file in files.items():
        (pipeline.landing / table).mkdir()
        if table in KEYS:
            land(pipeline, table, 0, I=pl.read_parquet(file))
        else:
            (pipeline.landing / table / file.name).hardlink_to(file)

    builds: dict[str, Times] = defaultdict(Times)
    refreshes: dict[str, Times] = defaultdict(Times)
    for number in range(settings.repeats + 1):
        progress(f"change {number} of {settings.repeats}" if number else "first builds")
        if number:
            change(pipeline, files, number, changes)
            queries = {name: query for name, query in queries.items() if any(table in query for table in KEYS)}
        pipeline.run()
        for name, query in queries.items():
            refresh(pipeline, name, query, files, (refreshes if number else builds)[name])
    changed = f"the {len(queries)} that read orders, after {changes:,} come and go"
    return Result([race(f"first builds at scale {scale:g}", builds, 1), race(changed, refreshes, 4)])
