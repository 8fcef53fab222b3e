"""Measure Alluvium beside its peers, on Linux, with the packages of requirements.txt in this folder.

Each file in workloads/ is one workload. It reports nothing unless our tables hold the right rows. Its rows are printed
when it ends, and replace its earlier ones in results.json, results.md and speed-ups.svg, in the folder of --output.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import chart
import report
import results
import workloads
from harness import BenchmarkError, Settings, progress
from results import Record, Result

OUTPUT = Path(__file__).resolve().parents[2] / "target" / "bench"


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_arguments() -> argparse.Namespace:
    known = workloads.names()
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--binary", type=Path, help="a release build of alluvium")
    action.add_argument("--render", action="store_true", help="only write the tables and the chart again")
    parser.add_argument("--rows", type=positive, help="rows in the table, or files in many (default: the workload's)")
    parser.add_argument("--changes", type=positive, help="rows in each change (default: the workload's)")
    parser.add_argument(
        "--batches", type=positive, help="in growth-batches (default: 1000), freshness (200) and store-freshness (30)"
    )
    parser.add_argument("--tables", type=positive, help="tables in many (default: 200)")
    parser.add_argument(
        "--seconds",
        type=positive,
        help="of input in soak (default: 1200), idle in many (65), for each interface in dashboard (4), "
        "and of a slow client in large-result (8)",
    )
    parser.add_argument("--repeats", type=positive, default=3, help="timed runs to take the median of (default: 3)")
    parser.add_argument("--sail", type=Path, help="a Python with requirements-sail.txt, which adds Sail to merge")
    parser.add_argument("--tpch", type=Path, help="a Python with requirements-tpch.txt, which tpch needs")
    parser.add_argument("--dir", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    parser.add_argument("--output", type=Path, default=OUTPUT, help="the folder for results (default: target/bench)")
    parser.add_argument("workloads", nargs="*", metavar="workload", help=f"{', '.join(known)} (default: all)")
    arguments = parser.parse_args()

    if arguments.binary and not (arguments.binary.is_file() and os.access(arguments.binary, os.X_OK)):
        parser.error(f"no binary at {arguments.binary}")
    for python in (arguments.sail, arguments.tpch):
        if python and not python.is_file():
            parser.error(f"no Python at {python}")
    if arguments.dir and not arguments.dir.is_dir():
        parser.error(f"no folder at {arguments.dir}")
    if arguments.output.is_file():
        parser.error(f"--output must be a folder, and {arguments.output} is a file")
    if arguments.render and not (arguments.output / "results.json").is_file():
        parser.error(f"no results.json in {arguments.output}; run some workloads first")
    for name in arguments.workloads:
        if name not in known:
            parser.error(f"unknown workload {name}; choose from {', '.join(known)}")
    arguments.workloads = arguments.workloads or [name for name in known if name != "tpch" or arguments.tpch]
    return arguments


def attempt(name: str, workload: workloads.Workload, arguments: argparse.Namespace, stock: Path) -> Result | None:
    """A workload that fails, even inside a peer, does not keep the others from running."""
    with tempfile.TemporaryDirectory(dir=stock) as folder:
        settings = Settings(
            binary=arguments.binary.resolve(),
            folder=Path(folder),
            stock=stock,
            sail=arguments.sail,
            tpch=arguments.tpch,
            rows=arguments.rows,
            changes=arguments.changes,
            batches=arguments.batches,
            tables=arguments.tables,
            seconds=arguments.seconds,
            repeats=arguments.repeats,
        )
        try:
            return workload(settings)
        except BenchmarkError as error:
            progress(f"error: {name}: {error}")
        except Exception:
            progress(f"error: {name}: {traceback.format_exc()}")
    return None


def render(output: Path) -> None:
    records = results.load(output / "results.json")
    (output / "results.md").write_text(report.markdown(records))
    (output / "speed-ups.svg").write_text(chart.svg(records))


def measure(arguments: argparse.Namespace) -> bool:
    """Whether every workload had a result."""
    saved = arguments.output / "results.json"
    # Whatever would keep a result from being had or saved should show before the long wait.
    chosen = {name: workloads.load(name) for name in arguments.workloads}
    conditions = report.conditions(arguments.binary.resolve())
    arguments.output.mkdir(parents=True, exist_ok=True)
    results.load(saved)

    succeeded = True
    with tempfile.TemporaryDirectory(prefix="alluvium-bench-", dir=arguments.dir) as stock:
        for name, workload in chosen.items():
            progress(f"== {name}")
            start = time.monotonic()
            record = Record(conditions, attempt(name, workload, arguments, Path(stock).resolve()))
            progress(f"{name} took {time.monotonic() - start:.0f} s")
            print(report.tables({name: record}), end="\n\n", flush=True)
            results.save(saved, name, record)
            render(arguments.output)
            succeeded &= record.result is not None
    return succeeded


def main() -> int:
    arguments = parse_arguments()
    try:
        succeeded = arguments.render or measure(arguments)
        render(arguments.output)
    except BenchmarkError as error:
        progress(f"error: {error}")
        return 2
    progress(f"The tables and the chart are in {arguments.output}")
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
