"""A receiver of OTLP over gRPC, on OpenTelemetry's own message definitions."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.proto.common.v1.common_pb2 import KeyValue


@dataclass(frozen=True)
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict[str, str]


class _Traces(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self) -> None:
        self.spans: list[Span] = []

    def Export(self, request, _context):  # noqa: N802
        for resource in request.resource_spans:
            service = _texts(resource.resource.attributes)["service.name"]
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                ids = [span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()]
                self.spans.append(Span(service, span.name, *ids, _texts(span.attributes)))
        return trace_service_pb2.ExportTraceServiceResponse()


class _Metrics(metrics_service_pb2_grpc.MetricsServiceServicer):
    def __init__(self) -> None:
        self.latest: dict[tuple[str, frozenset[tuple[str, str]]], float] = {}

    def Export(self, request, _context):  # noqa: N802
        for resource in request.resource_metrics:
            service = {"service": _texts(resource.resource.attributes)["service.name"]}
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                kind = metric.WhichOneof("data")
                for point in getattr(metric, kind).data_points:
                    value = point.count if kind == "histogram" else getattr(point, point.WhichOneof("value"))
                    self.latest[metric.name, frozenset((service | _texts(point.attributes)).items())] = value
        return metrics_service_pb2.ExportMetricsServiceResponse()


class Collector:
    """Serves during its `with` block."""

    def __init__(self) -> None:
        self._traces, self._metrics = _Traces(), _Metrics()
        self._server = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self._traces, self._server)
        metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(self._metrics, self._server)
        self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop(None).wait()

    def traces(self) -> dict[str, list[Span]]:
        traces: dict[str, list[Span]] = {}
        for span in self._traces.spans.copy():
            traces.setdefault(span.trace, []).append(span)
        return traces

    def metric(self, name: str, **labels: str) -> float | None:
        """The latest value of a series that has these labels, or a histogram's count. `service` is a label too."""
        series = self._metrics.latest.copy().items()
        return next((value for (known, has), value in series if known == name and set(labels.items()) <= has), None)


def _texts(attributes: Iterable[KeyValue]) -> dict[str, str]:
    return {attribute.key: attribute.value.string_value for attribute in attributes}
