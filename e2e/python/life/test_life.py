"""No row is lost, repeated or leaked, whatever happens to a pipeline."""

import pytest

from life.seeds import failure, seeds


@pytest.mark.parametrize("seed", seeds())
def test_every_table_equals_the_model(seed: int) -> None:
    if story := failure(seed):
        pytest.fail(story, pytrace=False)
