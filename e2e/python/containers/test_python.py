"""The image with Python, under docker-compose.yml."""

from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

import pytest

from containers import images
from containers.composition import WORKERS, Composition, output

PIPELINE = """
import os

import dlt
import greetings
from pyspark.sql.functions import udf


@udf("string")
def attempt(path):
    try:
        with open(path, "rb") as file:
            file.read()
    except OSError as error:
        return type(error).__name__
    return greetings.WORD


@udf("string")
def variable(name):
    return os.environ.get(name, "unset")


@dlt.table
def attempts():
    paths = spark.createDataFrame([(path,) for path in PATHS], "path string")
    return paths.select("path", attempt("path").alias("outcome"))


@dlt.table
def variables():
    return spark.sql("SELECT 'AWS_SECRET_ACCESS_KEY' AS name").select(variable("name").alias("value"))
"""
SECRETS = ["/proc/1/environ", "/secrets/store/password", "/secrets/tokens/admin", "/secrets/tokens/all"]


@pytest.fixture
def image(binary: Path, tmp_path: Path) -> Iterator[str]:
    """The stage `python` with one more package, added as the manual says."""
    context, image = tmp_path / "context", "alluvium-test-own:latest"
    context.mkdir()
    files = {
        "METADATA": "Metadata-Version: 2.1\nName: greetings\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with ZipFile(context / "greetings-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greetings.py", "WORD = 'hello'\n")
        for name, text in files.items():
            wheel.writestr(f"greetings-1.dist-info/{name}", text)
    recipe = f"FROM {images.with_python(binary)}\nCOPY --chown=10001 *.whl /stock/\nRUN pip install greetings\n"
    (context / "Dockerfile").write_text(recipe)
    images.run("docker", "build", "--network=none", "-t", image, context)
    yield image
    output("docker", "rmi", image)


def test_a_udf_runs_and_cannot_read_the_secrets(image: str, tmp_path: Path) -> None:
    pipeline = tmp_path / "probe.py"
    pipeline.write_text(f"PATHS = {['/etc/passwd', *SECRETS]}\n{PIPELINE}")
    pipeline.chmod(0o644)
    variables = images.supporting() | {"ALLUVIUM_IMAGE": image, "ALLOW_PYTHON": "true"}
    with Composition(tmp_path, variables).cleaned_up() as cluster:
        cluster.up(*WORKERS)
        cli = ["run", "--rm", "-T", f"--volume={pipeline}:/mine/probe.py:ro", "cli"]
        cluster.compose(*cli, "deploy", "/mine", "--name=probe")
        cluster.compose(*cli, "start", "probe", "--wait")

        outcomes = cluster.query("SELECT path, outcome FROM attempts ORDER BY path")
        assert outcomes == [["/etc/passwd", "hello"], *([path, "PermissionError"] for path in SECRETS)]
        assert cluster.query("SELECT value FROM variables") == [["unset"]]
        # The server's user can read them all, so it is not their modes that keep the code out.
        cluster.compose("exec", "-T", "transform", "cat", *SECRETS)
