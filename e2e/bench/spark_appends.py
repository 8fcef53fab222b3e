"""A program for spark-submit: three streams, each of which appends the files of one folder to the next."""

from pathlib import Path

from pyspark.sql import SparkSession


def main() -> None:
    session = SparkSession.builder.getOrCreate()
    session.sparkContext.setLogLevel("WARN")
    source = Path("landing").resolve()
    schema = session.read.parquet(str(source)).schema
    for name in ("bronze", "silver", "gold"):
        sink = source.with_name(name)
        # With this folder in place, the next stream follows this one's commits and does not list its files.
        (sink / "_spark_metadata").mkdir(parents=True)
        rows = session.readStream.schema(schema).parquet(str(source))
        rows.writeStream.option("checkpointLocation", f"{sink}-checkpoint").start(str(sink), format="parquet")
        source = sink
    session.streams.awaitAnyTermination()


if __name__ == "__main__":
    main()
