"""The examples in PySpark's own docstrings give their printed answers, or an error or a warning."""

import json
import subprocess
import sys

from package import REPOSITORY

# They need a JVM, Spark's own test files or its ML library, or show how Spark runs a query and parts its rows.
FUNCTIONS = """java_method reflect try_reflect input_file_block_length input_file_block_start unwrap_udt
    spark_partition_id monotonically_increasing_id DataFrameStatFunctions.sampleBy"""
METHODS = """_joinAsOf cache coalesce explain foreach foreachPartition hint inputFiles isLocal observe pandas_api
    persist randomSplit repartition repartitionById repartitionByRange sameSemantics sampleBy storageLevel
    withWatermark"""
NOT_FOR_PIPELINES = {*FUNCTIONS.split(), *(f"DataFrame.{name}" for name in METHODS.split())}
# Each gives a warning, and the manual names them.
DIFFERENT = {"approx_count_distinct", "input_file_name"}


def test_nine_in_ten_are_right_and_none_is_wrong(project):
    environment = project.environment | {"ALLUVIUM": str(project.binary), "TMPDIR": str(project.folder)}
    command = [sys.executable, "-m", "package.doc_examples"]
    printed = subprocess.check_output(command, cwd=REPOSITORY / "e2e/python", env=environment, text=True)
    found = [json.loads(line) for line in printed.splitlines()]
    usable = [each for each in found if each[0] not in NOT_FOR_PIPELINES]
    assert len(usable) > 690
    assert [(name, shown) for name, outcome, shown in usable if outcome == "other"] == []
    assert {name for name, outcome, _ in usable if outcome == "warned"} == DIFFERENT
    assert sum(outcome == "right" for _, outcome, _ in usable) >= 0.9 * len(usable)
