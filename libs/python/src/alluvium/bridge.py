"""The program that turns a pipeline's Python into SQL. The command line, a server and `Client.deploy` start it.

It reads one request from standard input and ends with one answer on standard output, each a line of JSON. In between it
may ask for a dataset's columns or a statement's rows. `docs/architecture.md` lists the messages.
"""

import base64
import json
import os
import sys
import threading
from typing import Any

from . import process
from .pipelines import deferring
from .worker import starting


def main() -> None:
    process.prepare()
    # The conversation moves to descriptors of its own, out of the way of whatever the pipeline prints or reads.
    answers = os.fdopen(os.dup(0), encoding="utf-8")
    questions = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    with starting.importing():
        import pyarrow as pa

        deferring.import_client()
        from .pipelines.translation import answer

    def tell(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=questions, flush=True)

    def listen() -> dict[str, Any]:
        line = answers.readline()
        if not line:
            os._exit(1)
        return dict(json.loads(line))

    def ask(message: dict[str, Any]) -> dict[str, Any]:
        with turn:
            tell(message)
            reply = listen()
        return {"table": pa.ipc.open_stream(base64.b64decode(reply["arrow"])).read_all()} if "arrow" in reply else reply

    turn = threading.Lock()
    tell(answer(listen(), ask))


if __name__ == "__main__":
    main()
