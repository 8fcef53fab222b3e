"""The program that turns a pipeline's Python into SQL. The command line and `Client.deploy` start it.

It reads one request from standard input and ends with one answer on standard output, each a line of JSON. In between it
may ask for a dataset's columns or a query's rows. `docs/python.md` lists the messages.
"""

import json
import os
import sys
from typing import Any


def main() -> None:
    # Sets are iterated in an order that follows the seed, and the same Python must give the same SQL.
    if sys.flags.hash_randomization and os.environ.get("PYTHONHASHSEED") != "0":
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})

    # The conversation moves to descriptors of its own, out of the way of whatever the pipeline prints or reads.
    answers = os.fdopen(os.dup(0), encoding="utf-8")
    questions = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def tell(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=questions, flush=True)

    def listen() -> dict[str, Any]:
        line = answers.readline()
        if not line:
            os._exit(1)
        return dict(json.loads(line))

    def ask(message: dict[str, Any]) -> dict[str, Any]:
        tell(message)
        return listen()

    from alluvium.pipelines.translation import translate

    sys.dont_write_bytecode = True
    sys.setrecursionlimit(10_000)
    tell(translate(listen(), ask))


if __name__ == "__main__":
    main()
