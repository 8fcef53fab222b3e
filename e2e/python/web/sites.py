"""A process of Alluvium that serves the web page."""

import json
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from lakes import PATIENCE_SECONDS, Lake


@dataclass
class Site:
    lake: Lake
    printed_address: str
    token: str | None

    @property
    def origin(self) -> str:
        return self.printed_address.partition("#")[0].rstrip("/")

    def address(self, *parts: str) -> str:
        return f"{self.origin}/#/" + "/".join(quote(part, safe="") for part in parts)

    def stream(self, method: str, **request: object) -> list[dict[str, Any]]:
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        post = urllib.request.Request(f"{self.origin}/api/v1/{method}", json.dumps(request).encode(), headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(post, timeout=PATIENCE_SECONDS) as response:
            return [json.loads(line) for line in response]

    def call(self, method: str, **request: object) -> dict[str, Any]:
        return self.stream(method, **request)[-1]

    def deploy(self, name: str, sql: str) -> None:
        files = [{"path": "pipeline.sql", "text": sql}]
        self.call("Deploy", definition={"name": name, "files": files, "basePath": str(self.lake.folder)})

    def update(self, name: str, ending: str = "STATE_DONE") -> None:
        self.call("StartUpdate", pipeline=name)
        last = self.call("WatchUpdate", pipeline=name)
        assert last["state"] == ending, last

    def pipelines(self) -> dict[str, dict[str, Any]]:
        return {pipeline["name"]: pipeline for pipeline in self.call("ListPipelines")["pipelines"]}

    def rows(self, sql: str) -> list[list[str | None]]:
        return [[cell.get("text") for cell in row["cells"]] for row in self.call("Query", sql=sql)["rows"]]


@contextmanager
def launch(lake: Lake, *arguments: str, token: str | None = None) -> Iterator[Site]:
    """Runs a command, and waits for it to print the page's address."""
    log = lake.folder / "printed.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [lake.binary, *arguments],
            cwd=lake.folder,
            env=lake.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (lines := [line for line in log.read_text().split("\n")[:-1] if line.startswith("page ")]):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield Site(lake, lines[0].removeprefix("page "), token)
    finally:
        process.kill()
        process.wait()
