from pathlib import Path

import pytest

pytest.register_assert_rewrite("arrivals.landing")

from arrivals.landing import Landing  # noqa: E402


@pytest.fixture
def lake(tmp_path: Path) -> Landing:
    return Landing(tmp_path)
