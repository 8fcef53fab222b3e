"""Apache Spark as a peer. It runs in processes of its own, so that no JVM is left beside later measurements."""

import os
import shutil
import sys
from contextlib import AbstractContextManager
from pathlib import Path

import pyspark

from harness import BenchmarkError, Running, call, started

CORES = len(os.sched_getaffinity(0))
# The default of 200 partitions would only slow Spark down on so few rows.
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(CORES),
    "spark.connect.grpc.binding.address": "127.0.0.1",
}


def run_pipeline(folder: Path) -> None:
    """Runs the Declarative Pipelines project in a folder. Its tables go to `spark-warehouse` there."""
    call("Spark", [_program("spark-pipelines"), *_options(), "run"], folder, _environment())


def run_script(script: Path, *arguments: str) -> None:
    call("Spark", [_program("spark-submit"), *_options(), script, *arguments], script.parent, _environment())


def submit(script: Path, folder: Path) -> AbstractContextManager[Running]:
    return started("Spark", [_program("spark-submit"), *_options(), script], folder, _environment())


def _program(name: str) -> Path:
    return Path(pyspark.__file__).parent / "bin" / name


def _options() -> list[str]:
    return [word for key, value in SETTINGS.items() for word in ("--conf", f"{key}={value}")]


def _environment() -> dict[str, str]:
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        raise BenchmarkError("Spark needs Java 17 or later; put `java` on the PATH, or set JAVA_HOME")
    return os.environ | {
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
