"""Two replicas of each worker share tasks, large batches and large queries. The store shows who did the work."""

import json
import random
from collections.abc import Iterator

import pytest

from cluster.deployment import WORKERS, Deployment
from cluster.pipelines import BRONZE, Pipeline
from cluster.store import DATA_FILE, Store
from cluster.waiting import eventually
from lakes import Row

SHARED = "shared among 2 replicas"
EVENTS = """
    CREATE STREAMING TABLE events (
      CONSTRAINT known EXPECT (op != '?') ON VIOLATION QUARANTINE,
      CONSTRAINT small EXPECT (v < 900)
    ) AS SELECT * FROM STREAM read_files('landing', format => 'json');
    CREATE STREAMING TABLE latest;
    APPLY CHANGES INTO latest FROM STREAM(events) KEYS (k) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq;
    CREATE STREAMING TABLE history;
    APPLY CHANGES INTO history FROM STREAM(events) KEYS (k) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq
    STORED AS SCD TYPE 2;
"""


@pytest.fixture(scope="module")
def replicated(tmp_path_factory: pytest.TempPathFactory, shared_store: Store) -> Iterator[Deployment]:
    with Deployment(tmp_path_factory.mktemp("replicas")) as deployment:
        deployment.use(shared_store)
        deployment.flags += ["--split-bytes", "8KB"]
        deployment.serve("catalog")
        for _ in range(2):
            deployment.worker(*WORKERS)
        deployment.wait_for_workers(replicas=2)
        yield deployment


def replicas(deployment: Deployment) -> set[str]:
    return {server.name for server in deployment.servers[1:]}


def as_text(deployment: Deployment, query: str, *where: object) -> list[Row]:
    printed = deployment.command("sql", "--format", "json", query, *where).stdout
    return [json.loads(line) for line in printed.splitlines()]


def test_tasks_spread_over_the_replicas(replicated: Deployment) -> None:
    tables = "".join(BRONZE.replace("bronze", f"bronze{number}") for number in range(6))
    views = "".join(f"CREATE LIVE TABLE n{number} AS SELECT count(*) n FROM bronze{number};" for number in range(6))
    pipeline = Pipeline(replicated, "spread", tables + views).deploy()
    before = {worker["address"]: worker["tasks"] for worker in replicated.api.call("DescribeCluster")["workers"]}
    pipeline.feed()
    pipeline.update()

    workers = replicated.api.call("DescribeCluster")["workers"]
    busy = [worker["service"] for worker in workers if worker["tasks"] != before[worker["address"]]]
    assert (busy.count("ingest"), busy.count("transform")) == (2, 2)
    assert replicated.column(" UNION ALL ".join(f"SELECT n FROM spread.n{number}" for number in range(6))) == [10] * 6
    assert SHARED not in replicated.column("SELECT reason FROM system.batches WHERE pipeline = 'spread'")


def test_a_shared_batch_is_one_commit_and_equals_the_unshared_one(replicated: Deployment, shared_store: Store) -> None:
    pipeline, dice = Pipeline(replicated, "split", EVENTS).deploy(), random.Random(8)
    alone = ["--storage", replicated.folder / "alone"]
    for drop in range(2):
        # Sequences tie across files, so the order of arrival matters. One file alone has the column `extra`.
        for file in range(6):
            extra = {f"extra{drop}": file} if file == 4 else {}
            pipeline.land(
                {"k": dice.randrange(3000), "seq": dice.randrange(4), "op": dice.choice("UUUUUUD?")}
                | {"v": dice.randrange(1000), "note": dice.randbytes(8).hex()}
                | extra
                for _ in range(700)
            )
        since = len(shared_store.requests)
        pipeline.update()
        replicated.command("run", pipeline.folder, *alone)

        update = pipeline.progress()["update_id"]
        for table in ("events", "latest", "history"):
            batches = "SELECT reason FROM system.batches WHERE update_id = ? AND dataset = ?"
            [reason] = replicated.column(batches, update, f"split.{table}")
            assert SHARED in (reason or ""), (drop, table)
            assert shared_store.callers("PUT", f"split/{table}{DATA_FILE}", since) == replicas(replicated)
            history = replicated.sql(f"DESCRIBE HISTORY split.{table}")
            assert len([commit for commit in history if commit["operation"] != "OPTIMIZE"]) == drop + 1

    ordered = "SELECT * FROM split.{} ORDER BY k, seq, note"
    queries = [
        *(ordered.format(table) for table in ("events", "events_quarantine", "latest", "history")),
        "SELECT name, sum(failed_records) FROM system.expectations WHERE pipeline = 'split' GROUP BY 1 ORDER BY 1",
        "SELECT dataset, sum(input_rows) FROM system.batches WHERE pipeline = 'split' GROUP BY 1 ORDER BY 1",
        "SELECT path, state, batch FROM system.files WHERE dataset = 'split.events' ORDER BY 1",
    ]
    expected = as_text(replicated, ";".join(queries), *alone)
    assert len(expected) > 6 * 700 * 2
    assert as_text(replicated, ";".join(queries), "--server", replicated.address) == expected


def test_a_share_that_fails_commits_nothing(replicated: Deployment) -> None:
    rule = "bronze (CONSTRAINT small EXPECT (id != 3999) ON VIOLATION FAIL UPDATE)"
    pipeline = Pipeline(replicated, "spoilt", BRONZE.replace("bronze", rule)).deploy()
    for _ in range(4):
        pipeline.feed(1000)
    assert "small" in pipeline.update(status=1)
    assert not replicated.size("spoilt.bronze")
    pipeline.define(BRONZE)
    pipeline.deploy().update()
    pipeline.check_bronze()


@pytest.fixture(scope="module")
def sales(replicated: Deployment) -> None:
    """A table of several files, each with a deletion vector. Another process writes it, so no replica has it cached."""
    rows = """SELECT id, id % 37 AS shop, CAST(id % 1000 / 8 AS DECIMAL(9, 3)) AS price, md5(string(id)) AS note,
              timestamp_seconds(id * 1000) AS sold, if(id % 11 = 0, NULL, id % 5) AS kind FROM range({}, {})"""
    statements = [
        f"CREATE TABLE sales TBLPROPERTIES (delta.enableDeletionVectors = true) AS {rows.format(0, 2000)}",
        *(f"INSERT INTO sales {rows.format(start, start + 2000)}" for start in range(2000, 8000, 2000)),
        "DELETE FROM sales WHERE id % 13 = 0",
        "UPDATE sales SET price = -price WHERE id % 17 = 0",
        "CREATE TABLE shops AS SELECT id AS shop, concat('region ', id % 4) AS region FROM range(30)",
    ]
    replicated.command("sql", ";".join(statements), "--storage", replicated.storage)


@pytest.mark.usefixtures("sales")
def test_each_replica_applies_deletion_vectors(replicated: Deployment, shared_store: Store) -> None:
    query = "SELECT shop, count(*) AS n, sum(id) AS ids FROM sales GROUP BY shop ORDER BY shop"
    assert "Stage" in str(replicated.sql(f"EXPLAIN {query}"))
    assert "Stage" not in str(replicated.sql("EXPLAIN SELECT count(shop) FROM shops"))
    log = b"".join(content for key, (content, _) in shared_store.objects.items() if "sales/_delta_log" in key)
    assert b'"deletionVector"' in log

    since = len(shared_store.requests)
    live = [[number for number in range(shop, 8000, 37) if number % 13] for shop in range(37)]
    assert replicated.sql(query) == [{"shop": shop, "n": len(ids), "ids": sum(ids)} for shop, ids in enumerate(live)]
    assert shared_store.callers("GET", "sales" + DATA_FILE, since) == replicas(replicated)


@pytest.mark.usefixtures("sales")
@pytest.mark.parametrize(
    "query",
    [
        "SELECT kind, sum(price), avg(price), min(note), count(DISTINCT shop) FROM sales GROUP BY kind ORDER BY kind",
        "SELECT region, count(*), sum(price) FROM sales LEFT JOIN shops USING (shop) GROUP BY 1 ORDER BY 1",
        "SELECT k, count(*) FROM sales LEFT JOIN (SELECT shop, 1 k FROM shops) USING (shop) GROUP BY 1 ORDER BY 1",
        "SELECT count(*), sum(a.price - b.price) FROM sales a JOIN sales b ON a.id = b.id + 1",
        "SELECT id, note FROM sales WHERE price < 0 ORDER BY note DESC LIMIT 20",
        "SELECT id FROM sales QUALIFY row_number() OVER (PARTITION BY shop ORDER BY note) = 1 ORDER BY id",
        "SELECT date_format(sold, 'yyyy-MM'), sum(id DIV 7), max(substr(note, 3)) FROM sales GROUP BY 1 ORDER BY 1",
        "SELECT shop, median(id), sort_array(collect_set(kind)) FROM sales GROUP BY shop ORDER BY shop",
        "SELECT count(*), sum(price) FROM sales VERSION AS OF 4 WHERE shop NOT IN (SELECT shop FROM shops)",
    ],
)
def test_a_distributed_query_gives_the_answer_of_one_node(replicated: Deployment, query: str) -> None:
    assert "Stage" in str(replicated.sql(f"EXPLAIN {query}"))
    expected = as_text(replicated, query, "--storage", replicated.storage)
    assert expected
    assert as_text(replicated, query, "--server", replicated.address) == expected


@pytest.mark.usefixtures("sales")
def test_a_first_build_is_shared_and_can_be_refreshed(replicated: Deployment) -> None:
    queries = {
        "totals": "SELECT region, count(DISTINCT note) n, sum(price) s, round(stddev(id)) d"
        " FROM sales JOIN shops USING (shop) GROUP BY region",
        "running": "SELECT id, sum(price) OVER (PARTITION BY shop ORDER BY id) s FROM sales",
        "above": "SELECT id FROM sales WHERE price > (SELECT avg(price) FROM sales)",
    }
    views = "".join(f"CREATE MATERIALIZED VIEW {name} AS {query};" for name, query in queries.items())
    pipeline = Pipeline(replicated, "built")
    (pipeline.folder / "pipeline.sql").write_text(views)
    pipeline.deploy()
    pipeline.update()
    replicated.sql("DELETE FROM sales WHERE id = 7000")
    pipeline.update()
    for name, query in queries.items():
        batches = "SELECT reason FROM system.batches WHERE dataset = ? ORDER BY batch"
        first, second = replicated.column(batches, name)
        assert "shared among" in first and "lost 1 rows" in second
        assert replicated.sql(f"SELECT * FROM {name} ORDER BY 1") == replicated.sql(f"{query} ORDER BY 1")


def test_batches_go_on_while_their_table_is_purged(deployment: Deployment, shared_store: Store) -> None:
    deployment.use(shared_store)
    deployment.serve("catalog", "ingest", "transform")
    merge = deployment.worker("merge")
    deployment.wait_for_workers()
    rows = "SELECT id, sha2(string(id), 512) AS v, {} AS seq FROM range({}, {})"
    deployment.sql(f"CREATE TABLE purged.changes AS {rows.format(0, 0, 50_000)}")
    sql = "CREATE STREAMING TABLE t; APPLY CHANGES INTO t FROM STREAM(changes) KEYS (id) SEQUENCE BY seq"
    pipeline = Pipeline(deployment, "purged", sql).deploy()
    pipeline.update()

    def total() -> object:
        return deployment.column("SELECT sum(seq) FROM purged.t")[0]

    def is_a_copy(content: bytes) -> bool:
        return b"__alluvium_ordinal" in content

    with shared_store.holding(f"purged/t{DATA_FILE}", merge.name, is_a_copy) as hold:
        pipeline.deploy("--continuous")
        deployment.sql(f"INSERT INTO purged.changes {rows.format(1, 0, 10_000)}")
        hold.first_caller()
        deployment.sql(f"INSERT INTO purged.changes {rows.format(2, 9_000, 12_000)}")
        eventually("a batch is committed beside the purge", lambda: total() == 9_000 + 2 * 3_000)
    eventually("the purge is committed", lambda: "OPTIMIZE" in str(deployment.sql("DESCRIBE HISTORY purged.t")))
    assert (deployment.size("purged.t"), total()) == (50_000, 15_000)
    assert (
        len({key for key, (content, _) in shared_store.objects.items() if "purged/" in key and is_a_copy(content)}) == 1
    )


def test_queries_and_batches_go_on_when_a_replica_is_lost(deployment: Deployment) -> None:
    deployment.flags += ["--split-bytes", "1KB", "--lease-seconds", 3]
    deployment.serve()
    lost = deployment.worker(*WORKERS)
    deployment.wait_for_workers(replicas=2)
    pipeline = Pipeline(deployment, "halved").deploy()
    for _ in range(4):
        pipeline.feed(1000)
    pipeline.update()

    for _ in range(4):
        pipeline.feed(1000)
    lost.kill()
    for _ in range(2):
        assert deployment.column("SELECT count(DISTINCT id) FROM halved.bronze") == [4000]
    pipeline.update()
    pipeline.check()
