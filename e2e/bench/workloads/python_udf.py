"""A plain UDF and a pandas UDF over the rows of landed files. Both engines run the same functions."""

import math
import time
from dataclasses import replace
from pathlib import Path

import polars as pl

import orders
import spark
from harness import Pipeline, Settings, package, timed
from results import Race, Result
from tables import check_equal, read

ROWS = 5_000_000
FILES = 10
TARGET = 2
FUNCTIONS = {
    "plain": """
@udf("string")
def computed(email, cents):
    return f"{email.partition('@')[0].title()}:{cents // 100}"
""",
    "pandas": """
@pandas_udf("long")
def computed(email: pd.Series, cents: pd.Series) -> pd.Series:
    return email.str.len() + (cents * 1.2).round().astype("int64")
""",
}
IMPORTS = "import pandas as pd\nfrom pyspark.sql.functions import pandas_udf, udf\n"
QUERY = '.select("id", computed("email", "cents").alias("value"))'
OURS = f"""
import dlt
dlt.table(lambda: spark.readStream.parquet(spark.conf.get("landing")){QUERY}, name="result")
"""
SESSION = """
import sys, time
from pyspark.sql import SparkSession
spark = SparkSession.builder.config("spark.sql.parquet.compression.codec", "zstd").getOrCreate()
"""
THEIRS = f"""
for _ in range(int(sys.argv[1])):
    start = time.perf_counter()
    spark.read.parquet("landing"){QUERY}.write.mode("overwrite").parquet("spark")
    print(time.perf_counter() - start, file=open("seconds", "a"), flush=True)
"""


def of_spark(script: Path, runs: int) -> tuple[float, list[float]]:
    """The seconds of the whole process, and those of each run in it."""
    seconds, start = script.with_name("seconds"), time.perf_counter()
    seconds.unlink(missing_ok=True)
    spark.run_script(script, str(runs))
    return time.perf_counter() - start, [float(line) for line in seconds.read_text().split()]


def measure(settings: Settings, kind: str) -> list[Race]:
    rows, folder = settings.rows or ROWS, settings.folder / kind
    pipeline = Pipeline(replace(settings, folder=folder), IMPORTS + FUNCTIONS[kind] + OURS, "pipeline.py")
    for number, inserts in enumerate(orders.Orders(rows).initial(math.ceil(rows / FILES))):
        orders.write(inserts.select("id", "email", "cents"), pipeline.landing / f"{number}.parquet")
    script = folder / "job.py"
    script.write_text(IMPORTS + SESSION + FUNCTIONS[kind] + THEIRS)
    ours = []
    for _ in range(settings.repeats):
        pipeline.empty_lake()
        ours.append(timed(pipeline.run))
    warm = of_spark(script, 1 + settings.repeats)[1][1:]
    whole = [of_spark(script, 1)[0] for _ in range(settings.repeats)]
    check_equal(read(pipeline.table("result")), [pl.read_parquet(folder / "spark/*.parquet")])
    what, peer = f"a {kind} UDF over {rows:,} rows", package("pyspark")
    return [
        Race(what, ours, peer, whole, TARGET, "a whole `spark-submit`"),
        Race(what, ours, peer, warm, TARGET, "a session that has run the query before"),
    ]


def run(settings: Settings) -> Result:
    return Result([race for kind in FUNCTIONS for race in measure(settings, kind)])
