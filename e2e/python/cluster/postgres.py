"""A PostgreSQL server for catalogs."""

from collections.abc import Iterator
from contextlib import contextmanager

from databases import servers

PASSWORD = "the-database-password"


class Postgres:
    def __init__(self, server: servers.Server) -> None:
        self.server = server
        self._databases = 0

    def url(self, database: str) -> str:
        return f"postgres://tester:{PASSWORD}@127.0.0.1:{self.server.port}/{database}"

    def new_database(self) -> str:
        self._databases += 1
        self.sql(f"CREATE DATABASE catalog{self._databases}")
        return f"catalog{self._databases}"

    def sql(self, statement: str, database: str = "postgres") -> str:
        return "\n".join("|".join(map(str, row)) for row in self.server.sql(statement, database=database))

    @contextmanager
    def outage(self, database: str) -> Iterator[None]:
        self.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
        self.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{database}'")
        yield
        self.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")


@contextmanager
def running() -> Iterator[Postgres]:
    with servers.running("postgres") as server:
        server.sql(f"CREATE ROLE tester LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
        yield Postgres(server)
