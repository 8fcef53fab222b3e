"""TLS for users, and mutual TLS between the services."""

import ssl
from collections.abc import Iterator

import httpx
import pytest
from cryptography import x509
from pyarrow import flight

from cluster import rpc
from cluster.certificates import Authority
from cluster.deployment import WORKERS, Deployment
from cluster.pipelines import MEDALLION, Pipeline
from cluster.pushing import IDS, Push, ids, options
from cluster.servers import http
from cluster.tokens import TOKENS, require_tokens
from cluster.waiting import throughout


@pytest.fixture(scope="module")
def ours(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    return Authority(tmp_path_factory.mktemp("ours"), "ours")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    return Authority(tmp_path_factory.mktemp("theirs"), "theirs")


@pytest.fixture(scope="module")
def secured(tmp_path_factory: pytest.TempPathFactory, ours: Authority) -> Iterator[Deployment]:
    """With two replicas, which share even small work, so that every kind of call between services is made."""
    with Deployment(tmp_path_factory.mktemp("tls")) as deployment:
        require_tokens(deployment)
        deployment.flags += ["--tls-ca", ours.certificate, "--split-bytes", "1KB"]
        deployment.authority = ours.certificate
        deployment.serve("catalog", *ours.issue("catalog").flags)
        for replica in ("first", "second"):
            deployment.worker(*WORKERS, *ours.issue(replica).flags)
        deployment.wait_for_workers(replicas=2)
        yield deployment


def test_users_need_no_certificate_for_any_protocol(secured: Deployment, ours: Authority) -> None:
    assert secured.address.startswith("https://")
    pipeline = Pipeline(secured, "sealed", MEDALLION + "CREATE STREAMING TABLE pushed (id BIGINT)").deploy()
    for _ in range(2):
        pipeline.feed(500)
        pipeline.feed(500)
        pipeline.update()
    pipeline.check()
    distributed = "SELECT k, count(id) FROM sealed.bronze GROUP BY k"
    assert "Stage" in str(secured.sql(f"EXPLAIN {distributed}"))
    assert len(secured.sql(distributed)) == 7
    assert Push(secured.flight(), "sealed.pushed", token=TOKENS["writer"]).once(ids([1]))["rows"] == 1
    with http(secured.address, TOKENS["reader"], ours.for_http()) as client:
        assert client.post("/api/v1/DescribeCluster", json={}).json()["role"] == "reader"
        assert client.get("/readyz").status_code == 200
    secured.command("ready", "--server", secured.address, "--tls-ca", ours.certificate)


def test_a_client_that_cannot_verify_the_server_gets_nothing(secured: Deployment, theirs: Authority) -> None:
    token, plain = TOKENS["admin"], secured.address.replace("https", "http")
    assert rpc.Client(secured.address, token, theirs.for_grpc()).status("ListPipelines") == "UNAVAILABLE"
    assert rpc.Client(plain, token).status("ListPipelines") == "UNAVAILABLE"
    with pytest.raises(httpx.TransportError):
        http(plain).get("/healthz")
    flags = ["--server", secured.address, "--token", token, "--tls-ca", theirs.certificate]
    assert "certificate" in secured.command("status", *flags, status=1).stderr


def test_a_workers_token_is_not_enough_without_its_certificate(
    secured: Deployment, ours: Authority, theirs: Authority
) -> None:
    def renew(role: str, authority: Authority | None) -> str:
        credentials = ours.for_grpc(authority and authority.issue("caller"))
        return rpc.Client(secured.address, TOKENS[role], credentials, "SchedulerService").status("RenewLease")

    assert renew("worker", ours) == "ABORTED"
    assert renew("worker", None) == "PERMISSION_DENIED"
    assert renew("worker", theirs) in {"UNAVAILABLE", "PERMISSION_DENIED"}
    assert renew("admin", ours) == "PERMISSION_DENIED"

    merge = secured.flight(secured.servers[1].addresses["merge"])
    with pytest.raises(flight.FlightUnauthorizedError, match="role worker"):
        merge.do_put(flight.FlightDescriptor.for_command(b"\x12\x02{}"), IDS, options(TOKENS["worker"]))[0].close()


def test_a_worker_of_another_authority_cannot_join(secured: Deployment, theirs: Authority) -> None:
    address = secured.worker("merge", *theirs.issue("outsider").flags).address
    throughout(2, "it has not joined", lambda: address not in str(secured.api.call("DescribeCluster")))
    assert http(address, trust=theirs.for_http()).get("/readyz").status_code == 503
    secured.servers[-1].kill()


def test_one_name_can_stand_for_every_address(deployment: Deployment, ours: Authority) -> None:
    named = ours.issue("named", x509.DNSName("alluvium.test"))
    deployment.flags += [*named.flags, "--tls-ca", ours.certificate, "--tls-name", "alluvium.test"]
    deployment.serve("catalog")
    deployment.worker(*WORKERS)
    sql = ["sql", "SELECT 6 * 7", "--server", deployment.address, "--tls-ca", ours.certificate]
    assert "42" in deployment.command(*sql, "--tls-name", "alluvium.test").stdout
    assert "certificate" in deployment.command(*sql, status=1).stderr
    with pytest.raises(httpx.ConnectError) as refusal:
        http(deployment.address, trust=ours.for_http()).get("/healthz")
    assert ssl.SSLCertVerificationError.__name__ in repr(refusal.value.__context__)


def test_a_key_that_does_not_fit_is_refused(deployment: Deployment, ours: Authority) -> None:
    one, other = ours.issue("one"), ours.issue("other")
    for flags, says in [
        (["--tls-cert", one.certificate], "--tls-key"),
        (["--tls-cert", one.certificate, "--tls-key", "absent.key"], "absent.key"),
        (["--tls-cert", one.certificate, "--tls-key", other.key], "key"),
    ]:
        server = deployment.serve("catalog", *flags)
        assert server.wait() == 2
        assert says in server.log
