"""Rows that are pushed to a streaming table with Flight's DoPut."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import flight

from cluster.deployment import Deployment
from cluster.pipelines import Pipeline
from cluster.pushing import Push, ids
from cluster.store import DATA_FILE, LOG_ENTRY, Store
from cluster.waiting import eventually, throughout

TABLE = "CREATE STREAMING TABLE t (id BIGINT);"


@pytest.fixture(scope="module")
def served(tmp_path_factory: pytest.TempPathFactory, shared_store: Store) -> Iterator[Deployment]:
    """With a second replica of ingest."""
    with Deployment(tmp_path_factory.mktemp("push")) as deployment:
        deployment.use(shared_store)
        deployment.serve()
        deployment.worker("ingest")
        eventually("both replicas report", lambda: len(deployment.api.call("DescribeCluster")["workers"]) == 4)
        yield deployment


def target(deployment: Deployment, name: str, sql: str = TABLE) -> str:
    Pipeline(deployment, name, sql).deploy()
    return f"{name}.t"


def stored(deployment: Deployment, table: str) -> list[object]:
    return deployment.column(f"SELECT id FROM {table} ORDER BY id")


def test_an_acknowledgement_names_the_version_that_has_the_rows(served: Deployment) -> None:
    table = target(served, "plain")
    push = Push(served.flight(), table)
    first, second = push.exchange(ids([1, 2])), push.once(ids([1, 2]))
    assert first == {"sequence": None, "rows": 2, "version": first["version"], "duplicate": False}
    assert stored(served, f"{table} VERSION AS OF {first['version']}") == [1, 2]
    assert stored(served, f"{table} VERSION AS OF {second['version']}") == [1, 1, 2, 2]


def test_a_retry_writes_nothing_and_a_gap_is_refused(served: Deployment) -> None:
    table, client = target(served, "retried"), served.flight()
    for sequence in (41, 42):
        assert not Push(client, table, "a").once(ids([sequence]), sequence)["duplicate"]
    version = served.version(table)
    for sequence in (42, 41):
        again = Push(client, table, "a").once(ids([sequence]), sequence)
        assert (again["sequence"], again["duplicate"]) == (sequence, True)
    with pytest.raises(pa.ArrowException, match=r"precondition failed.*44 after 42"):
        Push(client, table, "a").once(ids([44]), 44)
    assert served.version(table) == version

    push = Push(client, table, "a")
    for sequence in (42, 43, 43, 44):
        push.send(ids([sequence]), sequence)
    assert [push.acknowledgement()["duplicate"] for _ in range(4)] == [True, False, True, False]
    push.writer.close()
    Push(client, table, "b").once(ids([0]), 0)
    assert stored(served, table) == [0, 41, 42, 43, 44]


def test_a_number_that_comes_again_with_other_rows_is_an_error(served: Deployment) -> None:
    table = target(served, "reused")
    one, other = (served.flight(server.addresses["ingest"]) for server in served.servers[:2])
    for sequence in (1, 2):
        Push(one, table, "a").once(ids([sequence]), sequence)
    for client in (one, other):
        for sequence, rows in [(2, [7]), (2, [2, 2]), (2, []), (1, [7])]:
            with pytest.raises(pa.ArrowException, match=r"precondition failed|invalid argument"):
                Push(client, table, "a").once(ids(rows), sequence)
        assert Push(client, table, "a").once(ids([2]), 2)["duplicate"]

    # Here the first use of the number may not be committed yet.
    push = Push(one, table, "a")
    push.send(ids([3]), 3)
    push.send(ids([8]), 3)
    assert not push.acknowledgement()["duplicate"]
    with pytest.raises(pa.ArrowException, match=r"precondition failed|invalid argument"):
        push.acknowledgement()
    assert stored(served, table) == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "kind", "fits", "does_not"),
    [
        ("fraction", "INT", 2.0, 1.5),
        ("large", "INT", 2, 2**31),
        ("decimal", "INT", Decimal("2.0"), Decimal("1.5")),
        ("scale", "DECIMAL(5, 1)", Decimal("1.50"), Decimal("1.55")),
    ],
)
def test_a_value_is_never_cut_to_fit(served: Deployment, name: str, kind: str, fits: object, does_not: object) -> None:
    table = target(served, f"cut_{name}", f"CREATE STREAMING TABLE t (id {kind})")

    def push(*values: object) -> None:
        batch = pa.record_batch({"id": list(values)})
        Push(served.flight(), table, schema=batch.schema).once(batch)

    with pytest.raises(pa.ArrowException, match="`id`"):
        push(fits, does_not)
    push(fits, None)
    assert stored(served, table) == [None, fits]


def test_an_empty_batch_uses_up_its_sequence(served: Deployment) -> None:
    table = target(served, "hollow")
    push = Push(served.flight(), table, "a")
    assert [push.exchange(ids(range(size)), sequence)["rows"] for sequence, size in enumerate([1, 0, 2])] == [1, 0, 2]
    push.writer.close()
    assert stored(served, table) == [0, 0, 1]


def test_columns_go_by_name_and_expectations_apply(served: Deployment) -> None:
    sql = """CREATE STREAMING TABLE t (id BIGINT, kind STRING, note STRING DEFAULT 'none',
               CONSTRAINT positive EXPECT (id > 0) ON VIOLATION DROP ROW,
               CONSTRAINT known EXPECT (kind != '?') ON VIOLATION QUARANTINE,
               CONSTRAINT small EXPECT (id < 100) ON VIOLATION FAIL UPDATE)"""
    table = target(served, "judged", sql)

    def push(numbers: list[int], kinds: list[str], sequence: int) -> None:
        batch = pa.record_batch({"KIND": pa.array(kinds).dictionary_encode(), "id": pa.array(numbers, pa.int32())})
        Push(served.flight(), table, "a", batch.schema).once(batch, sequence)

    push([1, -2, 3], ["x", "y", "?"], 1)
    with pytest.raises(pa.ArrowException, match="small"):
        push([4, 100], ["x", "x"], 2)
    push([5], ["z"], 2)
    assert served.sql(f"SELECT * FROM {table} ORDER BY id") == [
        {"id": 1, "kind": "x", "note": "none"},
        {"id": 5, "kind": "z", "note": "none"},
    ]
    assert served.sql(f"SELECT id, _violations FROM {table}_quarantine") == [{"id": 3, "_violations": ["known"]}]
    failures = "SELECT name, sum(failed_records) AS n FROM system.expectations WHERE dataset = ? GROUP BY 1"
    assert {row["name"]: row["n"] for row in served.sql(failures, table)} == {"positive": 1, "known": 1, "small": 0}


def test_a_bad_batch_spoils_no_other_producers(served: Deployment, shared_store: Store) -> None:
    sql = "CREATE STREAMING TABLE t (id BIGINT, CONSTRAINT small EXPECT (id < 100) ON VIOLATION FAIL UPDATE)"
    table, client = target(served, "mixed", sql), served.flight(served.servers[1].address)
    first, bad, good = (Push(client, table, name) for name in ("first", "bad", "good"))
    with shared_store.holding(f"mixed/t{LOG_ENTRY}") as commit:
        first.send(ids([1]), 0)
        commit.first_caller()
        bad.send(ids([100]), 0)
        good.send(ids([2]), 0)
        throughout(0.5, "the first commit waits", lambda: served.size(table) is None)
    with pytest.raises(pa.ArrowException, match="small"):
        bad.acknowledgement()
    for push in (first, good):
        assert push.acknowledgement()["rows"] == 1
        push.writer.close()
    assert stored(served, table) == [1, 2]


def test_what_cannot_be_pushed_is_refused_by_name(served: Deployment) -> None:
    table = target(served, "picky", TABLE + "CREATE MATERIALIZED VIEW v AS SELECT * FROM t")
    client = served.flight()
    for name in ("picky.absent", "picky.v"):
        with pytest.raises(pa.ArrowException, match=name):
            Push(client, name).once(ids([1]))
    for column, values in {"id": [[1]], "surprise": [1]}.items():
        batch = pa.record_batch({column: values})
        with pytest.raises(pa.ArrowException, match=f"`{column}`"):
            Push(client, table, schema=batch.schema).once(batch)
    for metadata in (b"{", b'{"producer": "a"}', b'{"sequence": 1}', b'{"producer": "a", "sequence": "one"}'):
        push = Push(client, table)
        push.writer.write_with_metadata(ids([1]), metadata)
        with pytest.raises(pa.ArrowInvalid, match="app_metadata"):
            push.acknowledgement()
    assert not served.size(table)


def test_pushes_reach_views_and_a_full_refresh_must_be_told_to_lose_them(served: Deployment) -> None:
    pipeline = Pipeline(served, "fed", TABLE + "CREATE MATERIALIZED VIEW total AS SELECT sum(id) AS id FROM t")
    pipeline.deploy("--continuous")
    for number, total in [(1, 1), (2, 3)]:
        Push(served.flight(), "fed.t").once(ids([number]))
        eventually("the view follows", lambda n=total: served.size("fed.total") and stored(served, "fed.total") == [n])
    served.client("stop", "fed")

    assert "--allow-data-loss" in pipeline.update("--full-refresh", "fed.t", status=1)
    assert stored(served, "fed.t") == [1, 2]
    pipeline.update("--full-refresh", "fed.t", "--allow-data-loss")
    assert stored(served, "fed.t") == []


def test_the_acknowledgement_waits_for_the_commit_and_small_pushes_share_one(
    served: Deployment, shared_store: Store
) -> None:
    table = target(served, "grouped")
    push = Push(served.flight(), table, "a")
    with ThreadPoolExecutor(1) as reader:
        with shared_store.holding(f"grouped/t{LOG_ENTRY}") as commit:
            push.send(ids([0]), 0)
            first = reader.submit(push.acknowledgement)
            commit.first_caller()
            for number in range(1, 200):
                push.send(ids([number]), number)
            throughout(1, "nothing is acknowledged", lambda: not first.done())
        answers = [first.result(), *(push.acknowledgement() for _ in range(1, 200))]
    push.writer.close()
    assert [answer["sequence"] for answer in answers] == stored(served, table) == list(range(200))
    assert len({answer["version"] for answer in answers}) <= 20


def test_two_replicas_that_get_the_same_batches_write_them_once(served: Deployment) -> None:
    table = target(served, "raced")

    def produce(address: str, producer: int) -> list[int]:
        push = Push(served.flight(address), table, str(producer))
        with push.writer:
            answers = [push.exchange(ids([producer * 10 + sequence]), sequence) for sequence in range(10)]
        return [producer * 10 + answer["sequence"] for answer in answers if not answer["duplicate"]]

    addresses = [server.addresses["ingest"] for server in served.servers]
    with ThreadPoolExecutor(4) as threads:
        written = [threads.submit(produce, address, producer) for address in addresses for producer in range(2)]
    assert sorted(number for one in written for number in one.result()) == stored(served, table) == list(range(20))


@pytest.mark.parametrize(
    ("victim", "moment"), [("ingest", DATA_FILE), ("ingest", LOG_ENTRY), ("catalog", LOG_ENTRY)], ids=str
)
def test_a_kill_loses_and_repeats_nothing(deployment: Deployment, store: Store, victim: str, moment: str) -> None:
    """The write that is under way at the kill still lands, so the producer cannot know whether its batch is in."""
    catalog = deployment.serve("catalog", "transform", "merge", "--lease-seconds", 3)
    ingest = deployment.worker("ingest")
    deployment.wait_for_workers()
    table, acknowledged = target(deployment, "killed"), []

    def produce(last: int) -> bool:
        try:
            push = Push(deployment.flight(catalog.address), table, "a")
            with push.writer:
                for sequence in range(len(acknowledged), last):
                    acknowledged.append(push.exchange(ids([sequence]), sequence)["sequence"])
        except flight.FlightUnavailableError:
            return False
        return True

    assert produce(3)
    with ThreadPoolExecutor(1) as producer:
        with store.holding("killed/t" + moment) as write:
            finished = producer.submit(eventually, "all is acknowledged", lambda: produce(6))
            write.first_caller()
            (ingest if victim == "ingest" else catalog).kill()
        if victim == "catalog":
            deployment.serve("catalog", port=catalog.port)
            deployment.worker("transform", "merge")
        else:
            deployment.worker("ingest")
        finished.result()
    deployment.wait_for_workers()
    assert acknowledged == stored(deployment, table) == list(range(6))


def test_a_draining_replica_acknowledges_what_it_has_taken(deployment: Deployment, store: Store) -> None:
    deployment.serve("catalog", "transform", "merge")
    ingest = deployment.worker("ingest", "--drain-seconds", 600)
    deployment.wait_for_workers()
    push = Push(deployment.flight(), target(deployment, "drained"), "a")
    with store.holding(DATA_FILE) as write:
        push.send(ids([1]), 1)
        write.first_caller()
        ingest.send(signal.SIGTERM)
        eventually("it drains", lambda: not ingest.is_ready())
    assert push.acknowledgement()["rows"] == 1
    push.writer.close()
    assert ingest.wait() == 0
    assert stored(deployment, "drained.t") == [1]


def test_a_slow_lake_holds_the_producer_back(deployment: Deployment, store: Store) -> None:
    deployment.serve("--memory", "64MB")
    table = target(deployment, "pressed", "CREATE STREAMING TABLE t (id BIGINT, filler BINARY)")
    megabyte, sent, total = pa.array([os.urandom(16) * 1024] * 64), [], 96
    push = Push(deployment.flight(), table, "a", pa.schema([("id", pa.int64()), ("filler", pa.binary())]))

    def produce() -> None:
        for sequence in range(total):
            push.send(pa.record_batch({"id": [sequence] * 64, "filler": megabyte}), sequence)
            sent.append(sequence)

    producer = threading.Thread(target=produce)
    with store.holding(LOG_ENTRY) as commit:
        producer.start()
        commit.first_caller()
        throughout(3, "less than --memory has been taken", lambda: len(sent) < 64)
    assert [push.acknowledgement()["sequence"] for _ in range(total)] == list(range(total))
    producer.join()
    push.writer.close()
    assert deployment.sql(f"SELECT count(*) n, count(DISTINCT id) ids FROM {table}") == [
        {"n": 64 * total, "ids": total}
    ]
