import os

import pytest

from databases.lives import Life


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("MIRROR_SEEDS", "0:1").split(":"))))
def test_a_life_leaves_every_cell_as_the_database_has_it(shop, seed):
    Life(shop, seed).live()
