"""Changes to random integer keys, from a landed Parquet file into a type 1 table."""

import merging
from harness import Result, Settings


def run(settings: Settings) -> Result:
    return merging.measure(settings, merging.TYPE_1)
