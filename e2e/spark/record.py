"""Record Apache Spark's answers to the SQL in lists/, as answers/<area>.jsonl.

Needs Java 17 or later:

    python3 -m venv ~/.cache/alluvium/spark-venv
    ~/.cache/alluvium/spark-venv/bin/pip install pyspark
    ~/.cache/alluvium/spark-venv/bin/python e2e/spark/record.py [AREA ...]

A list has one entry per line:

    -- text            a comment
    SET key = value    a Spark setting for the rest of the file
    FROM relation      the relation that the following expressions read
    FROM               back to constants
    SELECT or WITH     a whole query
    anything else      an expression, run as SELECT <expression> AS v [FROM relation]

An answer has the "query", the list's "settings" if it made any, and either
"error": true or "types" and "rows", with every value cast to a string by Spark.
Whole queries also have their column "names". Unless a list says otherwise, the
time zone is UTC and ANSI mode is off.

Spark's reason for each error is printed, so that a typing mistake in a list is
not taken for behaviour.

Answers that have no list, such as those of `python -m generate`, are left alone.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

LISTS = Path(__file__).resolve().parent / "lists"
ANSWERS = LISTS.with_name("answers")

DEFAULTS = {
    "spark.sql.ansi.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
}


@dataclass(frozen=True)
class Entry:
    """One query of a list, with the settings in force on its line."""

    line: int
    query: str
    settings: dict[str, str]
    whole: bool


def read_list(path: Path) -> Iterator[Entry]:
    """Yield the entries of a list, in order."""
    settings: dict[str, str] = {}
    source = ""
    for number, raw in enumerate(path.read_text("utf-8").split("\n"), start=1):
        line = raw.strip()
        if not line or line.startswith("--"):
            continue
        if line.startswith("SET "):
            key, equals, value = line.removeprefix("SET ").partition("=")
            if not equals:
                sys.exit(f"{path}:{number}: expected SET key = value")
            settings = {**settings, key.strip(): value.strip()}
        elif line == "FROM":
            source = ""
        elif line.startswith("FROM "):
            source = f" {line}"
        elif re.match(r"(SELECT|WITH)\b", line):
            yield Entry(number, line, settings, whole=True)
        else:
            yield Entry(number, f"SELECT {line} AS v{source}", settings, whole=False)


def start_spark(warehouse: str, settings: dict[str, str] | None = None) -> SparkSession:
    """Start a quiet local Spark with one partition, so row order is repeatable."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.extraJavaOptions", "-Duser.timezone=UTC")
        .config("spark.log.level", "OFF")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.adaptive.enabled", "false")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.warehouse.dir", warehouse)
        .config(map={**(settings or {})})
        .getOrCreate()
    )
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).disabled = True
    return spark


def run(spark: SparkSession, entry: Entry) -> dict[str, object]:
    """Return the names, types and rows of a query's result."""
    frame = spark.sql(entry.query)
    fields = frame.schema.fields
    # A result's own column names may repeat, so the casts go by position.
    columns = [f"c{index}" for index in range(len(fields))]
    text = frame.toDF(*columns).selectExpr(*(f"CAST({c} AS STRING)" for c in columns))
    result: dict[str, object] = {}
    if entry.whole:
        result["names"] = [field.name for field in fields]
    result["types"] = [field.dataType.simpleString() for field in fields]
    result["rows"] = [list(row) for row in text.collect()]
    return result


def record(spark: SparkSession, path: Path) -> None:
    """Run one list in a session of its own and write its answers."""
    session = spark.newSession()
    lines = []
    for entry in read_list(path):
        for key, value in (DEFAULTS | entry.settings).items():
            session.conf.set(key, value)
        answer: dict[str, object] = {"query": entry.query}
        if entry.settings:
            answer["settings"] = entry.settings
        try:
            answer |= run(session, entry)
        except (PySparkException, Py4JJavaError) as error:
            answer["error"] = True
            reason = " ".join(str(error).split())[:200]
            print(f"{path.name}:{entry.line}: {reason}", flush=True)
        lines.append(json.dumps(answer, ensure_ascii=False, separators=(",", ":")))
    text = "".join(f"{line}\n" for line in lines)
    (ANSWERS / f"{path.stem}.jsonl").write_text(text, "utf-8")
    print(f"{path.stem}: {len(lines)} answers", flush=True)


def main() -> None:
    """Record the areas named on the command line, or all of them."""
    known = sorted(path.stem for path in LISTS.glob("*.sql"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("areas", nargs="*", metavar="AREA", help="default: all")
    areas: list[str] = parser.parse_args().areas or known
    if unknown := sorted(set(areas) - set(known)):
        parser.error(f"no list for {', '.join(unknown)}; choose from {known}")

    ANSWERS.mkdir(exist_ok=True)
    version = ANSWERS / "VERSION"
    with tempfile.TemporaryDirectory() as warehouse, start_spark(warehouse) as spark:
        recorded = version.read_text().strip() if version.exists() else spark.version
        if recorded != spark.version and set(areas) != set(known):
            sys.exit(
                f"the answers are from Spark {recorded} and this is {spark.version}: "
                "record all areas, so that they come from one version"
            )
        for area in areas:
            record(spark, LISTS / f"{area}.sql")
        version.write_text(f"{spark.version}\n")


if __name__ == "__main__":
    main()
