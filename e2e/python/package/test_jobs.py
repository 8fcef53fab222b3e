"""Structured Streaming scripts, as `alluvium run job.py` runs them."""

import json
import random
import signal
import subprocess
import textwrap
import time
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest

import readers
from lakes import NO_RETENTION_CHECK, PATIENCE_SECONDS
from package import REPOSITORY

HEAD = """from pyspark.sql import SparkSession, functions as F
from delta.tables import DeltaTable
spark = SparkSession.builder.appName("job").getOrCreate()
files = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json").schema("id INT, n INT")
events = files.option("cloudFiles.maxFilesPerTrigger", 1).load("in").select("id", "n")
def ready(rows, name="one"):
    return rows.writeStream.option("checkpointLocation", f"checkpoints/{name}").trigger(availableNow=True)
"""
ADDING = """
spark.sql("CREATE TABLE IF NOT EXISTS totals (id INT, n BIGINT)")
def add(batch, number):
    batch.groupBy("id").agg(F.sum("n").alias("n")).createOrReplaceTempView("new")
    spark.sql('''MERGE INTO totals t USING new s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = t.n + s.n WHEN NOT MATCHED THEN INSERT *''')
    {then}
    batch.write.mode("append").saveAsTable("copies")
ready(events).foreachBatch(add).start()
"""


def define(project, body):
    project.write("job.py", HEAD + textwrap.dedent(body))


def run(project, body=None, status=0):
    if body:
        define(project, body)
    return project.command("run", "job.py", status=status)


def land(project, name, *pairs):
    project.land(f"in/{name}.json", [{"id": id, "n": n} for id, n in pairs])


@contextmanager
def start(project):
    command = [project.binary, "run", "job.py"]
    with subprocess.Popen(
        command, cwd=project.folder, env=project.environment, stdout=subprocess.PIPE, text=True
    ) as job:
        try:
            yield job
        finally:
            job.kill()


def by_another_reader(path):
    return sorted(tuple(row.values()) for row in readers.read_with_deltalake(path).to_pylist())


def test_a_query_is_known_by_its_checkpoint(project):
    body = """
        ready(events).toTable("bronze").awaitTermination()
        ready(spark.readStream.table("bronze").where("n > 1"), "two").partitionBy("id").start("out/silver")
    """
    land(project, 1, (1, 1), (2, 2))
    run(project, body)
    land(project, 2, (3, 3))
    # Neither the file's name nor the query's has a say.
    project.write("renamed.py", HEAD + textwrap.dedent(body).replace(".toTable", ".queryName('other').toTable"))
    project.command("run", "renamed.py")
    assert project.tables("bronze") == [[(1, 1), (2, 2), (3, 3)]]
    assert by_another_reader(project.folder / "out/silver") == [(2, 2), (3, 3)]
    run(project, "ready(events, 'new').toTable('bronze')")
    assert project.rows("SELECT count(*) FROM bronze") == [(6,)]


def test_batches_follow_the_trigger_and_keep_their_numbers(project):
    body = """
        shown = lambda rows, number: print(number, sorted(row.id for row in rows.collect()))
        query = ready(events).foreachBatch(shown){}.start()
        query.awaitTermination()
        print([progress.numInputRows for progress in query.recentProgress], query.status["message"], query.isActive)
    """
    land(project, 1, (1, 1), (2, 2))
    land(project, 2, (3, 3))
    assert run(project, body.format("")).stdout == "0 [1, 2]\n1 [3]\n[2, 1] Stopped False\n"
    land(project, 3, (4, 4))
    land(project, 4, (5, 5))
    assert run(project, body.format(".trigger(once=True)")).stdout == "2 [4, 5]\n[2] Stopped False\n"
    assert run(project).stdout == "[] Stopped False\n"


def test_a_running_query_takes_what_lands_and_is_stopped(project):
    land(project, 1, (1, 1))
    done = run(
        project,
        """
        import os, time
        writer = events.writeStream.queryName("live").option("checkpointLocation", "live")
        query = writer.trigger(processingTime="1 second").toTable("bronze")
        query.processAllAvailable()
        print(spark.table("bronze").count(), query.awaitTermination(0.1), [each.name for each in spark.streams.active])
        for number in (2, 3):
            with open(".new", "w") as file:
                print('{"id": 2}', file=file)
            os.rename(".new", f"in/{number}.json")
            if number == 2:
                query.processAllAvailable()
                print(spark.table("bronze").count(), query.lastProgress["numInputRows"])
        while spark.table("bronze").count() < 3:
            time.sleep(0.1)
        query.stop()
        print(query.isActive, query.exception(), spark.streams.active)
        """,
    )
    assert done.stdout == "1 False ['live']\n2 1\nFalse None []\n"


def test_a_signal_ends_a_job_that_would_run_for_good(project):
    land(project, 1, (1, 1))
    define(
        project,
        """
        query = events.writeStream.option("checkpointLocation", "c").toTable("bronze")
        query.processAllAvailable()
        print("running", flush=True)
        spark.streams.awaitAnyTermination()
        """,
    )
    with start(project) as job:
        assert job.stdout.readline() == "running\n"
        job.send_signal(signal.SIGTERM)
        assert job.wait(PATIENCE_SECONDS) == 0
    assert project.tables("bronze") == [[(1, 1)]]


def test_output_modes(project):
    body = """
        totals = events.groupBy("id").agg(F.sum("n").alias("n"))
        ready(totals, "whole").outputMode("complete").toTable("totals").awaitTermination()
        shown = lambda rows, number: print(sorted(map(tuple, rows.collect())))
        ready(totals, "changed").outputMode("update").foreachBatch(shown).start().awaitTermination()
        ready(events.dropDuplicates(["id"]), "firsts").toTable("firsts")
    """
    land(project, 1, (1, 1), (2, 2))
    assert run(project, body).stdout == "[(1, 1), (2, 2)]\n"
    land(project, 2, (2, 5), (3, 3))
    assert run(project).stdout == "[(2, 7), (3, 3)]\n"
    assert project.tables("totals", "firsts") == [[(1, 1), (2, 7), (3, 3)], [(1, 1), (2, 2), (3, 3)]]


def test_a_window_is_appended_once_the_watermark_has_passed_it(project):
    body = """
        timed = events.withColumn("at", F.timestamp_seconds("n")).withWatermark("at", "10 seconds")
        counts = timed.groupBy(F.window("at", "1 minute")).count()
        ready(counts.select(F.unix_seconds("window.start").alias("start"), "count")).toTable("minutes")
    """
    land(project, 1, (1, 1), (2, 2), (3, 65))
    run(project, body)
    land(project, 2, (4, 30), (5, 125))
    run(project)
    assert project.tables("minutes") == [[(0, 3)]]


@pytest.mark.parametrize("fault", ["raise ValueError('no')", "import os; os._exit(9)"])
def test_a_batch_that_was_left_half_done_is_written_once(project, fault):
    land(project, 1, (1, 1), (1, 2))
    land(project, 2, (1, 10))
    project.write("fails", "")
    then = f"if number == 1 and __import__('os').path.exists('fails'): {fault}"
    errors = run(project, ADDING.format(then=then), status=1).stderr
    assert "raise" not in fault or ("ValueError: no" in errors and 'job.py", line 14' in errors), errors
    (project.folder / "fails").unlink()
    run(project)
    assert project.tables("totals", "copies") == [[(1, 13)], [(1, 10), (1, 1), (1, 2)]]


def test_a_batch_is_written_once_although_its_function_was_mended(project):
    land(project, 1, (1, 1), (1, 2))
    run(project, ADDING.format(then="raise ValueError('no')"), status=1)
    run(project, ADDING.format(then="pass"))
    assert project.tables("totals", "copies") == [[(1, 3)], [(1, 1), (1, 2)]]


def test_a_statement_that_is_new_is_not_taken_for_one_that_was_done(project):
    body = """
        def copy(batch, number):
            {}
            batch.withColumn("at", F.lit(__import__("time").time())).write.mode("append").saveAsTable("copies")
            {}
        ready(events).foreachBatch(copy).start()
    """
    land(project, 1, (1, 1))
    for _ in range(2):
        run(project, body.format("pass", "1 / 0"), status=1)
        assert project.rows("SELECT id FROM copies") == [(1,)]
    run(project, body.format("spark.sql('DELETE FROM copies')", "pass"))
    assert project.rows("SELECT id FROM copies") == [(1,)]


def test_a_statement_that_changed_nothing_does_not_undo_a_later_one(project):
    body = """
        import uuid
        spark.sql("CREATE TABLE IF NOT EXISTS kept (id INT, n INT)")
        def replace(batch, number):
            batch.createOrReplaceTempView(view := f"v{{uuid.uuid4().hex}}")
            spark.sql(f"DELETE FROM kept WHERE id IN (SELECT id FROM {{view}})")
            batch.collect(), spark.catalog.tableExists("kept")
            spark.sql(f"INSERT INTO kept SELECT * FROM {{view}}")
            {}
        ready(events).foreachBatch(replace).start()
    """
    land(project, 1, (1, 1), (2, 2))
    run(project, body.format("1 / 0"), status=1)
    run(project, body.format("pass"))
    assert project.tables("kept") == [[(1, 1), (2, 2)]]


def test_each_query_has_its_own_views(project):
    land(project, 1, (1, 1))
    body = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        both = threading.Barrier(2)
        def into(table):
            def write(batch, number):
                batch.createOrReplaceTempView("updates")
                both.wait()
                ThreadPoolExecutor().submit(spark.sql, f"CREATE TABLE {table} AS SELECT id FROM updates").result()
            return write
        ready(events).foreachBatch(into("a")).start()
        ready(events.withColumn("id", -events.id), "two").foreachBatch(into("b")).start()
    """
    run(project, body)
    assert project.tables("a", "b") == [[(1,)], [(-1,)]]


def test_an_aggregate_keeps_what_its_earlier_rows_were_joined_to(project):
    body = """
        import sys
        spark.sql(f"CREATE OR REPLACE TABLE prices AS SELECT 1 AS id, {sys.argv[1]} AS price")
        priced = events.join(spark.table("prices"), "id").withColumn("run", F.lit(sys.argv[1]))
        totals = priced.groupBy("run").agg(F.sum("price").alias("total")).orderBy(F.desc("total"))
        ready(totals).outputMode("complete").foreachBatch(lambda rows, _: print(*map(tuple, rows.collect()))).start()
    """
    define(project, body)
    for price in ("20", "10", "30"):
        land(project, price, (1, 1))
        printed = project.command("run", "job.py", "--", price).stdout
    assert printed == "('30', 30) ('20', 20) ('10', 10)\n"


def test_rows_can_be_held_as_they_are(project):
    body = """
        keyed = spark.range(3).withColumn("key", F.expr("uuid()")).cache()
        for table in "ab":
            keyed.write.saveAsTable(table)
        held = spark.table("a").localCheckpoint()
        spark.sql("DELETE FROM a")
        print(held.join(spark.table("b"), "key").count(), {"a", "b"} <= {it.name for it in spark.catalog.listTables()})
    """
    assert run(project, body).stdout == "3 True\n"
    assert list(project.storage.rglob("*_held_*/**/part-*")) == []


def test_a_notebook_is_a_job(project):
    project.write("names.py", "table = dbutils.widgets.get('target')")
    cells = [
        "# MAGIC %pip install something",
        "dbutils.library.restartPython()",
        '# MAGIC %run ./names $target="bronze"',
        "# MAGIC %python\n# MAGIC if table:\n# MAGIC     ready(events).table(table).awaitTermination()",
        "# MAGIC %sql\n# MAGIC DELETE FROM bronze WHERE id = 1; -- One.\n# MAGIC UPDATE bronze SET n = 7;",
        "dbutils.notebook.exit('ok')\n1 / 0",
    ]
    land(project, 1, (1, 1), (2, 2))
    run(project, "\n# COMMAND ----------\n\n" + "\n\n# COMMAND ----------\n\n".join(cells))
    assert project.tables("bronze") == [[(2, 7)]]


def test_a_batch_that_is_parted_among_tables_is_written_once(project):
    body = """
        def part(batch, number):
            for row in batch.select("id").distinct().collect():
                batch.where(F.col("id") == row.id).write.mode("append").saveAsTable(f"t{{row.id % 2}}")
                assert row.id != {}
        ready(events).foreachBatch(part).start()
    """
    land(project, 1, *((id, id) for id in (5, 2, 3, 1, 4)))
    run(project, body.format(3), status=1)
    run(project, body.format(0))
    assert project.tables("t0", "t1") == [[(2, 2), (4, 4)], [(1, 1), (3, 3), (5, 5)]]


def test_a_job_on_a_server_shows_in_its_status(project, address, client):
    land(project, 1, (1, 1))
    define(project, "ready(events).queryName('loader').toTable('loaded')")
    del project.environment["ALLUVIUM_STORAGE"]
    project.command("run", "job.py", "--server", address)
    assert "job.loader." in project.command("status", "--server", address).stdout
    assert client.query("SELECT * FROM loaded").to_pylist() == [{"id": 1, "n": 1}]


@pytest.mark.parametrize("seed", range(2))
def test_kills_lose_no_row_and_repeat_none(project, seed):
    chance, landed = random.Random(seed), []
    define(project, "ready(events, 'plain').toTable('bronze')\n" + ADDING.format(then="print(number, flush=True)"))
    for round in range(4):
        for file in range(3):
            rows = [(chance.randrange(4), chance.randrange(100)) for _ in range(3)]
            land(project, f"{round}-{file}", *rows)
            landed += rows
        with start(project) as job:
            assert job.stdout.readline()
            time.sleep(chance.random() * 0.5)
            job.kill()
            # The script has ended too once nothing holds its output open.
            job.stdout.read()
    run(project)
    totals = [(key, sum(n for id, n in landed if id == key)) for key in sorted({id for id, _ in landed})]
    assert project.tables("totals", "copies", "bronze") == [totals, *[sorted(landed, key=json.dumps)] * 2]


def test_delta_tables_and_batch_writes(project):
    done = run(
        project,
        """
        rows = lambda *pairs: spark.createDataFrame(pairs, "id INT, n INT")
        print(DeltaTable.isDeltaTable(spark, "out/t"), spark.catalog.tableExists("named"))
        rows((1, 1), (2, 2), (3, 3), (4, 4)).write.format("delta").save("out/t")
        table, new = DeltaTable.forPath(spark, "out/t"), rows((1, 10), (2, None), (5, 50))
        merge = table.alias("t").merge(new.alias("s"), "t.id = s.id").whenMatchedDelete(F.col("s.n").isNull())
        merge.whenMatchedUpdate(set={"n": F.col("t.n") + new.n}).whenNotMatchedInsertAll().execute()
        table.delete("id = 3")
        table.update(F.col("id") == 4, {"n": F.lit(40)})
        rows((5, 51), (6, 60)).write.mode("overwrite").option("replaceWhere", "id >= 5").save("out/t")
        table.update(set={"n": "0"})
        table.restoreToVersion(4)
        table.optimize().executeCompaction()
        print(table.history().count() > 6, DeltaTable.isDeltaTable(spark, "out/t"))

        table.toDF().write.saveAsTable("named")
        rows((9, 9)).write.mode("ignore").saveAsTable("named")
        wider = rows((7, 7)).withColumn("more", F.lit("x"))
        wider.write.mode("append").option("mergeSchema", True).saveAsTable("named")
        rows((1, 1), (2, 2)).writeTo("parts").partitionedBy("id").create()
        rows((2, 20)).writeTo("parts").overwritePartitions()
        rows((1, 1)).write.option("header", True).csv("out/csv")
        rows((2, 2)).write.option("header", True).mode("append").csv("out/csv")
        print(sorted(map(tuple, spark.read.option("header", True).csv("out/csv").collect())))
        """,
    )
    assert done.stdout == "False False\nTrue True\n[('1', '1'), ('2', '2')]\n"
    kept = [(1, 11), (4, 40), (5, 51), (6, 60)]
    assert by_another_reader(project.folder / "out/t") == kept
    assert project.tables("named", "parts") == [[*((*row, None) for row in kept), (7, 7, "x")], [(1, 1), (2, 20)]]


def test_other_outputs(project):
    land(project, 1, (1, 1))
    land(project, 2, (2, 2))
    body = """
        ready(events, "files").format("parquet").start("out/files").awaitTermination()
        events.writeStream.format("memory").queryName("held").trigger(availableNow=True).start().awaitTermination()
        ready(events, "each").foreach(lambda row: print(row.id)).start().awaitTermination()
        print(spark.read.parquet("out/files").count(), spark.sql("SELECT sum(n) FROM held").first()[0])
        events.writeStream.format("console").trigger(once=True).start()
    """
    printed = run(project, body).stdout
    assert printed.startswith("1\n2\n2 3\n")
    assert "Batch: 0" in printed and "|  2|  2|" in printed
    assert run(project).stdout.startswith("2 3\n")


def test_a_stream_gains_a_column_and_a_wider_type(project):
    land(project, 1, (1, 1))
    run(project, "ready(events).toTable('bronze')")
    land(project, 2, (2, 2))
    wider = "events.withColumn('n', F.col('n').cast('long') * 2**32).withColumn('more', F.lit('x'))"
    errors = run(project, f"ready({wider}).option('mergeSchema', True).toTable('bronze')", status=1).stderr
    assert "the column `n` of bronze cannot hold a bigint" in errors
    project.sql("ALTER TABLE bronze ALTER COLUMN n TYPE BIGINT")
    run(project)
    assert project.tables("bronze") == [[(1, 1, None), (2, 2**33, "x")]]


def test_an_erased_row_is_left_nowhere(project):
    project.land("in/1.json", [{"id": 1, "who": "Philippa-Private"}, {"id": 2, "who": "other"}])
    run(
        project,
        """
        people = spark.readStream.schema("id INT, who STRING").json("in")
        ready(people).foreachBatch(lambda rows, _: rows.write.mode("append").saveAsTable("copies")).start()
        ready(people, "two").toTable("bronze")
        """,
    )
    for table in ("copies", "bronze"):
        project.sql(
            f"DELETE FROM {table} WHERE id = 1",
            NO_RETENTION_CHECK,
            f"REORG TABLE {table} APPLY (PURGE)",
            f"VACUUM {table} RETAIN 0 HOURS",
        )
    holding = [
        file for file in project.storage.rglob("*.parquet") if "Philippa" in str(pq.read_table(file).to_pydict())
    ]
    assert holding == []


def test_the_example(project):
    environment = project.environment | {"ALLUVIUM": str(project.binary), "TMPDIR": str(project.folder)}
    subprocess.run([REPOSITORY / "examples/streaming-job/run"], env=environment, check=True)
    silver = readers.read_with_deltalake(next(project.folder.glob("alluvium-example.*/lake/tables/customers")))
    assert sorted((row["id"], row["domain"]) for row in silver.to_pylist()) == [(2, "example.com"), (3, "example.org")]


MISTAKES = {
    "no_checkpoint": ("events.writeStream.toTable('t')", "needs a checkpoint"),
    "sparks_checkpoint": ("ready(events, 'sparks').toTable('t')", "is a checkpoint of Spark's"),
    "twice": ("for t in 'ab': events.writeStream.option('checkpointLocation', 'c').toTable(t)", "is running already"),
    "append": ("ready(events.groupBy('id').count()).toTable('t')", "append mode needs a watermark"),
    "update": ("ready(events).outputMode('update').toTable('t')", "cannot be written in update mode"),
    "stream_as_batch": ("events.write.saveAsTable('t')", "cannot be written as a batch"),
    "exists": ("for _ in 'ab': spark.range(1).write.saveAsTable('t')", "there is already a table"),
    "unknown_column": ("ready(events.where('absent > 0')).toTable('t')", "there is no column `absent`"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_names_its_line(project, name):
    code, message = MISTAKES[name]
    land(project, 1, (1, 1))
    project.write("checkpoints/sparks/metadata", '{"id": "1"}')
    errors = run(project, code, status=1).stderr
    assert message in errors
    assert 'job.py", line 8' in errors


def test_another_source_needs_another_checkpoint(project):
    land(project, 1, (1, 1))
    project.land("other/1.json", [{"id": 2, "n": 2}])
    run(project, "ready(files.load('in')).toTable('t')")
    errors = run(project, "ready(files.load('other')).toTable('t')", status=1).stderr
    assert "with another checkpointLocation" in errors and "--full-refresh" not in errors


def test_a_checkpoint_is_not_started_again_on_another_storage(project):
    land(project, 1, (1, 1))
    run(project, "ready(events).start('out/t')")
    project.environment["ALLUVIUM_STORAGE"] = str(project.folder / "other")
    assert "which this storage does not have" in run(project, status=1).stderr
    assert by_another_reader(project.folder / "out/t") == [(1, 1)]
