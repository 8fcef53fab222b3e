"""`import dlt` and `pyspark` outside the command line: under pytest, and in a notebook's kernel."""

import subprocess
import sys

from lakes import PATIENCE_SECONDS

PIPELINE = """
import dlt
from pyspark.sql import functions as F

@dlt.table
@dlt.expect_or_drop("paid", "amount > 0")
def revenue():
    return dlt.read("orders").groupBy("country").agg(F.sum(F.udf(abs, "long")("amount")).alias("amount"))
"""


def python(project, *arguments):
    environment = project.environment | {"ALLUVIUM": str(project.binary)}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=project.folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_a_pipelines_functions_are_tested_with_pytest(project):
    project.write("shop.py", PIPELINE)
    project.write(
        "test_shop.py",
        """
        from pyspark.testing import assertDataFrameEqual
        import shop

        def test_revenue(spark):
            orders = spark.createDataFrame([("FR", 1), ("FR", -2)], "country STRING, amount LONG")
            orders.createOrReplaceTempView("orders")
            assertDataFrameEqual(shop.revenue(), spark.createDataFrame([("FR", 3)], "country STRING, amount LONG"))

        def test_the_next_test_starts_afresh(spark):
            assert not spark.catalog.tableExists("orders")
        """,
    )
    assert (
        "2 passed" in python(project, "-m", "pytest", "-p", "alluvium.pytest_plugin", "-p", "no:cacheprovider").stdout
    )
    assert not project.storage.exists()


def test_a_notebook_reads_and_writes_a_storage(project):
    project.sql("CREATE TABLE orders AS SELECT 'FR' AS country, 5L AS amount")
    cells = f"import alluvium\nspark = alluvium.spark(storage='lake')\n{PIPELINE}\n"
    cells += "revenue().show()\nrevenue().write.saveAsTable('kept')"
    done = python(project, "-c", cells)
    assert "|     FR|     5|" in done.stdout
    assert done.stderr == ""
    assert project.tables("kept") == [[("FR", 5)]]
