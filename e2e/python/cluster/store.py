"""As much of S3 as a small lake needs, in memory. It records who asked for what, and can keep writes waiting."""

import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape, unescape

from cluster.listeners import Handler, Listener
from cluster.waiting import eventually

DATA_FILE = r"/(?!_)[^/]*\.parquet$"
LOG_ENTRY = r"/_delta_log/\d+\.json$"


@dataclass(frozen=True)
class Request:
    """One that succeeded. `caller` is its access key."""

    caller: str
    method: str
    key: str


@dataclass
class Hold:
    """Writes that match wait for `released`, and are then done, even if their caller is gone."""

    pattern: str
    caller: str | None
    test: Callable[[bytes], bool]
    waiting: list[str] = field(default_factory=list)
    released: threading.Event = field(default_factory=threading.Event)

    def first_caller(self) -> str:
        return eventually(f"something writes {self.pattern}", lambda: self.waiting)[0]


class Store(Listener):
    def __init__(self, *, honours_conditions: bool = True) -> None:
        super().__init__(_Handler)
        self.honours_conditions = honours_conditions
        self.objects: dict[str, tuple[bytes, float]] = {}
        self.parts: dict[str, dict[int, bytes]] = {}
        self.requests: list[Request] = []
        self.holds: list[Hold] = []
        self.lock = threading.Lock()
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "user",
            "AWS_SECRET_ACCESS_KEY": "a-key-of-the-test-store",
        }

    def put(self, key: str, content: bytes) -> None:
        self.objects[key] = (content, time.time())

    def callers(self, method: str, pattern: str, since: int = 0) -> set[str]:
        return {one.caller for one in self.requests[since:] if one.method == method and re.search(pattern, one.key)}

    @contextmanager
    def holding(
        self, pattern: str, caller: str | None = None, test: Callable[[bytes], bool] = lambda _: True
    ) -> Iterator[Hold]:
        hold = Hold(pattern, caller, test)
        self.holds.append(hold)
        try:
            yield hold
        finally:
            self.holds.remove(hold)
            hold.released.set()


class _Handler(Handler, BaseHTTPRequestHandler):
    server: Store

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        url = urlsplit(self.path)
        self.key, self.options = unquote(url.path).strip("/"), dict(parse_qsl(url.query, keep_blank_values=True))
        credential = re.search(r"Credential=([^/]*)", self.headers.get("authorization", ""))
        self.caller = credential[1] if credential else ""
        return True

    def do_PUT(self) -> None:
        content = self.body()
        if "uploadId" in self.options:
            self.server.parts.setdefault(self.key, {})[int(self.options["partNumber"])] = content
            self.answer(200, headers={"etag": _tag(content)})
        elif self._write(content):
            self.answer(200, headers={"etag": _tag(content)})
        else:
            self.answer(412)

    def do_POST(self) -> None:
        request = self.body().decode()
        if "uploads" in self.options:
            self._xml("<UploadId>upload</UploadId>")
        elif "uploadId" in self.options:
            content = b"".join(part for _, part in sorted(self.server.parts.pop(self.key).items()))
            self._write(content)
            self._xml(f"<ETag>{_tag(content)}</ETag>")
        else:
            keys = re.findall("<Key>(.*?)</Key>", request)
            for key in keys:
                self.server.objects.pop(f"{self.key}/{unescape(key)}", None)
            self._xml("".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys))

    def do_DELETE(self) -> None:
        (self.server.parts if "uploadId" in self.options else self.server.objects).pop(self.key, None)
        self.answer(204)

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_GET(self) -> None:
        if "list-type" in self.options:
            self._list()
        elif found := self.server.objects.get(self.key):
            self._read(*found)
        else:
            self.answer(404)

    def _write(self, content: bytes) -> bool:
        for hold in list(self.server.holds):
            if re.search(hold.pattern, self.key) and hold.caller in (None, self.caller) and hold.test(content):
                hold.waiting.append(self.caller)
                hold.released.wait()
        only_if_absent = self.server.honours_conditions and self.headers.get("if-none-match") == "*"
        with self.server.lock:
            if only_if_absent and self.key in self.server.objects:
                return False
            self.server.put(self.key, content)
            self.server.requests.append(Request(self.caller, "PUT", self.key))
            return True

    def _read(self, content: bytes, modified: float) -> None:
        self.server.requests.append(Request(self.caller, self.command, self.key))
        headers = {"etag": _tag(content), "last-modified": formatdate(modified, usegmt=True)}
        if "range" not in self.headers:
            self.answer(200, content, headers)
            return
        first, last = self.headers["range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(content) - int(last), 0)
        end = min(int(last) + 1, len(content)) if first and last else len(content)
        self.answer(206, content[start:end], headers | {"content-range": f"bytes {start}-{end - 1}/{len(content)}"})

    def _list(self) -> None:
        prefix, after = self.options.get("prefix", ""), self.options.get("start-after", "")
        files, folders = [], set()
        for path, (content, modified) in sorted(self.server.objects.copy().items()):
            bucket, key = path.split("/", 1)
            if bucket != self.key or not key.startswith(prefix) or key <= after:
                continue
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in self.options:
                folders.add(f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>")
            else:
                when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(modified))
                facts = f"<Size>{len(content)}</Size><LastModified>{when}</LastModified><ETag>{_tag(content)}</ETag>"
                files.append(f"<Contents><Key>{escape(key)}</Key>{facts}</Contents>")
        self._xml("".join(files + sorted(folders)))

    def _xml(self, inside: str) -> None:
        self.answer(200, f"<Result>{inside}</Result>".encode())


def _tag(content: bytes) -> str:
    return f'"{hashlib.sha1(content).hexdigest()}"'
