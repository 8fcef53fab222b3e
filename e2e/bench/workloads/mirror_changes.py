"""Catching up on a PostgreSQL log, beside two readers that throw it away. Each has a slot of its own."""

import os
import random
import sys
from pathlib import Path

import postgres
from harness import Pipeline, Settings, call, package, progress, timed
from results import Race, Result

ROWS = 10_000_000
CHANGES = 1_000_000
DEBEZIUM = Path(postgres.__file__).with_name("debezium.py")


def _change(server: postgres.Server, draw: random.Random, last: int, changes: int) -> int:
    """Transactions of 80 updates and 10 deletes of random keys, and 10 inserts. Returns how many rows they changed."""
    progress(f"making {changes:,} changes")
    server.sql("SET synchronous_commit = off")
    events = 0
    for start in range(last, last + changes // 10, 10):
        updated, deleted = (", ".join(str(draw.randint(1, start)) for _ in range(count)) for count in (80, 10))
        statements = [
            f"UPDATE orders SET seq = {start}, price = price + 1, status = 'paid' WHERE id IN ({updated})",
            f"DELETE FROM orders WHERE id IN ({deleted})",
            postgres.ORDERS.format(start + 1, start + 10),
        ]
        with server.connection.transaction():
            events += sum(server.connection.execute(statement.encode()).rowcount for statement in statements)
    server.sql("CHECKPOINT")
    return events


def run(settings: Settings) -> Result:
    rows, changes, draw = settings.rows or ROWS, settings.changes or CHANGES, random.Random(1)
    ours, plain, debezium = [], [], []
    with postgres.serving() as server:
        server.load(rows)
        server.sql("ALTER TABLE orders SET (autovacuum_enabled = false)")
        pipeline = Pipeline(settings, server.mirror)
        pipeline.run()
        [(publication,)] = server.sql("SELECT pubname FROM pg_publication")
        for repeat in range(settings.repeats):
            slots = [f"plain{repeat}", f"debezium{repeat}"]
            for slot in slots:
                server.sql(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")
            events = _change(server, draw, rows + repeat * changes // 10, changes)
            [(end,)] = server.sql("SELECT pg_current_wal_lsn()")
            # It ends only at a transaction that follows its last.
            server.sql("UPDATE orders SET seq = 0 WHERE id = (SELECT max(id) FROM orders)")
            server.sql("CHECKPOINT")
            flags = ["--start", f"--slot={slots[0]}", f"--endpos={end}", f"--file={os.devnull}", "--fsync-interval=0"]
            plain.append(
                timed(
                    server.client, "pg_recvlogical", *flags, "-oproto_version=1", f"-opublication_names={publication}"
                )
            )
            ours.append(timed(pipeline.run))
            command: list[str | Path] = [sys.executable, DEBEZIUM, str(server.port), slots[1], publication, str(events)]
            debezium.append(float(call("Debezium", command, settings.folder, dict(os.environ)).split()[-1]))
        server.check(pipeline.table("raw/orders"))
        what, notes = f"{changes:,} changes to {rows:,} rows", "from its first event on, and without schemas"
        return Result(
            [
                Race(what, ours, f"pg_recvlogical, {server.name}", plain, 0.8),
                Race(what, ours, f"Debezium, {package('pydbzengine')}", debezium, 2, notes),
            ]
        )
