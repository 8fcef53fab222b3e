"""Users' Python on rows, in the workers' child processes."""

import json

import pytest

EVENTS = """
@dlt.table
def events():
    return spark.readStream.schema("id INT, n INT, who STRING").json("in")
"""


def land(project, name, *pairs):
    project.land(f"in/{name}.json", [{"id": id, "n": n, "who": f"w{id % 2}"} for id, n in pairs])


def calls(project):
    """The arguments that a function has noted since this was last asked."""
    file = project.folder / "calls"
    noted = sorted(map(int, file.read_text().split())) if file.exists() else []
    file.unlink(missing_ok=True)
    return noted


def test_each_kind_of_function_gives_its_rows(project):
    land(project, 1, (1, 10), (2, None), (3, 30))
    project.python(
        EVENTS
        + """
import pandas as pd, pyarrow.compute as pc
from typing import Iterator
from pyspark.sql import Window

@pandas_udf("long")
def of_pandas(n: pd.Series) -> pd.Series:
    return n + 2

@pandas_udf("long")
def iterated(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    for n in batches:
        yield n + 3

@pandas_udf("double")
def middle(n: pd.Series) -> float:
    return n.mean()

plain = udf(lambda n: None if n is None else n + 1, "int")
of_arrow = arrow_udf(lambda n: pc.add(n, 4), "long")
spark.udf.register("shout", lambda text: text.upper())

@dlt.table
def scalars():
    values = [function("n") for function in (plain, of_pandas, iterated, of_arrow)]
    return dlt.read_stream("events").select("id", *values, expr("shout(who)")).toDF(*"abcdef")

@dlt.table
def aggregated():
    return dlt.read("events").groupBy("who").agg(middle("n").alias("m")).fillna(-1)

@dlt.table
def windowed():
    return dlt.read("events").where("id <> 2").select("id", middle("n").over(Window.partitionBy("who")).alias("m"))

@dlt.table
def mapped():
    return dlt.read_stream("events").mapInPandas(lambda frames: (f[f.id > 1][["id"]] for f in frames), "id int")

@dlt.table
def applied():
    summed = lambda key, rows: pd.DataFrame({"who": [key[0]], "total": [rows.id.sum()]})
    return dlt.read("events").groupBy("who").applyInPandas(summed, "who string, total long")
"""
    )
    project.write("more.sql", "CREATE MATERIALIZED VIEW in_sql AS SELECT DISTINCT shout(who) AS w FROM events")
    project.command("run", ".")
    assert project.tables("scalars", "aggregated", "windowed", "mapped", "applied", "in_sql") == [
        [(1, 11, 12, 13, 14, "W1"), (2, None, None, None, None, "W0"), (3, 31, 32, 33, 34, "W1")],
        [("w0", -1.0), ("w1", 20.0)],
        [(1, 20.0), (3, 20.0)],
        [(2,), (3,)],
        [("w0", 2), ("w1", 4)],
        [("W0",), ("W1",)],
    ]


def test_values_of_every_type_go_there_and_back(project):
    project.python("""
        spark.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
        VALUES = '''true, 1Y, 2L, 1.5F, double('NaN'), 12.30BD, 'é', X'00ff', DATE'1500-02-03',
            TIMESTAMP'2024-03-04 05:06:07.000008', TIMESTAMP_NTZ'2024-03-04 05:06:07',
            array(1, NULL), map('k', array('v')), named_struct('a', 1, 'b', named_struct('c', 'x'))'''

        @dlt.table
        def same():
            rows = spark.sql(f"SELECT {VALUES}")
            rows = rows.toDF(*(f"c{n}" for n in range(len(rows.columns))))
            rows = rows.unionByName(spark.sql("SELECT CAST(NULL AS BOOLEAN) AS c0"), allowMissingColumns=True)
            def is_same(field):
                returned = udf(lambda value: value, field.dataType)(field.name)
                return returned.cast("string").eqNullSafe(col(field.name).cast("string"))
            seen = udf(lambda *values: " ".join(type(value).__name__ for value in values) + f" {values[9]}")
            all_same = array_min(array(*map(is_same, rows.schema)))
            return rows.select(all_same.alias("same"), when(col("c0"), seen(*rows.columns)).alias("seen"))
    """)
    project.update()
    names = "bool int int float float Decimal str bytes date datetime datetime list dict Row"
    assert project.tables("same") == [[(True, f"{names} 2024-03-04 05:06:07.000008"), (True, None)]]


COUNTED = """
def noted(n):
    with open("calls", "a") as file:
        print(n, file=file)
    return n * {factor}

@dlt.table
def totals():
    return dlt.read("events").groupBy("who").agg(sum(udf(noted, "long"){how}("n")).alias("total"))
"""


def test_a_view_calls_its_function_for_new_rows_only_until_that_is_edited(project):
    project.python(EVENTS + COUNTED.format(factor=2, how=""))
    land(project, 1, *((id, 1) for id in range(200)))
    project.update()
    assert calls(project) == [1] * 200
    land(project, 2, (200, 7))
    # Where the code stands is no part of what it does.
    project.python("\n\n# Moved.\n" + EVENTS + COUNTED.format(factor=2, how=""))
    project.update()
    assert (calls(project), project.tables("totals")) == ([7], [[("w0", 214), ("w1", 200)]])
    project.sql("DELETE FROM events WHERE id = 200")
    project.update()
    assert (calls(project), project.tables("totals")) == ([7], [[("w0", 200), ("w1", 200)]])
    project.python(EVENTS + COUNTED.format(factor=3, how=""))
    project.update()
    assert project.tables("totals") == [[("w0", 300), ("w1", 300)]]


def test_a_view_with_a_function_that_may_change_its_mind_is_computed_whole(project):
    project.python(EVENTS + COUNTED.format(factor=2, how=".asNondeterministic()"))
    land(project, 1, *((id, 1) for id in range(200)))
    project.update()
    calls(project)
    land(project, 2, (200, 7))
    project.update()
    assert calls(project) == [1] * 200 + [7]


def test_an_edit_of_a_helper_or_a_constant_rebuilds_the_view_and_a_stream_goes_on(project):
    project.write("rates.py", "RATE = 2\ndef scaled(n):\n    return n * RATE\n")
    project.python(
        EVENTS
        + """
import rates
scaled = udf(lambda n: rates.scaled(n), "int")
dlt.table(lambda: dlt.read("events").select(scaled("n").alias("n")), name="view")
dlt.table(lambda: dlt.read_stream("events").select(scaled("n").alias("n")), name="stream")
"""
    )
    land(project, 1, (1, 1))
    project.update()
    project.write("rates.py", "RATE = 30\ndef scaled(n):\n    return n * RATE\n")
    land(project, 2, (2, 2))
    project.update()
    assert project.tables("view", "stream") == [[(30,), (60,)], [(2,), (60,)]]
    project.update("--full-refresh", "stream")
    assert project.tables("stream") == [[(30,), (60,)]]


def test_a_function_follows_mounts_and_the_modules_that_it_imports_late(project):
    project.write("files/unit.txt", "kg")
    project.python(
        EVENTS
        + """
@udf
def late(n):
    from tools.rates import RATE
    return f"{n * RATE} {open('/Volumes/v/unit.txt').read()}"
dlt.table(lambda: dlt.read("events").select(late("n").alias("n")), name="view")
"""
    )
    for number, rate in ((1, 2), (2, 30)):
        project.write("tools/rates.py", f"RATE = {rate}")
        land(project, number, (number, number))
        project.update("--mount", "/Volumes/v=files")
    assert project.tables("view") == [[("30 kg",), ("60 kg",)]]


FAULTS = {
    "exception": ("return 1 // (n - 2)", ["pipeline.py:8, in risky", "1 // (n - 2)", "ZeroDivisionError"]),
    "exit": ("import sys; sys.exit(3)", ["SystemExit"]),
    "stop_iteration": ("return next(iter([]))", ["it must give one value for each row"]),
    "crash": ("import os; os.abort()", ["the Python process that ran `risky` ended with signal"]),
    "hang": ("import time; time.sleep(600)", ["`risky` was stopped after 20 seconds"]),
    "too_big": ("return 2**40", ["`risky` failed in Python"]),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_only_its_flow_and_loses_nothing(project, name):
    def define(body):
        project.python(
            EVENTS
            + f"""
@udf("int")
def risky(n):
    {body}
dlt.table(lambda: dlt.read_stream("events").select(risky("n").alias("n")), name="failing")
dlt.table(lambda: dlt.read_stream("events").select(udf(lambda n: -n, "int")("n").alias("n")), name="sound")
"""
        )

    body, messages = FAULTS[name]
    project.environment["ALLUVIUM_PYTHON_SECONDS"] = "20"
    land(project, 1, (1, 1), (2, 2))
    define(body)
    errors = project.update(status=1)
    assert [message for message in messages if message not in errors] == [], errors
    assert project.tables("sound") == [[(-1,), (-2,)]]
    define("return n")
    project.update()
    assert project.tables("failing", "sound") == [[(1,), (2,)], [(-1,), (-2,)]]


def test_a_function_never_sees_the_rows_that_a_filter_before_it_drops(project):
    land(project, 1, (1, 5), (2, None), (3, 0))
    project.python(
        EVENTS
        + """
inverse = udf(lambda n: 10 // n, "int")

@dlt.table
def filtered():
    return dlt.read("events").where("n IS NOT NULL").where("n <> 0").where(inverse("n") > 1).select("id")

@dlt.table
def chosen():
    return dlt.read_stream("events").select(when(col("n") > 0, inverse("n")).otherwise(-1).alias("n"))
"""
    )
    project.update()
    assert project.tables("filtered", "chosen") == [[(1,)], [(-1,), (-1,), (2,)]]


def test_a_secret_reaches_a_function_and_is_stored_nowhere(project):
    project.environment["ALLUVIUM_SECRET_KEYS_SALT"] = "hunter2-salt"
    land(project, 1, (1, 1))
    project.python(
        EVENTS
        + """
salt = "<" + dbutils.secrets.get("keys", "salt") + ">"
dlt.table(lambda: dlt.read("events").select(udf(lambda n: salt[::-1])("n").alias("text")), name="salted")
dlt.table(lambda: dlt.read("events").select(udf(lambda n: {}[salt])("n").alias("text")), name="failing")
"""
    )
    done = project.command("run", "pipeline.py", status=1)
    assert "KeyError" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
    assert project.tables("salted") == [[(">tlas-2retnuh<",)]]
    assert [file for file in project.storage.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()] == []


def test_a_row_in_an_exception_is_shown_and_not_stored(project):
    project.land("in/1.json", [{"id": 1, "who": "Philippa-Private"}])
    project.python("""
        @dlt.table
        def failing():
            people = spark.readStream.schema("who STRING").json("in")
            return people.select(udf(lambda who: int(who), "int")("who").alias("n"))
    """)
    assert "Philippa-Private" in project.update(status=1)
    assert [file for file in project.storage.rglob("*") if file.is_file() and b"Philippa" in file.read_bytes()] == []


SOURCE = """
import json
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition, SimpleDataSourceStreamReader

class Whole(DataSourceReader):
    def __init__(self, path):
        self.path = path
    def partitions(self):
        return [InputPartition(0), InputPartition(1)]
    def read(self, partition):
        return [(n,) for n in json.load(open(self.path))[partition.value :: 2]]

class Growing(SimpleDataSourceStreamReader):
    def __init__(self, path):
        self.path = path
    def initialOffset(self):
        return {"at": 0}
    def read(self, start):
        end = {"at": len(json.load(open(self.path)))}
        return self.readBetweenOffsets(start, end), end
    def readBetweenOffsets(self, start, end):
        return iter([(n,) for n in json.load(open(self.path))[start["at"] : end["at"]]])

class Numbers(DataSource):
    @classmethod
    def name(cls):
        return "numbers"
    def schema(self):
        return "n INT"
    def reader(self, schema):
        return Whole(self.options["path"])
    def simpleStreamReader(self, schema):
        return Growing(self.options["path"])

spark.dataSource.register(Numbers)
dlt.table(lambda: spark.read.format("numbers").load("numbers.json"), name="whole")
dlt.table(lambda: spark.readStream.format("numbers").load("numbers.json"), name="stream")
"""


def test_a_source_in_python_is_read_whole_or_from_where_it_stood(project):
    def update(count, *flags):
        project.write("numbers.json", json.dumps([*range(count)]))
        project.update(*flags)
        assert project.tables("whole", "stream") == [[(n,) for n in range(count)]] * 2

    project.python(SOURCE)
    update(2)
    version = project.sql("DESCRIBE HISTORY stream")[0]["version"]
    update(2)
    update(5)
    project.python(SOURCE.replace('return "n INT"', 'return "n " + "BIGINT".upper()'))
    update(6)
    project.sql(f"RESTORE TABLE stream TO VERSION AS OF {version}")
    update(7)
    assert "cannot say whether it still has the rows" in project.update("--full-refresh", "stream", status=1)
    update(8, "--full-refresh-all", "--allow-data-loss")
