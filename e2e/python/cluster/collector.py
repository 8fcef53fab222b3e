"""A receiver of OTLP over gRPC or HTTP, on OpenTelemetry's own message definitions."""

import ssl
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from cluster.certificates import Identity
from cluster.listeners import Handler, Listener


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
        self.headers: dict[str, str] = {}

    def Export(self, request, context):  # noqa: N802
        self.headers = dict(context.invocation_metadata())
        for resource in request.resource_spans:
            service = _texts(resource.resource.attributes)["service.name"]
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                ids = [span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()]
                self.spans.append(Span(service, span.name, *ids, _texts(span.attributes)))
        return trace_service_pb2.ExportTraceServiceResponse()


class _Metrics(metrics_service_pb2_grpc.MetricsServiceServicer):
    def __init__(self) -> None:
        self.latest: dict[tuple[str, frozenset[tuple[str, str]]], float] = {}
        self.headers: dict[str, str] = {}

    def Export(self, request, context):  # noqa: N802
        self.headers = dict(context.invocation_metadata())
        for resource in request.resource_metrics:
            service = {"service": _texts(resource.resource.attributes)["service.name"]}
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                kind = metric.WhichOneof("data")
                for point in getattr(metric, kind).data_points:
                    value = point.count if kind == "histogram" else getattr(point, point.WhichOneof("value"))
                    self.latest[metric.name, frozenset((service | _texts(point.attributes)).items())] = value
        return metrics_service_pb2.ExportMetricsServiceResponse()


class _OverHttp(Handler):
    def invocation_metadata(self) -> list[tuple[str, str]]:
        return [(name.lower(), value) for name, value in self.headers.items()]

    def do_POST(self) -> None:  # noqa: N802
        service, request = self.server.routes[self.path]
        answer = service.Export(request.FromString(self.body()), self)
        self.answer(200, answer.SerializeToString(), {"content-type": "application/x-protobuf"})


class Collector:
    """Serves during its `with` block, with TLS if it has an identity."""

    def __init__(self, identity: Identity | None = None) -> None:
        self._traces, self._metrics = _Traces(), _Metrics()
        self._server = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self._traces, self._server)
        metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(self._metrics, self._server)
        self._http = Listener(_OverHttp)
        self._http.routes = {
            "/v1/traces": (self._traces, trace_service_pb2.ExportTraceServiceRequest),
            "/v1/metrics": (self._metrics, metrics_service_pb2.ExportMetricsServiceRequest),
        }
        if identity:
            keys = grpc.ssl_server_credentials([(identity.key.read_bytes(), identity.certificate.read_bytes())])
            port = self._server.add_secure_port("127.0.0.1:0", keys)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.certificate, identity.key)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        else:
            port = self._server.add_insecure_port("127.0.0.1:0")
        scheme = "https" if identity else "http"
        self.url = f"{scheme}://127.0.0.1:{port}"
        self.urls = {"grpc": self.url, "http/protobuf": f"{scheme}://{self._http.host}"}

    def __enter__(self) -> Self:
        self._server.start()
        self._http.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop(None).wait()
        self._http.__exit__()

    def header(self, name: str) -> list[str | None]:
        """In the latest export of traces, and of metrics."""
        return [self._traces.headers.get(name), self._metrics.headers.get(name)]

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
