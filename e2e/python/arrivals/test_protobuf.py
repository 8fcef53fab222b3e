"""`from_protobuf`, on messages that Google's library writes."""

import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, message_factory

from arrivals.landing import Landing

PROTO = """
syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
message Order {
  enum State { NEW = 0; PAID = 1; }
  message Line { string item = 1; double price = 2; }
  sint32 id = 1;
  uint64 serial = 2;
  State state = 3;
  repeated Line lines = 4;
  map<int32, string> notes = 5;
  google.protobuf.Timestamp placed = 6;
  bytes token = 7;
  optional bool gift = 8;
}
"""
ORDER = {
    "id": -3,
    "serial": 2**64 - 1,
    "state": "PAID",
    "lines": [{"item": 'a "nail" 語', "price": 0.1}],
    "notes": {7: "fragile"},
    "placed": datetime(2024, 3, 1, 12, 0, 0, 123_456, UTC),
    "token": b"\0\xff",
    "gift": False,
}


@pytest.fixture(scope="module")
def descriptors(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("proto")
    (folder / "shop.proto").write_text(PROTO)
    flags = ["-I.", "--include_imports", "--descriptor_set_out=shop.desc"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, "shop.proto"], cwd=folder, check=True)
    return folder / "shop.desc"


@pytest.mark.parametrize("inline", [True, False], ids=["bytes", "path"])
def test_messages_become_structs(lake: Landing, descriptors: Path, inline: bool) -> None:
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptors.read_bytes()).file
    order = message_factory.GetMessages(files)["shop.Order"]
    lake.put("landing/full.bin", order(**ORDER).SerializeToString())
    lake.put("landing/bare.bin", order(id=4).SerializeToString())
    given = f"X'{descriptors.read_bytes().hex()}'" if inline else f"'{descriptors}'"
    lake.define(f"""
        CREATE STREAMING TABLE t AS SELECT decoded.* FROM (
          SELECT from_protobuf(content, 'shop.Order', {given}) AS decoded
          FROM STREAM read_files('landing', format => 'binaryFile'))""")
    lake.run()
    assert lake.rows() == [
        ORDER | {"serial": Decimal(2**64 - 1), "notes": [(7, "fragile")]},
        dict.fromkeys(ORDER) | {"id": 4, "lines": [], "notes": []},
    ]


def test_a_cut_message_fails_unless_the_mode_is_permissive(lake: Landing, descriptors: Path) -> None:
    arguments = f"X'2205', 'Order', '{descriptors}'"
    assert "from_protobuf cannot read a value" in lake.refusal(f"SELECT from_protobuf({arguments})")
    permissive = f"SELECT from_protobuf({arguments}, map('mode', 'PERMISSIVE')) IS NULL AS is_null"
    assert lake.sql(permissive) == [{"is_null": True}]
