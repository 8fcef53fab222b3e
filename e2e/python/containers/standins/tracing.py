"""Takes OTLP traces on Jaeger's port, and prints each request in base64. Like Jaeger, it refuses metrics."""

import base64
from concurrent.futures import ThreadPoolExecutor

import grpc


def export(request: bytes, _context: grpc.ServicerContext) -> bytes:
    print(base64.b64encode(request).decode(), flush=True)
    return b""


if __name__ == "__main__":
    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [service])
    server.add_insecure_port("0.0.0.0:4317")
    server.start()
    server.wait_for_termination()
