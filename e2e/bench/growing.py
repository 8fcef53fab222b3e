"""The growth workloads' method: the merge workload, with Alluvium on a smaller or younger table as its own peer.

Polars works out from the landed files which rows the table must have.
"""

from collections.abc import Sequence
from statistics import median

import merging
import orders
from harness import Pipeline, Settings, progress, timed
from report import seconds
from results import Figure
from tables import check_equal, read


class Silver:
    """A loaded type 1 table, which takes one file of changes at a time."""

    def __init__(self, settings: Settings, rows: int) -> None:
        self.changes = settings.changes or merging.CHANGES
        self._source = orders.Orders(rows)
        self.pipeline = Pipeline(settings, merging.PIPELINE.substitute(scd_type=1))
        progress(f"loading {rows:,} rows")
        self._source.land_initial(self.pipeline.landing, settings.stock)
        self.pipeline.run()

    def change(self) -> float:
        """The seconds that the run took."""
        self._source.land(self._source.changes(self.changes), self.pipeline.landing)
        return timed(self.pipeline.run)

    def check(self, columns: Sequence[str]) -> None:
        progress("comparing the table with the landed files")
        check_equal(read(self.pipeline.table("silver"), columns), orders.current(self.pipeline.landing, columns))


def slowdown(what: str, before: list[float], after: list[float], target: float) -> Figure:
    return Figure(what, median(after) / median(before), "x", target, f"{seconds(after)} against {seconds(before)}")
