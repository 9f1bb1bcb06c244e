"""Compares Slipher's answers with PostgreSQL's on random schemas, data and queries."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from postgres import postgres

import servers
from trial import Engines, Trial

QUERIES_PER_SCHEMA = 250
LAYOUTS = [(1, 1), (3, 2)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python tests/differential", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the slipher to test")
    parser.add_argument("--seed", type=int, default=1, help="decides the tables and the queries")
    parser.add_argument("--queries", type=int, default=10_000, help="how many to compare")
    arguments = parser.parse_args()

    with ExitStack() as stack:
        clusters = {
            f"--nodes {nodes} --slices {slices}": stack.enter_context(
                servers.slipher(arguments.binary, nodes, slices)
            )
            for nodes, slices in LAYOUTS
        }
        engines = Engines(stack.enter_context(postgres()), clusters)
        pool = ProcessPoolExecutor(len(os.sched_getaffinity(0)))
        stack.callback(pool.shutdown, cancel_futures=True)
        remaining = range(arguments.queries, 0, -QUERIES_PER_SCHEMA)
        trials = [
            pool.submit(Trial(arguments.seed, number).run, engines, min(left, QUERIES_PER_SCHEMA))
            for number, left in enumerate(remaining)
        ]
        failed = sum(trial.result() for trial in trials)
    print(f"{arguments.queries - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
