"""Files of JSON lines into a bronze table."""

import polars as pl

import ingesting
from harness import Settings
from results import Result


def run(settings: Settings) -> Result:
    return ingesting.measure(settings, ingesting.Format("json", pl.DataFrame.write_ndjson, pl.scan_ndjson))
