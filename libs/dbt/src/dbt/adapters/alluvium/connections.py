"""A profile's settings, and the client in the shape of a database connection."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar

import pyarrow as pa
from alluvium import AlluviumError, Client
from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState, Credentials
from dbt.adapters.exceptions.connection import FailedToConnectError
from dbt.adapters.sql.connections import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError

from . import text
from .relation import DEFAULT_CATALOG

Row = tuple[Any, ...]


@dataclass
class AlluviumCredentials(Credentials):
    """What is left out comes from the environment, as it does for `alluvium.Client`."""

    database: str = DEFAULT_CATALOG
    schema: str = "default"
    server: str | list[str] | None = None
    token: str | None = field(default=None, repr=False)
    tls_ca: str | None = None
    tls_name: str | None = None
    retry_seconds: float = 30

    _ALIASES: ClassVar[dict[str, str]] = {"catalog": "database"}

    @property
    def type(self) -> str:
        return "alluvium"

    @property
    def unique_field(self) -> str:
        return str(self.server)

    def _connection_keys(self) -> tuple[str, ...]:
        """What `dbt debug` shows and `target` holds, so never the token."""
        return ("server", "database", "schema", "tls_ca", "tls_name", "retry_seconds")


class Cursor:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._rows: Iterator[Row] = iter(())
        self.description: list[tuple[str, str]] | None = None
        self.rows_affected: int | None = None

    def execute(self, sql: str, bindings: Sequence[object] | None = None) -> None:
        """Runs each statement of the text, and keeps the last one's rows."""
        if bindings:
            sql %= tuple(map(text.literal, bindings))
        for statement in text.statements(sql):
            table = self._client.query(statement)
            self.description = [(column.name, str(column.type)) for column in table.schema]
            is_write = table.num_rows == 1 and "num_affected_rows" in table.column_names
            self.rows_affected = table["num_affected_rows"][0].as_py() if is_write else None
            self._rows = _rows_of(table)

    def fetchone(self) -> Row | None:
        return next(self._rows, None)

    def fetchmany(self, size: int) -> list[Row]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[Row]:
        return list(self._rows)


def _rows_of(table: pa.Table) -> Iterator[Row]:
    for batch in table.to_batches():
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


@dataclass
class Handle:
    client: Client
    # The pipeline whose update this connection waits for.
    pipeline: str | None = None

    def cursor(self) -> Cursor:
        return Cursor(self.client)

    def rollback(self) -> None:
        """A statement that failed has changed nothing."""

    def close(self) -> None:
        self.client.close()


class AlluviumConnectionManager(SQLConnectionManager):
    TYPE = "alluvium"

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state == ConnectionState.OPEN:
            return connection
        given = connection.credentials
        try:
            client = Client(
                given.server,
                token=given.token,
                tls_ca=given.tls_ca,
                tls_name=given.tls_name,
                retry_seconds=given.retry_seconds,
            )
        except AlluviumError as error:
            connection.handle, connection.state = None, ConnectionState.FAIL
            raise FailedToConnectError(str(error)) from None
        connection.handle, connection.state = Handle(client), ConnectionState.OPEN
        return connection

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except AlluviumError as error:
            line = f"\n  in: {error.location.text.strip()}" if error.location and error.location.text else ""
            raise DbtDatabaseError(error.message + line + (f"\n  help: {error.help}" if error.help else "")) from None

    @classmethod
    def get_response(cls, cursor: Cursor) -> AdapterResponse:
        rows = cursor.rows_affected
        return AdapterResponse(_message="OK" if rows is None else f"OK {rows}", code="OK", rows_affected=rows)

    def cancel(self, connection: Connection) -> None:
        if pipeline := connection.handle.pipeline:
            with self.exception_handler(""):
                connection.handle.client.stop(pipeline)

    def begin(self) -> None:
        """There are no transactions of several statements."""

    def commit(self) -> None:
        """Each statement has committed on its own."""
