"""Sail as a peer in the merge. Unlike delta-rs it marks changed rows in deletion vectors, as we do."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

from deltalake import DeltaTable

import orders
from harness import BenchmarkError
from merging import Peer

CLAUSES = f"""
USING changes s ON t.id = s.id
WHEN MATCHED AND s.op = 'D' AND s.seq > t.seq THEN DELETE
WHEN MATCHED AND s.seq > t.seq THEN UPDATE SET {", ".join(f"{name} = s.{name}" for name in orders.COLUMNS)}
WHEN NOT MATCHED AND s.op <> 'D' THEN INSERT ({", ".join(orders.COLUMNS)})
VALUES ({", ".join(f"s.{name}" for name in orders.COLUMNS)})
"""


@contextmanager
def peer(python: Path) -> Iterator[Peer]:
    """`python` has the packages of requirements-sail.txt. Its process is warm, and stays for all the merges."""
    command = [python, Path(__file__).with_name("sail_merges.py")]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=os.environ | {"RUST_LOG": "error"}) as process:

        def answer() -> str:
            line = process.stdout.readline() if process.stdout else ""
            if not line:
                raise BenchmarkError("Sail ended with the error above; without --sail it is left out")
            return line.strip()

        def merge(table: Path, change_file: Path) -> None:
            statement = f"MERGE INTO delta.`{str(table).replace('`', '``')}` t {CLAUSES}"
            print(json.dumps([str(change_file), statement]), file=process.stdin, flush=True)
            answer()

        yield Peer(answer(), merge, prepare=_enable_deletion_vectors)


def _enable_deletion_vectors(table: Path) -> None:
    DeltaTable(table).alter.set_table_properties({"delta.enableDeletionVectors": "true"})
