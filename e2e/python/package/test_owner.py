"""How a client with no token finds the one that its user's server has left. The folder here is the test's own."""

import os
from pathlib import Path

import alluvium
import pytest
from alluvium import owner
from alluvium.connection import Connection
from alluvium.v1.catalog_pb2 import ListPipelinesRequest

from cluster.tokens import TOKENS
from package.projects import Project


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "owner"
    folder.mkdir(mode=0o700)
    (folder / "7410").write_text("the-token\n")
    monkeypatch.setattr(owner, "folder", lambda: folder)
    for variable in ("ALLUVIUM_TOKEN", "ALLUVIUM_TOKEN_FILE"):
        monkeypatch.delenv(variable, raising=False)
    return folder


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("server"))
    project.write("tokens", "".join(f"{role} {token}\n" for role, token in TOKENS.items()))
    with project.server("--tokens", "tokens") as address:
        yield address


def leave(folder, address):
    file = folder / address.rsplit(":", 1)[1]
    file.write_text(TOKENS["admin"])
    return file


def refusal(call, *arguments):
    with pytest.raises(alluvium.AlluviumError) as raised:
        call(*arguments)
    return raised.value.kind


def test_the_folder_depends_on_the_user_alone(monkeypatch, tmp_path):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert owner.folder() == Path(f"/tmp/alluvium-{os.geteuid()}")


def test_the_token_is_only_for_its_port_on_loopback(folder):
    for host in ("127.0.0.1", "127.8.9.10", "[::1]", "localhost", "LOCALHOST"):
        assert (owner.token(host, 7410), owner.token(host, 7411)) == ("the-token", None), host
    for host in ("192.0.2.1", "0.0.0.0", "[::]", "catalog", "localhost.example", "127.0.0.1.example"):
        assert owner.token(host, 7410) is None, host


@pytest.mark.parametrize("mode", [0o740, 0o720, 0o710, 0o704, 0o702, 0o701], ids=oct)
def test_a_folder_that_is_open_to_others_is_not_trusted(folder, mode):
    folder.chmod(mode)
    assert owner.token("127.0.0.1", 7410) is None


def test_the_folder_of_another_user_is_not_trusted(folder, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert owner.token("127.0.0.1", 7410) is None


def test_only_a_real_folder_counts(folder):
    real = folder.rename(folder.with_name("real"))
    assert owner.token("127.0.0.1", 7410) is None
    folder.symlink_to(real)
    assert owner.token("127.0.0.1", 7410) is None


@pytest.mark.parametrize("content", [b"", b"two\nlines", b"\xff"])
def test_what_is_no_token_is_not_sent(folder, content):
    (folder / "7410").write_bytes(content)
    assert owner.token("127.0.0.1", 7410) is None


def test_calls_and_flights_carry_it_while_the_file_is_there(folder, address):
    with alluvium.Client(address) as client:
        assert refusal(client.pipelines) == "unauthenticated"
        file = leave(folder, address)
        client.deploy_sql("p", "CREATE STREAMING TABLE t (n BIGINT)")
        client.push("t", {"n": [1]})
        assert client.query("SELECT n + ? AS n FROM t", [1]).to_pylist() == [{"n": 2}]
        assert client.status("p").state == "idle"
        file.unlink()
        assert refusal(client.pipelines) == refusal(client.push, "t", {"n": [2]}) == "unauthenticated"


def test_a_token_that_is_given_wins(folder, address, monkeypatch):
    leave(folder, address)
    with alluvium.Client(address, token="not-a-token-of-this-server") as client:
        assert refusal(client.pipelines) == "unauthenticated"
    monkeypatch.setenv("ALLUVIUM_TOKEN", TOKENS["reader"])
    with alluvium.Client(address) as client:
        assert refusal(client.delete, "p") == "forbidden"


def test_a_call_that_set_out_before_the_token_was_there_is_made_again(folder, address):
    sent = []

    def call(at):
        sent.append(at.metadata)
        leave(folder, address)
        return at.catalog.ListPipelines(ListPipelinesRequest(), metadata=sent[-1])

    connection = Connection(address, None, None, None, retry_seconds=60)
    connection.retrying(call)
    connection.close()
    assert [len(metadata) for metadata in sent] == [0, 1]
