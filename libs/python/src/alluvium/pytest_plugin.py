"""Gives tests the fixture `spark`. It imports nothing until a test asks for that."""

from typing import Any

import pytest


@pytest.fixture
def spark() -> Any:
    """A session with no temporary views and no settings. Its tables last until pytest ends."""
    from .interactive import spark

    return spark()
