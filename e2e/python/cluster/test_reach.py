"""The paths, hosts and secrets that SQL on a server may reach. Everything that is out of bounds is the tests' own."""

from collections.abc import Iterator
from pathlib import Path

import grpc
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from cluster.deployment import Deployment
from cluster.listeners import Listener
from cluster.pipelines import BRONZE, Pipeline
from cluster.store import Store
from cluster.tokens import require_tokens

PRIVATE = 31337
ROW = f'{{"id": {PRIVATE}}}\n'


@pytest.fixture(scope="module")
def listed() -> Iterator[Store]:
    with Store() as store:
        store.put("bucket/open/a.json", b'{"id": 1}\n')
        store.put("bucket/opener/a.json", ROW.encode())
        store.put("other/open/a.json", ROW.encode())
        yield store


@pytest.fixture(scope="module")
def unlisted() -> Iterator[Listener]:
    with Listener() as listener:
        yield listener


@pytest.fixture(scope="module")
def confined(tmp_path_factory: pytest.TempPathFactory, listed: Store) -> Iterator[Deployment]:
    """`open` is allowed. `closed`, and `opener`, whose name starts in the same way, are not."""
    folder = tmp_path_factory.mktemp("reach")
    for name, text in {"open/plain": '{"id": 1}\n', "closed": ROW, "opener": ROW}.items():
        (folder / name).mkdir(parents=True)
        (folder / name / "a.json").write_text(text)
    write_deltalake(folder / "closed-table", pa.table({"id": [PRIVATE]}))
    (folder / "open/to-folder").symlink_to(folder / "closed")
    (folder / "open/to-table").symlink_to(folder / "closed-table")
    (folder / "open/to-plain").symlink_to(folder / "open/plain")
    for name, link, to in [("has-file", "b.json", "closed/a.json"), ("has-folder", "inner", "closed")]:
        (folder / "open" / name).mkdir()
        (folder / "open" / name / "a.json").write_text('{"id": 1}\n')
        (folder / "open" / name / link).symlink_to(folder / to)

    with Deployment(folder) as deployment:
        deployment.environment |= listed.environment
        secrets = {f"ALLUVIUM_SECRET_{name}": name.lower() for name in ("TEAM_A", "ONE_A", "ONE_B", "OTHER_A")}
        paths = f"{folder}/open,{folder}/pipelines,s3://bucket/open"
        deployment.serve("--allow-path", paths, "--allow-host", listed.host, "--allow-secret", "team,one/a", **secrets)
        deployment.sql("CREATE TABLE own AS SELECT 1 AS id")
        yield deployment


def refusal(deployment: Deployment, statement: str) -> str:
    with pytest.raises(grpc.RpcError) as refused:
        deployment.api.call("Query", sql=statement)
    assert refused.value.code() == grpc.StatusCode.PERMISSION_DENIED, refused.value.details()
    return refused.value.details()


def pipeline_refusal(pipeline: Pipeline, *flags: str) -> str:
    return pipeline.deployment.client("deploy", pipeline.folder, *flags, status=1).stderr


@pytest.mark.parametrize(
    "source",
    [
        "own",
        "json.`{}/open/plain`",
        "json.`{}/open/to-plain`",
        "json.`file://{}/open/pl*/a.json`",
        "json.`s3://bucket/open`",
    ],
)
def test_what_is_allowed_can_be_read(confined: Deployment, source: str) -> None:
    assert confined.column(f"SELECT id FROM {source.format(confined.folder)}") == [1]


@pytest.mark.parametrize(
    "source",
    [
        "json.`{}/closed`",
        "json.`{}/absent`",
        "json.`{}/opener`",
        "json.`{}/open*/a.json`",
        "json.`{}/open/../closed`",
        "json.`file://{}/open/../closed`",
        "json.`{}/open/to-folder`",
        "json.`{}/open/to-folder/a.json`",
        "json.`{}/open/has-file/b.json`",
        "read_files('{}/closed/a.json', format => 'binaryFile')",
        "delta.`{}/closed-table`",
        "delta.`{}/open/to-table`",
        "read_files('{}/lake/_catalog/catalog.db', format => 'binaryFile')",
        "json.`s3://bucket/opener`",
        "json.`s3://other/open`",
    ],
)
def test_other_paths_are_refused(confined: Deployment, source: str) -> None:
    refusal(confined, f"SELECT * FROM {source.format(confined.folder)}")


@pytest.mark.parametrize("path", ["has-file", "has-folder", "*/a.json", "{plain,../closed}/a.json"])
def test_a_listing_does_not_follow_a_link_out(confined: Deployment, path: str) -> None:
    try:
        answer = str(confined.api.call("Query", sql=f"SELECT id FROM json.`{confined.folder}/open/{path}`"))
    except grpc.RpcError as error:
        assert error.code() in {grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.INVALID_ARGUMENT}
        answer = error.details().replace(str(confined.folder), "")
    assert str(PRIVATE) not in answer


def test_a_mount_is_judged_by_where_it_leads(confined: Deployment) -> None:
    def mounted(to: str, status: int) -> str:
        mount = f"{confined.folder}/open/mounted={confined.folder}/{to}"
        done = confined.client(
            "sql", f"SELECT 5 + id FROM json.`{confined.folder}/open/mounted`", "--mount", mount, status=status
        )
        return done.stdout + done.stderr

    assert " 6 " in mounted("open/plain", 0)
    assert "--allow-path" in mounted("closed", 1)
    pipeline = Pipeline(confined, "mounted", BRONZE.replace("'landing'", "'/Volumes/in'"))
    assert "--allow-path" in pipeline_refusal(pipeline, "--mount", f"/Volumes/in={confined.folder}/closed")


@pytest.mark.parametrize(
    ("name", "query"),
    [
        ("files", "STREAMING TABLE t AS SELECT * FROM STREAM read_files('../../closed', format => 'json')"),
        ("view", "MATERIALIZED VIEW t AS SELECT * FROM json.`../../closed`"),
        ("table", "STREAMING TABLE t AS SELECT * FROM STREAM delta.`../../closed-table`"),
    ],
)
def test_a_pipeline_is_confined_too(confined: Deployment, name: str, query: str) -> None:
    pipeline = Pipeline(confined, f"outside_{name}", f"CREATE {query}")
    assert "--allow-path" in pipeline_refusal(pipeline)
    assert confined.size(f"{pipeline.name}.t") is None


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("s3", "read_files('s3://bucket/open', format => 'json', endpoint => 'http://{no}')"),
        ("kafka", "read_kafka(bootstrapServers => '{no}', subscribe => 't')"),
        ("second", "read_kafka(bootstrapServers => '{yes},{no}', subscribe => 't')"),
        ("kinesis", "read_kinesis(streamName => 's', region => 'us-east-1', endpoint => 'http://{no}')"),
        ("sqs", "read_sqs(queueUrl => 'http://{no}/1/q', region => 'us-east-1', endpoint => 'http://{no}')"),
    ],
)
def test_other_hosts_are_not_contacted(
    confined: Deployment, listed: Store, unlisted: Listener, name: str, source: str
) -> None:
    before = unlisted.connections
    sql = f"CREATE STREAMING TABLE t AS SELECT * FROM STREAM {source.format(yes=listed.host, no=unlisted.host)}"
    assert "--allow-host" in pipeline_refusal(Pipeline(confined, f"host_{name}", sql))
    assert unlisted.connections == before


def test_a_schema_registry_is_a_host_too(confined: Deployment, unlisted: Listener) -> None:
    before = unlisted.connections
    settings = f"map('schemaRegistryAddress', '{unlisted.url}', 'schemaRegistrySubject', 's')"
    assert unlisted.host in refusal(confined, f"SELECT from_avro(X'0000000001', NULL, {settings})")
    assert unlisted.connections == before


def test_only_the_listed_secrets_can_be_used(confined: Deployment, listed: Store) -> None:
    def reading(scope: str, key: str) -> str:
        keys = f"awsAccessKey => secret('{scope}', '{key}'), awsSecretKey => secret('team', 'a')"
        return f"SELECT id FROM read_files('s3://bucket/open', format => 'json', endpoint => '{listed.url}', {keys})"

    for scope, key in [("team", "a"), ("one", "a")]:
        assert confined.column(reading(scope, key)) == [1]
    for scope, key in [("one", "b"), ("other", "a"), ("teams", "a")]:
        assert scope in refusal(confined, reading(scope, key))
    assert listed.callers("GET", "a.json") - {"server-0"} == {"team_a", "one_a"}


def test_a_path_is_checked_again_when_it_is_read(confined: Deployment) -> None:
    pipeline = Pipeline(confined, "relinked", BRONZE).deploy()
    (pipeline.folder / "landing").rmdir()
    (pipeline.folder / "landing").symlink_to(confined.folder / "closed")
    assert "--allow-path" in pipeline.update(status=1)
    assert pipeline.progress()["tables"][0]["problem"]["kind"] == "PROBLEM_KIND_FORBIDDEN"
    assert (pipeline.events("retry"), confined.size("relinked.bronze")) == ([], None)


def test_a_plain_server_reads_anything_and_one_with_tokens_does_not(deployment: Deployment, tmp_path: Path) -> None:
    (tmp_path / "a.json").write_text(ROW)
    statement = f"SELECT id FROM json.`{tmp_path}/a.json`"
    plain = deployment.serve()
    assert deployment.column(statement) == [PRIVATE]
    plain.kill()
    require_tokens(deployment)
    del deployment.flags[-2:]
    deployment.serve()
    assert "a.json" in refusal(deployment, statement)
