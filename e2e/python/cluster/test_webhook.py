"""The webhook of a server and that of a pipeline, for failed flows, dropped rows and stale tables."""

import signal
from collections.abc import Iterator

import pytest

from cluster.deployment import Deployment
from cluster.listeners import Webhook
from cluster.pipelines import BRONZE, Pipeline
from cluster.waiting import eventually

SECRET_PATH = "a-secret-in-the-path"
NOTIFY = "SET alluvium.notify.webhook = '{{secrets/notify/shop}}';"


@pytest.fixture
def webhook(deployment: Deployment) -> Iterator[Webhook]:
    with Webhook() as webhook:
        deployment.serve("--webhook", f"{webhook.url}/{SECRET_PATH}")
        yield webhook


def test_a_failure_is_posted_until_it_is_taken(deployment: Deployment, webhook: Webhook) -> None:
    webhook.failures = 2
    rule = "bronze (CONSTRAINT small EXPECT (id < 15) ON VIOLATION FAIL UPDATE)"
    pipeline = Pipeline(deployment, "failing", BRONZE.replace("bronze", rule)).deploy()
    for status in (0, 1):
        pipeline.feed()
        pipeline.update(status=status)

    [posted] = eventually("the failure is posted", lambda: webhook.events)
    [event] = pipeline.events("flow_failed")
    for field in ("event_type", "level", "pipeline", "update_id", "dataset", "message"):
        assert posted[field] == event[field]
    assert (posted["pipeline"], posted["dataset"]) == ("failing", "failing.bronze")
    assert "small" in posted["text"]
    assert SECRET_PATH not in deployment.servers[0].log + str(pipeline.events())


def test_a_stale_table_is_posted_once_for_each_spell(deployment: Deployment, webhook: Webhook) -> None:
    def promising(name: str, freshness: str) -> Pipeline:
        sql = BRONZE.replace("bronze", f"bronze TBLPROPERTIES (alluvium.freshness = '{freshness}')")
        pipeline = Pipeline(deployment, name, sql).deploy()
        pipeline.feed()
        pipeline.update()
        return pipeline

    promising("fresh", "1 hour")
    promising("idle", "1 second")
    revived = promising("revived", "1 second")
    [posted] = eventually("the first spell is posted", lambda: webhook.about("revived.bronze"))
    assert (posted["event_type"], posted["pipeline"]) == ("table_stale", "revived")

    revived.feed()
    revived.update()
    eventually("the second spell is posted", lambda: len(webhook.about("revived.bronze")) == 2)
    assert (len(webhook.about("idle.bronze")), webhook.about("fresh.bronze")) == (1, [])


def posted(webhook: Webhook, count: int) -> list[str]:
    """The types of the events, once there are so many."""
    eventually(f"{count} events are posted", lambda: len(webhook.events) >= count)
    return [event["event_type"] for event in webhook.events]


def assert_hidden(deployment: Deployment, pipeline: Pipeline) -> None:
    shown = str([pipeline.events(), deployment.api.call("GetPipeline", pipeline=pipeline.name)])
    assert SECRET_PATH not in shown + "".join(server.log for server in deployment.servers)


def test_a_pipelines_failure_is_posted_once_and_so_is_its_recovery(deployment: Deployment) -> None:
    with Webhook() as webhook:
        secret = {"ALLUVIUM_SECRET_NOTIFY_SHOP": f"{webhook.url}/{SECRET_PATH}", "ALLUVIUM_LOG": "alluvium=trace"}
        first = deployment.serve(**secret)
        strict = BRONZE.replace("bronze", "bronze (CONSTRAINT positive EXPECT (id >= 0) ON VIOLATION FAIL UPDATE)")
        pipeline, other = Pipeline(deployment, "told", NOTIFY + strict), Pipeline(deployment, "untold", strict)
        for each in (other, pipeline):
            each.land([{"id": -1}, {"id": -2}, {"id": 1}])
            each.deploy().update(status=1)
        pipeline.update(status=1)
        assert posted(webhook, 1) == ["flow_failed"]
        first.send(signal.SIGTERM)
        assert first.wait() == 0
        deployment.serve(**secret)
        pipeline.update(status=1)

        (pipeline.folder / "landing/000000.json").unlink()
        for _ in range(2):
            pipeline.feed()
            pipeline.update()
        assert posted(webhook, 2) == ["flow_failed", "flow_recovered"]
        pipeline.land([{"id": -1}])
        pipeline.update(status=1)
        assert posted(webhook, 3) == ["flow_failed", "flow_recovered", "flow_failed"]

    assert {event["dataset"] for event in webhook.events} == {"told.bronze"}
    assert len(pipeline.events("flow_failed")) == 4
    counts = "SELECT failed_records FROM system.expectations WHERE pipeline = 'untold' AND batch IS NULL"
    assert deployment.column(counts) == [2]
    states = """SELECT details:update_progress.state FROM event_log(TABLE(told.bronze))
        WHERE event_type = 'update_progress' ORDER BY timestamp"""
    assert deployment.column(states) == ["FAILED"] * 3 + ["COMPLETED"] * 2 + ["FAILED"]
    assert_hidden(deployment, pipeline)


def test_dropped_rows_are_posted_once_for_each_spell(deployment: Deployment) -> None:
    with Webhook() as webhook:
        # Only the catalog needs the secret.
        deployment.serve("catalog", ALLUVIUM_SECRET_NOTIFY_SHOP=f"{webhook.url}/{SECRET_PATH}")
        deployment.worker("ingest", "transform", "merge")
        deployment.wait_for_workers()
        rules = "CONSTRAINT positive EXPECT (id >= 0) ON VIOLATION DROP ROW, CONSTRAINT noted EXPECT (id > 99)"
        settings = "SET alluvium.notify.webhook = secret('notify', 'shop'); SET alluvium.notify.dropped = 5%;"
        sql = settings + BRONZE.replace("bronze", f"bronze ({rules})")
        pipeline = Pipeline(deployment, "lossy", sql).deploy()
        for dropped in (5, 6, 50, 0, 7):
            pipeline.land({"id": number - dropped} for number in range(100))
            pipeline.update()
        assert posted(webhook, 2) == ["rows_dropped"] * 2
    assert [event["message"] for event in webhook.events] == [
        f"the rule `positive` dropped {dropped} of 100 rows, which is more than 5%" for dropped in (6, 7)
    ]
    assert_hidden(deployment, pipeline)


def test_a_pipelines_webhook_must_be_a_secret_and_on_an_allowed_host(deployment: Deployment) -> None:
    with Webhook() as webhook:
        address = f"{webhook.url}/{SECRET_PATH}"
        deployment.serve("--allow-secret", "notify", ALLUVIUM_SECRET_NOTIFY_SHOP=address)
        failing = "CREATE MATERIALIZED VIEW v AS SELECT raise_error('late') IS NULL AS a FROM range(1)"
        pipeline = Pipeline(deployment, "barred", f"SET alluvium.notify.webhook = '{address}'; {failing}")
        assert "{{secrets/scope/key}}" in deployment.client("deploy", pipeline.folder, status=2).stderr
        pipeline.define(NOTIFY + failing)
        pipeline.deploy().update(status=1)
        [warning] = eventually("there is a warning", lambda: pipeline.events("warning"))
        assert "webhook cannot be used" in warning["message"]
        assert webhook.connections == 0
    assert_hidden(deployment, pipeline)
