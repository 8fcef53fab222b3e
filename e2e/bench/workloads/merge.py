"""Changes to random integer keys, from a landed Parquet file into a type 1 table."""

from contextlib import nullcontext

import merging
import sail
from harness import Settings
from results import Result


def run(settings: Settings) -> Result:
    with sail.peer(settings.sail) if settings.sail else nullcontext() as other:
        return merging.measure(settings, merging.TYPE_1, speed_up=20, others=[other] if other else [])
