"""The Helm chart: its checks of the values, what Kubernetes makes of it, and whether its pods do their work."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml
from deltalake.exceptions import TableNotFoundError

from containers.composition import WORKERS, Composition, Json, eventually, inspect, output, read
from containers.control_plane import CHART, Namespace, certificate, control_plane
from containers.images import program
from containers.pods import Node, mebibytes, passes

SERVICES = ("catalog", *WORKERS)
LEAST = {"image": {"repository": "alluvium"}, "storage": "s3://lake", "databaseSecret": "database"}
# Neither Helm, Kubernetes nor a shell may find anything to expand in these.
NOTE = '$(ALLUVIUM_SERVER) $(ALLUVIUM_STORAGE) $$ {{ .Release.Name }} "a": `b`, c=d'
SQL = """-- {{ not a template }}
CREATE STREAMING TABLE sales AS SELECT * FROM STREAM read_files('${landing}', format => 'json');
CREATE MATERIALIZED VIEW total AS SELECT sum(cents) + ${bonus} AS cents, '${note}' AS note FROM sales;
"""
HOURLY = {"sql": SQL, "schedule": "0 * * * *", "timeZone": "Europe/Paris"}
PYTHON = {"enabled": True}


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    folder = tmp_path_factory.mktemp("kubernetes")
    with control_plane(folder):
        yield folder


@pytest.fixture
def namespace(kubernetes: Path, request: pytest.FixtureRequest) -> Namespace:
    return Namespace(kubernetes, request.node.name.replace("_", "-")[:40].strip("-"))


@pytest.fixture(scope="module")
def servers(standins: dict[str, str], tmp_path_factory: pytest.TempPathFactory) -> Iterator[Composition]:
    with Composition(tmp_path_factory.mktemp("pods"), standins).cleaned_up() as servers:
        servers.up("postgres", "store")
        for container in map(servers.container, ("postgres", "store")):
            eventually(
                f"{container} is up", lambda name=container: inspect(name)["State"]["Health"]["Status"] == "healthy"
            )
        yield servers


def land(servers: Composition, key: str, cents: int) -> None:
    servers.store().put_object(Bucket="landing", Key=key, Body=json.dumps({"cents": cents}) + "\n")


def runnable(namespace: Namespace, servers: Composition, standins: dict[str, str], lake: str, pipeline: Json) -> Json:
    """Values under which the pods find the image and the servers of this test."""
    namespace.secret("store", servers.store_keys())
    repository, tag = standins["ALLUVIUM_IMAGE"].split(":")
    parameters = {"landing": f"s3://landing/{lake}", "bonus": 1_000_000, "note": NOTE}
    return {
        "image": {"repository": repository, "tag": tag},
        "storage": f"s3://{lake}",
        "env": {"AWS_ENDPOINT_URL": "http://store:8333", "AWS_ALLOW_HTTP": True, "AWS_REGION": "us-east-1"},
        "envSecrets": ["store"],
        "pipelines": {"my_shop": pipeline | {"set": parameters}},
    }


def pods_of(namespace: Namespace, component: str, count: int = 1) -> list[Json]:
    def made() -> list[Json]:
        pods = list(namespace.all("pods", f"--selector=app.kubernetes.io/component={component}").values())
        return pods if len(pods) == count else []

    return eventually(f"the controllers have made {count} pods of {component}", made)


@pytest.mark.parametrize(
    "values",
    [{"pipelines": {"shop": {"sql": SQL}}}, {"mode": "cronjob", "pipelines": {"shop": HOURLY}}, {"python": PYTHON}],
)
def test_helm_lint(values: Json) -> None:
    printed = output(program("helm"), "lint", "--strict", CHART, "--values", "-", stdin=json.dumps(LEAST | values))
    assert "0 chart(s) failed" in printed


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"storage": "/data/lake"}, "set storage to an object store"),
        ({"databaseSecret": ""}, "set databaseSecret"),
        ({"env": {"ALLUVIUM_MEMORY": "8GB"}}, "set memoryMiB instead"),
        ({"merge": {"memoryMiB": "2Gi"}}, "/merge/memoryMiB"),
        ({"transform": {"replica": 3}}, "'replica' not allowed"),
        ({"pipelines": {"s" * 50: HOURLY}}, "shorten the name"),
        ({"mode": "cronjob"}, "has nothing to run"),
        ({"mode": "cronjob", "pipelines": {"shop": {"sql": SQL}}}, "needs pipelines.shop.schedule"),
        ({"python": {"enabled": "yes"}}, "/python/enabled"),
        ({"python": {"seconds": 0}}, "/python/seconds"),
        ({"python": {"hide": ["/a,/b"]}}, "/python/hide/0"),
        ({"python": {"tag": "mine"}}, "'tag' not allowed"),
        ({"python": PYTHON, "env": {"ALLUVIUM_HIDE_FROM_PYTHON": "/mine"}}, "set python.hide instead"),
        ({"python": PYTHON, "mode": "cronjob", "pipelines": {"shop": HOURLY}}, "runs only SQL"),
    ],
)
def test_bad_values_are_explained(values: Json, error: str) -> None:
    command = [program("helm"), "template", "alluvium", CHART, "--values", "-"]
    assert error in output(*command, stdin=json.dumps(LEAST | values), status=1)


def rendered(values: Json) -> dict[str, Json]:
    """The services' containers, with their variables by name."""
    command = [program("helm"), "template", CHART, "--show-only=templates/deployments.yaml", "--values", "-"]
    containers = {}
    for deployment in yaml.safe_load_all(output(*command, stdin=json.dumps(LEAST | values))):
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        variables = {each["name"]: each.get("value") for each in container["env"]}
        containers[container["name"]] = container | {"env": variables}
    assert tuple(containers) == SERVICES
    return containers


@pytest.mark.parametrize("mode", ["cluster", "cronjob"])
def test_secrets_and_otel_variables_reach_the_pods_that_use_them(mode: str) -> None:
    values = {
        "mode": mode,
        "pipelines": {"shop": HOURLY},
        "secretScopes": {"notify": "hooks"},
        "env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://collector:4318"},
        "envSecrets": ["headers"],
        "otlpCaSecret": "authority",
    }
    printed = output(program("helm"), "template", CHART, "--values", "-", stdin=json.dumps(LEAST | values))
    specs = [each["spec"] for each in yaml.safe_load_all(printed) if each["kind"] in ("Deployment", "CronJob")]
    secrets = {}
    for pod in (spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"] for spec in specs):
        (container,) = pod["containers"]
        variables = {each["name"]: each.get("value") for each in container["env"]}
        volumes = {each["name"]: each.get("secret", {}).get("secretName") for each in pod["volumes"]}
        mounted = {each["mountPath"]: volumes[each["name"]] for each in container["volumeMounts"]}
        assert variables["OTEL_EXPORTER_OTLP_ENDPOINT"] == "https://collector:4318"
        assert "ALLUVIUM_OTLP_ENDPOINT" not in variables
        assert container["envFrom"] == [{"secretRef": {"name": "headers"}}]
        assert mounted[variables["OTEL_EXPORTER_OTLP_CERTIFICATE"].removesuffix("/ca.crt")] == "authority"
        secrets[container["name"]] = mounted.get("/run/secrets/notify")
    in_cluster = {"catalog": "hooks", "ingest": "hooks", "transform": None, "merge": None}
    assert secrets == (in_cluster if mode == "cluster" else {"run": "hooks"})


def test_the_postgresql_port_has_a_service_that_leads_to_the_transform_pods() -> None:
    values = json.dumps(LEAST | {"postgresPort": 6543})
    made = list(yaml.safe_load_all(output(program("helm"), "template", CHART, "--values", "-", stdin=values)))
    [service] = [each["spec"] for each in made if each["metadata"]["name"].endswith("-postgres")]
    pods = [each["spec"]["template"] for each in made if each["kind"] == "Deployment"]
    [pod] = [pod for pod in pods if service["selector"].items() <= pod["metadata"]["labels"].items()]
    [container] = pod["spec"]["containers"]
    assert service["ports"] == [{"name": "postgres", "port": 6543, "targetPort": "postgres"}]
    assert container["args"] == ["serve", "transform", "--postgres-port=5432"]
    assert {"name": "postgres", "containerPort": 5432} in container["ports"]


def test_python_is_off_unless_enabled() -> None:
    plain = rendered({})
    assert "python" not in json.dumps(plain).lower()
    assert rendered({"python": {"image": {"tag": "mine"}, "seconds": 5, "unconfined": True}}) == plain


def test_python_is_allowed_everywhere_and_kept_from_every_secret() -> None:
    values = {"image": {"repository": "etl", "tag": "7"}, "tlsSecret": "tls", "secretScopes": {"kafka": "brokers"}}
    plain = rendered(values)
    for service, container in rendered(values | {"python": PYTHON}).items():
        assert container["image"] == "etl:7-python"
        assert container["env"]["ALLUVIUM_ALLOW_PYTHON"] == "true"
        assert "ALLUVIUM_PYTHON_UNCONFINED" not in container["env"]
        hidden = container["env"]["ALLUVIUM_HIDE_FROM_PYTHON"].split(",")
        mounts = [each["mountPath"] for each in container["volumeMounts"] if each["name"] != "spill"]
        for path in [*mounts, "/var/run/secrets/kubernetes.io/serviceaccount"]:
            assert any(Path(path).is_relative_to(folder) for folder in hidden), path
        after, before = (mebibytes(each["resources"]["limits"]["memory"]) for each in (container, plain[service]))
        assert after - before == (1024 if service in WORKERS else 0)


def test_pythons_values_reach_the_workers() -> None:
    own = {"image": {"repository": "mine", "tag": "2"}, "seconds": 1_000_000, "hide": ["/vault"], "unconfined": True}
    containers = rendered({"python": PYTHON | own})
    for container in map(containers.__getitem__, WORKERS):
        assert container["image"] == "mine:2"
        assert container["env"]["ALLUVIUM_PYTHON_SECONDS"] == "1000000"
        assert container["env"]["ALLUVIUM_PYTHON_UNCONFINED"] == "true"
        assert {"/etc/alluvium", "/vault"} <= set(container["env"]["ALLUVIUM_HIDE_FROM_PYTHON"].split(","))


def test_kubernetes_accepts_a_cluster(namespace: Namespace) -> None:
    scaling = {"replicas": 3, "memoryMiB": 4096, "autoscaling": {"enabled": True}}
    values = LEAST | {"transform": scaling, "secretScopes": {"kafka": "brokers"}}
    namespace.helm("install", "etl", CHART, values=values)

    # The autoscaler sets the replicas of transform, and every pod gets past the restricted standard.
    replicas = dict.fromkeys(SERVICES, 2) | {"transform": 3}
    for service, count in replicas.items():
        spec = pods_of(namespace, service, count)[0]["spec"]
        (container,) = spec["containers"]
        (memory,) = (
            int(each["value"].removesuffix("MB")) for each in container["env"] if each["name"] == "ALLUVIUM_MEMORY"
        )
        assert mebibytes(container["resources"]["limits"]["memory"]) == memory * 1.25 + 256
        assert container["resources"]["requests"]["memory"] == container["resources"]["limits"]["memory"]
        assert ("brokers" in json.dumps(spec["volumes"])) == (service in ("catalog", "ingest"))
        assert ("ALLUVIUM_DATABASE" in json.dumps(container["env"])) == (service == "catalog")

    def budgeted() -> dict[str, int]:
        return {name: each["status"]["expectedPods"] for name, each in namespace.all("poddisruptionbudgets").items()}

    covered = {f"etl-alluvium-{service}": count for service, count in replicas.items()}
    eventually("each budget covers its service's pods", lambda: budgeted() == covered)

    # An upgrade that changes nothing must neither change the tokens nor undo the autoscaler's work.
    tokens = namespace.all("secrets")["etl-alluvium-tokens"]["data"]
    assert len(set(tokens.values())) == 5
    namespace.kubectl("scale", "deployment/etl-alluvium-transform", "--replicas=5")
    namespace.helm("upgrade", "etl", CHART, values=values)
    assert namespace.all("secrets")["etl-alluvium-tokens"]["data"] == tokens
    assert namespace.all("deployments")["etl-alluvium-transform"]["spec"]["replicas"] == 5
    assert len(namespace.all("replicasets")) == len(SERVICES)


def test_each_installation_has_tokens_of_its_own() -> None:
    def tokens() -> set[str]:
        command = [program("helm"), "template", CHART, "--show-only=templates/tokens.yaml", "--values", "-"]
        return set(re.findall(r'(?:reader|writer|admin|worker): "(.+)"', output(*command, stdin=json.dumps(LEAST))))

    assert len(tokens() | tokens()) == 8


def test_a_cluster_with_tls_runs_its_pipelines(
    namespace: Namespace, servers: Composition, standins: dict[str, str], tmp_path: Path
) -> None:
    certificate(tmp_path, "ca")
    usage = ["basicConstraints=CA:FALSE", "extendedKeyUsage=serverAuth,clientAuth", "subjectAltName=DNS:alluvium"]
    certificate(tmp_path, "tls", *usage, signer="ca")
    namespace.secret("tls", {name: (tmp_path / name).read_text() for name in ("ca.crt", "tls.crt", "tls.key")})
    namespace.secret(
        "database", {"url": f"postgres://alluvium:{servers.secret('database/password')}@postgres/alluvium"}
    )
    values = runnable(namespace, servers, standins, "cluster", {"sql": SQL})
    values["pipelines"]["yearly"] = HOURLY | {
        "sql": "CREATE MATERIALIZED VIEW one AS SELECT 1 AS n",
        "schedule": "0 0 1 1 *",
    }
    values |= {"databaseSecret": "database", "tlsSecret": "tls", "allow": {"paths": ["s3://landing/cluster"]}}
    # Helm would wait for its hooks to end, which takes a node.
    namespace.helm("install", "alluvium", CHART, "--no-hooks", values=values)
    namespace.kubectl("create", "--filename", "-", stdin=namespace.helm("get", "hooks", "alluvium"))
    land(servers, "cluster/1.json", 5)

    node = Node(namespace, servers)
    pods = [*pods_of(namespace, "catalog", 2), *(pods_of(namespace, worker, 2)[0] for worker in WORKERS)]
    running = {node.start(pod): pod for pod in pods}
    for job in pods_of(namespace, "deploy", 2):
        node.finish(job)
    for name, pod in running.items():
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            eventually(f"{name} passes its {probe}", lambda asked=(pod, name, probe): passes(*asked))

    def total() -> list[Json]:
        try:
            return read(servers.table("total", "cluster"))
        except TableNotFoundError:
            return []

    assert eventually("the view has a row", total) == [{"cents": 1_000_005, "note": NOTE}]
    land(servers, "cluster/2.json", 10)
    eventually("the view follows", lambda: total() == [{"cents": 1_000_015, "note": NOTE}])
    reader = f"--env=ALLUVIUM_TOKEN={node.secrets['alluvium-tokens']['reader']}"
    status = output("docker", "exec", reader, list(running)[-1], "alluvium", "status")
    assert re.search(r"yearly.*0 0 1 1 \*.*Europe/Paris", status), status
    output("docker", "stop", *running)
    assert [inspect(name)["State"]["ExitCode"] for name in running] == [0] * len(running)


def test_a_cronjob_carries_on_from_the_lake(
    namespace: Namespace, servers: Composition, standins: dict[str, str]
) -> None:
    namespace.helm(
        "install",
        "alluvium",
        CHART,
        values=runnable(namespace, servers, standins, "cron", HOURLY) | {"mode": "cronjob"},
    )
    assert namespace.all("deployments,services,pods,jobs") == {}
    spec = namespace.all("cronjobs")["alluvium-my-shop"]["spec"]
    assert (spec["schedule"], spec["timeZone"], spec["concurrencyPolicy"]) == ("0 * * * *", "Europe/Paris", "Forbid")

    node = Node(namespace, servers)
    for run in (1, 2):
        land(servers, f"cron/{run}.json", run)
        namespace.kubectl("create", "job", "--from=cronjob/alluvium-my-shop", f"run-{run}")
        node.finish(pods_of(namespace, "run", run)[-1])
    assert sorted(row["cents"] for row in read(servers.table("sales", "cron"))) == [1, 2]
    assert read(servers.table("total", "cron")) == [{"cents": 1_000_003, "note": NOTE}]
