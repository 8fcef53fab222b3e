"""Gzipped JSON and Parquet into a table, through the string functions that cleaning takes."""

import gzip
import math
from dataclasses import replace

import polars as pl

import orders
import peers
from harness import Pipeline, Settings, cpu_timed, package
from results import Race, Result
from tables import check_equal, read

ROWS = 2_000_000
FILES = 10
TARGET = 1.5
EMAIL, PRICE = pl.col("email"), pl.col("price")
# In Spark's SQL, in DuckDB's where that differs, and for Polars.
COLUMNS = {
    "id": ("id", None, pl.col("id")),
    "placed": (
        "to_date(placed, 'dd.MM.yyyy')",
        "strptime(placed, '%d.%m.%Y')::DATE",
        pl.col("placed").str.to_date("%d.%m.%Y"),
    ),
    "account": (
        "split(trim(email), '@')[0]",
        "split(trim(email), '@')[1]",
        EMAIL.str.strip_chars().str.split("@").list.get(0),
    ),
    "customer": (
        "CAST(regexp_extract(email, '([0-9]+)@', 1) AS INT)",
        None,
        EMAIL.str.extract("([0-9]+)@").cast(pl.Int32),
    ),
    "price": (
        "CAST(replace(price, ',', '.') AS DECIMAL(9, 2))",
        None,
        PRICE.str.replace(",", ".", literal=True).cast(pl.Decimal(9, 2)),
    ),
    "status": ("upper(status)", None, pl.col("status").str.to_uppercase()),
}


def untidy(rows: pl.DataFrame) -> pl.DataFrame:
    price = pl.format("{},{}", pl.col("cents") // 100, pl.col("cents") % 90 + 10)
    return rows.select(
        "id", "status", placed=pl.format("{}", pl.col("day").dt.strftime("%d.%m.%Y")), email=" " + EMAIL, price=price
    )


def measure(settings: Settings, kind: str) -> list[Race]:
    rows, kept = settings.rows or ROWS, "WHERE status <> 'returned'"
    spark = ", ".join(f"{own} AS {name}" for name, (own, _, _) in COLUMNS.items())
    stream = f"STREAM read_files('${{landing}}', format => '{kind}')"
    sql = f"CREATE STREAMING TABLE clean AS SELECT {spark} FROM {stream} {kept}"
    pipeline = Pipeline(replace(settings, folder=settings.folder / kind), sql)
    for number, inserts in enumerate(orders.Orders(rows).initial(math.ceil(rows / FILES))):
        if kind == "json":
            (pipeline.landing / f"{number}.json.gz").write_bytes(
                gzip.compress(untidy(inserts).write_ndjson().encode(), 1)
            )
        else:
            orders.write(untidy(inserts), pipeline.landing / f"{number}.parquet")

    files, outputs = (
        pipeline.landing / "*",
        {peer: settings.folder / f"{peer}.parquet" for peer in ("duckdb", "polars")},
    )
    duckdb = ", ".join(f"{own or same} AS {name}" for name, (same, own, _) in COLUMNS.items())
    # DuckDB would take the text for a date by itself.
    source = f"read_{kind}({peers.literal(files)}{', dateformat => ' + repr('%Y') if kind == 'json' else ''})"
    frame = (pl.scan_ndjson if kind == "json" else pl.scan_parquet)(files).filter(pl.col("status") != "returned")
    polars = frame.select(own.alias(name) for name, (_, _, own) in COLUMNS.items())
    ours: list[float] = []
    theirs: dict[str, list[float]] = {peer: [] for peer in outputs}
    for _ in range(settings.repeats):
        pipeline.empty_lake()
        ours.append(cpu_timed(pipeline.run))
        theirs["duckdb"].append(cpu_timed(peers.run_duckdb, f"SELECT {duckdb} FROM {source} {kept}", outputs["duckdb"]))
        theirs["polars"].append(cpu_timed(peers.run_polars, polars, outputs["polars"]))
    for output in outputs.values():
        check_equal(read(pipeline.table("clean")), [pl.read_parquet(output)])
    what = f"{rows:,} rows of {'gzipped JSON' if kind == 'json' else 'Parquet'}"
    return [Race(what, ours, package(peer), times, TARGET, "CPU time") for peer, times in theirs.items()]


def run(settings: Settings) -> Result:
    return Result([race for kind in ("json", "parquet") for race in measure(settings, kind)])
