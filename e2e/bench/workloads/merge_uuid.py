"""The merge with random UUIDs as keys, which neither compress nor let statistics rule out a file."""

import merging
from harness import Settings
from results import Result


def run(settings: Settings) -> Result:
    return merging.measure(settings, merging.TYPE_1, speed_up=10, uuid_keys=True)
