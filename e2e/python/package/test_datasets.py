"""Each function of `dlt`, and each way to read, as `alluvium run` carries them out."""

from deltalake import DeltaTable, write_deltalake
from pyarrow import table as arrow

JSON = "spark.readStream.format('cloudFiles').options(**{'cloudFiles.format': 'json', 'inferColumnTypes': True}).load"


def test_tables_views_and_their_arguments(project):
    project.land("orders/1.json", [{"id": 1, "land": "FR"}, {"id": 2, "land": "NO"}])
    project.python(f"""
        from pyspark import pipelines as dp
        tokyo = {{"spark.sql.session.timeZone": "Asia/Tokyo"}}
        @dp.materialized_view(name="Gold.Counts", cluster_by=["land"], private=True, spark_conf=tokyo)
        def anything():
            return spark.table("LIVE.raw").groupBy("land").agg(max(hour(timestamp_seconds("id"))).alias("hour"))

        @dlt.table(
            comment="it's ${{text}}",
            table_properties={{"quality": "bronze", "pipelines.reset.allowed": False}},
            partition_cols=["land"],
            schema=StructType([StructField("id", IntegerType(), False, {{"comment": "The key"}})]),
            path="/mnt/raw",
        )
        def raw():
            return {JSON}("orders").drop("_rescued_data")

        @dp.temporary_view
        def lands():
            return spark.createDataFrame([("FR", "France"), ("NO", "Norway")], ["land", "name"])

        @dlt.view("named")
        def view():
            return dlt.read("lands").join(dlt.read_stream("raw"), "land")

        @dlt.table(schema="id BIGINT, twice BIGINT GENERATED ALWAYS AS (id * 2), -- why not\\n", temporary=True)
        def silver():
            return spark.sql("SELECT id, name FROM STREAM(LIVE.named)")
    """)
    assert "pipeline.py:8: LOCATION is not followed" in project.update()
    project.land("orders/2.json", [{"id": 3, "land": "FR"}])
    project.update()

    assert project.tables("gold.counts", "silver") == [
        [("FR", 9), ("NO", 9)],
        [(1, 2, "France"), (2, 4, "Norway"), (3, 6, "France")],
    ]
    assert project.rows("SELECT strategy, input_rows FROM system.batches WHERE dataset = 'silver' ORDER BY batch") == [
        ("append", 2),
        ("append", 1),
    ]
    raw = DeltaTable(project.table("raw"))
    assert (raw.metadata().description, raw.metadata().partition_columns) == ("it's ${text}", ["land"])
    assert raw.metadata().configuration["pipelines.reset.allowed"] == "false"
    key = raw.schema().fields[0]
    assert (key.type.type, key.nullable, key.metadata["comment"]) == ("integer", False, "The key")
    assert not project.table("named").exists()


def test_expectations(project):
    project.land("in/1.json", [{"n": n} for n in range(1, 7)])
    project.python(f"""
        @dlt.expect("is `small`", "n < 3")
        @dlt.table
        @dlt.expect_or_drop("not one", col("n") != 1)
        @dlt.expect_all({{"positive": "n > 0 -- always"}})
        @dlt.expect_all_or_drop({{"not_two": "n <> 2"}})
        @dlt.expect_or_quarantine("not_three", "n <> 3")
        @dlt.expect_all_or_fail({{"known": "n IS NOT NULL"}})
        @dlt.expect_or_fail("below_ten", "n < 10")
        def checked():
            return {JSON}("in").select("n")

        dlt.create_streaming_table("target", expect_all={{"odd": "n % 2 = 1"}}, expect_all_or_drop={{"big": "n > 4"}})
        dlt.append_flow(target="target", name="copy")(lambda: dlt.readStream("checked"))
    """)
    project.update()
    failures = "(SELECT name, failed_records FROM system.expectations WHERE failed_records > 0)"
    assert project.tables("checked", "checked_quarantine", "target", failures) == [
        [(4,), (5,), (6,)],
        [(3, ["is `small`", "not_three"])],
        [(5,), (6,)],
        [("big", 1), ("is `small`", 4), ("not one", 1), ("not_three", 1), ("not_two", 1), ("odd", 2)],
    ]
    project.land("in/2.json", [{"n": 10}])
    assert "below_ten" in project.update(status=1)


def test_flows_and_tables_made_in_a_loop_from_a_stored_table(project):
    project.sql("CREATE TABLE regions AS SELECT * FROM VALUES ('east', array(1)), ('west', array(2)) AS t(name, ids)")
    for number, region in enumerate(("east", "west", "old"), 1):
        project.land(f"{region}/1.json", [{"id": number}, {"id": 9}])
    project.python(f"""
        dlt.create_streaming_live_table(name="sales")

        def declare(region, ids):
            @dlt.table(name=f"raw_{{region}}")
            def raw():
                return {JSON}(region).where(col("id").isin(ids))

            @dlt.append_flow(target="sales", name=region)
            def flow():
                return spark.readStream.table(f"raw_{{region}}").select("id", lit(region).alias("region"))

        for row in spark.read.table("regions").collect():
            declare(row.name, row["ids"])

        @dlt.append_flow(target="sales", once=True)
        def backfill():
            return spark.read.json("old").withColumn("region", lit("old"))
    """)
    project.update()
    project.land("old/2.json", [{"id": 4}])
    project.update()
    assert project.tables("sales") == [[(1, "east"), (2, "west"), (3, "old"), (9, "old")]]


def test_flows_that_replace_rows_or_wait_for_others(project):
    project.land("in/1.json", [{"k": 1, "at": 1, "v": "a"}, {"k": 1, "at": 1, "v": "b"}, {"k": 2, "at": 1, "v": "c"}])
    project.python(f"""
        @dlt.table(replace_using=["k"], sequence_by="at")
        def inline():
            return {JSON}("in").select("k", "at", "v")

        dlt.create_streaming_table("apart")

        @dlt.replace_flow(target="apart", replace_using=["k"], sequence_by="at", depends_on="inline")
        def later():
            return {JSON}("in").select("k", "at", "v")
    """)
    project.update()
    project.land("in/2.json", [{"k": 1, "at": 2, "v": "d"}, {"k": 2, "at": 0, "v": "late"}])
    project.update()
    assert project.tables("inline", "apart") == [[(1, 2, "d"), (2, 1, "c")]] * 2

    project.python(f"""
        dlt.create_streaming_table("t")
        dlt.append_flow(target="t", name="f", depends_on=["absent"])(lambda: {JSON}("in"))
    """)
    assert "no flow `absent`" in project.update(status=2)


def test_a_table_replaces_the_rows_that_meet_a_condition(project):
    project.sql("CREATE TABLE sales AS SELECT id AS day, 'old' AS v FROM range(3)")
    project.python("""
        first = int(spark.conf.get("first"))

        @dlt.table(replace_where=col("day") >= first)
        def by_column():
            return spark.read.table("sales")

        @dlt.table(replace_where=f"day = {first} OR day > {first} -- the last days", cluster_by=["day"])
        @dlt.expect_or_drop("not_one", "day <> 1")
        def by_text():
            return spark.read.table("by_column").select("v", "day")
    """)
    project.update("--set", "first=0")
    project.sql("UPDATE sales SET v = 'new'")
    project.update("--set", "first=2")
    assert project.tables("by_column", "by_text") == [[(0, "old"), (1, "old"), (2, "new")], [("new", 2), ("old", 0)]]

    for declaration, message in [
        ("table(lambda: spark.readStream.table('sales')", "cannot read a stream"),
        ("materialized_view(lambda: spark.table('sales')", "cannot go with a materialized view"),
    ]:
        project.python(f"\ndlt.{declaration}, name='t', replace_where='day > 0')")
        assert message in project.update(status=2)


def test_variants(project):
    project.land("in/1.json", [{"a": {"b": 7}}])
    project.python("""
        @dlt.table(schema=StructType([StructField("doc", VariantType())]))
        def raw():
            return spark.readStream.format("json").option("singleVariantColumn", "doc").load("in")

        @dlt.table
        def typed():
            again = parse_json(to_json("doc"))
            return dlt.read("raw").select(variant_get(again, "$.a.b", "int").alias("b"), expr("doc:a.b::int c"))
    """)
    project.update()
    assert project.tables("typed") == [[(7, 7)]]


def test_every_argument_of_apply_changes(project):
    events = [
        (1, "I", 1, "a", "x"), (9, "T", 2, None, None), (2, "I", 3, "b", "y"), (2, "U", 4, None, "z"),
        (3, "I", 5, "c", "x"), (3, "D", 6, None, None), (2, "U", 7, "d", None),
    ]  # fmt: skip
    project.land("in/1.json", [dict(zip(("id", "op", "at", "v", "w"), event, strict=True)) for event in events])
    project.python(f"""
        @dlt.view
        def events():
            return {JSON}("in")

        def target(table, **arguments):
            dlt.create_streaming_table(table)
            dlt.create_auto_cdc_flow(table, "events", [col("id")], apply_as_deletes="op = 'D'", **arguments)

        plain = dict(column_list=["id", "v", "w"], sequence_by="at")
        target("nulls", ignore_null_updates=True, apply_as_truncates=col("op") == "T", name="named", **plain)
        target("some", ignore_null_updates_column_list=["v"], where="id = 2", once=True, **plain)
        target("others", ignore_null_updates_except_column_list=["v"], where="id = 2", flow_name="old", **plain)
        target("tracked", stored_as_scd_type=2, track_history_column_list=["op"], where="id = 2",
               sequence_by=struct("at", "id"), except_column_list=["at", "v", "w", "_rescued_data"])
        target("untracked", stored_as_scd_type=2, track_history_except_column_list=["v", "w"], where="id = 2", **plain)
    """)
    project.update()
    assert project.tables("nulls", "some", "others", "(SELECT op, __START_AT.at FROM tracked)", "untracked") == [
        [(2, "d", "z")],
        [(2, "d", None)],
        [(2, "d", "z")],
        [("I", 3), ("U", 4)],
        [(2, "d", None, 3, None)],
    ]
    assert project.rows("SELECT flow FROM system.batches WHERE dataset = 'nulls'") == [("named",)]


def test_snapshots_of_a_source(project):
    project.python("""
        @dlt.view
        def export():
            return spark.read.csv("export.csv", header=True, inferSchema=True)

        dlt.create_streaming_table("people")
        dlt.apply_changes_from_snapshot(target="people", source="export", keys=["id"], stored_as_scd_type=2,
                                        track_history_except_column_list=["seen"])
    """)
    for rows in ("1,Ann,1\n2,Bo,1\n", "1,Ann,22\n3,Cy,22\n"):
        project.write("export.csv", "id,name,seen\n" + rows)
        project.update()
    assert project.tables("(SELECT id, seen, __END_AT IS NULL FROM people)") == [
        [(1, 22, True), (2, 1, False), (3, 22, True)]
    ]


def test_snapshots_from_a_function(project):
    project.python("""
        def exists(path):
            try:
                return bool(dbutils.fs.ls(path))
            except Exception:
                return False

        def by_listing(latest):
            version = (latest or 0) + 1
            path = f"/Volumes/exports/{version}.csv"
            return (spark.read.option("header", True).csv(path), version) if exists(path) else None

        def by_trying(latest):
            version = chr(ord(latest or "0") + 1)
            try:
                return spark.read.format("csv").load(f"/Volumes/exports/{version}.csv", header=True), version
            except Exception:
                return None

        dlt.create_streaming_table("history")
        dlt.create_auto_cdc_from_snapshot_flow("history", by_listing, ["id"], stored_as_scd_type=2)
        dlt.create_streaming_table("latest")
        dlt.apply_changes_from_snapshot(target="latest", snapshot_and_version=by_trying, keys=["id"])

        @dlt.table
        def names():
            return dlt.read("latest").withColumn("name", upper("name"))
    """)
    mount = ("--mount", "/Volumes/exports=exports")
    first = project.write("exports/1.csv", "id,name\n1,Ann\n2,Bo\n")
    project.write("exports/2.csv", "name,id\nAnne,1\nBo,2\n")
    project.update(*mount)
    assert project.tables("names") == [[("1", "ANNE"), ("2", "BO")]]

    first.unlink()
    project.update(*mount)
    project.write("exports/3.csv", "id,name\n1,Anne\n")
    project.update(*mount)
    assert project.tables("history", "names") == [
        [("1", "Ann", 1, 2), ("1", "Anne", 2, None), ("2", "Bo", 1, 3)],
        [("1", "ANNE")],
    ]

    project.write("exports/4.csv", "id,name\n")
    assert "the empty snapshot 4" in project.update(*mount, status=2)


def test_readers(project):
    project.write("plain.csv", "a;b\n1;2\n")
    project.write("lines.txt", "one\n")
    for rows in ([1], [2]):
        write_deltalake(project.folder / "outside", arrow({"n": rows}), mode="append")
    project.python("""
        sources = {
            "strings": spark.read.option("sep", ";").csv("plain.csv"),
            "typed": spark.readStream.schema(StructType().add("a", "integer").add("b", LongType()))
                .options(header="true", delimiter=";").csv("plain.csv"),
            "lines": spark.read.text("lines.txt").withColumn("file", input_file_name().endswith("txt")),
            "twice": spark.read.text(["lines.txt", "lines.txt"]),
            "earlier": spark.read.option("versionAsOf", 0).load("outside"),
            "later": spark.readStream.format("delta").option("startingVersion", 1).load("outside"),
            "feed": spark.readStream.option("readChangeFeed", "true").table("later").select("n", "_change_type"),
        }
        for name, frame in sources.items():
            dlt.table(lambda frame=frame: frame, name=name)
    """)
    project.update()
    assert project.tables("strings", "typed", "lines", "twice", "earlier", "later", "feed") == [
        [("1", "2"), ("a", "b")],
        [(1, 2)],
        [("one", True)],
        [("one",), ("one",)],
        [(1,)],
        [(2,)],
        [(2, "insert")],
    ]


def test_a_stream_keeps_the_first_row_of_each_key_and_closes_windows(project):
    project.python(f"""
        @dlt.table
        def clicks():
            parsed = {JSON}("in").select("id", "page", to_timestamp("at", "HH:mm").alias("at"))
            return parsed.withWatermark("at", "5 minutes").dropDuplicates(["id"])

        def counted(clicks):
            windows = clicks.withWatermark("at", "5 minutes").groupBy(window("at", "10 minutes")).count()
            return windows.select(minute("window.start").alias("start"), "count")

        dlt.table(lambda: counted(dlt.read_stream("clicks")), name="direct")
        dlt.table(lambda: counted(dlt.read_stream("clicks").where("page = 'a'")), name="filtered")
    """)
    for number, clicks in enumerate(
        [[(1, "a", "00:01"), (1, "b", "00:02"), (2, "b", "00:03")], [(1, "c", "00:00"), (3, "a", "00:16")]]
    ):
        project.land(f"in/{number}.json", [dict(zip(("id", "page", "at"), click, strict=True)) for click in clicks])
        project.update()
    assert project.tables("(SELECT id, page FROM clicks)", "direct", "filtered") == [
        [(1, "a"), (2, "b"), (3, "a")],
        [(0, 2)],
        [(0, 1)],
    ]


def test_sql_and_python_read_each_other(project):
    project.land("landing/1.json", [{"id": 1, "Name": "ann"}])
    project.write("spark-pipeline.yml", """
        name: mixed
        catalog: main
        schema: shop
        libraries: [{glob: {include: "**"}}]
        configuration: {folder: landing}
    """)  # fmt: skip
    project.write("shared/cleaning.py", """
        from pyspark.sql import functions as F

        @F.udf("string")
        def never_used(text):
            return text

        def shouted(frame):
            return frame.withColumn("Name", F.expr("shout(Name)"))
    """)  # fmt: skip
    project.write("steps/a_gold.py", """
        # Databricks notebook source
        # MAGIC %pip install something

        # COMMAND ----------

        import dlt
        from delta.tables import *
        from shared.cleaning import shouted
        import c_bronze

        print("a note")

        @dlt.table
        def gold():
            return dlt.read("silver").transform(shouted)

        dlt.create_streaming_table("copy")
    """)  # fmt: skip
    project.write("steps/b_silver.sql", """
        CREATE FUNCTION shout(text STRING) RETURN upper(text);
        CREATE STREAMING TABLE silver AS SELECT Name, id FROM LIVE.bronze;
        CREATE FLOW copying AS INSERT INTO copy BY NAME SELECT id FROM STREAM(silver);
    """)  # fmt: skip
    project.write("steps/c_bronze.py", f"""
        import dlt

        @dlt.view
        def bronze():
            return {JSON}(spark.conf.get("folder")).withColumnRenamed("_rescued_data", "rest")
    """)  # fmt: skip
    done = project.command("run", ".")
    assert "a_gold.py:2: skipped a %pip cell" in done.stderr
    assert "a note" in done.stderr
    assert project.tables("main.shop.gold", "main.shop.copy") == [[("ANN", 1)], [(1,)]]
    assert not list(project.folder.rglob("__pycache__"))
    assert {row.split(",")[2] for row in project.command("plan", ".", "--format", "csv").stdout.splitlines()[1:]} == {
        "continue"
    }


def test_an_empty_source_waits(project):
    (project.folder / "in").mkdir()
    project.python(f"""
        @dlt.table
        def bronze():
            return {JSON}("in").withColumn("N", col("N") + 1).withColumnRenamed("a", "b").drop("_rescued_data")

        @dlt.table
        def lowered():
            bronze = dlt.read("bronze")
            return bronze.toDF(*[name.lower() for name in bronze.columns])
    """)
    assert "`lowered` waits for the next run" in project.update()
    project.land("in/1.json", [{"N": 1, "a": "x"}])
    project.update()
    assert project.sql("SELECT * FROM lowered") == [{"n": 2, "b": "x"}]
