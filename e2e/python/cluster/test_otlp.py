"""The standard OTEL_ variables."""

import signal

import pytest

from cluster.certificates import Authority
from cluster.collector import Collector
from cluster.deployment import Deployment
from cluster.pipelines import Pipeline
from cluster.waiting import eventually, throughout

PROTOCOLS = ["grpc", "http/protobuf"]
OFTEN = {"OTEL_BSP_SCHEDULE_DELAY": "100", "OTEL_METRIC_EXPORT_INTERVAL": "100"}


def work(deployment: Deployment, collector: Collector, protocol: str, **variables: str) -> None:
    """Starts a server, and gives it a batch."""
    route = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.urls[protocol], "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
    deployment.serve(**route | OFTEN | variables)
    Pipeline(deployment, "traced", "CREATE MATERIALIZED VIEW one AS SELECT 1 AS n").deploy().update()


@pytest.mark.parametrize("has_tls", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_traces_and_metrics_arrive(deployment: Deployment, protocol: str, has_tls: bool) -> None:
    authority = Authority(deployment.folder, "authority")
    variables = {"OTEL_SERVICE_NAME": "etl", "OTEL_EXPORTER_OTLP_HEADERS": "x-team=data,authorization=Bearer%20hidden"}
    if has_tls:
        variables["OTEL_EXPORTER_OTLP_CERTIFICATE"] = str(authority.certificate)
    with Collector(authority.issue("collector") if has_tls else None) as collector:
        work(deployment, collector, protocol, **variables)
        eventually("the rows are exported", lambda: collector.metric("alluvium.rows", service="etl", kind="output"))
        traces = eventually("a trace is exported", collector.traces)
        assert {span.service for spans in traces.values() for span in spans} == {"etl"}
        assert collector.header("authorization") == ["Bearer hidden"] * 2
    assert "hidden" not in deployment.servers[0].log


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_collector_of_another_authority_gets_nothing(deployment: Deployment, protocol: str) -> None:
    trusted, other = (Authority(deployment.folder, name) for name in ("trusted", "other"))
    with Collector(other.issue("collector")) as collector:
        work(deployment, collector, protocol, OTEL_EXPORTER_OTLP_CERTIFICATE=str(trusted.certificate))
        throughout(1, "nothing arrives", lambda: not collector.traces() and not collector.metric("alluvium.memory"))


def test_a_disabled_sdk_sends_nothing_and_leaves_prometheus_alone(deployment: Deployment) -> None:
    with Collector() as collector:
        work(deployment, collector, "grpc", OTEL_SDK_DISABLED="true")
        [server] = deployment.servers
        assert server.metric("alluvium_rows_total", kind="output") == 1
        server.send(signal.SIGTERM)
        assert server.wait() == 0
        assert (collector.traces(), collector.metric("alluvium.memory")) == ({}, None)


@pytest.mark.parametrize(
    ("name", "value", "says"),
    [("PROTOCOL", "http/json", "grpc or http/protobuf"), ("CERTIFICATE", "absent.pem", "cannot read absent.pem")],
)
def test_a_bad_variable_is_refused(deployment: Deployment, name: str, value: str, says: str) -> None:
    with Collector() as collector:
        server = deployment.serve("--otlp-endpoint", collector.url, **{f"OTEL_EXPORTER_OTLP_{name}": value})
        assert server.wait() == 2
    assert says in server.log
