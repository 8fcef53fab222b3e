"""The pipeline of examples/dms in Python, which gives the same tables. Try it with examples/dms-python/run."""

import dlt
from pyspark.sql import SparkSession
from pyspark.sql.functions import col, count, expr, sum

# A pipeline's files are given `spark`. This line is only for editors and linters.
spark = SparkSession.getActiveSession()

landing = spark.conf.get("landing")


# Bronze. These files have no header, so the schema names the columns that follow `Op`.
@dlt.table(comment="The full load and every change since")
def subscriptions_raw():
    return (
        spark.readStream.format("cloudFiles")
        .option("cloudFiles.format", "dms")
        .schema("changed_at TIMESTAMP, id INT, tier STRING, seats INT")
        .load(f"{landing}/billing/subscriptions")
    )


# Silver. Type 2 keeps a row for each version, valid from __START_AT until __END_AT.
dlt.create_streaming_table("subscription_history", comment="Every version of every subscription")

dlt.apply_changes(
    target="subscription_history",
    source="subscriptions_raw",
    keys=["id"],
    sequence_by=col("changed_at"),
    apply_as_deletes=expr("Op = 'D'"),
    column_list=["id", "tier", "seats"],
    stored_as_scd_type=2,
)


# Gold.
@dlt.table(comment="Current subscriptions", refresh_policy="incremental")
def seats_by_tier():
    return (
        dlt.read("subscription_history")
        .where(col("__END_AT").isNull())
        .groupBy("tier")
        .agg(count("*").alias("subscriptions"), sum("seats").alias("seats"))
    )
