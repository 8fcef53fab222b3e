"""A Structured Streaming job: landed files go into a bronze table, and from there are merged into a silver one."""

from delta.tables import DeltaTable
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F  # noqa: N812 - as PySpark's users write it

spark = SparkSession.builder.getOrCreate()
work = spark.conf.get("work")

(
    spark.readStream.format("cloudFiles")
    .option("cloudFiles.format", "json")
    .schema("id INT, email STRING, is_deleted BOOLEAN, changed_at TIMESTAMP")
    .load(f"{work}/landing")
    .writeStream.option("checkpointLocation", f"{work}/checkpoints/bronze")
    .trigger(availableNow=True)
    .toTable("customer_changes")
    .awaitTermination()
)

spark.sql("CREATE TABLE IF NOT EXISTS customers (id INT, email STRING, domain STRING, changed_at TIMESTAMP)")


@F.udf("string")
def domain_of(email: str | None) -> str | None:
    return email and email.rpartition("@")[2].lower()


def merge(batch: DataFrame, number: int) -> None:
    newest_first = Window.partitionBy("id").orderBy(F.desc("changed_at"))
    latest = batch.withColumn("rank", F.row_number().over(newest_first)).where("rank = 1")
    (
        DeltaTable.forName(spark, "customers")
        .alias("old")
        .merge(latest.withColumn("domain", domain_of("email")).alias("new"), "old.id = new.id")
        .whenMatchedDelete("new.is_deleted")
        .whenMatchedUpdateAll("new.changed_at > old.changed_at")
        .whenNotMatchedInsertAll("NOT new.is_deleted")
        .execute()
    )


(
    spark.readStream.table("customer_changes")
    .writeStream.option("checkpointLocation", f"{work}/checkpoints/silver")
    .trigger(availableNow=True)
    .foreachBatch(merge)
    .start()
    .awaitTermination()
)
