"""What every workload shares: its settings, its result, the clock, and Alluvium as a process."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path


class BenchmarkError(Exception):
    """A workload has no result worth reporting."""


@dataclass(frozen=True)
class Settings:
    """What the command line asked for. A size of None leaves the choice to the workload."""

    binary: Path
    folder: Path
    rows: int | None
    changes: int | None
    batches: int | None
    repeats: int


@dataclass(frozen=True)
class Result:
    """The seconds that each repeat took."""

    size: str
    ours: list[float]
    peers: dict[str, list[float]]
    notes: str = ""


def package(name: str) -> str:
    """How a result names a peer that is a Python package."""
    return f"{name} {version(name)}"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def timed(action: Callable[..., object], *arguments: object) -> float:
    """The seconds that an action takes, starting with nothing left to flush from whatever ran before it."""
    os.sync()
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


class Pipeline:
    """A pipeline with its own landing folder and lake, run with default settings."""

    def __init__(self, settings: Settings, sql: str) -> None:
        self.landing = settings.folder / "landing"
        self._binary = settings.binary
        self._lake = settings.folder / "lake"
        self._source = settings.folder / "pipeline.sql"
        self.landing.mkdir(parents=True)
        self._source.write_text(sql)

    def table(self, name: str) -> Path:
        return self._lake / "tables" / name

    def empty_lake(self) -> None:
        if self._lake.exists():
            shutil.rmtree(self._lake)

    def run(self) -> None:
        done = subprocess.run(
            [self._binary, "run", self._source, "--storage", self._lake, "--set", f"landing={self.landing}"],
            env={name: value for name, value in os.environ.items() if not name.startswith("ALLUVIUM_")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise BenchmarkError(f"`alluvium run` exited with {done.returncode}:\n{done.stderr}")
