"""The limits on statements, messages and calls. After each refusal the server still works."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import grpc
import pyarrow as pa
import pytest

from cluster.deployment import Deployment
from cluster.pipelines import Pipeline
from cluster.pushing import Push
from cluster.servers import http
from cluster.waiting import eventually

ENDLESS = "range(1000000000000000)"
MEGABYTE = 2**20


@pytest.fixture(scope="module")
def limited(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Deployment]:
    with Deployment(tmp_path_factory.mktemp("limits")) as deployment:
        deployment.serve("--max-queries", 2, "--max-requests", 6)
        deployment.wait_for_workers()
        yield deployment


def recovers(deployment: Deployment) -> None:
    eventually("a query is taken", lambda: deployment.api.status("Query", sql="SELECT 1") == "OK")


def test_statements_at_once(limited: Deployment) -> None:
    with ExitStack() as running:
        for _ in range(2):
            cursor = running.enter_context(running.enter_context(limited.connect()).cursor())
            cursor.execute(f"SELECT id FROM {ENDLESS}")
            assert cursor.fetchone() == (0,)
        assert limited.api.status("Query", sql="SELECT 1") == "RESOURCE_EXHAUSTED"
        assert http(limited.address).post("/api/v1/Query", json={"sql": "SELECT 1"}).status_code == 429
        assert "--max-queries" in limited.client("sql", "SELECT 1", status=1).stderr
    recovers(limited)


def test_calls_at_once_spare_the_workers_and_the_probes(limited: Deployment) -> None:
    pipeline = Pipeline(limited, "crowded").deploy("--continuous")
    with ExitStack() as following, pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        for _ in range(7):
            next(following.enter_context(closing(limited.api.stream("WatchEvents", follow=True))))
    recovers(limited)

    with ExitStack() as following:
        while limited.api.status("ListPipelines") == "OK":
            next(following.enter_context(closing(limited.api.stream("WatchEvents", follow=True))))
        assert limited.servers[0].readiness() == 200
        pipeline.feed()
        eventually("the pipeline goes on", (limited.folder / "lake/tables/crowded/gold/_delta_log").exists)
    recovers(limited)
    pipeline.check()


def test_the_size_of_a_statement(limited: Deployment) -> None:
    assert limited.column(f"SELECT length('{'x' * 1_000_000}')") == [1_000_000]
    with pytest.raises(grpc.RpcError, match=r"(?s)INVALID_ARGUMENT.*1 MB"):
        limited.api.call("Query", sql=f"SELECT '{'x' * MEGABYTE}'")


def test_the_size_of_a_message(limited: Deployment) -> None:
    huge = "x" * (65 * MEGABYTE)
    assert limited.api.status("GetPipeline", pipeline=huge) in {"OUT_OF_RANGE", "RESOURCE_EXHAUSTED"}
    Pipeline(limited, "large", "CREATE STREAMING TABLE t (text STRING)").deploy()
    batch = pa.record_batch({"text": [huge]})
    with pytest.raises(pa.ArrowException, match="large"):
        Push(limited.flight(), "large.t", schema=batch.schema).once(batch)
    assert not limited.size("large.t")


def test_the_rows_of_an_answer_without_arrow(limited: Deployment) -> None:
    for asked, given in [(0, 1000), (3, 3)]:
        answer = limited.api.call("Query", sql=f"SELECT id FROM {ENDLESS}", max_rows=asked)
        assert (len(answer["rows"]), answer["truncated"]) == (given, True)
        recovers(limited)


def test_the_time_of_a_statement(deployment: Deployment) -> None:
    deployment.serve("--query-seconds", 2, "--max-queries", 1)
    assert "--query-seconds" in deployment.client("sql", f"SELECT sum(id % 7) FROM {ENDLESS}", status=1).stderr
    recovers(deployment)


def test_a_client_that_stops_reading_loses_its_place(deployment: Deployment) -> None:
    deployment.serve("--query-seconds", 4, "--max-queries", 1)
    with deployment.connect() as connection, connection.cursor() as cursor:
        cursor.execute(f"SELECT id FROM {ENDLESS}")
        assert cursor.fetchone() == (0,)
        recovers(deployment)
