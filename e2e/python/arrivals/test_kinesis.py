"""Reading a shard within its limits."""

import base64
import hashlib
import time
from collections import Counter
from dataclasses import dataclass, field

from arrivals.landing import AWS_OPTIONS, Landing
from arrivals.mocks import serving
from lakes import Row


@dataclass
class Shard:
    """Gives one record for each read. Like Kinesis, it throttles a sixth read within a second."""

    length: int
    # How many reads of its second record are throttled anyway, as if others were reading.
    crowded: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    reads: list[float] = field(default_factory=list)

    def answer(self, operation: str, request: Row) -> tuple[int, Row]:
        self.calls[operation] += 1
        if operation == "ListShards":
            keys, numbers = {"StartingHashKey": "0", "EndingHashKey": "9"}, {"StartingSequenceNumber": "0"}
            return 200, {"Shards": [{"ShardId": "shardId-0", "HashKeyRange": keys, "SequenceNumberRange": numbers}]}
        if operation == "GetShardIterator":
            return 200, {"ShardIterator": str(int(request.get("StartingSequenceNumber", -1)) + 1)}
        return self.read(int(request["ShardIterator"]))

    def read(self, at: int) -> tuple[int, Row]:
        now = time.monotonic()
        if sum(now - then < 1 for then in self.reads) >= 5 or (at == 1 and self.calls["throttled"] < self.crowded):
            self.calls["throttled"] += 1
            return 400, {"__type": "ProvisionedThroughputExceededException", "message": "Rate exceeded"}
        self.reads.append(now)
        record = {
            "SequenceNumber": str(at),
            "PartitionKey": "k",
            "Data": base64.b64encode(str(at).encode()).decode(),
            "ApproximateArrivalTimestamp": int(time.time()) - 600,
        }
        return 200, {
            "Records": [record] if at < self.length else [],
            "NextShardIterator": str(min(at + 1, self.length)),
            "MillisBehindLatest": 1000 if at + 1 < self.length else 0,
        }


def drain(lake: Landing, shard: Shard) -> list[int]:
    with serving(shard.answer) as address:
        lake.define(f"""
            CREATE STREAMING TABLE t AS SELECT int(string(data)) AS n FROM STREAM read_kinesis(
              streamName => 'events', initialPosition => 'trim_horizon', endpoint => '{address}', {AWS_OPTIONS})""")
        lake.run()
    return [row["n"] for row in lake.rows()]


def test_a_backlog_is_read_without_being_throttled(lake: Landing) -> None:
    shard = Shard(length=8)
    assert drain(lake, shard) == list(range(8))
    assert shard.calls == {"ListShards": 1, "GetShardIterator": 1, "GetRecords": 8}


def test_a_throttled_read_is_repeated_from_the_same_place(lake: Landing) -> None:
    shard = Shard(length=3, crowded=2)
    assert drain(lake, shard) == [0, 1, 2]
    assert shard.calls == {"ListShards": 1, "GetShardIterator": 1, "GetRecords": 5, "throttled": 2}


def aggregate(*parts: tuple[str, int]) -> bytes:
    """As the Kinesis Producer Library packs records, each of which is its data and its explicit hash key."""

    def tagged(number: int, content: bytes) -> bytes:
        return bytes([number << 3 | 2, len(content)]) + content

    body = tagged(1, b"k") + b"".join(tagged(2, str(key).encode()) for _, key in parts)
    for place, (data, _) in enumerate(parts):
        body += tagged(3, bytes([8, 0, 16, place]) + tagged(3, data.encode()))
    return b"\xf3\x89\x9a\xc2" + body + hashlib.md5(body).digest()


class SplitShard(Shard):
    """Has the hash keys up to 9. The library put the record `2` here by mistake, and sent it to its own shard later."""

    def answer(self, operation: str, request: Row) -> tuple[int, Row]:
        status, answer = super().answer(operation, request)
        for shard in answer.get("Shards", []):
            shard["ParentShardId"] = "shardId-expired"
        for record in answer.get("Records", []):
            record.update(PartitionKey="a", Data=base64.b64encode(aggregate(("1", 3), ("2", 10), ("3", 9))).decode())
        return status, answer


def test_an_aggregate_gives_only_the_records_that_belong_in_its_shard(lake: Landing) -> None:
    assert drain(lake, SplitShard(length=1)) == [1, 3]
