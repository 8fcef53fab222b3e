"""The way to a catalog: its addresses, the token, TLS, and trying again."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import grpc
import pyarrow as pa
import pyarrow.flight as flight

from . import errors, owner
from .errors import AlluviumError
from .v1.catalog_pb2_grpc import CatalogServiceStub

T = TypeVar("T")

_PASSING = ("unavailable", "busy")


class _Trailers(flight.ClientMiddlewareFactory):  # type: ignore[misc]
    """Keeps a failed call's details, which pyarrow leaves out of most exceptions."""

    def __init__(self) -> None:
        super().__init__()
        self.latest = threading.local()

    def start_call(self, info: Any) -> Any:
        self.latest.call = _Call()
        return self.latest.call

    def details(self) -> bytes | None:
        return getattr(getattr(self.latest, "call", None), "details", None)


class _Call(flight.ClientMiddleware):  # type: ignore[misc]
    details: bytes | None = None

    def received_headers(self, headers: dict[str, list[Any]]) -> None:
        self.details = next(iter(headers.get("grpc-status-details-bin", [])), self.details)


class Endpoint:
    """One catalog."""

    def __init__(self, address: str, token: str | None, authority: bytes | None, tls_name: str | None) -> None:
        found = re.fullmatch(r"(?:(https?|grpc|grpc\+tls)://)?([\w.-]+|\[[\da-fA-F:.]+\]):(\d+)/?", address.strip())
        if not found:
            raise AlluviumError("invalid", f"{address!r} is not a server's address", "write http://HOST:PORT")
        is_secure = found[1] in ("https", "grpc+tls") or (found[1] is None and authority is not None)
        # With TLS, the name is what the certificate is checked against.
        host = found[2] if token or is_secure else owner.exact(found[2])
        target, self.address = f"{host}:{found[3]}", address
        self._given_token, self._host, self._port = token, host, int(found[3])
        settings: list[tuple[str, Any]] = [("grpc.max_reconnect_backoff_ms", 1000), ("grpc.keepalive_time_ms", 30_000)]
        if not token and owner.is_loopback(self._host):
            # The owner's token must not leave the machine.
            settings.append(("grpc.enable_http_proxy", 0))
        own = [*settings, ("grpc.max_receive_message_length", -1)]
        if is_secure:
            own += [("grpc.ssl_target_name_override", tls_name)] if tls_name else []
            self._channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(authority), own)
        else:
            self._channel = grpc.insecure_channel(target, own)
        self.catalog = CatalogServiceStub(self._channel)
        self._trailers = _Trailers()
        self.flight = flight.FlightClient(
            f"{'grpc+tls' if is_secure else 'grpc'}://{target}",
            tls_root_certs=authority if is_secure else None,
            override_hostname=tls_name if is_secure else None,
            middleware=[self._trailers],
            generic_options=settings,
        )

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        # The owner's token is looked up for each call, since servers come and go while a client lives.
        token = self._given_token or owner.token(self._host, self._port)
        return (("authorization", f"Bearer {token}"),) if token else ()

    @property
    def options(self) -> flight.FlightCallOptions:
        return flight.FlightCallOptions(headers=[(name.encode(), value.encode()) for name, value in self.metadata])

    @contextmanager
    def errors(self) -> Iterator[None]:
        sent = self.metadata
        try:
            yield
            return
        except grpc.RpcError as error:
            failure = errors.from_grpc(error, self.address)
        except (pa.ArrowException, flight.FlightError, OSError) as error:
            failure = errors.from_flight(error, self.address, self._trailers.details())
        if failure.kind == "unauthenticated" and self.metadata != sent:
            failure = AlluviumError("unavailable", f"{self.address} was still starting")
        raise failure from None

    def close(self) -> None:
        self._channel.close()
        self.flight.close()


class Connection:
    def __init__(
        self,
        server: str | Sequence[str] | None,
        token: str | None,
        tls_ca: str | os.PathLike[str] | None,
        tls_name: str | None,
        retry_seconds: float,
    ) -> None:
        server = server or os.environ.get("ALLUVIUM_SERVER") or "http://127.0.0.1:7410"
        token_file, tls_ca = os.environ.get("ALLUVIUM_TOKEN_FILE"), tls_ca or os.environ.get("ALLUVIUM_TLS_CA")
        token = token or os.environ.get("ALLUVIUM_TOKEN") or (_read(token_file).decode() if token_file else "")
        if not re.fullmatch(r"[!-~]*", token.strip()):
            raise AlluviumError("invalid", "the token holds a blank or a character that is not ASCII")
        authority = _read(tls_ca) if tls_ca else None
        name = tls_name or os.environ.get("ALLUVIUM_TLS_NAME")
        addresses = server.split(",") if isinstance(server, str) else server
        self._endpoints = [Endpoint(address, token.strip(), authority, name) for address in addresses]
        self._retry_seconds = retry_seconds

    def patience(self) -> Callable[[AlluviumError], None]:
        """A function that waits and turns to the next catalog, or raises the error if that is of no use."""
        deadline: list[float] = []
        tries = 0

        def wait(error: AlluviumError) -> None:
            nonlocal tries
            deadline.append(time.monotonic() + self._retry_seconds)
            tries += 1
            has_untried = tries < len(self._endpoints)
            if error.kind not in _PASSING or (time.monotonic() >= deadline[0] and not has_untried):
                raise error
            self._endpoints = [*self._endpoints[1:], self._endpoints[0]]
            time.sleep(0 if has_untried else min(0.05 * 2 ** min(tries, 5), 1.0))

        return wait

    @property
    def current(self) -> Endpoint:
        return self._endpoints[0]

    def once(self, call: Callable[[Endpoint], T]) -> T:
        endpoint = self.current
        with endpoint.errors():
            return call(endpoint)

    def retrying(self, call: Callable[[Endpoint], T]) -> T:
        """For calls that do no harm if they are made twice."""
        wait = self.patience()
        while True:
            try:
                return self.once(call)
            except AlluviumError as error:
                wait(error)

    def close(self) -> None:
        for endpoint in self._endpoints:
            endpoint.close()


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise AlluviumError("invalid", f"cannot read {path}: {error.strerror}") from None
