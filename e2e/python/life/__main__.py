"""Runs many seeds, and prints those that fail."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from life.seeds import failure, seeds


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m life", description=__doc__)
    parser.add_argument("seeds", nargs="?", help="such as 7,100:200; by default, LIFE_SEEDS")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--keep", action="store_true", help="leave the folders of the seeds that fail")
    parser.add_argument("--drift", action="store_true", help="the lives in which the types of a source change")
    arguments = parser.parse_args()
    chosen, failed = seeds(arguments.seeds), []
    live = partial(failure, keep=arguments.keep, drifts=arguments.drift)
    # delta-rs does not survive a fork.
    with ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn")) as pool:
        for seed, story in zip(chosen, pool.map(live, chosen), strict=True):
            if story:
                failed.append(str(seed))
                print(story, flush=True)
    print(f"{len(failed)} of {len(chosen)} seeds failed", ",".join(failed), file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
