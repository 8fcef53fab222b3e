"""The SQL that Python is turned into, and what is said when it cannot be."""

import json
import subprocess
import sys

import alluvium
import pytest

ROWS = "spark.sql('SELECT 1 AS id, 2 AS n')"


def bridge(project, **configuration):
    """The answer of the bridge itself, when it may ask nothing."""
    definition = {"configuration": configuration, "program": {"entries": ["pipeline.py"]}}
    request = {"definition": definition, "syntax_only": True}
    command = [sys.executable, "-m", "alluvium.bridge"]
    project.environment["PYTHONHASHSEED"] = "0"
    done = subprocess.run(
        command, input=json.dumps(request), cwd=project.folder, env=project.environment, capture_output=True, text=True
    )
    return json.loads(done.stdout)


def test_the_same_python_gives_the_same_sql(project):
    project.python("""
        @dlt.table
        def t():
            words = {"a", "b", "c", "d", "e", "f"}
            rows = spark.table("x")
            return rows.join(rows, "k").select(*words).where(col("a").isin(words)).groupBy("a").count()
    """)
    first = bridge(project)
    assert "count(*)" in first["done"]["definition"]["files"][0]["text"]
    assert bridge(project) == first


def test_moving_code_rebuilds_nothing(project, client):
    body = f"\n@dlt.table\ndef steady():\n    return {ROWS}.withColumn('m', lit(1)).filter('id > 0')\n"
    client.deploy(project.python(body), name="steady")
    client.run("steady")
    moved = project.python(f"\n\ndlt.view(lambda: {ROWS}.distinct(), name='other')" + body)
    assert [(table.name, table.action) for table in client.plan(moved, name="steady")] == [("steady", "continue")]


# As format 1's translator wrote it.
EARLIER_SQL = """
CREATE STREAMING TABLE `events` AS WITH _step1 AS (SELECT * FROM STREAM read_files('in', `format` => 'json',
  `rescuedDataColumn` => '', `schema` => 'id INT, n INT')) SELECT * FROM _step1 WHERE `n` BETWEEN 1 AND 9;
CREATE MATERIALIZED VIEW `totals` AS WITH _step1 AS (SELECT * FROM `LIVE`.`events`)
  SELECT `id`, sum(CAST(`n` AS long)) AS `total` FROM _step1 GROUP BY `id`;
"""


def test_what_the_earlier_translator_began_goes_on_until_it_is_edited(project):
    def update(number, total):
        project.land(f"in/{number}.json", [{"id": 1, "n": number}])
        project.python(f"""
            files, total = spark.readStream.schema("id INT, n INT"), {total}(col("n").cast("long")).alias("total")
            dlt.table(lambda: files.json("in").where(col("n").between(1, 9)), name="events")
            dlt.table(lambda: dlt.read("events").groupBy("id").agg(total), name="totals")
        """)
        project.update()
        return project.rows("SELECT total FROM totals")

    project.land("in/1.json", [{"id": 1, "n": 1}])
    project.define(EARLIER_SQL)
    project.run()
    assert [update(2, "sum"), update(3, "sum"), update(4, "max")] == [[(3,)], [(6,)], [(4,)]]
    strategies = project.rows("SELECT strategy FROM system.batches WHERE dataset = 'totals' ORDER BY timestamp")
    assert strategies == [("full",), ("incremental",), ("incremental",), ("full",)]


# What the Python says, and the SQL that format 1's translator made of it.
RESPELLED = {
    "signum('n')": "sign(`n`)",
    "ucase(lcase(substr('s', 'n')))": "upper(lower(substring(`s`, `n`)))",
    "char_length(char('n')) + character_length('s')": "length(chr(`n`)) + length(`s`)",
    "position('s', 's') + bit_get('n', 'n')": "locate(`s`, `s`) + getbit(`n`, `n`)",
    "isnotnull('n')": "isnotnull(`n`)",
    "timestamp_add('day', 'n', 'd')": "timestampadd(DAY, `n`, `d`)",
    "col('n').isin([])": "CASE WHEN `n` IS NOT NULL THEN FALSE END",
}


def test_only_views_that_would_give_other_answers_are_rebuilt(project):
    rows = "SELECT * FROM VALUES (1, 'a', DATE '2024-01-01') AS t(n, s, d)"
    start = f"WITH _step1 AS ({rows}) SELECT"
    same = {
        f"rows.select(({python}).alias('c'))": f"{start} {sql} AS `c` FROM _step1" for python, sql in RESPELLED.items()
    }
    same["spark.range(1, 3)"] = "SELECT * FROM range(1, 3, 1) AS r"
    same["rows.replace(1, -2)"] = (
        f"{start} CASE WHEN `n` = 1 THEN CAST((-2) AS INT) ELSE `n` END AS `n`, * EXCEPT (`n`) FROM _step1"
    )
    other = {
        "spark.range(1, 4)": "SELECT * FROM range(1, 3, 1)",
        "rows.replace(1, -3)": same["rows.replace(1, -2)"],
        "rows.select(ucase('s').alias('c'))": f"{start} lower(`s`) AS `c` FROM _step1",
    }
    views = {f"v{number}": pair for number, pair in enumerate((same | other).items())}
    project.define("".join(f"CREATE MATERIALIZED VIEW `{name}` AS {sql};\n" for name, (_, sql) in views.items()))
    project.run()
    tables = "".join(f"dlt.table(lambda: {python}, name='{name}')\n" for name, (python, _) in views.items())
    project.python(f"\nrows = spark.sql({rows!r})\n{tables}")
    project.update()
    rebuilt = project.rows("SELECT dataset FROM system.batches GROUP BY dataset HAVING count(*) > 1")
    assert {views[name][0] for (name,) in rebuilt} == other.keys()


def test_a_deployed_pipeline_takes_new_columns(project, client):
    project.land("in/1.json", [{"id": 1, "a": "x", "b": "y"}])
    pipeline = project.python("""
        @dlt.table
        def growing():
            files = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json").load("in")
            return files.withColumn("id", col("id").cast("int")).withColumnRenamed("a", "A2").drop("b", "_rescued_data")
    """)
    client.deploy(pipeline, name="growing")
    client.run("growing")
    project.land("in/2.json", [{"id": 2, "a": "z", "new": "here"}])
    client.run("growing")
    assert client.query("SELECT * FROM growing ORDER BY id").to_pydict() == {
        "id": [1, 2],
        "A2": ["x", "z"],
        "new": [None, "here"],
    }


def test_kafka_takes_a_secret_by_reference(project, client):
    project.environment["ALLUVIUM_SECRET_HUBS_KEY"] = "hunter2"
    pipeline = project.python("""
        password = dbutils.secrets.get(scope="hubs", key="key")
        spark.conf.set("fs.azure.account.key.x", password)

        @dlt.table
        def events():
            options = {
                "kafka.bootstrap.servers": "127.0.0.1:9",
                "subscribe": "events",
                "kafka.sasl.jaas.config": f'PlainLoginModule required username="u" password="{password}";',
                "failOnDataLoss": False,
            }
            raw = spark.readStream.format("kafka").options(**options).load()
            parsed = raw.withColumn("value", from_json(col("value").cast("string"), "id INT"))
            return parsed.select("value.*", "offset")
    """)
    sql = bridge(project)["done"]["definition"]["files"][0]["text"]
    assert "password=\"', secret('hubs', 'key'), '\";')" in sql
    assert "hunter2" not in sql
    assert [(table.name, table.kind) for table in client.plan(pipeline)] == [("events", "streaming table")]


MISTAKES = {
    "udf_with_spark": (f"return {ROWS}.select(udf(lambda n, s=spark: n)('n'))", "cannot be sent to the workers"),
    "refusal_that_is_caught": (
        f"try: return {ROWS}.sample(True, 0.5)\n    except Exception: return {ROWS}",
        "a sample with replacement is not supported",
    ),
    "rdd": (f"return {ROWS}.rdd.map(print)", "`DataFrame.rdd.map` is not supported"),
    "misspelt_method": (f"return {ROWS}.withColum('a', lit(1))", "the method `withColum`"),
    "python_and": (f"return {ROWS}.where(col('n') > 1 and col('n') < 3)", "Cannot convert column into bool"),
    "python_error": ("return {}['absent']", "KeyError: 'absent'"),
    "unknown_column": (f"return {ROWS}.select(upper('nn')).schema", "there is no column `nn`"),
    "unknown_table": ("return dlt.read('absent').withColumn('a', lit(1))", "there is no table `absent`"),
    "parameter": ("return spark.conf.get('env')", "the parameter `env` has no value"),
    "ambiguous": (f"return {ROWS}.join({ROWS}, 'id').select('n')", "the name `n` is ambiguous"),
    "second_statement": (f"return {ROWS}.where('n > 1); DROP TABLE x; (')", "a stray ')'"),
    "write": (f"return {ROWS}.write.saveAsTable('x')", "`write` in a pipeline is not supported"),
    "format": ("return spark.read.format('mongo').load()", "the format `mongo` is not supported"),
    "statement": ("return spark.sql('DELETE FROM x')", "`DELETE FROM` in spark.sql()"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_points_at_its_line(project, client, name):
    code, message = MISTAKES[name]
    pipeline = project.python(f"\ndlt.table(lambda: {ROWS}, name='first')\n@dlt.table\ndef wrong():\n    {code}\n")
    with pytest.raises(alluvium.AlluviumError) as raised:
        client.deploy(pipeline)
    assert message in raised.value.message
    assert (raised.value.kind, raised.value.location.file, raised.value.location.line) == ("invalid", str(pipeline), 5)
    assert code.splitlines()[0] in raised.value.location.text


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("from pyspark.streaming import StreamingContext", "does not have that part of Spark"),
        ("dlt.table(partition_by=['a'])", "`partition_by` is not an argument"),
        ("dlt.table(lambda: None, name='t')", "must return a DataFrame, and it returned NoneType"),
        ("dlt.table(lambda: spark.range(1).union(spark.range(1)).select(input_file_name()), name='t')", "a union"),
        ("dlt.materialized_view(lambda: dlt.read_stream('x'), name='t')", "cannot read a stream"),
    ],
)
def test_a_wrong_declaration_points_at_its_line(project, code, message):
    project.python(f"\n{code}\n")
    problem = bridge(project)["problem"]
    assert message in problem["message"]
    assert (problem["location"]["file"], problem["location"]["line"]) == ("pipeline.py", 2)


def test_a_cycle_is_named(project, client):
    pipeline = project.python("""
        dlt.table(lambda: dlt.read("b").drop("x"), name="a")
        dlt.table(lambda: dlt.read("a").drop("x"), name="b")
    """)
    with pytest.raises(alluvium.AlluviumError, match="`a` -> `b` -> `a`"):
        client.deploy(pipeline)


def test_an_error_in_the_sql_has_the_line_of_the_python(project):
    project.python(f"""
        for name in ("good", "bad"):
            @dlt.table(name=name)
            def table(column=dict(good="n", bad="absent")[name]):
                return (
                    {ROWS}
                    .where("id > 0")
                    .where(col(column) > 0)
                    .distinct()
                )
    """)
    errors = project.command("validate", "pipeline.py", status=2).stderr
    assert "there is no column `absent`" in errors
    assert "pipeline.py:8" in errors


def test_syntax_is_checked_without_data_or_parameters(project):
    project.python("""
        @dlt.table(name=f"{spark.conf.get('env')}_orders")
        def orders():
            left = spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load(spark.conf.get("path"))
            right = spark.table("elsewhere").alias("r")
            return left.join(right, left.id == right.id).drop(right.id).withColumn("a", col("r.b")).select("r.*")

        @dlt.table
        def limited():
            return spark.range(int(spark.conf.get("size")))
    """)
    assert "was not checked further" in project.command("validate", "pipeline.py", "--syntax-only").stderr
    assert not project.storage.exists()


def test_a_file_whose_helper_is_outside_the_project_is_not_skipped_silently(project):
    project.write("spark-pipeline.yml", "libraries: [{glob: {include: own/**}}]")
    project.write("tools/factory.py", "import dlt\n")
    project.write("own/a.sql", "CREATE MATERIALIZED VIEW a AS SELECT 1 AS n")
    project.write("own/b.py", "from tools.factory import make\n")
    assert "b.py: skipped" in project.command("run", ".").stderr


def test_a_file_that_may_define_tables_through_a_helper_is_not_skipped_silently(project):
    project.write("p/helper.py", "import dlt\ndef declare(name):\n    dlt.table(name=name)(lambda: spark.range(1))\n")
    project.write("p/names.py", "import helper\nNAME = 'made'\n")
    project.write("p/main.py", "import dlt, helper, names\nhelper.declare(names.NAME)\n")
    project.write("p/more.py", "from helper import declare\ndeclare('other')\n")
    project.write("p/script.py", "import sys\nsys.exit(1)\n")
    project.write("p/test_helper.py", "import helper\n")
    warnings = [line for line in project.command("run", "p").stderr.splitlines() if "skipped" in line]
    assert len(warnings) == 1
    assert "more.py: skipped: add `import dlt`" in warnings[0]
    assert project.rows("SELECT id FROM made") == [(0,)]
