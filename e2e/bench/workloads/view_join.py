"""Updates, deletes and inserts, through a type 1 table into a view that joins it to customers."""

import polars as pl

import merging
import orders
import refreshing
from harness import Pipeline, Settings, progress
from results import Result

TARGET = 2
COUNTRIES = 20
QUERY = f"""
SELECT country, status, {refreshing.TOTALS}
FROM silver JOIN customers ON silver.customer_id = customers.customer GROUP BY country, status
"""
PIPELINE = f"""
{merging.PIPELINE.substitute(scd_type=1)}
CREATE STREAMING TABLE customers AS SELECT * FROM STREAM read_files('customers', format => 'parquet');
CREATE MATERIALIZED VIEW gold AS {QUERY};
"""


def run(settings: Settings) -> Result:
    rows, changes = settings.rows or refreshing.ROWS, settings.changes or refreshing.CHANGES
    source, pipeline = orders.Orders(rows), Pipeline(settings, PIPELINE)
    inputs = {name: settings.folder / name for name in ("silver", "customers")}
    for folder in inputs.values():
        folder.mkdir()

    progress(f"loading {rows:,} rows")
    source.land_initial(pipeline.landing, settings.stock)
    ids = pl.int_range(orders.CUSTOMERS)
    customers = pl.select(customer=ids, country=pl.format("country {}", ids % COUNTRIES))
    orders.write(customers, inputs["customers"] / "all.parquet")

    def change() -> None:
        source.land(source.changes(changes), pipeline.landing)
        # The peers would read no other column, so writing those would only take time.
        for number, part in enumerate(orders.current(pipeline.landing, ["customer_id", "status", "cents"])):
            orders.write(part, inputs["silver"] / f"{number:04}.parquet")

    what = f"{changes:,} into {rows:,} rows, joined to {orders.CUSTOMERS:,}"
    return refreshing.measure(settings, pipeline, QUERY, inputs, change, what, TARGET)
