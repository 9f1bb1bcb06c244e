"""Runs one suite on four layouts and at each scale, to show what nodes and rows do to its time.

Every answer is checked against DuckDB's. A time is the geometric mean of the queries' hot medians.
CPU time is that of the compute process that used most. The peak is the leader's resident memory.

The layouts take turns at each query, so that a change in the machine's speed meets all alike. In
the last, two nodes share one core: its CPU time is free of what two busy cores cost each other.
"""

import argparse
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from answers import Answer
from compare import checked_ms, positive
from engines import CORES, Cluster, Connection, Slipher, cpu_ms, load_slipher, megabytes_of
from reference import reference_answers
from workload import SUITES, Query, Workload, add_programs, generate, slipher_binary, target_dir

START = "start"


@dataclass(frozen=True)
class Cost:
    wall_ms: float
    cpu_ms: float
    leader_megabytes: float


def run(
    cluster: Cluster, connection: Connection, query: Query, expected: Answer
) -> tuple[float, float]:
    """The wall time and the CPU time."""
    nodes = cluster.process_ids[1:] or cluster.process_ids
    before = [cpu_ms(node) for node in nodes]
    wall = checked_ms(connection, query, expected)
    return wall, max(cpu_ms(node) - start for node, start in zip(nodes, before, strict=True))


def summary(cluster: Cluster, queries: list[list[tuple[float, float]]]) -> Cost:
    """`queries` has the runs of each, of which the first is not hot."""
    medians = (map(statistics.median, zip(*runs[1:], strict=True)) for runs in queries)
    wall, cpu = map(statistics.geometric_mean, zip(*medians, strict=True))
    return Cost(wall, cpu, megabytes_of(cluster.process_ids[0], "VmHWM"))


def costs(binary: Path, workload: Workload, runs: int) -> dict[str, Cost]:
    first, second = sorted(os.sched_getaffinity(0))
    layouts: dict[str, tuple[int, ...]] = {
        START: (),
        "one node": (first,),
        "two nodes": (first, second),
        "on one core": (first, first),
    }
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=target_dir() / "benches"))
        answers = reference_answers(workload, workload.queries(), Path(scratch, "peer.duckdb"))
        clusters, connections = {}, {}
        for name, cores in layouts.items():
            data, nodes = Path(scratch, name), len(cores) or None
            slipher = Slipher(binary, data, workload.dir, nodes, cores=cores)
            clusters[name] = stack.enter_context(slipher.started())
            connections[name] = stack.enter_context(clusters[name].connect())
            load_slipher(connections[name], workload)
        times: dict[str, list[list[tuple[float, float]]]] = {name: [] for name in layouts}
        for query, expected in answers.items():
            for each in times.values():
                each.append([])
            for name in [*layouts] * (1 + runs):
                times[name][-1].append(run(clusters[name], connections[name], query, expected))
        return {name: summary(clusters[name], times[name]) for name in layouts}


def report(measured: dict[str, Cost]) -> None:
    print(f"{'':12}{'wall, ms':>12}{'CPU, ms':>12}{'peak, MB':>12}")
    for layout, each in measured.items():
        print(f"{layout:12}{each.wall_ms:12.1f}{each.cpu_ms:12.1f}{each.leader_megabytes:12.0f}")
    start, one, two, shared = measured.values()
    print(f"two nodes take {two.wall_ms / start.wall_ms:.2f}x the time of start")
    print(f"they are {one.cpu_ms / two.cpu_ms:.2f}x as fast as one by CPU time", end="")
    print(f", and {one.wall_ms / two.wall_ms:.2f}x by wall time")
    print(f"on one core they are {one.cpu_ms / shared.cpu_ms:.2f}x by CPU time", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/scaling.py", description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="ssb", help="(default: ssb)")
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10], help="(default: 1 10)")
    parser.add_argument("--runs", type=positive, default=5, help="hot runs a query (default: 5)")
    add_programs(parser)
    options = parser.parse_args()
    if CORES < 2:
        parser.error("two cores are needed")
    binary = slipher_binary(options.binary)
    workloads = [generate(options.suite, scale, options.generator) for scale in options.scales]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    times = []
    for scale, workload in zip(options.scales, workloads, strict=True):
        print(f"\n{options.suite}, scale factor {scale:g}")
        measured = costs(binary, workload, options.runs)
        report(measured)
        times.append(measured[START].wall_ms)
        if len(times) > 1:
            print(f"start takes {times[-1] / times[0]:.1f}x its time at the first scale")
    return 0


if __name__ == "__main__":
    sys.exit(main())
