"""A dashboard's query over a gold table of 1,825 rows, on a warm server, through each interface.

One client asks one query after another, each with another date, and a query's time lasts until the client has all its
rows. Ours are timed idle, and again while a continuous pipeline in the same server merges five files a second and
refreshes that table. PostgreSQL, over loopback, and DuckDB, in this process, are idle and have the rows in tables of
their own.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from statistics import median
from typing import Any

import duckdb
import grpc
import numpy as np
import polars as pl

import orders
import postgres
import serving
import streaming
from commits import Log
from harness import BenchmarkError, Pipeline, Settings, package, progress
from results import Figure, Result
from tables import read

ROWS = 200_000
CHANGES = 100
SECONDS = 4
FILE_SECONDS = 0.2
WARM_UP = 20
TARGET_MS = 10
GOLD = """CREATE MATERIALIZED VIEW daily AS
    SELECT day, status, count(*) AS n, sum(cents) AS revenue, max(seq) AS newest FROM silver GROUP BY day, status;"""
QUERY = "SELECT status, sum(n), sum(revenue) FROM daily WHERE day >= DATE '{}' GROUP BY status ORDER BY status"
QUERIES = [QUERY.format(date(2024, 1, 1) + timedelta(days)) for days in range(300)]

Ask = Callable[[str], Sequence[Sequence[Any]]]


@contextmanager
def _interfaces(server: serving.Server) -> Iterator[dict[str, Ask]]:
    # Importing `serving` has put the package on the path.
    from alluvium import Client
    from alluvium.v1.catalog_pb2 import QueryRequest, QueryResponse

    address = server.address("catalog")
    with (
        server.postgres() as port,
        server.adbc() as adbc,
        adbc.cursor() as cursor,
        Client(f"http://{address}", token=server.token) as client,
        grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        query = channel.unary_unary(
            "/alluvium.v1.CatalogService/Query", QueryRequest.SerializeToString, QueryResponse.FromString
        )

        def by_adbc(sql: str) -> Sequence[Sequence[Any]]:
            cursor.execute(sql)
            return cursor.fetchall()

        def by_grpc(sql: str) -> Sequence[Sequence[Any]]:
            answer = query(QueryRequest(sql=sql), metadata=(("authorization", server.bearer),))
            return [[cell.text for cell in row.cells] for row in answer.rows]

        yield {
            "the PostgreSQL port": lambda sql: port.execute(sql.encode(), prepare=False).fetchall(),
            "Flight SQL, with ADBC": by_adbc,
            "Flight SQL, with our Python client": lambda sql: list(zip(*client.query(sql).columns, strict=True)),
            "the gRPC call `Query`": by_grpc,
        }


def _latencies(ask: Ask, seconds: float, between: Callable[[], None] = lambda: None) -> list[float]:
    for sql in QUERIES[:WARM_UP]:
        ask(sql)
    end, latencies = time.monotonic() + seconds, []
    for sql in itertools.takewhile(lambda _: time.monotonic() < end, itertools.cycle(QUERIES)):
        between()
        start = time.perf_counter()
        ask(sql)
        latencies.append(time.perf_counter() - start)
    return latencies


def _check(asks: dict[str, Ask], pipeline: Pipeline) -> None:
    """Against DuckDB's answer from silver."""
    silver = pl.concat(read(pipeline.table("silver"), ["day", "status", "1 AS n", "cents AS revenue"]))
    with duckdb.connect() as peer:
        wanted = [list(map(str, row)) for row in peer.register("daily", silver).execute(QUERIES[100]).fetchall()]
    for name, ask in asks.items():
        if (given := [list(map(str, row)) for row in ask(QUERIES[100])]) != wanted or not wanted:
            raise BenchmarkError(f"a wrong answer from {name}\n  given: {given}\n  wanted: {wanted}")


def _peers(pipeline: Pipeline, seconds: float) -> dict[str, list[float]]:
    daily = pl.concat(read(pipeline.table("daily"))).select("day", "status", "n", "revenue")
    with postgres.serving() as server, duckdb.connect() as embedded:
        server.sql("CREATE TABLE daily (day date, status text, n bigint, revenue bigint)")
        with server.connection.cursor().copy("COPY daily FROM STDIN (FORMAT csv)") as copy:
            copy.write(daily.write_csv(include_header=False))
        server.sql("VACUUM ANALYZE")
        embedded.from_arrow(daily.to_arrow()).create("daily")
        asks: dict[str, Ask] = {
            server.name: lambda sql: server.connection.execute(sql.encode(), prepare=False).fetchall(),
            package("duckdb"): lambda sql: embedded.execute(sql).fetchall(),
        }
        _check(asks, pipeline)
        return {name: _latencies(ask, seconds) for name, ask in asks.items()}


class _Feed:
    """Files that are written ahead, so that landing one costs the client nothing."""

    def __init__(self, source: orders.Orders, pipeline: Pipeline, changes: int, files: int) -> None:
        ahead = pipeline.landing.with_name("ahead")
        ahead.mkdir()
        self._lasts = [streaming.send(source, changes, ahead)[1] for _ in range(files)]
        self._files, self._landing, self._due = sorted(ahead.glob("*.parquet")), pipeline.landing, 0.0
        self.last = -1

    def land_if_due(self) -> None:
        if time.monotonic() >= self._due:
            file, self.last, self._due = self._files.pop(0), self._lasts.pop(0), time.monotonic() + FILE_SECONDS
            file.rename(self._landing / file.name)


def _figure(what: str, latencies: list[float], target: float | None = None) -> Figure:
    notes = f"median of {len(latencies):,}; the 99th percentile is {np.percentile(latencies, 99) * 1000:,.1f} ms"
    return Figure(what, median(latencies) * 1000, "ms", target, notes)


def run(settings: Settings) -> Result:
    seconds = settings.seconds or SECONDS
    source, pipeline = streaming.loaded(settings, settings.rows or ROWS, streaming.PIPELINE + GOLD)
    gold = Log(pipeline.table("daily"))
    progress("asking the peers")
    theirs = _peers(pipeline, seconds / 2)

    with serving.serving(settings) as server, _interfaces(server) as asks:
        feed = _Feed(source, pipeline, settings.changes or CHANGES, len(asks) * (int(seconds / FILE_SECONDS) + 2))
        progress("asking the idle server")
        _check(asks, pipeline)
        idle = {name: _latencies(ask, seconds) for name, ask in asks.items()}

        def catch_up() -> None:
            server.running.wait_until(lambda: gold.catch_up().newest >= feed.last, pause=0.05)

        progress("asking while the pipeline runs")
        server.command("deploy", "pipeline.sql", "--continuous", f"--set=landing={pipeline.landing}")
        feed.land_if_due()
        catch_up()
        busy = {name: _latencies(ask, seconds, feed.land_if_due) for name, ask in asks.items()}
        catch_up()
        _check(asks, pipeline)

    return Result(
        figures=[_figure(f"{name}, idle", times, TARGET_MS) for name, times in idle.items()]
        + [_figure(f"{name}, while a pipeline runs", times, TARGET_MS) for name, times in busy.items()]
        + [_figure(f"{name}, idle", times) for name, times in theirs.items()]
    )
