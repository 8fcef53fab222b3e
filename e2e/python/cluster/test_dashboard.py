"""The dashboard and the alert rules in deploy/ use what a server exposes."""

import json
import re
from pathlib import Path

import yaml

from cluster.deployment import Deployment
from cluster.pipelines import BRONZE, Pipeline
from cluster.postgres import Postgres
from cluster.waiting import eventually
from databases.servers import PASSWORD, Database

DEPLOY = Path(__file__).parents[3] / "deploy"


def queries() -> list[str]:
    dashboard = json.loads((DEPLOY / "dashboard.json").read_text())
    [group] = yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"]
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    variables = [variable["query"] for variable in dashboard["templating"]["list"] if variable["type"] == "query"]
    return [each["expr"] for each in targets + group["rules"]] + variables


def test_every_metric_and_label_is_exposed(deployment: Deployment, postgres: Postgres) -> None:
    server, database = deployment.serve(ALLUVIUM_SECRET_DB_PASSWORD=PASSWORD), Database(postgres.server)
    database.sql("CREATE TABLE items (id INT PRIMARY KEY)")
    mirror = database.connection() + "CREATE MIRROR raw FROM CONNECTION shop;"
    pipeline = Pipeline(deployment, "shown", mirror + BRONZE.replace("bronze", "bronze (CONSTRAINT a EXPECT (id > 0))"))
    pipeline.feed()
    pipeline.deploy().update()
    # These are measured now and then.
    for name in ("alluvium_retained_log_bytes", "alluvium_last_success_timestamp_seconds", "alluvium_workers"):
        eventually(f"{name} is there", lambda name=name: server.metric(name) is not None)

    samples, used = server.metrics(), set()
    for query in queries():
        names = set(re.findall(r"\balluvium_\w+", query))
        assert names and names <= {sample.name for sample in samples}, query
        own = [sample.labels for sample in samples if sample.name in names]
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", query)))
        assert {*grouped, *re.findall(r'(\w+)=~?"', query)} <= {label for labels in own for label in labels}, query
        assert set(re.findall(r'kind="(\w+)"', query)) <= {labels.get("kind") for labels in own}, query
        used |= names
    exposed = {sample.name for sample in samples if sample.name.startswith("alluvium_")}
    assert exposed - used == {"alluvium_batch_duration_seconds_sum"}
