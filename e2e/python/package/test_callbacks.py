"""A pipeline's Python that is called during an update, or run again before one."""

import alluvium
import pytest

EVENTS = """
events = lambda: spark.readStream.schema("id INT, n INT").json("in")
"""
SNAPSHOTS = """
import exports
dlt.create_streaming_table("customers")
dlt.apply_changes_from_snapshot("customers", exports.following, keys=["id"])
"""
EXPORTS = """
from pyspark.errors import AnalysisException

def following(latest):
    version = (latest or 0) + 1
    try:
        return spark.read.json(f"exports/{version}"), version
    except AnalysisException:
        return None
"""


def land(project, name, *pairs):
    project.land(f"in/{name}.json", [{"id": id, "n": n} for id, n in pairs])


def test_a_batch_sink_gets_each_batch_until_it_has_taken_it(project):
    project.python(
        EVENTS
        + """
import os

@dlt.foreach_batch_sink(name="out")
def handle(batch, number):
    batch.write.mode("append").saveAsTable("first")
    if os.path.exists("fails"):
        raise ValueError("not now")
    batch.write.format("delta").mode("append").save("out/second")

dlt.append_flow(target="out", name="all")(events)
"""
    )
    land(project, 1, (1, 1))
    project.update()
    land(project, 2, (2, 2))
    project.write("fails", "")
    assert "ValueError: not now" in project.update(status=1)
    (project.folder / "fails").unlink()
    project.update()
    project.update("--full-refresh-all")
    assert project.tables("first", f"delta.`{project.folder}/out/second`") == [[(1, 1), (2, 2)]] * 2


def test_an_update_flow_sends_the_rows_that_changed(project):
    project.python(
        EVENTS
        + """
dlt.create_sink("out", "delta", {"tableName": "changes"})
dlt.update_flow(target="out", name="totals")(lambda: events().groupBy("id").agg(sum("n").alias("n")))
"""
    )
    land(project, 1, (1, 1), (2, 2))
    project.update()
    land(project, 2, (2, 3))
    project.update()
    assert project.tables("changes") == [[(1, 1), (2, 2), (2, 5)]]


def test_hooks_hear_of_an_update_and_cannot_fail_it(project):
    project.python(
        EVENTS
        + """
dlt.table(events, name="bronze")

@dlt.on_event_hook
def broken(event):
    raise ValueError("no")

@dlt.on_event_hook(max_allowable_consecutive_failures=None)
def noted(event):
    details = event["details"][event["event_type"]]
    if event["event_type"].endswith("_progress"):
        with open("heard", "a") as file:
            print(event["origin"]["flow_name"], details.get("state") or details["metrics"], file=file)
"""
    )
    land(project, 1, (1, 1), (2, 2))
    assert "the event hook `broken` failed: ValueError: no" in project.update()
    assert (project.folder / "heard").read_text() == "None RUNNING\nbronze {'num_output_rows': 2}\nNone COMPLETED\n"


def test_python_sees_the_rows_of_the_same_update(project):
    project.python(
        EVENTS
        + """
dlt.table(events, name="bronze")
dlt.table(lambda: dlt.read("bronze").groupBy().pivot("id").sum("n"), name="wide")
dlt.table(lambda: spark.range(dlt.read("bronze").count()), name="counted")
"""
    )
    land(project, 1, (1, 10))
    project.update()
    assert project.tables("wide", "counted") == [[(10,)], [(0,)]]
    land(project, 2, (2, 20))
    project.update()
    assert project.tables("wide", "counted") == [[(10, 20)], [(0,), (1,)]]


def test_a_server_runs_the_program_again_without_its_files(project):
    files = [project.python(SNAPSHOTS), project.write("exports.py", EXPORTS)]
    project.land("exports/1/all.json", [{"id": 1}, {"id": 2}])
    with project.server("--allow-python", "--python-unconfined") as address, alluvium.Client(address) as client:
        client.deploy(files[0], name="shop")
        for file in files:
            file.unlink()
        client.run("shop")
        project.land("exports/2/all.json", [{"id": 2}, {"id": 3}])
        client.run("shop")
        assert client.query("SELECT id FROM customers ORDER BY id").to_pydict() == {"id": [2, 3]}


def test_a_server_runs_no_python_unless_it_is_allowed(project, client):
    project.write("exports.py", EXPORTS)
    project.land("exports/1/all.json", [{"id": 1}])
    warnings = client.deploy(project.python(SNAPSHOTS), name="frozen").warnings
    assert "until it is deployed again, because the server was started without --allow-python" in warnings[-1]
    pipeline = project.python("\ndlt.table(lambda: spark.range(1).select(udf(str)('id').alias('text')), name='t')")
    with pytest.raises(alluvium.AlluviumError, match="this server does not run Python") as raised:
        client.deploy(pipeline, name="refused")
    assert raised.value.kind == "forbidden"


def test_a_servers_python_has_none_of_its_secrets_and_changes_none_of_its_files(project):
    hidden = project.write("keys/key", "hunter2")
    project.write("open/note", "plain")
    project.environment |= {"AWS_SECRET_ACCESS_KEY": "hunter2", "ALLUVIUM_SECRET_A_B": "hunter2"}
    pipeline = project.python(f"""
        @udf
        def tried(path, mode):
            import os, tempfile
            try:
                with open(path.format(server=os.getppid(), own=tempfile.gettempdir()), mode) as file:
                    return file.read() if mode == "r" else "written"
            except PermissionError:
                return "refused"

        @dlt.table
        def attempts():
            paths = [("{hidden}", "r"), ("/proc/{{server}}/environ", "r"), ("open/note", "r")]
            paths += [("open/note", "a"), ("open/new", "w"), ("{{own}}/new", "w")]
            rows = spark.createDataFrame([(n, *each) for n, each in enumerate(paths)], "n INT, p STRING, m STRING")
            variables = udf(lambda: str(__import__("os").environ))
            return rows.select("n", tried("p", "m").alias("outcome"), variables().contains("hunter2").alias("leaks"))
    """)
    with (
        project.server("--allow-python", "--hide-from-python", hidden.parent) as address,
        alluvium.Client(address) as client,
    ):
        client.deploy(pipeline)
        client.run("pipeline")
        assert client.query("SELECT outcome, leaks FROM attempts ORDER BY n").to_pydict() == {
            "outcome": ["refused", "refused", "plain", "refused", "refused", "written"],
            "leaks": [False] * 6,
        }
