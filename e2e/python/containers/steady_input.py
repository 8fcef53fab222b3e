"""Numbered events that keep arriving, as files and as Flight pushes, and what the tables should make of them."""

import json
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import flight

from containers.composition import PATIENCE_SECONDS, Json

# Every service is on the way to gold, and transform appends too, where no key could hide a repeat.
PIPELINE = """
CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files(
  '/var/lib/alluvium/landing', format => 'json', settleTime => '0 seconds',
  schema => 'id BIGINT, account BIGINT, op STRING, region STRING, cents BIGINT');

CREATE STREAMING TABLE silver AS SELECT id, account, op, region, cents FROM STREAM(bronze);

CREATE STREAMING TABLE accounts;
APPLY CHANGES INTO accounts FROM STREAM(silver) KEYS (account) APPLY AS DELETE WHEN op = 'delete' SEQUENCE BY id;

CREATE MATERIALIZED VIEW gold REFRESH POLICY INCREMENTAL
AS SELECT region, count(*) AS accounts, sum(cents) AS cents, max(id) AS last_id FROM accounts GROUP BY region;

CREATE STREAMING TABLE pushed (id BIGINT);
"""
ROWS = 20
PAUSE_SECONDS = 0.5
PUSH_SECONDS = 5


class SteadyInput:
    def __init__(self, landing: Path, catalog_ports: list[int], token: str, seed: int) -> None:
        self.landing = landing
        self.catalog_ports = catalog_ports
        self.token = token
        self.chance = random.Random(seed)
        self.events: list[Json] = []
        # When each file landed. File n has the ids from n * ROWS on.
        self.landed: list[float] = []
        self.pushes = 0
        self.stopping = threading.Event()

    @contextmanager
    def flowing(self) -> Iterator[None]:
        def repeat(step: Callable[[], None]) -> None:
            while not self.stopping.wait(PAUSE_SECONDS):
                step()

        with ThreadPoolExecutor() as threads:
            loops = [threads.submit(repeat, step) for step in (self.land, self.push)]
            try:
                yield
            finally:
                self.stopping.set()
            for loop in loops:
                loop.result()

    def land(self) -> None:
        first = len(self.events)
        for number in range(first, first + ROWS):
            # A file's last event is no delete, so that gold shows how far it has come.
            deletes = number < first + ROWS - 1 and self.chance.random() < 0.1
            self.events.append(
                {
                    "id": number,
                    "account": self.chance.randrange(500),
                    "op": "delete" if deletes else "set",
                    "region": self.chance.choice(["north", "east", "south", "west"]),
                    "cents": self.chance.randrange(100_000),
                }
            )
        partial = self.landing / ".partial"
        partial.write_text("".join(json.dumps(event) + "\n" for event in self.events[first:]))
        partial.chmod(0o644)
        partial.rename(self.landing / f"{first:09}.json")
        self.landed.append(time.monotonic())

    def push(self) -> None:
        """Sends one batch, to each catalog in turn until it is acknowledged, as a producer should."""
        batch = pa.record_batch({"id": range(self.pushes * ROWS, (self.pushes + 1) * ROWS)})
        options = flight.FlightCallOptions(PUSH_SECONDS, headers=[(b"authorization", f"Bearer {self.token}".encode())])
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                with flight.connect(f"grpc://127.0.0.1:{self.catalog_ports[0]}") as client:
                    writer, answers = client.do_put(flight.FlightDescriptor.for_path("pushed"), batch.schema, options)
                    with writer:
                        writer.write_with_metadata(
                            batch, json.dumps({"producer": "p", "sequence": self.pushes}).encode()
                        )
                        writer.done_writing()
                        answer = answers.read()
                assert json.loads(answer.to_pybytes())["sequence"] == self.pushes
                self.pushes += 1
                return
            except (flight.FlightError, pa.ArrowException):
                if time.monotonic() > deadline:
                    raise
                self.catalog_ports.reverse()
                time.sleep(PAUSE_SECONDS)

    def accounts(self) -> list[Json]:
        latest = {event["account"]: event for event in self.events}
        return [event for _, event in sorted(latest.items()) if event["op"] != "delete"]

    def gold(self) -> list[Json]:
        regions = defaultdict(list)
        for account in self.accounts():
            regions[account["region"]].append(account)
        return [
            {
                "region": region,
                "accounts": len(accounts),
                "cents": sum(account["cents"] for account in accounts),
                "last_id": max(account["id"] for account in accounts),
            }
            for region, accounts in sorted(regions.items())
        ]
