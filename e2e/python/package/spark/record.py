"""Records Apache Spark's results of `programs.py` in `answers.json`. It needs Java and `pip install pyspark`."""

import json
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

SETTINGS = {
    "spark.sql.ansi.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "1",
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}


def answer(frame) -> dict:
    numbered = frame.toDF(*(f"_{index}" for index in range(len(frame.columns))))
    rows = numbered.select(*(numbered[name].cast("string") for name in numbered.columns)).collect()
    return {"columns": frame.dtypes, "rows": sorted((list(row) for row in rows), key=repr)}


def main() -> None:
    with tempfile.TemporaryDirectory() as warehouse:
        builder = SparkSession.builder.master("local[1]").config(map=SETTINGS | {"spark.sql.warehouse.dir": warehouse})
        spark = builder.getOrCreate()
        from programs import PROGRAMS

        answers = {"version": spark.version} | {name: answer(program()) for name, program in PROGRAMS.items()}
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in answers.items())
        Path(__file__).with_name("answers.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
