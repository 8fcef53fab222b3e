"""CSV files into a bronze table."""

import polars as pl

import ingesting
from harness import Result, Settings


def run(settings: Settings) -> Result:
    return ingesting.measure(settings, ingesting.Format("csv", pl.DataFrame.write_csv, pl.scan_csv))
