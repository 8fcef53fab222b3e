"""A gRPC client that is made from the files in proto/, as a user's would be."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import Message
from grpc_tools import protoc

from cluster.waiting import PATIENCE_SECONDS

PROTO = Path(__file__).parents[3] / "proto"
NO_PROXY = [("grpc.enable_http_proxy", 0)]

Json = dict[str, Any]


@cache
def contracts() -> descriptor_pool.DescriptorPool:
    files = [str(file) for file in PROTO.rglob("*.proto")]
    with tempfile.NamedTemporaryFile() as compiled:
        flags = [f"--proto_path={PROTO}", "--include_imports", f"--descriptor_set_out={compiled.name}"]
        assert protoc.main(["protoc", *flags, *files]) == 0
        described = descriptor_pb2.FileDescriptorSet.FromString(compiled.read())
    pool = descriptor_pool.DescriptorPool()
    for file in described.file:
        pool.Add(file)
    return pool


def methods(service: str) -> list[str]:
    return [method.name for method in contracts().FindServiceByName(f"alluvium.v1.{service}").methods]


def message(name: str, /, **fields: object) -> Message:
    kind = message_factory.GetMessageClass(contracts().FindMessageTypeByName(f"alluvium.v1.{name}"))
    return json_format.ParseDict(fields, kind())


def channel(address: str, credentials: grpc.ChannelCredentials | None = None) -> grpc.Channel:
    target, options = address.split("://")[1], [*NO_PROXY, ("grpc.use_local_subchannel_pool", 1)]
    return grpc.secure_channel(target, credentials, options) if credentials else grpc.insecure_channel(target, options)


def bearer(token: str | None) -> list[tuple[str, str]]:
    return [("authorization", f"Bearer {token}")] if token else []


class Client:
    """Calls by name, with requests and answers in their JSON mapping. Each call has a connection of its own."""

    def __init__(
        self,
        address: str,
        token: str | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        service: str = "CatalogService",
    ) -> None:
        self.address, self.token, self.credentials, self.service = address, token, credentials, service

    def stream(self, name: str, /, **fields: object) -> Iterator[Json]:
        method = contracts().FindMethodByName(f"alluvium.v1.{self.service}.{name}")
        answer = message_factory.GetMessageClass(method.output_type)
        request = message(method.input_type.name, **fields).SerializeToString()
        with channel(self.address, self.credentials) as connection:
            call = connection.unary_stream(f"/alluvium.v1.{self.service}/{name}", None, answer.FromString)
            for one in call(request, timeout=PATIENCE_SECONDS, metadata=bearer(self.token)):
                yield json_format.MessageToDict(
                    one, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
                )

    def call(self, name: str, /, **fields: object) -> Json:
        """The first answer, which is empty if a stream has none."""
        return next(self.stream(name, **fields), {})

    def status(self, name: str, /, **fields: object) -> str:
        """The name of the call's status, such as "OK"."""
        try:
            self.call(name, **fields)
        except grpc.RpcError as error:
            return error.code().name
        return "OK"

    def events(self, pipeline: str = "", kind: str | None = None) -> list[Json]:
        events = [event for part in self.stream("WatchEvents", pipeline=pipeline) for event in part["events"]]
        return [event for event in events if kind in (None, event["event_type"])]
