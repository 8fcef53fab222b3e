"""The API with standard tools alone: no generated code, and no .proto file on the client's side."""

import json
import os
import subprocess
from pathlib import Path

from package import REPOSITORY

SQL = """
CREATE STREAMING TABLE orders AS SELECT id, cents FROM STREAM read_files('${folder}', format => 'json');
CREATE MATERIALIZED VIEW revenue AS SELECT sum(cents) AS cents FROM orders;
"""


def grpcurl(address, *arguments, flags=()):
    token = Path(f"/tmp/alluvium-{os.geteuid()}", address.rsplit(":", 1)[1]).read_text().strip()
    header = ["-expand-headers", "-H", "authorization: Bearer ${TOKEN}"]
    command = ["grpcurl", "-plaintext", *header, *flags, address.removeprefix("http://"), *arguments]
    return subprocess.run(command, env=os.environ | {"TOKEN": token}, capture_output=True, text=True, timeout=600)


def call(address, method, **request):
    """The messages of the answer, or its status."""
    done = grpcurl(address, f"alluvium.v1.CatalogService/{method}", flags=("-format-error", "-d", json.dumps(request)))
    printed = (done.stdout + done.stderr).strip()
    return json.loads("[" + printed.replace("}\n{", "},{") + "]")


def test_the_proto_files_pass_buf_lint():
    subprocess.run(["buf", "lint"], cwd=REPOSITORY / "proto", check=True)


def test_grpcurl_drives_a_pipeline_through_reflection(project, address):
    assert "alluvium.v1.CatalogService" in grpcurl(address, "list").stdout.split()
    assert "rpc StartUpdate" in grpcurl(address, "describe", "alluvium.v1.CatalogService").stdout

    project.land("in/1.json", [{"id": 1, "cents": 250}, {"id": 2, "cents": 50}])
    definition = {
        "name": "shop",
        "files": [{"path": "shop.sql", "text": SQL}],
        "configuration": {"folder": "in"},
        "basePath": str(project.folder),
    }
    (plan,) = call(address, "CheckPipeline", definition=definition)
    assert [table["action"] for table in plan["tables"]] == ["create", "create"]
    assert call(address, "Deploy", definition=definition) == [{}]

    (started,) = call(address, "StartUpdate", pipeline="shop")
    last = call(address, "WatchUpdate", pipeline="shop")[-1]
    assert (last["updateId"], last["state"]) == (started["updateId"], "STATE_DONE")
    assert call(address, "Query", sql="SELECT cents FROM revenue")[0]["rows"] == [{"cells": [{"text": "300"}]}]
    events = [event for message in call(address, "WatchEvents", pipeline="shop") for event in message["events"]]
    assert "update_ended" in [event["eventType"] for event in events]

    assert call(address, "DeletePipeline", pipeline="shop") == [{}]
    assert call(address, "StartUpdate", pipeline="shop")[0]["code"] == 5


def test_an_error_has_a_standard_code_and_details(address):
    definition = {"name": "wrong", "files": [{"path": "wrong.sql", "text": "\nCREATE NONSENSE"}]}
    (status,) = call(address, "Deploy", definition=definition)
    (details,) = status["details"]
    assert (status["code"], details["@type"]) == (3, "type.googleapis.com/google.rpc.ErrorInfo")
    assert (details["domain"], details["reason"]) == ("alluvium", "PROBLEM_KIND_INVALID")
    assert (details["metadata"]["file"], details["metadata"]["line"]) == ("wrong.sql", "2")
