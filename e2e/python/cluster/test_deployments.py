"""A pipeline's deployments, rolling one back, and parameters for one update."""

import json
import sys
from pathlib import Path

from cluster.deployment import Deployment
from cluster.pipelines import BRONZE, Pipeline
from cluster.waiting import eventually

PACKAGE = Path(__file__).parents[3] / "libs/python/src"
REPORT = "CREATE MATERIALIZED VIEW report AS SELECT {} AS n"


def history(pipeline: Pipeline) -> list[tuple[int, str]]:
    printed = pipeline.deployment.client("history", pipeline.name, "--format", "json").stdout
    return [(each["number"], each["summary"]) for each in json.loads(printed)["deployments"]]


def report(pipeline: Pipeline) -> list[object]:
    return pipeline.deployment.column(f"SELECT n FROM {pipeline.name}.report")


def test_each_rollback_goes_one_deployment_further_back(served: Deployment) -> None:
    pipeline = Pipeline(served, "edited")
    for n in (1, 2, 3, 3):
        pipeline.define(REPORT.format(n))
        pipeline.deploy()
    assert history(pipeline) == [(3, "edited pipeline.sql"), (2, "edited pipeline.sql"), (1, "the first definition")]

    for n in (2, 1):
        assert f"back at deployment {n}" in served.client("rollback", "edited").stdout
        pipeline.update()
        assert report(pipeline) == [n]
    assert "no earlier deployment" in served.client("rollback", "edited", status=1).stderr
    assert "no deployment 9" in served.client("rollback", "edited", 9, status=1).stderr
    served.client("rollback", "edited", 3)
    pipeline.update()
    assert report(pipeline) == [3]
    assert history(pipeline)[:3] == [(6, "rolled back to 3"), (5, "rolled back to 1"), (4, "rolled back to 2")]
    assert "rolled back to 3" in served.client("history", "edited").stdout


def test_a_continuous_update_goes_on_under_the_earlier_definition(served: Deployment) -> None:
    pipeline = Pipeline(served, "rolling", BRONZE + REPORT.format("count(*)") + " FROM bronze")
    pipeline.feed()
    pipeline.deploy("--continuous")
    eventually("the view is built", lambda: served.size("rolling.report"))
    pipeline.define(BRONZE + REPORT.format("-count(*)") + " FROM bronze")
    pipeline.deploy()
    eventually("the edit runs", lambda: report(pipeline) == [-10])
    served.client("rollback", "rolling")
    pipeline.feed()
    eventually("the first definition runs", lambda: report(pipeline) == [20])
    pipeline.check_bronze()
    assert pipeline.progress()["state"] == "STATE_RUNNING"
    served.client("stop", "rolling")


def test_a_parameter_holds_for_one_update(served: Deployment) -> None:
    pipeline = Pipeline(served, "tuned", REPORT.format("${size}")).deploy("--set", "size=1")
    pipeline.update("--set", "size=2")
    assert report(pipeline) == [2]
    assert "does not use the parameter `sise`" in pipeline.update("--set", "sise=3")
    assert report(pipeline) == [1]
    assert "no column `absent`" in pipeline.update("--set", "size=absent", status=2)
    pipeline.update()
    assert (report(pipeline), len(history(pipeline))) == ([1], 1)


def test_a_parameter_outlasts_a_restart_of_its_update(deployment: Deployment) -> None:
    server = deployment.serve()
    sql = BRONZE + REPORT.format("count(*) * ${size}") + " FROM bronze"
    pipeline = Pipeline(deployment, "resumed", sql).deploy("--set", "size=1")
    deployment.client("start", "resumed", "--continuous", "--set", "size=2")
    server.kill()
    deployment.serve()
    pipeline.feed()
    eventually("the update has resumed", lambda: deployment.size("resumed.report") and report(pipeline) != [0])
    assert report(pipeline) == [20]


def test_a_pipelines_python_sees_the_parameter(deployment: Deployment) -> None:
    deployment.environment |= {"ALLUVIUM_PYTHON": sys.executable, "PYTHONPATH": str(PACKAGE)}
    deployment.serve("--allow-python", "--python-unconfined")
    file = deployment.folder / "sized.py"
    file.write_text("import dlt\ndlt.table(lambda: spark.range(int(spark.conf.get('size'))), name='numbers')")
    deployment.client("deploy", file, "--set", "size=1")
    for flags, size in [(["--set", "size=3"], 3), ([], 1)]:
        deployment.client("start", "sized", "--wait", *flags)
        assert deployment.size("numbers") == size


def test_python_that_the_server_cannot_run_does_not_ignore_a_parameter(deployment: Deployment) -> None:
    deployment.environment |= {"ALLUVIUM_PYTHON": sys.executable, "PYTHONPATH": str(PACKAGE)}
    deployment.serve()
    file = deployment.folder / "sized.py"
    file.write_text("import dlt\ndlt.table(lambda: spark.range(int(spark.conf.get('size'))), name='numbers')")
    deployment.client("deploy", file, "--set", "size=1")
    assert "--allow-python" in deployment.client("start", "sized", "--wait", "--set", "size=3", status=1).stderr
    assert deployment.size("numbers") is None
