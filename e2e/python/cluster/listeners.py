"""HTTP servers on loopback that play other systems."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from cluster.rpc import Json


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self) -> bytes:
        length = int(self.headers.get("content-length", 0))
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionError("the client has gone")
        return content

    def answer(self, status: int, content: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in ({"content-length": str(len(content))} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def handle(self) -> None:
        # Clients are killed on purpose.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: object) -> None:
        """Is silent."""


class Listener(ThreadingHTTPServer):
    """Serves during its `with` block, and counts who connects."""

    request_queue_size = 128

    def __init__(self, handler: type[Handler] = Handler) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.connections = 0

    def verify_request(self, *_: object) -> bool:
        self.connections += 1
        return True

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Webhook(Listener):
    """Keeps what it is sent, after it has answered `failures` requests with an error."""

    def __init__(self) -> None:
        super().__init__(_WebhookHandler)
        self.failures = 0
        self.events: list[Json] = []

    def about(self, dataset: str) -> list[Json]:
        return [event for event in self.events if event["dataset"] == dataset]


class _WebhookHandler(Handler):
    server: Webhook

    def do_POST(self) -> None:
        event = json.loads(self.body())
        if self.server.failures or self.headers["content-type"] != "application/json":
            self.server.failures = max(self.server.failures - 1, 0)
            self.answer(503)
        else:
            self.server.events.append(event)
            self.answer(200)
