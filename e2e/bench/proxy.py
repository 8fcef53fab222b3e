"""An HTTP proxy that makes a store on loopback seem far away, and records each request. Bandwidth has no limit."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any
from urllib.parse import unquote, urlsplit

from seaweed import BUCKET, HOST, Endpoint
from traffic import Request, Traffic

DELAY_SECONDS = 0.030
HOP_HEADERS = ("connection", "content-length", "transfer-encoding")


class Proxy(ThreadingHTTPServer):
    """`requests` are in the order in which they ended. Their times are those of `time.perf_counter`."""

    # A client opens many connections at once, and one that finds the queue full waits a second to try again.
    request_queue_size = 1024

    def __init__(self, store: Endpoint) -> None:
        super().__init__((HOST, 0), _Connection)
        self.store = store
        self.endpoint = Endpoint(self.server_port)
        self.requests: list[Request] = []

    def begun(self, start: float, end: float) -> Traffic:
        """The requests that began between two moments, and have been answered."""
        return Traffic([request for request in self.requests if start <= request.start <= end])

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A process that ends resets its connections.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Connection(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    # Otherwise a body would wait up to 40 ms for the acknowledgement of its headers.
    disable_nagle_algorithm = True

    def __getattr__(self, name: str) -> Any:
        """The base class looks for a method `do_GET`, and so on for each verb."""
        if name.startswith("do_"):
            return self._pass_on
        raise AttributeError(name)

    def _pass_on(self) -> None:
        start = time.perf_counter()
        content = self.rfile.read(int(self.headers["Content-Length"] or 0))
        time.sleep(DELAY_SECONDS)
        with closing(self.server.store.connect()) as connection:
            connection.request(self.command, self.path, content, dict(self.headers))
            response = connection.getresponse()
            answer = response.read()

        # Recorded before the client has its answer, so that a request which waited for this one never overlaps it.
        key = unquote(urlsplit(self.path).path).removeprefix(f"/{BUCKET}").removeprefix("/")
        request = Request(self.command, key, response.status, start, time.perf_counter(), len(answer), len(content))
        self.server.requests.append(request)

        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in HOP_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", response.getheader("Content-Length", str(len(answer))))
        self.end_headers()
        self.wfile.write(answer)


@contextmanager
def before(store: Endpoint) -> Iterator[Proxy]:
    with Proxy(store) as proxy:
        Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
