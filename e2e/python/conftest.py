"""Tests of Alluvium with other projects' clients. `ALLUVIUM` names the binary:

ALLUVIUM=target/debug/alluvium pytest e2e/python
"""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("lakes")

from lakes import Lake  # noqa: E402


def pytest_configure() -> None:
    # Daft would report its use when it is imported.
    os.environ["DO_NOT_TRACK"] = "true"
    if not Path(os.environ.get("ALLUVIUM", "")).is_file():
        raise pytest.UsageError("set ALLUVIUM to the path of the alluvium binary")


@pytest.fixture
def lake(tmp_path: Path) -> Lake:
    return Lake(tmp_path)
