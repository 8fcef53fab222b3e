"""The client's end of the conversation with `alluvium.bridge`, which runs a pipeline's Python in another process."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict

from .connection import Connection
from .errors import AlluviumError, location_of
from .v1 import catalog_pb2 as wire
from .v1.pipeline_pb2 import Definition, SourceFile

_MAX_ROWS = 100_000


def translate(connection: Connection, definition: Definition, python: list[Path]) -> list[str]:
    """Adds the SQL of the Python files to the definition, and returns the warnings."""
    request = {
        "definition": MessageToDict(
            definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        ),
        "python": [str(path) for path in python],
        "syntax_only": False,
    }
    # The child finds this package wherever this process did.
    search = os.pathsep.join(entry or "." for entry in sys.path)
    environment = os.environ | {"PYTHONPATH": search, "PYTHONHASHSEED": "0"}
    command = [sys.executable, "-m", "alluvium.bridge"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True) as bridge:
        try:
            answer = _converse(bridge, request, connection, definition)
        finally:
            bridge.kill()
    if problem := answer.get("problem"):
        raise AlluviumError("invalid", problem["message"], problem["help"], location_of(problem["location"]))
    definition.files.extend(SourceFile(**file) for file in answer["files"])
    return list(answer["warnings"])


def _converse(
    bridge: "subprocess.Popen[str]", request: dict[str, Any], connection: Connection, definition: Definition
) -> dict[str, Any]:
    assert bridge.stdin and bridge.stdout
    while True:
        print(json.dumps(request), file=bridge.stdin, flush=True)
        line = bridge.stdout.readline()
        if not line:
            raise AlluviumError("invalid", f"the pipeline's Python ended its process, with the status {bridge.wait()}")
        message: dict[str, Any] = json.loads(line)
        if "describe" not in message and "query" not in message:
            return message
        try:
            request = _answer(message, connection, definition)
        except AlluviumError as error:
            if error.kind not in ("invalid", "failed", "not_found"):
                raise
            location = error.location and vars(error.location)
            request = {"problem": {"message": error.message, "help": error.help, "location": location}}


def _answer(message: dict[str, Any], connection: Connection, definition: Definition) -> dict[str, Any]:
    if "query" in message:
        query = wire.QueryRequest(sql=message["query"], max_rows=_MAX_ROWS, context=definition)
        result = connection.retrying(lambda at: at.catalog.Query(query, metadata=at.metadata))
        rows = [[cell.text if cell.HasField("text") else None for cell in row.cells] for row in result.rows]
        return {"rows": rows, "truncated": result.truncated}
    request = wire.DescribeDatasetRequest(definition=definition, name=message["describe"]["name"])
    request.definition.files.extend(SourceFile(**file) for file in message["describe"]["files"])
    found = connection.retrying(lambda at: at.catalog.DescribeDataset(request, metadata=at.metadata))
    return {"columns": [{"name": c.name, "type": c.type} for c in found.columns], "missing": list(found.missing)}
