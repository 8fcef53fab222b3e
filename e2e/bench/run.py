"""Time Alluvium beside its peers, and print the results as a Markdown table.

Each file in workloads/ is one workload. No time is printed unless our table equals the peer's.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import report
import workloads
from harness import BenchmarkError, Settings, progress


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_arguments() -> argparse.Namespace:
    known = workloads.names()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="a release build of alluvium")
    parser.add_argument("--rows", type=positive, help="rows in the table (default: the workload's own)")
    parser.add_argument("--changes", type=positive, help="rows in each change (default: the workload's own)")
    parser.add_argument("--batches", type=positive, help="batches in growth-batches (default: 1000)")
    parser.add_argument("--repeats", type=positive, default=3, help="timed runs to take the median of (default: 3)")
    parser.add_argument("--dir", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    parser.add_argument("workloads", nargs="*", metavar="workload", help=f"{', '.join(known)} (default: all)")
    arguments = parser.parse_args()

    if not arguments.binary.is_file():
        parser.error(f"no binary at {arguments.binary}")
    if arguments.dir and not arguments.dir.is_dir():
        parser.error(f"no folder at {arguments.dir}")
    for name in arguments.workloads:
        if name not in known:
            parser.error(f"unknown workload {name}; choose from {', '.join(known)}")
    arguments.workloads = arguments.workloads or known
    return arguments


def main() -> int:
    arguments = parse_arguments()
    results = {}
    failed = False
    for name in arguments.workloads:
        progress(f"== {name}")
        with tempfile.TemporaryDirectory(prefix="alluvium-bench-", dir=arguments.dir) as folder:
            settings = Settings(
                binary=arguments.binary.resolve(),
                folder=Path(folder).resolve(),
                rows=arguments.rows,
                changes=arguments.changes,
                batches=arguments.batches,
                repeats=arguments.repeats,
            )
            try:
                results[name] = workloads.load(name)(settings)
            except BenchmarkError as error:
                print(f"error: {name}: {error}", file=sys.stderr)
                failed = True
    if results:
        print(report.markdown(results, arguments.repeats))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
