"""One `alluvium serve` on loopback for all the tests. Each class has a dbt project and a schema of its own."""

import os
import secrets
import subprocess

import pytest
from alluvium import Client
from projects import Shop

# Nothing leaves the machine.
os.environ.update(DO_NOT_TRACK="1", DBT_SEND_ANONYMOUS_USAGE_STATS="false", DBT_VERSION_CHECK="false")

pytest_plugins = ["dbt.tests.fixtures.project"]


@pytest.fixture(scope="session")
def token():
    return secrets.token_hex(24)


@pytest.fixture(scope="session")
def landing(tmp_path_factory):
    """The folder that the server may read."""
    return tmp_path_factory.mktemp("landing")


@pytest.fixture(scope="session")
def server(tmp_path_factory, token, landing):
    folder = tmp_path_factory.mktemp("server")
    (folder / "tokens").write_text(f"admin {token}\nworker {secrets.token_hex(24)}\n")
    (folder / "tokens").chmod(0o600)
    command = [os.environ["ALLUVIUM"], "serve", "--port", "0", "--tokens", "tokens", "--allow-path", landing]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            yield dict(process.stdout.readline().split() for _ in range(4))["catalog"]
        finally:
            process.kill()


@pytest.fixture(scope="session")
def client(server, token):
    with Client(server, token=token) as client:
        yield client


@pytest.fixture(scope="class")
def dbt_profile_target(server, token):
    return {"type": "alluvium", "server": server, "token": token, "threads": 2}


@pytest.fixture(scope="class")
def logs_dir(tmp_path_factory):
    """dbt's own fixture would leave the logs in the repository."""
    folder = str(tmp_path_factory.mktemp("logs"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DBT_LOG_PATH", folder)
        yield folder


@pytest.fixture(scope="class")
def shop(project, client):
    return Shop(project, client)


@pytest.fixture(scope="session", autouse=True)
def no_search_for_releases():
    """`dbt debug` asks PyPI for the latest release, and no setting stops it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dbt.version.get_latest_version", lambda *arguments, **named: None)
        yield
