"""The webhook for failed flows and stale tables."""

from collections.abc import Iterator

import pytest

from cluster.deployment import Deployment
from cluster.listeners import Webhook
from cluster.pipelines import BRONZE, Pipeline
from cluster.waiting import eventually

SECRET_PATH = "a-secret-in-the-path"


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
