"""`alluvium.Client` against a real server."""

import datetime
from concurrent.futures import ThreadPoolExecutor

import alluvium
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cluster.certificates import Authority

NUMBERS = """
    CREATE STREAMING TABLE {0} (CONSTRAINT small EXPECT (n < ${{limit}}) ON VIOLATION FAIL UPDATE)
    AS SELECT n FROM STREAM read_files('/Volumes/in', format => 'json');
"""


def failure(call, *arguments, **named) -> alluvium.AlluviumError:
    with pytest.raises(alluvium.AlluviumError) as raised:
        call(*arguments, **named)
    return raised.value


def test_a_pipeline_from_deployment_to_deletion(project, client):
    project.land("in/1.json", [{"n": 1}, {"n": 2}])
    project.write("life/sql/numbers.sql", NUMBERS.format("numbers"))
    project.write("life/notes.py", "raise SystemExit('this file is no part of the pipeline')")
    project.write("life/total.py", "import dlt\ndlt.table(lambda: dlt.read('numbers').groupBy().sum(), name='total')")
    arguments = {"configuration": {"limit": 10}, "mounts": {"/Volumes/in": project.folder / "in"}}

    assert [(t.name, t.action) for t in client.plan(project.folder / "life", **arguments)] == [
        ("numbers", "create"),
        ("total", "create"),
    ]
    assert client.deploy(project.folder / "life", **arguments) == alluvium.Deployment("life", [], None)
    assert client.status("life").state == "idle"

    update = client.run("life")
    assert (update.state, update.tables["numbers"].output_rows) == ("done", 2)
    assert client.status("life").id == update.id
    assert client.query("SELECT * FROM total").to_pydict() == {"sum(n)": [3]}
    assert list(client.run("life", full_refresh=["total"]).tables) == ["total"]

    project.land("in/2.json", [{"n": 10}])
    error = failure(client.run, "life")
    assert isinstance(error, alluvium.UpdateFailedError)
    assert "small" in str(error)
    assert error.update.tables["total"].state == "skipped"

    events = list(client.events("life"))
    assert [event.dataset for event in events if event.event_type == "flow_failed"] == ["numbers"]
    assert list(client.events("life", after=events[-2].position)) == list(client.events("life", last=1)) == events[-1:]

    assert client.schedule("life", "0 0 1 1 *").timetuple()[1:4] == (1, 1, 0)
    assert [(p.state, p.schedule) for p in client.pipelines() if p.name == "life"] == [("failed", "0 0 1 1 *")]
    assert [p.failed_tables for p in client.pipelines() if p.name == "life"] == [["numbers"]]
    assert client.schedule("life", None) is None
    client.delete("life")
    assert failure(client.status, "life").kind == "not_found"


def test_another_projects_pipeline_is_replaced_only_on_request(project, client):
    first, second = (
        project.write(f"{team}/contested.sql", f"CREATE MATERIALIZED VIEW {team} AS SELECT 1 AS n")
        for team in ("sales", "payroll")
    )
    client.deploy(first)
    assert "replace" in failure(client.deploy, second).help
    client.deploy(second, replace=True)
    assert list(client.run("contested").tables) == ["payroll"]
    client.deploy_sql("contested", "CREATE MATERIALIZED VIEW stock AS SELECT 1 AS n", replace=True)
    assert list(client.run("contested").tables) == ["stock"]


def test_validation_gives_every_mistake_and_what_it_could_not_check(project, client):
    file = project.write("checked.sql", "CREATE LIVE TABLE a AS SELECT one;\nCREATE LIVE TABLE b AS SELECT two")
    found = client.validate(file)
    assert (bool(found), [problem.location.line for problem in found.problems]) == (False, [1, 2])
    assert failure(client.plan, file).message == "there is no column `one`"

    (project.folder / "in").mkdir()
    project.write("checked.sql", "CREATE STREAMING TABLE a AS SELECT n FROM STREAM read_files('in', format => 'json')")
    found = client.validate(file)
    assert (bool(found), found.problems, found.unchecked) == (False, [], ["a"])
    project.land("in/1.json", [{"n": 1}])
    assert client.validate(file)

    [problem] = client.validate(project.python("\nraise ValueError('unfinished')")).problems
    assert ("unfinished" in problem.message, problem.location.line) == (True, 2)
    assert "cannot read" in failure(client.validate, project.folder / "absent.sql").message


def test_an_edit_is_tried_and_nothing_is_stored(project, client):
    view = "CREATE MATERIALIZED VIEW tried AS SELECT {} FROM range(3)"
    file = project.write("tried.sql", view.format("id") + "; CREATE MATERIALIZED VIEW spare AS SELECT 1 AS n")
    client.deploy(file)
    client.run("tried")
    project.write("tried.sql", view.format("id + ${step} AS id, nullif('x', 'x') AS note"))
    step = {"configuration": {"step": 1}}

    assert [(table.name, table.action) for table in client.plan(file, **step)][-1] == ("spare", "leave")
    preview = client.preview(file, "tried", limit=2, **step)
    assert (list(preview.columns), preview.truncated) == (["id", "note"], True)
    assert preview.rows == [{"id": "1", "note": None}, {"id": "2", "note": None}]
    assert failure(client.preview, file, "tried", limit=-1).kind == "invalid"
    tables = client.diff(file, **step).tables
    assert tables["tried"] == alluvium.TableDiff(
        "tried", "changed", {"note": (None, preview.columns["note"])}, 1, 1, [{"id": "3"}], [{"id": "0"}], None
    )
    assert tables["spare"].change == "left behind"
    assert client.query("SELECT * FROM tried ORDER BY id").to_pydict() == {"id": [0, 1, 2]}


def test_unit_tests_run_on_the_server(project, client):
    file = project.write("units.sql", "CREATE MATERIALIZED VIEW summed AS SELECT sum(n) AS n FROM parts")
    assert "has no tests" in failure(client.test, file).message
    test = "{{name: {}, given: {{parts: [{{n: 1}}, {{n: 2}}]}}, expect: {{summed: [{{n: {}}}]}}}}"
    tests = project.write("tests/sums.test.yml", f"tests: [{test.format('right', 3)}, {test.format('wrong', 4)}]")
    right, wrong = client.test(file)
    assert (right.file, right.name, right.failure) == (str(tests), "right", None)
    assert "- 4" in wrong.failure
    assert [verdict.name for verdict in client.test(file, tests=tests, only="ri")] == ["right"]
    assert "no test has" in failure(client.test, file, only="absent").message
    project.write("units.test.yml", f"tests: [{test.format('own', 3)}]")
    assert [verdict.name for verdict in client.test(file)] == ["own"]


def test_parameters_for_one_run_and_a_rollback(client):
    def value(**arguments) -> int:
        client.run("versions", **arguments)
        return client.query("SELECT n FROM versioned")["n"][0].as_py()

    for n in (1, 2):
        client.deploy_sql(
            "versions", "CREATE MATERIALIZED VIEW versioned AS SELECT ${size} n", configuration={"size": n}
        )
    assert (value(configuration={"size": 9}), value()) == (9, 2)
    with pytest.warns(UserWarning, match="does not use the parameter `sise`"):
        assert value(configuration={"sise": 9}) == 2

    assert client.rollback("versions") == alluvium.Rollback(1, [], None)
    assert value() == 1
    assert [(each.number, each.summary) for each in client.deployments("versions")][:2] == [
        (3, "rolled back to 1"),
        (2, "changed size"),
    ]
    assert client.rollback("versions", 2).number == 2
    assert [failure(client.rollback, "versions", number).kind for number in (9, 0)] == ["not_found", "invalid"]


def test_a_project_file_chooses_the_files(project, client):
    project.write(
        "spark-pipeline.yml", "name: chosen\nschema: s\nlibraries:\n  - glob: {include: 'sql/**/{a,b}*.sql'}\n"
    )
    for path in ("sql/a.sql", "sql/deep/b2.sql", "sql/c.sql"):
        project.write(path, f"CREATE MATERIALIZED VIEW {path.split('/')[-1][:-4]} AS SELECT 1 AS n")
    assert sorted(table.name for table in client.plan(project.folder)) == ["s.a", "s.b2"]
    assert "cannot read" in failure(client.plan, project.folder / "absent.sql").message


def test_a_continuous_update_is_followed_and_stopped(client):
    client.deploy_sql(
        "live", "CREATE STREAMING TABLE ticks (n INT); CREATE MATERIALIZED VIEW most AS SELECT max(n) AS n FROM ticks"
    )
    started = client.start("live", continuous=True)
    assert failure(client.start, "live").kind == "failed"
    client.push("ticks", {"n": [4]})
    next(update for update in client.watch("live") if update.tables["most"].output_rows)
    client.stop("live")
    ended = next(event for event in client.events("live", follow=True) if event.event_type == "update_ended")
    assert ended.update_id == started
    assert client.wait("live").state == "stopped"


def test_queries(client):
    day, text = datetime.date(2024, 3, 9), "'; DROP TABLE x; --"
    assert client.query("SELECT ? AS a, ? AS b, ? + 1 AS c", [text, day, 1]).to_pylist() == [
        {"a": text, "b": day, "c": 2}
    ]
    assert client.query_pandas("SELECT id FROM range(3)")["id"].tolist() == [0, 1, 2]
    assert sum(batch.num_rows for batch in client.query_batches("SELECT id FROM range(50000)")) == 50000
    assert client.query("SELECT 1 AS n WHERE false").schema.names == ["n"]
    client.query("CREATE TABLE notes AS SELECT 1 AS n")
    client.query("INSERT INTO notes VALUES (?)", [2])
    assert client.query("SELECT n FROM notes ORDER BY n")["n"].to_pylist() == [1, 2]


def test_errors_have_their_kind_place_and_help(client):
    error = failure(client.deploy_sql, "wrong", "\nCREATE TABLE t AS SELECT 1")
    assert (error.kind, error.location.file, error.location.line) == ("invalid", "wrong.sql", 2)
    assert "STREAMING TABLE" in error.help

    error = failure(client.query, "SELECT idd FROM range(1)")
    assert (error.kind, error.message, error.location.column) == ("invalid", "there is no column `idd`", 8)
    error = failure(client.query, "SELECT raise_error('late') FROM range(50000) WHERE id = 49999")
    assert error.kind in ("failed", "invalid")
    assert "late" in error.message
    assert "not a server's address" in failure(alluvium.Client, "ftp://x").message


def test_pushes(client):
    client.deploy_sql(
        "pushed", "CREATE STREAMING TABLE app.events (n BIGINT, CONSTRAINT ok EXPECT (n > 0) ON VIOLATION FAIL UPDATE)"
    )
    for data in (pa.table({"n": [1]}), pd.DataFrame({"n": [2]}, index=[7]), pl.DataFrame({"n": [3]}), [{"n": 4}]):
        assert client.push("app.events", data).rows == 1
    assert failure(client.push, "app.events", {"n": [0]}).kind == "failed"
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda n: client.push("app.events", {"n": [n]}), (5, 6, 7)))

    receipts = [client.push("app.events", {"n": [8]}, producer="job", sequence=1) for _ in range(2)]
    assert [receipt.duplicate for receipt in receipts] == [False, True]
    assert failure(client.push, "app.events", {"n": [9]}, producer="job", sequence=3).kind == "failed"
    assert failure(client.push, "absent", {"n": [9]}).kind == "not_found"
    assert failure(client.push, "app.events", 9).kind == "invalid"
    assert client.query("SELECT n FROM app.events ORDER BY n")["n"].to_pylist() == list(range(1, 9))


def test_a_table_larger_than_a_message_is_pushed_in_pieces(client):
    client.deploy_sql("large", "CREATE STREAMING TABLE large (text STRING)")
    rows = pa.table({"text": ["x" * 1_000_000] * 70})
    assert "60 MB" in failure(client.push, "large", rows, producer="job", sequence=0).message
    assert client.push("large", rows).rows == 70
    assert client.query("SELECT count(*) AS n FROM large").to_pylist() == [{"n": 70}]


def test_a_push_goes_to_the_next_server_and_is_not_repeated(project):
    with project.server() as address, alluvium.Client(address) as client:
        client.deploy_sql("steady", "CREATE STREAMING TABLE t (n BIGINT)")
        client.push("t", {"n": [1]}, producer="job", sequence=1)
    assert failure(alluvium.Client(address, retry_seconds=0).pipelines).kind == "unavailable"

    with project.server() as other, alluvium.Client([address, other]) as both:
        assert both.push("t", {"n": [1]}, producer="job", sequence=1).duplicate
        assert both.push("t", {"n": [2]}).rows == 1
        assert both.query("SELECT n FROM t ORDER BY n")["n"].to_pylist() == [1, 2]


def test_tokens_and_tls(project, monkeypatch):
    authority = Authority(project.folder, "authority")
    tokens = {role: f"{role}-0123456789abcdef" for role in ("reader", "admin", "worker")}
    project.write("tokens", "".join(f"{role} {token}\n" for role, token in tokens.items()))
    flags = ("--tokens", "tokens", "--tls-ca", authority.certificate, *authority.issue("server").flags)
    with project.server(*flags) as address:
        monkeypatch.setenv("ALLUVIUM_TLS_CA", str(authority.certificate))
        monkeypatch.setenv("ALLUVIUM_SERVER", address)
        with alluvium.Client(token=tokens["admin"]) as admin:
            admin.deploy_sql("p", "CREATE STREAMING TABLE t (n BIGINT)")
            admin.push("t", {"n": [1]})
        with alluvium.Client(token=tokens["reader"]) as reader:
            assert reader.query("SELECT n FROM t").to_pylist() == [{"n": 1}]
            assert failure(reader.start, "p").kind == failure(reader.push, "t", {"n": [2]}).kind == "forbidden"
        with alluvium.Client() as nobody:
            assert failure(nobody.pipelines).kind == failure(nobody.push, "t", {"n": [2]}).kind == "unauthenticated"
        stranger = Authority(project.folder, "stranger").certificate
        with alluvium.Client(token=tokens["admin"], tls_ca=stranger, retry_seconds=0) as wary:
            assert failure(wary.pipelines).kind == "unavailable"
