"""A server that is told nothing about access lets in only the user who started it."""

import os
import signal
import stat
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from pyarrow import flight

from cluster import rpc
from cluster.deployment import WORKERS, Deployment
from cluster.pipelines import Pipeline
from cluster.pushing import Push, ids
from cluster.servers import SERVICES, Server, http
from cluster.tokens import require_tokens
from cluster.waiting import PATIENCE_SECONDS, eventually
from package import SOURCE

FOLDER = Path(f"/tmp/alluvium-{os.geteuid()}")
PROGRAM = """
import sys, alluvium
with alluvium.Client(sys.argv[1]) as client:
    client.deploy_sql("python", "CREATE STREAMING TABLE numbers (n BIGINT)")
    client.push("numbers", {"n": [40, 2]})
    print(client.query("SELECT sum(n) AS n FROM numbers")["n"][0])
"""


@pytest.fixture(scope="module")
def default(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Deployment]:
    with Deployment(tmp_path_factory.mktemp("default")) as deployment:
        deployment.is_open = False
        del deployment.environment["HOME"]
        deployment.serve(TMPDIR=str(deployment.folder))
        yield deployment


def token_files(server: Server) -> list[Path]:
    return [FOLDER / address.rsplit(":", 1)[1] for address in server.addresses.values()]


def token_of(server: Server) -> str:
    (token,) = {file.read_text().strip() for file in token_files(server)}
    return token


def test_a_call_with_no_token_is_refused(default: Deployment) -> None:
    for token in (None, "not-a-token-of-this-server"):
        assert rpc.Client(default.address, token).status("ListPipelines") == "UNAUTHENTICATED"
        assert http(default.address, token).post("/api/v1/Query", json={"sql": "SELECT 1"}).status_code == 401
        with pytest.raises(flight.FlightUnauthenticatedError):
            Push(default.flight(), "t", token=token).once(ids([1]))
    for address in default.servers[0].addresses.values():
        assert [http(address).get(path).status_code for path in ("/healthz", "/metrics")] == [200, 401]


def test_the_owners_commands_need_no_token_and_no_home(default: Deployment) -> None:
    pipeline = Pipeline(default, "owned").deploy()
    pipeline.feed(42)
    pipeline.update()
    assert "42" in default.client("sql", "SELECT count(*) FROM owned.bronze").stdout
    default.client("status", "--token", "not-a-token-of-this-server", status=1)


def test_the_owners_python_needs_no_token_and_no_home(default: Deployment) -> None:
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, default.address],
        cwd=default.folder,
        env={"PYTHONPATH": str(SOURCE)},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    assert done.stdout == "42\n", done.stderr


def test_only_the_owner_can_read_the_token(default: Deployment) -> None:
    server = default.servers[0]
    token, folder = token_of(server), FOLDER.lstat()
    assert (folder.st_mode, folder.st_uid) == (stat.S_IFDIR | 0o700, os.geteuid())
    assert rpc.Client(default.address, token).status("DeletePipeline", pipeline="absent") == "NOT_FOUND"

    eventually("the page's address is printed", lambda: server.output.count("\n") >= 5)
    assert [line.split()[0] for line in server.output.splitlines()] == [*SERVICES, "page"]
    assert token not in server.output + server.log


def test_the_owners_workers_join_and_the_token_outlasts_a_restart(deployment: Deployment) -> None:
    deployment.is_open = False
    catalog = deployment.serve("catalog")
    deployment.token = token_of(catalog)
    deployment.worker(*WORKERS)
    deployment.wait_for_workers()

    catalog.send(signal.SIGTERM)
    assert catalog.wait() == 0
    assert [file for file in token_files(catalog) if file.exists()] == []
    assert token_of(deployment.serve("catalog", port=catalog.port)) == deployment.token
    assert deployment.api.status("ListPipelines") == "OK"


def test_tokens_and_no_tokens_cannot_both_be_asked_for(deployment: Deployment) -> None:
    require_tokens(deployment)
    server = deployment.serve("--allow-unauthenticated")
    assert server.wait() == 2
    assert "--tokens" in server.log
    assert "--allow-unauthenticated" in server.log


def test_without_tokens_the_metrics_are_only_for_known_host_names(deployment: Deployment) -> None:
    for address in deployment.serve("--host-name", "known.test").addresses.values():
        hosts = ("localhost", "known.test", "foreign.test")
        assert [http(address).get("/metrics", headers={"Host": host}).status_code for host in hosts] == [200, 200, 403]
