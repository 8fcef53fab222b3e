"""The lake that a release leaves for later ones to open. To add one, with ALLUVIUM set:

python e2e/python/released.py 0.2
"""

import json
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight

from lakes import Lake

RELEASED = Path(__file__).parent.parent / "released"
NEW_YEAR = "0 0 1 1 *"


def event(key: int | None, seq: int, op: str, city: str, cents: int) -> dict[str, Any]:
    return {"id": key, "seq": seq, "op": op, "city": city, "cents": cents}


DROPS = [
    [event(1, 1, "I", "Oslo", 10), event(2, 1, "I", "Oslo", 20), event(3, 1, "I", "Lima", 30)],
    [event(1, 5, "U", "Oslo", 15), event(3, 5, "D", "Lima", 30), event(None, 5, "I", "Lima", 1)],
]


class Server:
    def __init__(self, lake: Lake, address: str) -> None:
        self.lake = lake
        self.address = address

    def call(self, method: str, **fields: object) -> dict[str, Any]:
        url, headers = f"{self.address}/api/v1/{method}", {"Content-Type": "application/json"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, json.dumps(fields).encode(), headers)) as answer:
            return json.load(answer)

    def update(self) -> None:
        self.lake.command("start", "shop", "--wait", "--server", self.address)

    def push(self, sequence: int) -> dict[str, Any]:
        batch = pa.record_batch({"id": [sequence]})
        with flight.connect(self.address.replace("http://", "grpc://")) as client:
            writer, receipts = client.do_put(flight.FlightDescriptor.for_path("pushed"), batch.schema)
            with writer:
                writer.write_with_metadata(batch, json.dumps({"producer": "till", "sequence": sequence}).encode())
                return json.loads(receipts.read().to_pybytes())


@contextmanager
def serve(lake: Lake) -> Iterator[Server]:
    with lake.serve("catalog") as address:
        yield Server(lake, address.replace("grpc://", "http://"))


def write(release: str, folder: Path) -> None:
    lake = Lake(folder)
    (folder / "landing").mkdir()
    with serve(lake) as server:
        # With no base path, `landing` is found from wherever the server runs.
        files = [{"path": "pipeline.sql", "text": (RELEASED / "pipeline.sql").read_text()}]
        server.call("Deploy", definition={"name": "shop", "files": files})
        server.call("SetSchedule", pipeline="shop", schedule={"cron": NEW_YEAR, "timeZone": "Europe/Oslo"})
        for number, drop in enumerate(DROPS):
            lake.land(f"landing/{number}.json", drop)
            server.update()
        server.push(1)
    with tarfile.open(RELEASED / f"{release}.tar.gz", "w:gz") as archive:
        for name in ("lake", "landing"):
            archive.add(folder / name, name)


def unpack(archive: Path, lake: Lake) -> None:
    shutil.unpack_archive(archive, lake.folder, filter="data")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(sys.argv[1], Path(scratch))
