"""Spark's `rate` source, which counts."""

import datetime
import time
from collections.abc import Iterator
from typing import Any

from pyspark.sql.datasource import DataSource, SimpleDataSourceStreamReader


class Rate(DataSource):
    def schema(self) -> str:
        return "timestamp TIMESTAMP, value BIGINT"

    def simpleStreamReader(self, schema: Any) -> "_Reader":  # noqa: N802 - PySpark's name
        return _Reader(int(self.options.get("rowsPerSecond", 1)))


class _Reader(SimpleDataSourceStreamReader):
    def __init__(self, rate: int) -> None:
        self._rate = rate

    def initialOffset(self) -> dict[str, Any]:  # noqa: N802 - PySpark's name
        return {"time": time.time(), "rows": 0}

    def read(self, start: dict[str, Any]) -> tuple[Iterator[Any], dict[str, Any]]:
        seconds = int(time.time() - start["time"])
        end = {"time": start["time"] + seconds, "rows": start["rows"] + seconds * self._rate}
        return self.readBetweenOffsets(start, end), end

    def readBetweenOffsets(self, start: dict[str, Any], end: dict[str, Any]) -> Iterator[Any]:  # noqa: N802 - PySpark's name
        for value in range(start["rows"], end["rows"]):
            moment = start["time"] + (value - start["rows"]) / self._rate
            yield datetime.datetime.fromtimestamp(moment, datetime.UTC), value
