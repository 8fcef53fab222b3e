"""What each role may do over gRPC, Flight and HTTP, and what happens without tokens."""

import socket
from collections.abc import Iterator

import grpc
import pytest
from adbc_driver_flightsql import dbapi
from adbc_driver_manager import AdbcStatusCode
from google.protobuf import any_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2
from pyarrow import flight

from cluster import rpc
from cluster.deployment import WORKERS, Deployment
from cluster.pipelines import MEDALLION, Pipeline
from cluster.pushing import IDS, Push, ids, options
from cluster.servers import http
from cluster.tokens import TOKENS, require_tokens
from lakes import query

ROLES = list(TOKENS)
USERS = ROLES[:-1]
STRANGERS = [None, "a-token-that-nobody-has", TOKENS["admin"][:-1], TOKENS["admin"] + "x"]
ABSENT = {"pipeline": "absent"}
DEFINITION = {
    "name": "tried",
    "base_path": "/",
    "files": [{"path": "a.sql", "text": "CREATE LIVE TABLE a AS SELECT 1 a"}],
}

# A call, the least role that may make it, and its status then.
CALLS = [
    ("Deploy", {"definition": DEFINITION}, "admin", "OK"),
    ("CheckPipeline", {"definition": DEFINITION}, "writer", "OK"),
    ("DescribeDataset", {"definition": DEFINITION, "name": "a"}, "writer", "OK"),
    ("PreviewTable", {"definition": DEFINITION, "table": "a"}, "admin", "OK"),
    ("DiffPipeline", {"definition": DEFINITION}, "admin", "OK"),
    ("TestPipeline", {"definition": DEFINITION}, "admin", "OK"),
    ("ListDeployments", {"pipeline": "guarded"}, "reader", "OK"),
    ("RollBack", {"pipeline": "guarded", "number": 1}, "admin", "OK"),
    ("ListPipelines", {}, "reader", "OK"),
    ("GetPipeline", {"pipeline": "guarded"}, "reader", "OK"),
    ("DeletePipeline", ABSENT, "admin", "NOT_FOUND"),
    ("SetSchedule", {"pipeline": "guarded"}, "admin", "OK"),
    ("StartUpdate", ABSENT, "writer", "NOT_FOUND"),
    ("StartUpdate", ABSENT | {"allow_data_loss": True}, "admin", "NOT_FOUND"),
    ("StartUpdate", ABSENT | {"definition": DEFINITION}, "admin", "NOT_FOUND"),
    ("StartUpdate", ABSENT | {"configuration": {"day": "1"}}, "admin", "NOT_FOUND"),
    ("StopUpdate", {"pipeline": "guarded"}, "writer", "OK"),
    ("WatchUpdate", {"pipeline": "guarded"}, "reader", "OK"),
    ("WatchEvents", {}, "reader", "OK"),
    ("ReadHistory", {"table": "batches"}, "reader", "OK"),
    ("Query", {"sql": "SELECT * FROM guarded.gold"}, "reader", "OK"),
    ("Query", {"sql": "DELETE FROM kept WHERE id < 0"}, "writer", "OK"),
    ("DescribeCluster", {}, "reader", "OK"),
]
HTTP_STATUS = {"OK": 200, "UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403, "NOT_FOUND": 404}
CHANGES = [
    "CREATE TABLE made AS SELECT 1 AS id",
    "INSERT INTO kept VALUES (9)",
    "INSERT OVERWRITE kept VALUES (9)",
    "UPDATE kept SET id = 9",
    "DELETE FROM kept",
    "TRUNCATE TABLE kept",
    "MERGE INTO kept USING (SELECT 0 AS k) ON id = k WHEN MATCHED THEN DELETE",
    "ALTER TABLE kept ADD COLUMNS (more INT)",
    "COMMENT ON TABLE kept IS 'changed'",
    "RESTORE TABLE kept TO VERSION AS OF 0",
    "OPTIMIZE kept",
    "REORG TABLE kept APPLY (PURGE)",
    "VACUUM kept",
    "DROP TABLE kept",
    "UNDROP TABLE kept",
]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Deployment]:
    """Its pipeline has run, so the services can call each other."""
    with Deployment(tmp_path_factory.mktemp("roles")) as deployment:
        require_tokens(deployment)
        deployment.serve("catalog", ALLUVIUM_LOG="alluvium=trace")
        deployment.worker(*WORKERS, ALLUVIUM_LOG="alluvium=trace")
        deployment.wait_for_workers()
        pipeline = Pipeline(deployment, "guarded", MEDALLION + "CREATE STREAMING TABLE pushed (id BIGINT)").deploy()
        pipeline.feed()
        pipeline.update()
        pipeline.check()
        deployment.sql("CREATE TABLE kept AS SELECT * FROM range(3)")
        yield deployment


def ports(deployment: Deployment) -> dict[str, str]:
    return {service: address for server in deployment.servers for service, address in server.addresses.items()}


def test_every_call_has_a_role_here() -> None:
    assert {call[0] for call in CALLS} == set(rpc.methods("CatalogService"))


@pytest.mark.parametrize(("name", "fields", "least", "status"), CALLS, ids=[f"{call[0]}-{call[2]}" for call in CALLS])
def test_a_call_needs_its_role(guarded: Deployment, name: str, fields: dict, least: str, status: str) -> None:
    expected = dict.fromkeys(STRANGERS, "UNAUTHENTICATED")
    for role, token in TOKENS.items():
        expected[token] = status if ROLES.index(role) >= ROLES.index(least) else "PERMISSION_DENIED"
    address = guarded.address
    assert {token: rpc.Client(address, token).status(name, **fields) for token in expected} == expected
    over_http = {token: http(address, token).post(f"/api/v1/{name}", json=fields).status_code for token in expected}
    assert over_http == {token: HTTP_STATUS[status] for token, status in expected.items()}


@pytest.mark.parametrize("port", ["catalog", "transform"])
def test_a_reader_of_flight_sql_changes_nothing(guarded: Deployment, port: str) -> None:
    address, version = ports(guarded)[port], guarded.version("kept")
    with guarded.connect(address, TOKENS["reader"]) as reader, reader.cursor() as cursor:
        assert query(reader, "SELECT * FROM kept").num_rows == 3
        assert query(reader, "DESCRIBE HISTORY kept").num_rows == version + 1
        for statement in CHANGES:
            with pytest.raises(dbapi.Error, match="writer") as refusal:
                query(reader, statement)
            assert refusal.value.status_code == AdbcStatusCode.UNAUTHORIZED, statement
        with pytest.raises(dbapi.Error, match="writer"):
            cursor.executemany("INSERT INTO kept VALUES (?)", [(7,), (8,)])
    assert (guarded.version("kept"), guarded.size("made")) == (version, None)

    with guarded.connect(address, TOKENS["writer"]) as writer:
        assert query(writer, "UPDATE kept SET id = id + 1")[0].to_pylist() == [3]
    with pytest.raises(dbapi.Error) as refusal, guarded.connect(address, STRANGERS[1]) as stranger:
        query(stranger, "SELECT 1")
    assert refusal.value.status_code == AdbcStatusCode.UNAUTHENTICATED


@pytest.mark.parametrize("port", ["catalog", "ingest"])
def test_a_push_needs_a_writer(guarded: Deployment, port: str) -> None:
    client, before = guarded.flight(ports(guarded)[port]), guarded.size("guarded.pushed") or 0
    with pytest.raises(flight.FlightUnauthenticatedError):
        Push(client, "guarded.pushed").once(ids([1]))
    with pytest.raises(flight.FlightUnauthorizedError):
        Push(client, "guarded.pushed", token=TOKENS["reader"]).once(ids([1]))
    Push(client, "guarded.pushed", token=TOKENS["writer"]).once(ids([1]))
    assert guarded.size("guarded.pushed") == before + 1


def test_only_a_worker_may_call_the_scheduler(guarded: Deployment) -> None:
    def status(token: str | None, method: str) -> str:
        return rpc.Client(guarded.address, token, service="SchedulerService").status(method)

    for method in rpc.methods("SchedulerService"):
        assert status(None, method) == "UNAUTHENTICATED"
        assert {status(TOKENS[role], method) for role in USERS} == {"PERMISSION_DENIED"}
    assert status(TOKENS["worker"], "RenewLease") == "ABORTED"


@pytest.mark.parametrize("role", USERS)
def test_only_a_worker_may_make_the_internal_flight_calls(guarded: Deployment, role: str) -> None:
    ingest, merge, catalog = (guarded.flight(ports(guarded)[name]) for name in ("ingest", "merge", "catalog"))
    as_user = options(TOKENS[role])
    read_files = flight.FlightDescriptor.for_command(rpc.message("ReadFiles", source={"path": "/"}).SerializeToString())
    merge_rows = flight.FlightDescriptor.for_command(rpc.message("MergeCommand", check={}).SerializeToString())
    with pytest.raises(flight.FlightUnauthorizedError):
        ingest.get_flight_info(read_files, as_user)
    with pytest.raises(flight.FlightUnauthorizedError):
        ingest.do_get(flight.Ticket(rpc.message("FetchRows", ticket="e30=").SerializeToString()), as_user).read_all()
    with pytest.raises(flight.FlightUnauthorizedError):
        merge.do_put(merge_rows, IDS, as_user)[0].close()

    # The command line's own tickets are no way around a role.
    statement = any_pb2.Any()
    statement.Pack(rpc.message("RunStatement", sql="DELETE FROM kept WHERE id < 0"), "/")
    if role == "reader":
        with pytest.raises(flight.FlightUnauthorizedError):
            catalog.do_get(flight.Ticket(statement.SerializeToString()), as_user).read_all()
    else:
        assert catalog.do_get(flight.Ticket(statement.SerializeToString()), as_user).read_all().num_rows == 1


def test_health_is_open_and_metrics_and_reflection_need_a_reader(guarded: Deployment) -> None:
    listing = reflection_pb2.ServerReflectionRequest(list_services="").SerializeToString()
    for address in ports(guarded).values():
        assert [http(address).get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 401]
        assert http(address, TOKENS["reader"]).get("/metrics").status_code == 200
        with rpc.channel(address) as channel:
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            assert health.status == health_pb2.HealthCheckResponse.SERVING
            reflect = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
            assert b"FlightService" in next(reflect(iter([listing]), metadata=rpc.bearer(TOKENS["reader"])))
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                next(reflect(iter([listing])))


def test_the_command_line_takes_a_token_in_three_ways(guarded: Deployment) -> None:
    status, file = ["status", "--server", guarded.address], guarded.folder / "my-token"
    file.write_text(TOKENS["reader"] + "\n")
    assert "ALLUVIUM_TOKEN" in guarded.command(*status, status=1).stderr
    assert "guarded" in guarded.command(*status, "--token", TOKENS["reader"]).stdout
    assert "guarded" in guarded.command(*status, "--token-file", file).stdout
    assert "guarded" in guarded.command(*status, ALLUVIUM_TOKEN=TOKENS["reader"]).stdout
    refused = guarded.command("delete", "guarded", "--server", guarded.address, "--token-file", file, status=1)
    assert "admin" in refused.stderr
    assert TOKENS["reader"] not in guarded.command("status", "--help", ALLUVIUM_TOKEN=TOKENS["reader"]).stdout


def test_no_token_is_logged_or_stored(guarded: Deployment) -> None:
    for token in STRANGERS[2:]:
        assert rpc.Client(guarded.address, token).status("ListPipelines") == "UNAUTHENTICATED"
    files = [*guarded.folder.glob("*.log"), *(file for file in guarded.folder.glob("lake/**/*") if file.is_file())]
    assert len(files) > 10
    assert [file for file in files if b"the-token-of-a-test" in file.read_bytes()] == []


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        ("worker a-good-and-hidden-token\nreader hidden", "16"),
        ("worker a-good-and-hidden-token\nboss another-hidden-token", "tokens:2"),
        ("a-lone-and-hidden-token", "tokens:1"),
        ("admin a-good-and-hidden-token", "worker"),
        ("", "worker"),
    ],
)
def test_a_bad_file_of_tokens_is_refused_without_showing_them(deployment: Deployment, lines: str, says: str) -> None:
    (deployment.folder / "tokens").write_text(lines)
    server = deployment.serve("--tokens", "tokens")
    assert server.wait() == 2
    assert says in server.log
    assert "hidden" not in server.log


def test_listening_beyond_loopback_needs_tokens_or_consent(deployment: Deployment) -> None:
    deployment.is_open = False
    # The port is taken, so a server that gets past the rule fails to bind, and nothing ever listens beyond loopback.
    with socket.create_server(("127.0.0.1", 0)) as taken:

        def attempt(*flags: str) -> str:
            place = ["--listen", "0.0.0.0", "--advertise", "127.0.0.1"]
            server = deployment.serve("catalog", *place, *flags, port=str(taken.getsockname()[1]))
            assert server.wait() != 0
            return server.log

        refusal = attempt()
        assert "--allow-unauthenticated" in refusal
        assert "--tokens" in refusal
        assert "in use" in attempt("--allow-unauthenticated")
        require_tokens(deployment)
        assert "in use" in attempt()
