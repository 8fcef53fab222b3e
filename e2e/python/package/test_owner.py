"""How a client with no token finds the one that its user's server has left. The folder here is the test's own."""

import fcntl
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import alluvium
import grpc
import pytest
from alluvium import owner
from alluvium.connection import Connection
from alluvium.v1.catalog_pb2 import ListPipelinesRequest

from cluster.tokens import TOKENS
from package.projects import Project


@pytest.fixture
def hold():
    """Writes a file and keeps it locked, as a server does."""
    with ExitStack() as files:

        def hold(file, text):
            file.write_text(text)
            fcntl.flock(files.enter_context(file.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file

        yield hold


@pytest.fixture
def folder(tmp_path, monkeypatch, hold):
    folder = tmp_path / "owner"
    folder.mkdir(mode=0o700)
    hold(folder / "7410", "the-token\n")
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


@pytest.fixture
def leave(folder, address, hold):
    return lambda: hold(folder / address.rsplit(":", 1)[1], TOKENS["admin"])


def refusal(call, *arguments):
    with pytest.raises(alluvium.AlluviumError) as raised:
        call(*arguments)
    return raised.value.kind


def test_the_folder_depends_on_the_user_alone(monkeypatch, tmp_path):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert owner.folder() == Path(f"/tmp/alluvium-{os.geteuid()}")


def test_the_token_is_only_for_its_port_on_loopback(folder):
    for host in ("127.0.0.1", "localhost", "LOCALHOST"):
        assert (owner.token(host, 7410), owner.token(host, 7411)) == ("the-token", None), host
    for host in ("192.0.2.1", "0.0.0.0", "[::]", "catalog", "localhost.example", "127.0.0.1.example"):
        assert owner.token(host, 7410) is None, host


@pytest.mark.parametrize(
    ("host", "name"), [("127.8.9.10", "127.8.9.10-7410"), ("[::1]", "::1-7410"), ("[0:0::0001]", "::1-7410")]
)
def test_each_address_has_a_file_of_its_own(folder, hold, host, name):
    assert owner.token(host, 7410) is None
    hold(folder / name, "another-token")
    assert (owner.token(host, 7410), owner.token("127.0.0.1", 7410)) == ("another-token", "the-token")


def test_a_file_that_is_left_after_a_kill_is_not_sent(folder):
    file = folder / "7411"
    file.write_text("the-token")
    program = "import fcntl, sys; file = open(sys.argv[1]); fcntl.flock(file, fcntl.LOCK_EX); print(); input()"
    with subprocess.Popen(
        [sys.executable, "-uc", program, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        assert server.stdout and server.stdout.readline()
        assert owner.token("127.0.0.1", 7411) == "the-token"
        server.kill()
    assert file.exists()
    assert owner.token("127.0.0.1", 7411) is None


@pytest.mark.parametrize(("token", "target"), [(None, "127.0.0.1:7410"), ("given", "localhost:7410")])
def test_it_goes_to_the_address_of_its_file_and_not_to_a_name(folder, monkeypatch, token, target):
    dialled, dial = [], grpc.insecure_channel

    def record(target, options):
        dialled.append(target)
        return dial(target, options)

    monkeypatch.setattr(grpc, "insecure_channel", record)
    Connection("http://localhost:7410", token, None, None, retry_seconds=0).close()
    assert dialled == [target]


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


def test_calls_and_flights_carry_it_while_the_file_is_there(leave, address):
    with alluvium.Client(address) as client:
        assert refusal(client.pipelines) == "unauthenticated"
        file = leave()
        client.deploy_sql("p", "CREATE STREAMING TABLE t (n BIGINT)")
        client.push("t", {"n": [1]})
        assert client.query("SELECT n + ? AS n FROM t", [1]).to_pylist() == [{"n": 2}]
        assert client.status("p").state == "idle"
        file.unlink()
        assert refusal(client.pipelines) == refusal(client.push, "t", {"n": [2]}) == "unauthenticated"


def test_a_token_that_is_given_wins(leave, address, monkeypatch):
    leave()
    with alluvium.Client(address, token="not-a-token-of-this-server") as client:
        assert refusal(client.pipelines) == "unauthenticated"
    monkeypatch.setenv("ALLUVIUM_TOKEN", TOKENS["reader"])
    with alluvium.Client(address) as client:
        assert refusal(client.delete, "p") == "forbidden"


def test_a_call_that_set_out_before_the_token_was_there_is_made_again(leave, address):
    sent = []

    def call(at):
        sent.append(at.metadata)
        if not sent[-1]:
            leave()
        return at.catalog.ListPipelines(ListPipelinesRequest(), metadata=sent[-1])

    connection = Connection(address, None, None, None, retry_seconds=60)
    connection.retrying(call)
    connection.close()
    assert [len(metadata) for metadata in sent] == [0, 1]
