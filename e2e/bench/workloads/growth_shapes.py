"""Whether a run's cost follows its work when the columns, the partitions or the days of sessions grow tenfold."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median

import polars as pl

import merging
import orders
from harness import BenchmarkError, Pipeline, Settings, cpu_timed
from results import Figure, Result
from tables import read

Rows = Callable[[int], pl.DataFrame]
KEYED = "CREATE STREAMING TABLE silver {}; APPLY CHANGES INTO silver FROM STREAM(bronze) KEYS (id) SEQUENCE BY seq;"


def columns(count: int) -> tuple[str, Rows]:
    def rows(number: int) -> pl.DataFrame:
        ids = pl.int_range(100 if number else 10_000)
        return pl.select([(ids * place % 997).alias(f"c{place}") for place in range(count)], id=ids, seq=number)

    sums = ", ".join(f"sum(c{place}) AS c{place}" for place in range(count))
    return (
        f"{KEYED.format('')} CREATE MATERIALIZED VIEW gold AS SELECT id % 10 AS k, {sums} FROM silver GROUP BY 1",
        rows,
    )


def partitions(count: int) -> tuple[str, Rows]:
    def rows(number: int) -> pl.DataFrame:
        ids = pl.int_range(1 if number else 200_000)
        return pl.select(id=ids, seq=number, part=ids % count)

    view = "CREATE MATERIALIZED VIEW gold AS SELECT id % 10 AS k, sum(seq) AS total FROM silver GROUP BY 1"
    return KEYED.format("PARTITIONED BY (part)") + view, rows


def days(count: int) -> tuple[str, Rows]:
    def rows(number: int) -> pl.DataFrame:
        clicks = pl.int_range((count + number - 1) * 10_000 if number else 0, (count + number) * 10_000)
        return pl.select(k=clicks // 20 % 10, ts=pl.from_epoch(clicks * 8_640, time_unit="ms").cast(pl.Datetime("us")))

    sql = """CREATE STREAMING TABLE gold AS SELECT k, session_window.start, count(*) AS n
        FROM STREAM(bronze) WATERMARK ts DELAY OF INTERVAL 1 HOUR GROUP BY k, session_window(ts, '5 minutes')"""
    return sql, rows


def cost(settings: Settings, shape: Callable[[int], tuple[str, Rows]], count: int) -> float:
    sql, rows = shape(count)
    pipeline, times = (
        Pipeline(replace(settings, folder=settings.folder / f"{shape.__name__}{count}"), merging.BRONZE + sql),
        [],
    )
    for number in range(settings.repeats + 1):
        orders.write(rows(number), pipeline.landing / f"{number}.parquet")
        times.append(cpu_timed(pipeline.run))
    if pl.concat(read(pipeline.table("gold"), ["k"]))["k"].n_unique() != 10:
        raise BenchmarkError("gold lacks some of its ten groups")
    return median(times[1:])


def run(settings: Settings) -> Result:
    figures = []
    for shape, count, target in [(columns, 100, 15), (partitions, 100, 3), (days, 6, 2)]:
        few, many = cost(settings, shape, count), cost(settings, shape, 10 * count)
        what = f"CPU time of a run with {10 * count:,} {shape.__name__}, against {count}"
        figures.append(Figure(what, many / few, "x", target, f"{many:.3f} s against {few:.3f} s"))
    return Result(figures=figures)
