"""A failure at night is seen, and heals once its cause is mended."""

import re
import time

from cluster.deployment import Deployment
from cluster.pipelines import BRONZE, Pipeline
from cluster.servers import http
from cluster.waiting import eventually, throughout

RULE = "(CONSTRAINT positive EXPECT (id >= 0) ON VIOLATION FAIL UPDATE)"
CHECKED = f"""
    CREATE MATERIALIZED VIEW checked {RULE} AS SELECT id FROM bronze;
    CREATE MATERIALIZED VIEW total AS SELECT sum(id) AS n FROM checked;
"""
STRICT = BRONZE.replace("bronze", f"bronze {RULE}")


def metric(deployment: Deployment, name: str, label: str) -> float | None:
    text = http(deployment.address).get("/metrics").text
    found = re.search(rf'(?m)^{name}{{[^}}]*"{label}"[^}}]*}} (\S+)', text)
    return found and float(found[1])


def test_a_view_and_its_readers_go_on_once_the_data_is_corrected(served: Deployment) -> None:
    pipeline = Pipeline(served, "night", BRONZE + CHECKED)
    pipeline.land([{"id": 1}, {"id": -1}])
    pipeline.deploy("--continuous")
    eventually(
        "the list shows it",
        lambda: re.search(r"night +running +`night.checked` failed", served.client("status").stdout),
    )
    eventually("the metric shows it", lambda: metric(served, "alluvium_failed", "night.checked") == 1)
    pipeline.land([{"id": 2}])
    eventually("there is an event", lambda: pipeline.events("flow_failed"))
    throughout(4, "the failure is told once", lambda: len(pipeline.events("flow_failed")) == 1)

    served.sql("DELETE FROM night.bronze WHERE id < 0")
    eventually("the reader has gone on", lambda: served.size("night.total"))
    eventually("it has every row", lambda: served.column("SELECT n FROM night.total") == [3])
    assert [event["dataset"] for event in pipeline.events("flow_recovered")] == ["night.checked"]
    eventually("the metric is back", lambda: metric(served, "alluvium_failed", "night.checked") == 0)
    eventually(
        "its success is noted", lambda: metric(served, "alluvium_last_success_timestamp_seconds", "night.checked")
    )
    pipeline.land([{"id": 4}])
    eventually("it keeps up", lambda: served.column("SELECT n FROM night.total") == [7])
    served.client("stop", "night")
    assert pipeline.progress()["state"] == "STATE_STOPPED"


def test_a_stream_goes_on_once_its_bad_file_is_gone(served: Deployment) -> None:
    pipeline = Pipeline(served, "bad_file", STRICT)
    pipeline.land([{"id": -1}])
    pipeline.deploy("--continuous")
    eventually("it has failed", lambda: pipeline.events("flow_failed"))
    pipeline.feed()
    (pipeline.folder / "landing/000000.json").unlink()
    pipeline.check_bronze()
    pipeline.feed()
    pipeline.check_bronze()
    served.client("stop", "bad_file")


def test_starting_it_again_tries_at_once_but_only_after_a_failure(served: Deployment) -> None:
    pipeline = Pipeline(served, "asked", STRICT)
    pipeline.feed()
    pipeline.deploy("--continuous").catch_up()
    assert "already running" in served.client("start", "asked", "--continuous", status=1).stderr
    pipeline.land([{"id": -1}])
    eventually("it has failed", lambda: pipeline.events("flow_failed"))
    update = served.client("start", "asked", "--continuous").stdout.strip()
    eventually("the new update has tried", lambda: pipeline.events("flow_failed")[-1]["update_id"] == update)
    served.sql("ALTER TABLE asked.bronze SKIP FILE '000001.json'")
    pipeline.feed()
    pipeline.check_bronze()
    served.client("stop", "asked")


def test_a_service_without_a_worker_is_shown(deployment: Deployment) -> None:
    deployment.serve("catalog", "transform", "merge")
    Pipeline(deployment, "unfed", BRONZE).deploy("--continuous")
    eventually(
        "the list shows it",
        lambda: re.search(r"unfed +running +no ingest service\s*$", deployment.client("status").stdout),
    )
    eventually("the metric shows it", lambda: metric(deployment, "alluvium_workers", "ingest") == 0)


def test_the_lag_grows_below_a_dead_ingest_service(deployment: Deployment) -> None:
    def lags() -> list[float | None]:
        return [metric(deployment, "alluvium_lag_seconds", f"blind.{table}") for table in ("bronze", "silver", "gold")]

    deployment.serve("catalog", "transform", "merge", "--lease-seconds", 3)
    ingest = deployment.worker("ingest")
    pipeline = Pipeline(deployment, "blind")
    pipeline.feed()
    pipeline.deploy("--continuous").check()
    eventually("nothing lags", lambda: lags() == [0, 0, 0])
    ingest.kill()
    eventually("every table lags", lambda: min(lags()) > 2)
    assert metric(deployment, "alluvium_last_success_timestamp_seconds", "blind.gold") < time.time() - 1.9
    deployment.worker("ingest")
    eventually("the lag is gone", lambda: lags() == [0, 0, 0])


def test_a_deleted_pipeline_raises_no_alert(served: Deployment) -> None:
    pipeline = Pipeline(served, "given_up", STRICT)
    pipeline.land([{"id": -1}])
    pipeline.deploy().update(status=1)
    eventually("the metric shows it", lambda: metric(served, "alluvium_failed", "given_up.bronze") == 1)
    served.client("delete", "given_up")
    for name in ("alluvium_failed", "alluvium_lag_seconds"):
        eventually(f"{name} is quiet", lambda name=name: not metric(served, name, "given_up.bronze"))


def test_run_on_a_server_leaves_the_deployed_definition_alone(served: Deployment) -> None:
    def origin() -> list[object]:
        return served.column("SELECT origin FROM tried.report")

    pipeline = Pipeline(served, "tried", "CREATE MATERIALIZED VIEW report AS SELECT 'deployed' AS origin")
    served.client("run", pipeline.folder)
    pipeline.define("CREATE MATERIALIZED VIEW report AS SELECT 'working copy' AS origin")
    served.client("run", pipeline.folder)
    assert origin() == ["working copy"]
    pipeline.update()
    assert origin() == ["deployed"]
    pipeline.define("CREATE MATERIALIZED VIEW report AS SELECT absent")
    assert "there is no column `absent`" in served.client("run", pipeline.folder, status=2).stderr
