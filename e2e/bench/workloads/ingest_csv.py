"""CSV files into a bronze table."""

import polars as pl

import ingesting
from harness import Settings
from results import Result


def run(settings: Settings) -> Result:
    return ingesting.measure(settings, ingesting.Format("csv", pl.DataFrame.write_csv, pl.scan_csv))
