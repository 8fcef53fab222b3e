"""Three tables from six rows, from nothing. Each time is a whole process, for us and for Spark Declarative Pipelines.

Both run the same SQL for silver and gold. Spark's SQL cannot stream from files, so its bronze is in Python.
"""

import json
from pathlib import Path

import polars as pl

import orders
import refreshing
import spark
from harness import Pipeline, Settings, package, progress, timed
from results import Race, Result
from tables import check_equal, read

ROWS = 6
TARGET = 100
BRONZE = "CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files('${landing}', format => 'json');"
SILVER_AND_GOLD = f"""
CREATE STREAMING TABLE silver AS SELECT id, status, cents FROM STREAM(bronze) WHERE cents > 0;
CREATE MATERIALIZED VIEW gold AS SELECT status, {refreshing.TOTALS} FROM silver GROUP BY status;
"""
SPARK_BRONZE = """
from pyspark import pipelines
from pyspark.sql import SparkSession

@pipelines.table
def bronze():
    return SparkSession.active().readStream.schema("id BIGINT, status STRING, cents BIGINT").json({landing!r})
"""


def _write_project(folder: Path, landing: Path) -> None:
    (folder / "tables").mkdir(parents=True)
    (folder / "tables" / "bronze.py").write_text(SPARK_BRONZE.format(landing=str(landing)))
    (folder / "tables" / "silver_and_gold.sql").write_text(SILVER_AND_GOLD)
    spec = {"name": "start", "storage": (folder / "state").as_uri(), "libraries": [{"glob": {"include": "tables/**"}}]}
    (folder / "spark-pipeline.yml").write_text(json.dumps(spec))


def run(settings: Settings) -> Result:
    pipeline = Pipeline(settings, BRONZE + SILVER_AND_GOLD)
    next(orders.Orders(ROWS).initial()).select("id", "status", "cents").write_ndjson(pipeline.landing / "orders.json")

    ours, theirs = [], []
    for number in range(1, settings.repeats + 1):
        progress(f"start {number} of {settings.repeats}")
        project = settings.folder / f"spark-{number}"
        _write_project(project, pipeline.landing)
        pipeline.empty_lake()
        ours.append(timed(pipeline.run))
        theirs.append(timed(spark.run_pipeline, project))
        for name in ("silver", "gold"):
            files = project / "spark-warehouse" / name / "part-*.parquet"
            check_equal(read(pipeline.table(name)), [pl.read_parquet(files)])

    peer = f"Declarative Pipelines, {package('pyspark')}"
    return Result([Race(f"three tables from {ROWS} rows, from nothing", ours, peer, theirs, TARGET)])
