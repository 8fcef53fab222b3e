"""Gives tests the fixtures `spark` and `check_pipeline`. It imports nothing until a test asks for one."""

from collections.abc import Callable
from typing import Any

import pytest


@pytest.fixture
def spark() -> Any:
    """A session with no temporary views and no settings. Its tables last until pytest ends."""
    from .interactive import spark

    return spark()


@pytest.fixture(scope="session")
def check_pipeline() -> Callable[..., None]:
    """A function that runs a pipeline on the `given` rows, and asserts that its tables have those in `expect`."""
    from .testing import check_pipeline

    return check_pipeline
