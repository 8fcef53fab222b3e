"""The merge with random UUIDs as keys, which neither compress nor let statistics rule out a file."""

import merging
from harness import Result, Settings


def run(settings: Settings) -> Result:
    return merging.measure(settings, merging.TYPE_1, uuid_keys=True)
