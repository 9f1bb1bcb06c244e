"""Measures what a second copy costs a load, and how long each kind of failure lasts.

A leader and three compute processes hold the Star Schema Benchmark. The fact table's text is loaded
in turn into a cluster with one copy and one with two. A failure lasts from the signal until a query
that was sent just after it has its answer, which is checked against DuckDB's.
"""

import argparse
import os
import shutil
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from compare import checked_ms, positive
from engines import Cluster, Connection, Slipher, load_slipher, url_of, wait_until_whole
from reference import reference_answers
from workload import Workload, add_programs, generate, slipher_binary, target_dir

NODES = 3
Ask = Callable[[Connection], object]


def load_seconds(connection: Connection, workload: Workload) -> float:
    facts = max(workload.tables(), key=lambda table: table.file.stat().st_size)
    connection.execute(f"CREATE TABLE loaded (LIKE {facts.name})")
    start = time.perf_counter()
    connection.execute(f"COPY loaded FROM '{facts.file}' NULL AS ''")
    elapsed = time.perf_counter() - start
    connection.execute("DROP TABLE loaded")
    # Its files go in the background, which must not be the next load's.
    time.sleep(2)
    os.sync()
    return elapsed


def compare_loads(one: Connection, two: Connection, workload: Workload, runs: int) -> None:
    turns = [[load_seconds(each, workload) for each in (one, two)] for _ in range(runs)]
    single, double = map(statistics.median, zip(*turns, strict=True))
    ratios = sorted(second / first for first, second in turns)
    print(f"{'COPY with one copy':42}{single:7.2f} s")
    print(f"{'COPY with two':42}{double:7.2f} s  {double / single:.2f}x", end="")
    print(f", and in single turns {ratios[0]:.2f}x to {ratios[-1]:.2f}x", flush=True)


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what:42}{time.perf_counter() - start:7.2f} s", flush=True)


def megabytes_in(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.glob("*/*.seg")) / 1e6


def fail_nodes(cluster: Cluster, data: Path, ask: Ask) -> None:
    with cluster.connect() as connection:
        size = megabytes_in(data / "compute-0")
        with timed(f"rebuild a killed node's {size:.0f} MB"):
            with timed("answer after a node is killed"):
                os.kill(cluster.process_ids[1], signal.SIGKILL)
                ask(connection)
            wait_until_whole(connection, NODES - 1)
        shutil.rmtree(data / "compute-0")
        # Or the leader would first wait to see whether the node comes back.
        time.sleep(3)
        with timed("refill an empty node"):
            cluster.respawn(1, [])
            wait_until_whole(connection, NODES)
        with timed("answer after a node is frozen"):
            os.kill(cluster.process_ids[2], signal.SIGSTOP)
            try:
                ask(connection)
            finally:
                os.kill(cluster.process_ids[2], signal.SIGCONT)
        wait_until_whole(connection, NODES)


def fail_leader(cluster: Cluster, data: Path, ask: Ask) -> None:
    for what, flags in [("killed", []), ("wiped", ["--recover"])]:
        with timed(f"answer after the leader is {what}"):
            os.kill(cluster.process_ids[0], signal.SIGKILL)
            if flags:
                shutil.rmtree(data / "leader")
            with replace(cluster, url=url_of(cluster.respawn(0, flags))).connect() as connection:
                ask(connection)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/python benches/failover.py", description=__doc__)
    parser.add_argument("--scale", type=float, default=2, help="(default: 2)")
    parser.add_argument("--runs", type=positive, default=5, help="loads of each (default: 5)")
    add_programs(parser)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)
    workload = generate("ssb", options.scale, options.generator)

    with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch:
        query = workload.queries()[0]
        expected = reference_answers(workload, [query], Path(scratch, "peer.duckdb"))[query]
        one, two = (
            Slipher(binary, Path(scratch, str(n)), workload.dir, NODES, "4GB", copies=n, slices=2)
            for n in (1, 2)
        )
        with two.started() as cluster:
            with one.running() as single, cluster.connect() as double:
                single.execute(workload.schema())
                load_slipher(double, workload)
                compare_loads(single, double, workload, options.runs)
            for fail in (fail_nodes, fail_leader):
                fail(cluster, two.data, lambda connection: checked_ms(connection, query, expected))


if __name__ == "__main__":
    main()
