"""Traces, metrics and logs of four services in four processes, after one batch has gone through them all."""

import json
import re
from collections.abc import Iterator
from datetime import datetime

import pytest

from cluster.collector import Collector, Span
from cluster.deployment import WORKERS, Deployment
from cluster.pipelines import BRONZE, SILVER_AND_GOLD, Pipeline
from cluster.servers import SERVICES
from cluster.waiting import eventually

MEMORY = 512 * 2**20
# A quote and a backslash, which each format has to escape in its own way.
RULE = 'not "tiny" \\'
BRONZE_LABELS = {"pipeline": "watched", "table": "watched.bronze"}


@pytest.fixture(scope="module")
def collector() -> Iterator[Collector]:
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module", autouse=True)
def watched(tmp_path_factory: pytest.TempPathFactory, collector: Collector) -> Iterator[Deployment]:
    with Deployment(tmp_path_factory.mktemp("watched")) as deployment:
        deployment.flags += ["--otlp-endpoint", collector.url, "--log-format", "json", "--memory", MEMORY]
        deployment.environment |= {"OTEL_BSP_SCHEDULE_DELAY": "200", "OTEL_METRIC_EXPORT_INTERVAL": "500"}
        deployment.serve("catalog")
        for service in WORKERS:
            deployment.worker(service)
        deployment.wait_for_workers()
        bronze = BRONZE.replace("bronze", f"bronze (CONSTRAINT `{RULE}` EXPECT (id >= 3) ON VIOLATION DROP ROW)")
        pipeline = Pipeline(deployment, "watched", bronze + SILVER_AND_GOLD).deploy("--continuous")
        pipeline.feed(20)
        done = "SELECT 1 FROM system.batches WHERE dataset = 'watched.gold'"
        eventually("the batch reaches gold", lambda: deployment.sql(done))
        yield deployment


def whole_trace(collector: Collector) -> list[Span]:
    """The trace that has all four services and all three tables, once no span's parent is missing from it."""

    def find() -> list[Span] | None:
        for spans in collector.traces().values():
            services = {span.service.removeprefix("alluvium-") for span in spans}
            tables = {span.attributes.get("table") for span in spans}
            joined = {span.parent for span in spans} <= {span.id for span in spans} | {""}
            if joined and services == set(SERVICES) and {"watched.bronze", "watched.silver", "watched.gold"} <= tables:
                return spans
        return None

    return eventually("one trace has all four services", find)


def test_one_trace_follows_a_batch_through_all_four_services(collector: Collector) -> None:
    spans = {span.id: span for span in whole_trace(collector)}
    assert len([span for span in spans.values() if not span.parent]) == 1

    def callers(span: Span) -> list[str]:
        return [spans[span.parent].service, *callers(spans[span.parent])] if span.parent else []

    merging = [callers(span) for span in spans.values() if span.service == "alluvium-merge"]
    assert any({"alluvium-transform", "alluvium-catalog"} <= set(above) for above in merging)


def test_logs_are_json_and_name_the_trace(watched: Deployment, collector: Collector) -> None:
    trace = whole_trace(collector)[0].trace
    lines = [json.loads(line) for server in watched.servers for line in server.log.splitlines()]
    for line in lines:
        assert datetime.fromisoformat(line["timestamp"]).tzinfo
        assert line["level"] in {"INFO", "WARN", "ERROR"}
        assert re.fullmatch("[0-9a-f]{32}", line.get("trace_id", trace))
    assert "watched.bronze" in str([line for line in lines if line.get("trace_id") == trace])


def test_prometheus_has_the_figures_of_each_table(watched: Deployment) -> None:
    catalog = watched.servers[0]
    [batch] = watched.sql("SELECT * FROM system.batches WHERE dataset = 'watched.bronze'")
    for kind, rows in {"input": 20, "output": 17, "dropped": 3}.items():
        assert catalog.metric("alluvium_rows_total", kind=kind, **BRONZE_LABELS) == rows
    for kind in ("read", "written"):
        assert catalog.metric("alluvium_bytes_total", kind=kind, **BRONZE_LABELS) == batch[f"bytes_{kind}"] > 0
    assert catalog.metric("alluvium_expectation_failures_total", expectation=RULE, **BRONZE_LABELS) == 3
    assert catalog.metric("alluvium_batch_duration_seconds_count", **BRONZE_LABELS) == 1
    assert catalog.metric("alluvium_backlog", **BRONZE_LABELS) == 0
    # It is measured once a second, and not with a batch.
    eventually("the lag is gone", lambda: catalog.metric("alluvium_lag_seconds", table="watched.silver") == 0)
    assert catalog.metric("alluvium_leader") == 1


def test_every_process_reports_its_memory(watched: Deployment, collector: Collector) -> None:
    for server in watched.servers:
        assert server.metric("alluvium_memory_bytes", kind="limit") == MEMORY
        assert server.metric("alluvium_memory_bytes", kind="resident") > 2**20
        labels = {"service": f"alluvium-{server.services[0]}", "kind": "limit"}
        assert eventually("it is exported", lambda at=labels: collector.metric("alluvium.memory", **at)) == MEMORY


def test_the_same_figures_arrive_over_otlp(collector: Collector) -> None:
    labels = BRONZE_LABELS | {"service": "alluvium-catalog"}
    eventually("the batch is exported", lambda: collector.metric("alluvium.backlog", table="watched.gold") == 0)
    assert collector.metric("alluvium.rows", kind="output", **labels) == 17
    assert collector.metric("alluvium.expectation.failures", expectation=RULE, **labels) == 3
    assert collector.metric("alluvium.batch.duration", **labels) == 1
    assert collector.metric("alluvium.bytes", kind="written", **labels) > 0
