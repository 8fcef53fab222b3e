from collections.abc import Iterator

import psycopg
import pytest

from clients.port import Port, serving


@pytest.fixture(scope="package")
def port(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Port]:
    with serving(tmp_path_factory.mktemp("clients")) as port:
        yield port


@pytest.fixture
def connection(port: Port) -> Iterator[psycopg.Connection]:
    with port.connect() as connection:
        yield connection
