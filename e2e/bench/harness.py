"""What every workload shares: its settings, the clock, and Alluvium as a process."""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2] / "libs/python/src"
PATIENCE_SECONDS = 300
POLL_SECONDS = 0.001

# A child's peak memory starts at its parent's, and ours holds the peers. So a small process stands in between.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class BenchmarkError(Exception):
    """A workload has no result worth reporting."""


@dataclass(frozen=True)
class Settings:
    """What the command line asked for. A size of None leaves the choice to the workload.

    `folder` is the workload's own, and `stock` keeps generated files for the workloads that follow.
    """

    binary: Path
    folder: Path
    stock: Path
    sail: Path | None
    tpch: Path | None
    rows: int | None
    changes: int | None
    batches: int | None
    tables: int | None
    seconds: int | None
    repeats: int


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


def cpu_timed(action: Callable[..., object], *arguments: object) -> float:
    """The seconds of CPU time that an action takes, in this process and in those that it runs."""

    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    action(*arguments)
    return used() - before


def call(name: str, command: list[str | Path], folder: Path, environment: dict[str, str]) -> str:
    """Runs a program to its end, and returns what it printed."""
    done = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise BenchmarkError(f"{name} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout


@dataclass(frozen=True)
class Running:
    """A program that goes on until it is stopped."""

    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise self._error(f"exited with {self.process.returncode}")

    def wait_until(self, is_done: Callable[[], bool], pause: float = POLL_SECONDS) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_done():
            self.check_alive()
            if time.monotonic() > deadline:
                raise self._error(f"has not caught up in {PATIENCE_SECONDS} s")
            time.sleep(pause)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def _error(self, what: str) -> BenchmarkError:
        return BenchmarkError(f"{self.name} {what}:\n{self.log.read_text(errors='replace')[-4000:]}")


@contextmanager
def started(name: str, command: list[str | Path], folder: Path, environment: dict[str, str]) -> Iterator[Running]:
    log = folder / "output.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield Running(name, process, log)
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()


class Pipeline:
    """A pipeline with its own landing folder and lake, run with default settings."""

    def __init__(self, settings: Settings, sql: str, file: str = "pipeline.sql") -> None:
        self.landing = settings.folder / "landing"
        self._binary = settings.binary
        self._folder = settings.folder
        self._lake = settings.folder / "lake"
        self._source = settings.folder / file
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("ALLUVIUM_")}
        self._environment |= {"ALLUVIUM_PYTHON": sys.executable, "PYTHONPATH": str(PACKAGE)}
        self.landing.mkdir(parents=True)
        self.define(sql)

    def define(self, sql: str) -> None:
        self._source.write_text(sql)

    def table(self, name: str) -> Path:
        return self._lake / "tables" / name

    def run_only(self, sql: str) -> None:
        """Runs another pipeline on the same lake. Its name is that of the first table that it creates."""
        source = self._folder / f"{sql.split(' AS ')[0].split(';')[0].split()[-1]}.sql"
        source.write_text(sql)
        call("`alluvium run`", self._command(source), self._folder, self._environment)

    def empty_lake(self) -> None:
        if self._lake.exists():
            shutil.rmtree(self._lake)

    def run(self) -> None:
        call("`alluvium run`", self._command(), self._folder, self._environment)

    def run_within(self, memory: str) -> int:
        """Runs with a limit on memory, and returns the peak of resident bytes."""
        command = [sys.executable, "-S", "-c", PRINT_PEAK_KIB, *self._command(), "--memory", memory]
        return int(call("`alluvium run`", command, self._folder, self._environment)) * 1024

    def continuous(self) -> AbstractContextManager[Running]:
        return started("`alluvium run`", [*self._command(), "--continuous"], self._folder, self._environment)

    def sql(self, statement: str) -> None:
        call(
            "`alluvium sql`", [self._binary, "sql", statement, "--storage", self._lake], self._folder, self._environment
        )

    def _command(self, source: Path | None = None) -> list[str | Path]:
        return [
            self._binary,
            "run",
            source or self._source,
            "--storage",
            self._lake,
            "--set",
            f"landing={self.landing}",
        ]
