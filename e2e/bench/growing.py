"""The growth workloads' method: the merge workload, with Alluvium on a smaller or younger table as its own peer.

Polars works out from the landed files which rows the table must have.
"""

from statistics import median

import merging
import orders
from harness import Pipeline, Settings, progress, timed
from tables import check_equal, read


class Silver:
    """A loaded type 1 table, which takes one file of changes at a time."""

    def __init__(self, settings: Settings, rows: int) -> None:
        self.changes = settings.changes or merging.CHANGES
        self._source = orders.Orders(rows)
        self._pipeline = Pipeline(settings, merging.PIPELINE.substitute(scd_type=1))
        progress(f"loading {rows:,} rows")
        self._source.land_initial(self._pipeline.landing)
        self._pipeline.run()

    def change(self) -> float:
        """The seconds that the run took."""
        self._source.land(self._source.changes(self.changes), self._pipeline.landing)
        return timed(self._pipeline.run)

    def check(self) -> None:
        progress("comparing the table with the landed files")
        check_equal(read(self._pipeline.table("silver")), orders.current(self._pipeline.landing))


def slowdown(before: list[float], after: list[float]) -> str:
    return f"{median(after) / median(before):.2f}x the time"
