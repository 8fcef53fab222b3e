"""The tokens and passwords that `docker compose up` makes."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.error import HTTPError

import pytest
from botocore.exceptions import ClientError

from containers.composition import PATIENCE_SECONDS, ROLES, Composition, eventually, inspect, output

# What the compose file of release 0.1 had for everyone.
PUBLIC = {f"tokens/{role}": f"local-only-{role}-token" for role in ROLES} | {
    "database/password": "local-only-postgres-password",
    "store/password": "local-only-store-password",
}


@pytest.fixture(scope="module")
def fresh(standins: dict[str, str], tmp_path_factory: pytest.TempPathFactory) -> Iterator[Composition]:
    with Composition(tmp_path_factory.mktemp("secrets"), standins).cleaned_up() as cluster:
        start(cluster)
        yield cluster


def start(cluster: Composition) -> None:
    cluster.up("transform")
    eventually("it runs statements", lambda: cluster.query("SELECT 1"))


def accepted(cluster: Composition, secrets: dict[str, str]) -> set[str]:
    """Those that their server takes."""

    def by_catalog(token: str) -> bool:
        try:
            cluster.call_with(token, "ListPipelines")
        except HTTPError as refusal:
            assert refusal.code == 401
            return False
        return True

    def by_postgres(password: str) -> bool:
        # By the service's name, since PostgreSQL trusts its own loopback.
        psql = ["psql", f"postgres://alluvium:{password}@postgres/alluvium", "--command=SELECT 1"]
        command = ["docker", "exec", cluster.container("postgres"), *psql]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False)
        assert done.returncode == 0 or "password authentication failed" in done.stderr, done.stderr
        return done.returncode == 0

    def by_store(password: str) -> bool:
        try:
            cluster.store(password).list_buckets()
        except ClientError as refusal:
            assert refusal.response["ResponseMetadata"]["HTTPStatusCode"] == 403
            return False
        return True

    takes = {"tokens": by_catalog, "database": by_postgres, "store": by_store}
    return {path for path, secret in secrets.items() if takes[path.split("/")[0]](secret)}


def shown(cluster: Composition) -> list[str]:
    """The secrets that are in a log, or in the settings of a container."""
    text = cluster.compose("logs", "--no-color") + output("docker", "inspect", *cluster.containers())
    return [path for path, secret in cluster.secrets().items() if secret in text]


def test_its_own_secrets_are_taken_and_the_public_ones_are_not(fresh: Composition) -> None:
    assert accepted(fresh, fresh.secrets()) == set(PUBLIC)
    assert accepted(fresh, PUBLIC) == set()


def test_no_secret_is_shown(fresh: Composition) -> None:
    assert shown(fresh) == []


def test_a_container_has_only_the_secrets_that_it_uses(fresh: Composition) -> None:
    for service, folders in {"transform": ["store", "tokens"], "postgres": ["database"], "store": ["store"]}.items():
        assert fresh.compose("exec", "-T", service, "ls", "/secrets").split() == folders


def test_the_next_start_has_the_same_secrets(fresh: Composition) -> None:
    before = fresh.secrets()
    # It leaves its lock file behind, and a log to replay.
    output("docker", "kill", fresh.container("postgres"))
    fresh.down()
    start(fresh)
    assert fresh.secrets() == before
    assert accepted(fresh, before) == set(before)


def test_data_from_under_other_secrets_carries_on(fresh: Composition, standins: dict[str, str], tmp_path: Path) -> None:
    tokens = tmp_path / "tokens"
    tokens.write_text("# Mine.\n" + "".join(f"{role} {PUBLIC[f'tokens/{role}']}\n" for role in ROLES))
    tokens.chmod(0o600)
    own = {
        "TOKENS_FILE": str(tokens),
        "POSTGRES_PASSWORD": PUBLIC["database/password"],
        "STORE_PASSWORD": PUBLIC["store/password"],
    }
    with Composition(tmp_path, standins | own).cleaned_up() as cluster:
        start(cluster)
        assert accepted(cluster, PUBLIC) == set(PUBLIC)
        definition = {"name": "kept", "files": [{"path": "kept.sql", "text": "CREATE STREAMING TABLE t (id INT)"}]}
        cluster.call("Deploy", {"definition": definition}, role="admin")
        cluster.call("Query", {"sql": "CREATE TABLE notes AS SELECT 7 AS n"}, role="writer")

        # This leaves what release 0.1 did: a database and a store, and no volume of secrets.
        cluster.down()
        for volume in ("tokens", "database-password", "store-password"):
            output("docker", "volume", "rm", f"{cluster.project}_{volume}")
        for variable in own:
            del cluster.environment[variable]

        start(cluster)
        assert [pipeline["name"] for pipeline in cluster.call("ListPipelines")["pipelines"]] == ["kept"]
        assert cluster.query("SELECT n FROM notes") == [["7"]]
        assert accepted(cluster, PUBLIC) == set()
        assert shown(cluster) == []
        assert len({*cluster.secrets().values(), *fresh.secrets().values()}) == 2 * len(PUBLIC)


def test_a_password_that_does_not_fit_a_url_is_refused(standins: dict[str, str], tmp_path: Path) -> None:
    with Composition(tmp_path, standins | {"POSTGRES_PASSWORD": "it's@hidden"}).cleaned_up() as cluster:
        cluster.compose("up", "--detach", "--no-build", "postgres", status=1)
        assert inspect(cluster.container("secrets"))["State"]["ExitCode"] == 2
        log = cluster.compose("logs")
        assert "POSTGRES_PASSWORD" in log
        assert "hidden" not in log
