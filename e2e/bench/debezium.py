"""Has Debezium read a slot and throw its events away, and prints the seconds from the first event to the last.

usage: debezium.py PORT SLOT PUBLICATION EVENTS
"""

import os
import sys
import time
from collections.abc import Sized

from pydbzengine import DebeziumJsonEngine


class Counter:
    def __init__(self, events: int) -> None:
        self._left = events
        self._start: float | None = None

    def handleJsonBatch(self, records: Sized) -> None:  # noqa: N802
        self._start = self._start or time.perf_counter()
        self._left -= len(records)
        if self._left <= 0:
            print(time.perf_counter() - self._start, flush=True)
            os._exit(0)


def main(port: str, slot: str, publication: str, events: str) -> None:
    properties = {
        "name": "bench",
        "topic.prefix": "bench",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": "127.0.0.1",
        "database.port": port,
        "database.user": "postgres",
        "database.dbname": "postgres",
        "plugin.name": "pgoutput",
        "slot.name": slot,
        "publication.name": publication,
        "snapshot.mode": "no_data",
        "tombstones.on.delete": "false",
        "converter.schemas.enable": "false",
    }
    DebeziumJsonEngine(properties, Counter(int(events))).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
