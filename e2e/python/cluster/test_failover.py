"""Catalogs that share a PostgreSQL database, and what a catalog refuses to start on."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cluster import rpc
from cluster.deployment import WORKERS, Deployment
from cluster.pipelines import BRONZE, Pipeline
from cluster.postgres import PASSWORD, Postgres
from cluster.servers import Server, http
from cluster.store import LOG_ENTRY, Store
from cluster.waiting import eventually, throughout

SHORT_LEASE = 4
# Longer than a test waits, so that whatever happens has not waited for the lease.
ENDLESS_LEASE = 600


@pytest.fixture
def database(postgres: Postgres) -> str:
    return postgres.new_database()


def leads(catalog: Server) -> bool:
    return catalog.metric("alluvium_leader") == 1


def start_pair(deployment: Deployment, url: str, lease: int) -> tuple[Server, Server]:
    """A leader and a standby, with workers. Users call the standby, which keeps the lead once it has it."""
    leader = deployment.serve("catalog", "--database", url, "--lease-seconds", lease)
    eventually("the first catalog leads", lambda: leads(leader))
    standby = deployment.serve("catalog", "--database", url, "--lease-seconds", ENDLESS_LEASE)
    deployment.worker(*WORKERS)
    eventually("the standby is ready", lambda: standby.readiness() == 200)
    return leader, standby


def test_a_standby_relays_and_takes_over_from_a_killed_leader_before_its_lease_ends(
    deployment: Deployment, postgres: Postgres, database: str
) -> None:
    leader, standby = start_pair(deployment, postgres.url(database), ENDLESS_LEASE)
    pipeline = Pipeline(deployment, "steady")
    Pipeline(deployment, "yearly", BRONZE).deploy()
    deployment.client("schedule", "yearly", "0 0 29 2 *", "--time-zone", "Europe/Paris")
    with pipeline.steady_input():
        pipeline.deploy("--continuous").catch_up()
        assert (deployment.api.call("DescribeCluster")["leader"], leads(standby)) == (leader.address, False)
        assert http(standby.address).post("/api/v1/ListPipelines", json={}).json()["pipelines"][0]["name"] == "steady"
        before = deployment.api.call("ListPipelines")["pipelines"][1], pipeline.events()
        leader.kill()
        eventually("the standby leads", lambda: leads(standby))
        deployment.wait_for_workers()
        pipeline.catch_up()
    pipeline.check()

    assert deployment.api.call("ListPipelines")["pipelines"][1] == before[0]
    assert pipeline.events()[: len(before[1])] == before[1]
    assert "steady" in deployment.command("status", "--server", f"{leader.address},{standby.address}").stdout
    assert PASSWORD not in leader.log + standby.log


def test_a_leader_that_wakes_after_its_lease_commits_nothing(
    deployment: Deployment, store: Store, postgres: Postgres, database: str
) -> None:
    old, new = start_pair(deployment, postgres.url(database), SHORT_LEASE)
    pipeline = Pipeline(deployment, "fenced")
    pipeline.feed()
    pipeline.deploy("--continuous").check()

    # It is paused at the worst moment: its commit is on the way, and reaches the store only after the takeover.
    with store.holding("bronze" + LOG_ENTRY, old.name) as commit:
        pipeline.feed()
        commit.first_caller()
        old.send(signal.SIGSTOP)
        eventually("the standby leads", lambda: leads(new))
        deployment.wait_for_workers()
        pipeline.check()
        since_takeover = len(store.requests)
    with pipeline.steady_input():
        old.send(signal.SIGCONT)
        eventually("the old leader stands by", lambda: not leads(old) and old.readiness() == 200)
        eventually("it relays", lambda: rpc.Client(old.address).status("DescribeCluster") == "OK")
        rpc.Client(old.address).call("Query", sql="CREATE TABLE through_the_old AS SELECT 1 AS a")
    pipeline.check()

    assert store.callers("PUT", LOG_ENTRY, since_takeover) == {new.name}
    assert rpc.Client(old.address).call("DescribeCluster")["leader"] == new.address
    assert pipeline.progress()["state"] == "STATE_RUNNING"


def test_a_leader_that_is_asked_to_stop_hands_over_at_once(
    deployment: Deployment, postgres: Postgres, database: str
) -> None:
    leader, standby = start_pair(deployment, postgres.url(database), ENDLESS_LEASE)
    pipeline = Pipeline(deployment, "handed")
    with pipeline.steady_input():
        pipeline.deploy("--continuous").catch_up()
        leader.send(signal.SIGTERM)
        assert leader.wait() == 0
        eventually("the standby leads", lambda: leads(standby))
        deployment.wait_for_workers()
    pipeline.check()


def test_a_leader_without_its_database_stops_committing_and_comes_back(
    deployment: Deployment, store: Store, postgres: Postgres, database: str
) -> None:
    catalog = deployment.serve("catalog", "--database", postgres.url(database), "--lease-seconds", SHORT_LEASE)
    deployment.worker(*WORKERS)
    pipeline = Pipeline(deployment, "cut_off")
    pipeline.feed()
    pipeline.deploy("--continuous").check()
    with postgres.outage(database):
        eventually("the catalog gives up", lambda: not leads(catalog) and catalog.readiness() == 503)
        assert http(catalog.address).get("/healthz").status_code == 200
        since = len(store.requests)
        pipeline.feed()
        throughout(2, "nothing is committed", lambda: not store.callers("PUT", LOG_ENTRY, since))
    eventually("it leads again", lambda: leads(catalog))
    deployment.wait_for_workers()
    pipeline.check()
    assert PASSWORD not in catalog.log


def test_catalogs_that_start_together_on_an_empty_database_choose_one_leader(
    deployment: Deployment, postgres: Postgres, database: str
) -> None:
    catalogs = [deployment.serve("catalog", "--database", postgres.url(database)) for _ in range(3)]
    eventually("all are ready", lambda: all(catalog.readiness() == 200 for catalog in catalogs))
    with ThreadPoolExecutor() as threads:
        named = set(threads.map(lambda one: rpc.Client(one.address).call("DescribeCluster")["leader"], catalogs))
    assert [catalog.address for catalog in catalogs if leads(catalog)] == list(named)


def test_a_newer_postgresql_schema_is_refused(deployment: Deployment, postgres: Postgres, database: str) -> None:
    first = deployment.serve("catalog", "--database", postgres.url(database))
    eventually("the catalog leads", lambda: leads(first))
    first.kill()
    postgres.sql("UPDATE alluvium_schema SET version = 9999", database)
    second = deployment.serve("catalog", "--database", postgres.url(database))
    assert second.wait() == 1
    assert "newer" in second.log
    assert PASSWORD not in second.log


def test_a_newer_sqlite_schema_is_refused(deployment: Deployment) -> None:
    first = deployment.serve("catalog")
    eventually("the catalog leads", lambda: leads(first))
    first.kill()
    with closing(sqlite3.connect(f"{deployment.storage}/_catalog/catalog.db")) as database:
        database.execute("PRAGMA user_version = 9999")
    second = deployment.serve("catalog")
    assert second.wait() == 1
    assert "newer" in second.log


def test_a_store_that_lets_one_key_be_created_twice_is_refused(deployment: Deployment) -> None:
    with Store(honours_conditions=False) as store:
        deployment.use(store)
        server = deployment.serve()
        assert server.wait() == 1
        pipeline = Pipeline(deployment, "unsafe")
        pipeline.feed()
        run = deployment.command("run", pipeline.folder, "--storage", deployment.storage, status=1)
        sql = deployment.command("sql", "CREATE TABLE t AS SELECT 1 AS a", "--storage", deployment.storage, status=1)
    for message in (server.log, run.stderr, sql.stderr):
        assert "lets one key be created twice" in message
    assert store.callers("PUT", LOG_ENTRY) == set()
