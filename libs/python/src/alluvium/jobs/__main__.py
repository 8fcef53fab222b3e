"""Runs a script for `alluvium run`, which gives the definition and the server's address on standard input."""

import functools
import json
import os
import signal
import sys
import traceback
from types import FrameType

from .. import process
from ..pipelines import deferring
from ..worker import starting

# The status that tells the command line to take the script for a pipeline.
_IS_A_PIPELINE = 75


def main() -> int:
    process.prepare()
    with starting.importing():
        deferring.import_client()
        from .. import translating
        from ..client import Client
        from ..errors import AlluviumError
        from ..pipelines import translation
        from ..pipelines.context import Context
        from ..pipelines.graph import Graph
        from ..pipelines.problems import NotYetKnown, Refusal, as_problem, is_users
        from . import query, streams

    def interrupt(number: int, frame: FrameType | None) -> None:
        """Ctrl-C reaches this process and the command line, which passes it on."""
        query.signals.append(number)
        if len(query.signals) == 1:
            raise KeyboardInterrupt

    request = json.load(sys.stdin)
    client = Client(**request["client"])

    def declared() -> None:
        if context.has_written:
            raise Refusal("declaring a dataset in a script that has written tables", "keep pipelines and jobs apart")
        os._exit(_IS_A_PIPELINE)

    context = Context(
        request["definition"], False, lambda question: translating.answer(client._connection, question), Graph()
    )
    context.client, context.may_write, context.on_declaration = lambda: client, True, declared
    context.on_warning = lambda warning: print(f"warning: {warning}", file=sys.stderr)
    context.on_running_for_good = functools.cache(lambda: print(f"page {request['page']}", file=sys.stderr))
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, interrupt)
    try:
        (path,) = translation.start(context)
        sys.argv = [path, *request["arguments"]]
        try:
            translation.run(context, path)
        except SystemExit as end:
            if end.code:
                print(f"error: the job ended with {end.code}", file=sys.stderr)
                return 1
        # As on Databricks, a job lasts as long as its queries.
        streams.wait_for_all()
        return 0
    except KeyboardInterrupt:
        return 0 if streams.only_continuous_ones_run() else 1
    except (NotYetKnown, Refusal, Exception) as error:
        cause = error.__cause__ or error
        frames = [
            frame
            for each in {error: 0, cause: 0}
            for frame in traceback.extract_tb(each.__traceback__)
            if is_users(frame.filename)
        ]
        message = str(cause) if isinstance(cause, AlluviumError) else as_problem(cause)["message"]
        help = getattr(cause, "help", "") if not isinstance(cause, AlluviumError) else ""
        print(
            f"error: {message}\n{''.join(traceback.format_list(frames))}{help and f'  help: {help}'}".rstrip(),
            file=sys.stderr,
        )
        return 1
    finally:
        streams.stop_all()


if __name__ == "__main__":
    sys.exit(main())
