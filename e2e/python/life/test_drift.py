"""No value is lost or bent when the types of a source change, whatever else happens to the pipeline."""

import pytest

from life.seeds import failure, seeds


@pytest.mark.parametrize("seed", seeds(usual="0:3"))
def test_every_table_equals_the_model_as_types_change(seed: int) -> None:
    if story := failure(seed, drifts=True):
        pytest.fail(story, pytrace=False)
