"""The one kind of exception that the client raises, made from whatever carried the problem."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, cast

import grpc
import pyarrow as pa
import pyarrow.flight as flight
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from .v1 import pipeline_pb2

if TYPE_CHECKING:
    from .results import Update

Kind = Literal[
    "invalid", "failed", "conflict", "unavailable", "internal", "not_found", "unauthenticated", "forbidden", "busy"
]

_BY_CODE: dict[grpc.StatusCode, Kind] = {
    grpc.StatusCode.INVALID_ARGUMENT: "invalid",
    grpc.StatusCode.OUT_OF_RANGE: "invalid",
    grpc.StatusCode.UNIMPLEMENTED: "invalid",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "busy",
    grpc.StatusCode.UNAUTHENTICATED: "unauthenticated",
    grpc.StatusCode.PERMISSION_DENIED: "forbidden",
}


@dataclass(frozen=True)
class Location:
    file: str
    line: int
    column: int
    text: str


class AlluviumError(Exception):
    """`kind` says what to do next: "unavailable", "busy" and "conflict" may pass, and the others will not."""

    def __init__(self, kind: Kind, message: str, help: str = "", location: Location | None = None) -> None:
        super().__init__(kind, message, help, location)
        self.kind, self.message, self.help, self.location = kind, message, help, location

    def __str__(self) -> str:
        place = f"{self.location.file}:{self.location.line}: " if self.location else ""
        return place + self.message + (f" ({self.help})" if self.help else "")


class UpdateFailedError(AlluviumError):
    """An update ended without having done all its work. `update` has the state of each table."""

    def __init__(self, update: "Update") -> None:
        first = next((table for table in update.tables.values() if table.error), None)
        if first and first.error:
            super().__init__("failed", f"{first.name}: {first.error.message}", first.error.help, first.error.location)
        else:
            super().__init__("failed", f"the update ended as {update.state}")
        self.update = update


def _kind(name: str) -> Kind:
    is_known = name in pipeline_pb2.ProblemKind.keys() and name != "PROBLEM_KIND_UNSPECIFIED"  # noqa: SIM118
    return cast(Kind, name.removeprefix("PROBLEM_KIND_").lower()) if is_known else "internal"


def location_of(fields: Any) -> Location | None:
    if not fields or not fields.get("file"):
        return None
    return Location(
        fields["file"], int(fields.get("line") or 0), int(fields.get("column") or 0), fields.get("text", "")
    )


def from_problem(problem: pipeline_pb2.Problem) -> AlluviumError:
    at = problem.location
    location = Location(at.file, at.line, at.column, at.text) if problem.HasField("location") else None
    return AlluviumError(_kind(pipeline_pb2.ProblemKind.Name(problem.kind)), problem.message, problem.help, location)


def _from_details(details: object) -> AlluviumError | None:
    if not isinstance(details, bytes):
        return None
    try:
        status = status_pb2.Status.FromString(details)
    except DecodeError:
        return None
    info = error_details_pb2.ErrorInfo()
    if any(detail.Unpack(info) and info.domain == "alluvium" for detail in status.details):
        fields = dict(info.metadata)
        return AlluviumError(_kind(info.reason), status.message, fields.get("help", ""), location_of(fields))
    return None


def from_grpc(error: grpc.RpcError, address: str) -> AlluviumError:
    trailers = cast(list[tuple[str, object]], error.trailing_metadata() or [])
    if found := _from_details(dict(trailers).get("grpc-status-details-bin")):
        return found
    kind = _BY_CODE.get(error.code(), "unavailable")
    return AlluviumError(
        kind, f"{address} did not answer: {error.details()}" if kind == "unavailable" else error.details() or ""
    )


def from_flight(error: Exception, address: str, details: bytes | None) -> AlluviumError:
    if found := _from_details(details) or _from_details(getattr(error, "extra_info", None)):
        return found
    message = str(error).split(". gRPC client debug context")[0]
    if isinstance(error, flight.FlightUnauthenticatedError):
        return AlluviumError("unauthenticated", message)
    if isinstance(error, flight.FlightUnauthorizedError):
        return AlluviumError("forbidden", message)
    if isinstance(error, pa.ArrowInvalid | pa.ArrowNotImplementedError):
        return AlluviumError("invalid", message)
    return AlluviumError("unavailable", f"{address} did not answer: {message}")
