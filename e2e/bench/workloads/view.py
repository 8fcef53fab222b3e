"""New rows, from a landed Parquet file into a view of totals by day and status."""

import orders
import refreshing
from harness import Pipeline, Settings, progress
from results import Result

TARGET = 5
QUERY = f"SELECT day, status, {refreshing.TOTALS} FROM bronze GROUP BY day, status"
PIPELINE = f"""
CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files('${{landing}}', format => 'parquet');
CREATE MATERIALIZED VIEW gold AS {QUERY};
"""


def run(settings: Settings) -> Result:
    rows, changes = settings.rows or refreshing.ROWS, settings.changes or refreshing.CHANGES
    source, pipeline = orders.Orders(rows), Pipeline(settings, PIPELINE)
    progress(f"loading {rows:,} rows")
    source.land_initial(pipeline.landing, settings.stock)

    def change() -> None:
        source.land(source.appends(changes), pipeline.landing)

    what = f"{changes:,} onto {rows:,} rows"
    return refreshing.measure(settings, pipeline, QUERY, {"bronze": pipeline.landing}, change, what, TARGET)
