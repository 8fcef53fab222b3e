"""Prints how long gold waits for a file after a kill, with default settings. It is not run with the tests.

cd e2e/python && ALLUVIUM=../../target/release/alluvium python -m cluster.recovery_times
"""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from cluster import postgres
from cluster.deployment import WORKERS, Deployment
from cluster.pipelines import Pipeline
from cluster.store import DATA_FILE, LOG_ENTRY, Store
from cluster.waiting import eventually

RUNS = 5
TABLES = {"ingest": "bronze", "merge": "silver", "transform": "gold"}


def running(deployment: Deployment) -> Pipeline:
    deployment.wait_for_workers()
    pipeline = Pipeline(deployment, "timed")
    pipeline.feed()
    pipeline.deploy("--continuous").check()
    return pipeline


def wait_of_gold(pipeline: Pipeline, store: Store, fault: Callable[[], None]) -> float:
    seen, start = len(store.requests), time.monotonic()
    fault()
    while not store.callers("PUT", "gold" + LOG_ENTRY, seen):
        assert time.monotonic() < start + 60, "gold does not go on"
        time.sleep(0.02)
    took = time.monotonic() - start
    pipeline.check()
    return took


def leader(deployment: Deployment, store: Store, url: str) -> float:
    first = deployment.serve("catalog", "--database", url)
    eventually("it leads", lambda: first.metric("alluvium_leader") == 1)
    standby = deployment.serve("catalog", "--database", url)
    deployment.worker(*WORKERS)
    eventually("the standby is ready", standby.is_ready)
    pipeline = running(deployment)

    def fault() -> None:
        first.kill()
        pipeline.feed()

    return wait_of_gold(pipeline, store, fault)


def worker(deployment: Deployment, store: Store, service: str) -> float:
    deployment.serve("catalog", *(other for other in WORKERS if other != service))
    lost = deployment.worker(service)
    pipeline = running(deployment)

    def fault() -> None:
        lost.kill()
        write.released.set()
        deployment.worker(service)

    with store.holding(TABLES[service] + DATA_FILE) as write:
        pipeline.feed()
        write.first_caller()
        return wait_of_gold(pipeline, store, fault)


def measure(victim: str, database: postgres.Postgres) -> float:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        tempfile.TemporaryDirectory() as folder,
        Store() as store,
        Deployment(Path(folder)) as deployment,
    ):
        deployment.use(store)
        if victim == "leader":
            return leader(deployment, store, database.url(database.new_database()))
        return worker(deployment, store, victim)


if __name__ == "__main__":
    with postgres.running() as database:
        for victim in ("leader", *TABLES):
            print(victim, *(f"{measure(victim, database):.1f}" for _ in range(RUNS)), flush=True)
