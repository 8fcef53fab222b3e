"""All the rows of a large table, streamed to a client that counts them.

The PostgreSQL port and PostgreSQL are read by libpq, as text and in chunks, with no Python object for a value. Flight
SQL is read by ADBC, and DuckDB gives Arrow batches from its own table in this process. Each peak of memory is that of a
new server. A slow client sleeps between chunks, for some seconds in all.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import duckdb
import psycopg
from psycopg.pq import ExecStatus

import postgres
import serving
from harness import BenchmarkError, Pipeline, Settings, package, progress, timed
from results import Figure, Race, Result

ROWS = 3_000_000
CHUNK_ROWS = 8192
SLOW_SECONDS = 8
MEGABYTE = 2**20
QUERY = "SELECT * FROM raw.orders"

# Gives the number of rows in each chunk as it comes.
Stream = Callable[[], Iterator[int]]


def _by_libpq(connection: psycopg.Connection[Any], query: str) -> Iterator[int]:
    connection.pgconn.send_query(query.encode())
    connection.pgconn.set_chunked_rows_mode(CHUNK_ROWS)
    while (chunk := connection.pgconn.get_result()) is not None:
        if chunk.status not in (ExecStatus.TUPLES_CHUNK, ExecStatus.TUPLES_OK):
            raise BenchmarkError(chunk.get_error_message())
        yield chunk.ntuples


def _by_port(server: serving.Server) -> Iterator[int]:
    with server.postgres() as connection:
        yield from _by_libpq(connection, QUERY)


def _by_flight(server: serving.Server) -> Iterator[int]:
    with server.adbc() as connection, connection.cursor() as cursor:
        cursor.execute(QUERY)
        yield from (batch.num_rows for batch in cursor.fetch_record_batch())


def _drain(stream: Stream, rows: int, sleep_seconds: float = 0) -> None:
    seen = 0
    for count in stream():
        seen += count
        if sleep_seconds:
            time.sleep(sleep_seconds * count / rows)
    if seen != rows:
        raise BenchmarkError(f"{seen:,} rows came, and the table has {rows:,}")


def run(settings: Settings) -> Result:
    rows, slow_seconds = settings.rows or ROWS, settings.seconds or SLOW_SECONDS

    def times(stream: Stream) -> list[float]:
        return [timed(_drain, stream, rows) for _ in range(settings.repeats)]

    with postgres.serving() as peer:
        peer.load(rows)
        pipeline = Pipeline(settings, peer.mirror)
        pipeline.run()
        peer.check(pipeline.table("raw/orders"))
        progress("reading from the peers")
        theirs = [(peer.name, times(partial(_by_libpq, peer.connection, "SELECT * FROM orders")))]
    with duckdb.connect() as embedded:
        embedded.read_parquet(f"{pipeline.table('raw/orders')}/*.parquet").create("orders")
        theirs.append(
            (package("duckdb"), times(lambda: map(len, embedded.table("orders").to_arrow_reader(CHUNK_ROWS))))
        )

    result = Result()
    interfaces = {"the PostgreSQL port": _by_port, "Flight SQL": _by_flight}
    for (name, stream), (peer_name, peer_times) in zip(interfaces.items(), theirs, strict=True):
        progress(f"reading through {name}")
        for client in ("fast", "slow"):
            with serving.serving(settings) as server:
                notes = f"{server.peak_bytes() / MEGABYTE:,.0f} MB before the query"
                if client == "fast":
                    ours = times(partial(stream, server))
                    result.races.append(Race(f"{rows:,} rows through {name}", ours, peer_name, peer_times))
                else:
                    notes += f"; the client took {timed(_drain, partial(stream, server), rows, slow_seconds):.0f} s"
                what = f"the server's peak memory, {name}, a {client} client"
                result.figures.append(Figure(what, server.peak_bytes() / MEGABYTE, "MB", notes=notes))
    return result
