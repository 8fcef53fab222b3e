"""PostgreSQL on loopback, with a table of orders. Its settings are the defaults, but for a log that can be decoded."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from harness import BenchmarkError, Running, call, progress
from tables import read

HOST = "127.0.0.1"
TABLE = """CREATE TABLE orders (
    id bigint NOT NULL, seq bigint, customer_id int, price numeric(12, 2), status text, email text, note text,
    weight float8, day date, changed_at timestamptz)"""
# Of the orders from the first number to the second.
ORDERS = """INSERT INTO orders SELECT n, n, h % 100000, h % 1000000 / 100.0,
        (ARRAY['placed', 'paid', 'shipped', 'delivered', 'returned'])[1 + h % 5],
        'user' || h % 100000 || '@example.com',
        left(md5(n::text), 16), h % 50000 / 1000.0, date '2024-01-01' + (h % 365)::int,
        timestamptz '2024-01-01Z' + h % 30000000 * interval '1.000001 second'
    FROM generate_series({}, {}) n, abs(hashint4(n)::bigint) h"""


@dataclass(frozen=True)
class Server:
    programs: Path
    port: int
    connection: psycopg.Connection[tuple[Any, ...]]

    @property
    def name(self) -> str:
        return f"PostgreSQL {self.connection.info.server_version // 10_000}"

    @property
    def mirror(self) -> str:
        options = f"host '{HOST}', port '{self.port}', user 'postgres'"
        return f"CREATE CONNECTION shop TYPE POSTGRESQL OPTIONS ({options}); CREATE MIRROR raw FROM CONNECTION shop;"

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []

    def client(self, program: str, *arguments: str) -> None:
        place = {"PGHOST": HOST, "PGPORT": str(self.port), "PGUSER": "postgres"}
        call(program, [self.programs / program, "--dbname=postgres", *arguments], Path("/"), place)

    def load(self, rows: int) -> None:
        progress(f"loading {rows:,} rows")
        for statement in (TABLE, ORDERS.format(1, rows), "ALTER TABLE orders ADD PRIMARY KEY (id)", "VACUUM ANALYZE"):
            self.sql(statement)
        self.sql("CHECKPOINT")

    def check(self, mirror: Path) -> None:
        sums = ["count(*)", "sum(id)", "sum(seq)", "sum(price)", "sum(length(email) + length(note))", "max(changed_at)"]
        ours = next(read(mirror, sums)).rows()
        if ours != (theirs := self.sql(f"SELECT {', '.join(sums)} FROM orders")):
            raise BenchmarkError(f"our table differs from the database's\n  ours: {ours}\n  theirs: {theirs}")


@contextmanager
def serving() -> Iterator[Server]:
    if not (initdb := shutil.which("initdb")):
        raise BenchmarkError("no PostgreSQL; put the folder that has `initdb` on the PATH")
    programs = Path(initdb).resolve().parent
    # PostgreSQL refuses to run as root.
    user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        os.chown(folder, user or -1, -1)
        create = [initdb, "--username=postgres", "--encoding=UTF8", "--locale=C", "data"]
        subprocess.run(create, cwd=folder, user=user, stdout=log, stderr=log, check=True)
        command = [f"{programs}/postgres", "-D", "data", "-h", HOST, f"-p{port}", "-k", "", "--wal_level=logical"]
        with subprocess.Popen(command, cwd=folder, user=user, stdout=log, stderr=log) as process:
            try:
                running = Running("PostgreSQL", process, Path(log.name))
                running.wait_until(lambda: "ready to accept" in running.log.read_text(), pause=0.1)
                with psycopg.connect(host=HOST, port=port, user="postgres", autocommit=True) as connection:
                    yield Server(programs, port, connection)
            finally:
                process.send_signal(signal.SIGQUIT)
