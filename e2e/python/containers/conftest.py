"""Tests of the deployment: docker-compose.yml on stand-in images, and the Helm chart on a real API server."""

import os
from pathlib import Path

import pytest

from containers import images


@pytest.fixture(scope="session")
def binary() -> Path:
    return Path(os.environ["ALLUVIUM"]).resolve()


@pytest.fixture(scope="session")
def standins(binary: Path) -> dict[str, str]:
    """The images, by their variables in docker-compose.yml."""
    return images.supporting() | {"ALLUVIUM_IMAGE": images.alluvium(binary)}
