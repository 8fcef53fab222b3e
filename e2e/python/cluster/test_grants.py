"""Tokens with names reach only what was granted to them, through every interface."""

import json
from collections.abc import Iterator

import psycopg
import pytest
from adbc_driver_flightsql import dbapi
from pyarrow import flight

from cluster import rpc
from cluster.deployment import Deployment
from cluster.pushing import Push, ids
from cluster.servers import http
from cluster.tokens import require_tokens
from cluster.waiting import eventually
from lakes import query

NAMED = {name: f"the-token-of-a-test-called-{name}" for name in ("bi", "loader", "ann", "nobody")}
ROLES = {"bi": "reader", "loader": "writer", "ann": "admin", "nobody": "writer"}
SHOP = """
CREATE STREAMING TABLE work.pushed (id BIGINT);
CREATE STREAMING TABLE hr.pushed (id BIGINT);
CREATE STREAMING TABLE work.checked (CONSTRAINT small EXPECT (id < 2) ON VIOLATION QUARANTINE)
AS FROM STREAM hr.pay SELECT id;
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Deployment]:
    with Deployment(tmp_path_factory.mktemp("grants")) as deployment:
        require_tokens(deployment)
        with (deployment.folder / "tokens").open("a") as file:
            file.writelines(f"{ROLES[name]} {token} {name}\n" for name, token in NAMED.items())
        deployment.serve("--postgres-port", "0")
        for statement in [
            "CREATE TABLE hr.pay AS SELECT id, id * 100 AS cents FROM range(3)",
            "CREATE TABLE gold.sales AS SELECT 1 AS n",
            "CREATE TABLE work.t (id BIGINT)",
            "CREATE VIEW shared.payroll AS SELECT sum(cents) AS cents FROM hr.pay",
            "GRANT SELECT ON SCHEMA gold TO bi",
            "GRANT SELECT ON VIEW shared.payroll TO bi, loader",
            "GRANT MODIFY ON SCHEMA work TO loader, bi",
        ]:
            sql(deployment, "ann", statement)
        deployment.api.call("Deploy", definition={"name": "shop", "files": [{"path": "shop.sql", "text": SHOP}]})
        deployment.client("start", "shop", "--wait")
        yield deployment


def sql(shop: Deployment, who: str, statement: str) -> list[tuple]:
    with shop.connect(token=NAMED[who]) as connection:
        return [tuple(row.values()) for row in query(connection, statement).to_pylist()]


def refusals(shop: Deployment, who: str) -> list[str]:
    return [
        event["message"] for event in shop.api.events(kind="refused") if json.loads(event["details"])["token"] == who
    ]


def test_every_interface_heeds_the_grants_and_each_refusal_is_an_event(shop: Deployment) -> None:
    def by_flight(statement: str) -> object:
        return sql(shop, "bi", statement)[0][0]

    def by_json(statement: str) -> object:
        answer = http(shop.address, NAMED["bi"]).post("/api/v1/Query", json={"sql": statement}).raise_for_status()
        return int(answer.json()["rows"][0]["cells"][0]["text"])

    def by_grpc(statement: str) -> object:
        return int(rpc.Client(shop.address, NAMED["bi"]).call("Query", sql=statement)["rows"][0]["cells"][0]["text"])

    def by_postgres(statement: str) -> object:
        address = shop.catalogs[0].output.split("postgres ")[1].strip()
        with psycopg.connect(address, user="anyone", password=NAMED["bi"]) as connection:
            return connection.execute(statement).fetchone()[0]

    for ask in (by_flight, by_json, by_grpc, by_postgres):
        before = len(refusals(shop, "bi"))
        assert (ask("SELECT n FROM gold.sales"), ask("SELECT cents FROM shared.payroll")) == (1, 300)
        with pytest.raises(Exception, match=r"no right to read `hr.pay`|403"):
            ask("SELECT cents FROM hr.pay")
        assert refusals(shop, "bi")[before:] == ["`bi` has no right to read `hr.pay`"]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT (SELECT max(cents) FROM spark_catalog.hr.pay)",
        "SELECT * FROM shared.payroll, hr.pay",
        "SELECT * FROM table_changes('hr.pay', 0)",
        "SELECT * FROM (DESCRIBE HISTORY hr.pay)",
        "SELECT * FROM delta.`pipelines/../lake/tables/hr/pay`",
        "SELECT * FROM read_files('pipelines', format => 'text')",
        "SELECT * FROM system.files",
        "SELECT * FROM event_log()",
        "SHOW CREATE TABLE hr.pay",
        "SHOW GRANTS bi",
        "EXPLAIN SELECT * FROM hr.pay",
        "INSERT INTO work.t SELECT cents FROM hr.pay",
        "DELETE FROM work.t WHERE id IN (SELECT id FROM hr.pay)",
        "MERGE INTO work.t t USING hr.pay p ON t.id = p.id WHEN NOT MATCHED THEN INSERT (id) VALUES (cents)",
        "CREATE TABLE work.copy SHALLOW CLONE hr.pay",
        "CREATE VIEW work.peek AS SELECT * FROM hr.pay",
        "CREATE FUNCTION work.peek() RETURN SELECT max(cents) FROM hr.pay",
        "CREATE OR REPLACE VIEW shared.payroll AS SELECT 1 AS cents",
        "ALTER TABLE hr.pay RENAME TO work.mine",
        "ALTER TABLE work.t RENAME TO gold.mine",
        "DROP TABLE gold.sales",
        "COPY (SELECT 1) TO 'pipelines/out.csv'",
        "ERASE FROM work.t WHERE id = 1",
        "GRANT SELECT ON SCHEMA hr TO loader",
    ],
)
def test_there_is_no_way_round(shop: Deployment, statement: str) -> None:
    before = len(refusals(shop, "loader"))
    with pytest.raises(dbapi.Error, match="UNAUTHORIZED"):
        sql(shop, "loader", statement)
    assert len(refusals(shop, "loader")) > before


def test_lists_have_only_what_may_be_read(shop: Deployment) -> None:
    assert sql(shop, "nobody", "SHOW TABLES") == sql(shop, "nobody", "SELECT * FROM information_schema.columns") == []
    assert sql(shop, "bi", "SHOW SCHEMAS") == [("default",), ("gold",), ("shared",), ("work",)]
    assert [row[1:3] for row in sql(shop, "loader", "SHOW GRANTS")] == [("SELECT", "TABLE"), ("MODIFY", "SCHEMA")]
    with shop.connect(token=NAMED["bi"]) as connection:
        [catalog] = connection.adbc_get_objects(depth="tables").read_all().to_pylist()
    assert "hr" not in [schema["db_schema_name"] for schema in catalog["catalog_db_schemas"]]


def test_a_grant_does_not_lift_a_role_and_pipelines_stay_closed(shop: Deployment) -> None:
    with pytest.raises(dbapi.Error, match="needs the role writer"):
        sql(shop, "bi", "INSERT INTO work.t VALUES (1)")
    api = rpc.Client(shop.address, NAMED["nobody"])
    assert {api.status(call, pipeline="shop") for call in ("GetPipeline", "StartUpdate")} == {"PERMISSION_DENIED"}
    eventually("they are events", lambda: len(refusals(shop, "nobody")) == 2)


def test_a_writer_changes_a_table_with_its_quarantine(shop: Deployment) -> None:
    sql(shop, "ann", "GRANT MODIFY ON TABLE work.checked TO nobody")
    sql(shop, "nobody", "DELETE FROM work.checked WHERE id > 0")
    sql(shop, "ann", "REVOKE ALL PRIVILEGES ON TABLE work.checked FROM nobody")
    assert sql(shop, "ann", "SELECT id FROM work.checked UNION ALL SELECT id FROM work.checked_quarantine") == [(0,)]


def test_a_view_lends_no_more_than_its_maker_has_and_a_revoke_holds_at_once(shop: Deployment) -> None:
    sql(shop, "ann", "GRANT SELECT ON TABLE hr.pay TO loader")
    sql(shop, "loader", "CREATE VIEW work.lent AS SELECT cents FROM hr.pay")
    sql(shop, "ann", "CREATE VIEW gold.over AS SELECT * FROM work.lent")
    sql(shop, "ann", "REVOKE SELECT ON TABLE hr.pay FROM loader")
    for who, view in [("loader", "work.lent"), ("bi", "gold.over")]:
        with pytest.raises(dbapi.Error, match=r"no right to read `hr\.pay`"):
            sql(shop, who, f"SELECT * FROM {view}")
    last = shop.api.events(kind="revoked")[-1]
    assert (last["message"], json.loads(last["details"])) == (
        "REVOKE SELECT ON TABLE spark_catalog.hr.pay FROM `loader`",
        {"token": "ann", "role": "admin"},
    )


def test_a_push_needs_its_grant_for_as_long_as_it_lasts(shop: Deployment) -> None:
    with pytest.raises(flight.FlightUnauthorizedError, match="no right to change"):
        Push(shop.flight(), "hr.pushed", token=NAMED["loader"]).once(ids([1]))
    sql(shop, "ann", "GRANT MODIFY ON TABLE hr.pushed TO loader")
    push = Push(shop.flight(), "hr.pushed", token=NAMED["loader"])
    push.exchange(ids([2]))
    sql(shop, "ann", "REVOKE MODIFY ON TABLE hr.pushed FROM loader")
    with pytest.raises(flight.FlightUnauthorizedError):
        push.once(ids([3]))
    assert sql(shop, "ann", "SELECT id FROM hr.pushed") == [(2,)]
