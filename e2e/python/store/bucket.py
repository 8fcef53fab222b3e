"""A lake in moto's S3, with a record of every request, and faults on demand."""

import json
import logging
import subprocess
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread

import boto3
from moto.server import create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from lakes import PATIENCE_SECONDS, Lake, Row


@dataclass(frozen=True)
class Call:
    verb: str
    # Below the bucket. For a listing, its prefix.
    key: str
    sent: int
    received: int


class Bucket(Lake):
    """The storage is `lake` in the bucket, and files land in its `landing`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.name = uuid.uuid4().hex
        self.calls: list[Call] = []
        # `refused` answers 503, and `forbidden` 403. `lost` carries the request out, and then answers 500.
        self.fault: Callable[[str, str], str | None] = lambda verb, key: None
        self.moto, self.turn = create_backend_app("s3"), Lock()

    def open(self, address: str) -> None:
        keys = {"aws_access_key_id": "a", "aws_secret_access_key": "secret"}
        self.s3 = boto3.client("s3", endpoint_url=address, region_name="us-east-1", **keys)
        self.s3.create_bucket(Bucket=self.name)
        self.environment = {name: value for name, value in self.environment.items() if not name.startswith("AWS_")}
        self.environment |= {name.upper(): value for name, value in keys.items()} | {
            "AWS_ENDPOINT_URL": address,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "ALLUVIUM_STORAGE": f"s3://{self.name}/lake",
            "HOME": str(self.folder),
        }

    def answer(self, request: Request) -> Response:
        verb, key = request.method, request.environ["PATH_INFO"].removeprefix(f"/{self.name}").removeprefix("/")
        if "list-type" in request.args:
            verb, key = "LIST", request.args.get("prefix", "")
        fault = self.fault(verb, key)
        if fault == "refused":
            request.get_data()
            return Response("<Error><Code>SlowDown</Code></Error>", 503)
        if fault == "forbidden":
            return Response("<Error><Code>AccessDenied</Code></Error>", 403)
        # moto checks a condition and writes in two steps.
        with self.turn:
            response = Response.from_app(self.moto, request.environ, buffered=True)
            self.calls.append(Call(verb, key, request.content_length or 0, len(response.get_data())))
        return Response("<Error><Code>InternalError</Code></Error>", 500) if fault == "lost" else response

    def define(self, pipeline: str) -> None:
        super().define(pipeline.replace("'landing'", f"'s3://{self.name}/landing'"))

    def land(self, path: str, rows: Iterable[Row]) -> None:
        self.s3.put_object(Bucket=self.name, Key=path, Body="".join(json.dumps(row) + "\n" for row in rows))

    def keys(self, prefix: str) -> list[str]:
        return [found["Key"] for found in self.s3.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", [])]

    @contextmanager
    def counting(self) -> Iterator[list[Call]]:
        """The list is filled when the block ends."""
        calls, first = list[Call](), len(self.calls)
        yield calls
        calls.extend(self.calls[first:])

    @contextmanager
    def running(self) -> Iterator[None]:
        command = [self.binary, "run", "pipeline.sql", "--continuous"]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=subprocess.DEVNULL
        ) as self.process:
            try:
                yield
            finally:
                self.process.terminate()

    def wait_for(self, table: str, version: int, after: int = 0) -> None:
        """Until a continuous run has put that commit, in a call from the one at `after` on."""
        key, deadline = f"lake/tables/{table}/_delta_log/{version:020}.json", time.monotonic() + PATIENCE_SECONDS
        while not any((call.verb, call.key) == ("PUT", key) for call in self.calls[after:]):
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)


def verbs(calls: list[Call], part: str = "") -> Counter[str]:
    return Counter(call.verb for call in calls if part in call.key)


@contextmanager
def serving(folder: Path) -> Iterator[Bucket]:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    bucket = Bucket(folder)
    server = make_server("127.0.0.1", 0, Request.application(bucket.answer), threaded=True)
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        bucket.open(f"http://127.0.0.1:{server.port}")
        yield bucket
    finally:
        server.shutdown()
