"""Ordinary mistakes of those who run a server. Each is refused, or does no harm."""

from pathlib import Path

from cluster.deployment import WORKERS, Deployment
from cluster.pipelines import BRONZE, MEDALLION, Pipeline
from cluster.servers import Server
from cluster.waiting import eventually, throughout

JOIN = """
    CREATE STREAMING TABLE changes
    AS SELECT * FROM STREAM read_files('customers', format => 'json', schema => 'k BIGINT, name STRING, seq BIGINT');
    CREATE STREAMING TABLE customers;
    APPLY CHANGES INTO customers FROM STREAM(changes) KEYS (k) SEQUENCE BY seq;
    CREATE STREAMING TABLE named AS SELECT id, name FROM STREAM(bronze) o LEFT JOIN customers c ON o.k = c.k;
"""


def test_a_storage_on_the_command_line_wins_over_the_servers_variable(served: Deployment) -> None:
    served.sql("CREATE TABLE precious AS SELECT * FROM range(5)")
    served.command("sql", "CREATE TABLE precious AS SELECT * FROM range(3)", "--storage", "scratch")
    served.command("sql", "DELETE FROM precious WHERE id > 0", "--storage", "scratch", ALLUVIUM_SERVER=served.address)
    assert served.size("precious") == 5
    left = served.command("sql", "SELECT id FROM precious", "--format", "csv", "--storage", "scratch")
    assert left.stdout.split() == ["id", "0"]


def test_flags_that_contradict_each_other_are_refused(served: Deployment) -> None:
    (served.folder / "token").write_text("a-token-in-a-file")
    server, database = ("--server", served.address), ("--database", f"postgres:///none?host={served.folder}")
    for first, second, *rest in [
        (("--storage", "scratch"), server),
        (("--catalog-dir", "catalog"), server),
        (database, server),
        (database, ("--catalog-dir", "catalog")),
        (("--token", "a-token-in-a-flag"), ("--token-file", "token"), *server),
    ]:
        refusal = served.command("sql", "SELECT 1", *first, *second, *rest, status=2).stderr
        assert first[0] in refusal
        assert second[0] in refusal


def test_a_worker_on_another_storage_commits_nothing(deployment: Deployment) -> None:
    deployment.serve("catalog")
    right = deployment.worker(*WORKERS)
    deployment.wait_for_workers()
    pipeline = Pipeline(deployment, "strayed").deploy()
    right.kill()

    lake, deployment.storage = deployment.storage, str(deployment.folder / "elsewhere")
    stray = deployment.worker(*WORKERS)
    deployment.storage = lake
    pipeline.feed()
    deployment.client("start", "strayed")

    def complains(worker: Server) -> bool:
        return "storage" in worker.log and ("elsewhere" in worker.log or lake in worker.log)

    def written() -> list[Path]:
        return [*deployment.folder.glob("*/tables/**/*.parquet"), *Path(lake).glob("tables/**/_delta_log/*.json")]

    eventually("the worker says what is wrong", lambda: complains(stray))
    throughout(3, "nothing is written", lambda: not written())
    assert not (stray.running and stray.is_ready())

    deployment.worker(*WORKERS)
    assert list(deployment.api.stream("WatchUpdate", pipeline="strayed"))[-1]["state"] == "STATE_DONE"
    pipeline.check()


def test_deploy_refuses_what_validate_refuses_and_the_update_goes_on(served: Deployment) -> None:
    pipeline = Pipeline(served, "misspelt")
    pipeline.feed()
    pipeline.deploy("--continuous").check()
    update = pipeline.progress()["update_id"]

    pipeline.define(MEDALLION.replace("sum(id)", "sum(idd)"))
    for command in (["validate"], ["deploy"], ["deploy", "--continuous"], ["deploy", "--replace"]):
        assert "`idd`" in served.client(*command, pipeline.folder, status=2).stderr
    pipeline.feed()
    pipeline.check()
    assert pipeline.progress()["update_id"] == update
    served.client("stop", "misspelt")


def test_another_projects_pipeline_is_replaced_only_on_request(served: Deployment) -> None:
    def project(folder: str, *tables: str) -> Path:
        file = served.folder / folder / "daily.sql"
        file.parent.mkdir(exist_ok=True)
        file.write_text("".join(f"CREATE MATERIALIZED VIEW {table} AS SELECT 1 AS n;" for table in tables))
        return file

    def deployed() -> str:
        return served.api.call("GetPipeline", pipeline="daily")["definition"]["files"][0]["text"]

    sales = project("sales", "a", "b", "c", "d")
    served.client("deploy", sales)
    for rival in (project("payroll", "x"), project("half", "a", "b", "x")):
        assert "--replace" in served.client("deploy", rival, status=1).stderr
        assert deployed() == sales.read_text()

    # The same project in another place, any edit in one place, and another project on request.
    for folder, tables, flags in [("moved", "abc", []), ("moved", "y", []), ("payroll", "x", ["--replace"])]:
        file = project(folder, *tables)
        served.client("deploy", file, *flags)
        assert deployed() == file.read_text()


def test_a_continuous_join_sees_the_customers_that_landed_just_before_their_orders(served: Deployment) -> None:
    pipeline, count = Pipeline(served, "joined", BRONZE + JOIN), 20
    (pipeline.folder / "customers").mkdir()
    for number in range(count):
        pipeline.land([{"k": number, "name": f"customer {number}", "seq": 0}], "customers")
        pipeline.land([{"id": number, "k": number}])
        if number == 0:
            pipeline.deploy("--continuous")
        # Some orders find the pipeline at rest, and others find it busy.
        if number % 3 == 0 or number == count - 1:
            eventually("the orders are joined", lambda landed=number + 1: served.size("joined.named") == landed)
    assert served.column("SELECT name FROM joined.named ORDER BY id") == [f"customer {n}" for n in range(count)]
    served.client("stop", "joined")
