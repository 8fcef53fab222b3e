from collections.abc import Iterator
from pathlib import Path

import alluvium
import pytest

from package.projects import Project


@pytest.fixture
def project(tmp_path: Path) -> Project:
    return Project(tmp_path)


@pytest.fixture(scope="module")
def address(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A server that the tests of a file share, so they name their pipelines and tables differently."""
    with Project(tmp_path_factory.mktemp("server")).server() as address:
        yield address


@pytest.fixture(scope="module")
def client(address: str) -> Iterator[alluvium.Client]:
    with alluvium.Client(address) as client:
        yield client
