from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("store.bucket")

from store.bucket import Bucket, serving  # noqa: E402


@pytest.fixture
def bucket(tmp_path: Path) -> Iterator[Bucket]:
    with serving(tmp_path) as bucket:
        yield bucket
