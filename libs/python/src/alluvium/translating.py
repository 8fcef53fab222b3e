"""The client's end of the conversation with `alluvium.bridge`, which runs a pipeline's Python in another process."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import Message

from . import flight_sql
from .connection import Connection
from .errors import AlluviumError, location_of
from .v1 import catalog_pb2 as wire
from .v1.pipeline_pb2 import Definition, PythonProgram


def _plain(message: Message) -> dict[str, Any]:
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def environment() -> dict[str, str]:
    """For a process that is to find this package wherever this one did."""
    search = os.pathsep.join(entry or "." for entry in sys.path)
    return os.environ | {"PYTHONPATH": search, "PYTHONHASHSEED": "0", "ALLUVIUM_PYTHON": sys.executable}


def translate(connection: Connection, definition: Definition, python: list[Path]) -> list[str]:
    """Adds the SQL and the functions of the Python files to the definition, and returns the warnings."""
    definition.program.CopyFrom(PythonProgram(entries=map(str, python), sql_files=len(definition.files)))
    request = {"definition": _plain(definition), "deployed": _deployed(connection, definition.name)}
    command = [sys.executable, "-m", "alluvium.bridge"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment(), text=True
    ) as bridge:
        try:
            last = _converse(bridge, request, connection)
        finally:
            bridge.kill()
    if problem := last.get("problem"):
        raise AlluviumError("invalid", problem["message"], problem["help"], location_of(problem["location"]))
    definition.CopyFrom(ParseDict(last["done"]["definition"], Definition()))
    return list(last["done"]["warnings"])


def _deployed(connection: Connection, name: str) -> list[dict[str, Any]]:
    request = wire.GetPipelineRequest(pipeline=name)
    try:
        found = connection.retrying(lambda at: at.catalog.GetPipeline(request, metadata=at.metadata))
    except AlluviumError as error:
        if error.kind not in ("invalid", "failed", "not_found"):
            raise
        return []
    return [_plain(file) for file in found.definition.files]


def _converse(bridge: "subprocess.Popen[str]", request: dict[str, Any], connection: Connection) -> dict[str, Any]:
    assert bridge.stdin and bridge.stdout
    while True:
        print(json.dumps(request), file=bridge.stdin, flush=True)
        line = bridge.stdout.readline()
        if not line:
            raise AlluviumError("invalid", f"the pipeline's Python ended its process, with the status {bridge.wait()}")
        message: dict[str, Any] = json.loads(line)
        if "describe" not in message and "statement" not in message:
            return message
        request = answer(connection, message)
        if (table := request.pop("table", None)) is not None:
            written = pa.BufferOutputStream()
            with pa.ipc.new_stream(written, table.schema) as writer:
                writer.write_table(table)
            request = {"arrow": base64.b64encode(written.getvalue()).decode()}


def answer(connection: Connection, question: dict[str, Any]) -> dict[str, Any]:
    """The rows of a statement are under `table`."""
    try:
        if statement := question.get("statement"):
            context = ParseDict(statement["context"], Definition())
            table, warnings = connection.once(lambda at: flight_sql.run_in(at, statement["sql"], context))
            return {"table": table, "warnings": warnings}
        request = ParseDict(question["describe"], wire.DescribeDatasetRequest())
        return _plain(connection.retrying(lambda at: at.catalog.DescribeDataset(request, metadata=at.metadata)))
    except AlluviumError as error:
        if error.kind not in ("invalid", "failed", "not_found"):
            raise
        return {
            "problem": {
                "message": error.message,
                "help": error.help,
                "location": error.location and vars(error.location),
            }
        }
