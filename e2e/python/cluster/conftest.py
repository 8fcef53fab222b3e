from collections.abc import Iterator
from pathlib import Path

import pytest

from cluster import postgres as postgresql
from cluster.deployment import Deployment
from cluster.store import Store


@pytest.fixture
def deployment(tmp_path: Path) -> Iterator[Deployment]:
    """With no server yet."""
    with Deployment(tmp_path) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def served(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Deployment]:
    """With one server, which the tests of a file share."""
    with Deployment(tmp_path_factory.mktemp("served")) as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture
def store(deployment: Deployment) -> Iterator[Store]:
    """Puts the deployment's lake in an object store."""
    with Store() as store:
        deployment.use(store)
        yield store


@pytest.fixture(scope="module")
def shared_store() -> Iterator[Store]:
    with Store() as store:
        yield store


@pytest.fixture(scope="session")
def postgres() -> Iterator[postgresql.Postgres]:
    with postgresql.running() as server:
        yield server
