"""Runs TPC-H and two oversized joins within a memory budget, and again with all the machine's.

Every answer is checked against DuckDB's. A time is that of a query's second run, or of a join's
first. A peak is the resident memory of the compute process that had most, and a spill is that of
all of them.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from answers import Answer
from compare import checked_ms, positive, timed_ms
from engines import CORES, Cluster, Slipher, forget_peak, load_slipher, megabytes_of
from reference import reference_answers
from workload import Query, add_programs, generate, slipher_binary, target_dir

# Either side is about 145 bytes a row in memory, and so 870 MB for each unit of scale.
WIDE_JOIN = """SELECT count(*),
        sum(CASE WHEN a.l_quantity * b.l_tax < b.l_quantity * a.l_discount THEN 1 ELSE 0 END),
        sum(CASE WHEN a.l_extendedprice * b.l_discount < b.l_extendedprice * a.l_tax THEN 1 END),
        sum(CASE WHEN a.l_comment < b.l_shipinstruct OR b.l_comment = a.l_shipinstruct THEN 1 END)
    FROM lineitem a JOIN lineitem b
        ON a.l_orderkey = b.l_orderkey AND a.l_linenumber = b.l_linenumber"""
# Half of the orders, which are the build side, have the key 1.
SKEWED_JOIN = """SELECT count(*), sum(CASE WHEN rtrim(o_comment) < rtrim(l_comment) THEN 1 END)
    FROM lineitem JOIN orders
        ON l_orderkey = CASE WHEN o_orderkey % 2 = 0 THEN 1 ELSE o_orderkey END"""
JOINS = [Query("joins", "wide", WIDE_JOIN), Query("joins", "skewed", SKEWED_JOIN)]

LAST_SPILL = """SELECT coalesce(sum(spilled_bytes), 0) FROM svl_query_summary
    WHERE query = (SELECT max(query) FROM stl_query)"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_megabytes: float
    spilled_megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:9.2f}{self.peak_megabytes:9.0f}{self.spilled_megabytes:9.0f}"


def peak_of_nodes(cluster: Cluster) -> float:
    """Since it was last asked for."""
    nodes = cluster.process_ids[1:]
    peak = max(megabytes_of(node, "VmHWM") for node in nodes)
    for node in nodes:
        forget_peak(node)
    return peak


def costs(slipher: Slipher, answers: dict[Query, Answer]) -> dict[Query, Cost]:
    measured = {}
    with slipher.started() as cluster, cluster.connect() as connection:
        for query, expected in answers.items():
            if query not in JOINS:
                checked_ms(connection, query, expected)
            seconds = checked_ms(connection, query, expected) / 1000
            [(spilled,)] = connection.execute(LAST_SPILL)
            measured[query] = Cost(seconds, peak_of_nodes(cluster), int(str(spilled)) / 1e6)
    return measured


def total(parts: list[Cost]) -> Cost:
    return Cost(
        sum(part.seconds for part in parts),
        max(part.peak_megabytes for part in parts),
        sum(part.spilled_megabytes for part in parts),
    )


def report(name: str, bounded: Cost, free: Cost) -> None:
    print(f"{name:10}{bounded}{free}{bounded.seconds / free.seconds:8.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/bounded.py", description=__doc__)
    parser.add_argument("--scale", type=float, default=10, help="scale factor (default: 10)")
    parser.add_argument("--memory", default="1GB", help="each node's budget (default: 1GB)")
    parser.add_argument("--nodes", type=positive, default=2, help="compute processes (default: 2)")
    add_programs(parser)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)
    workload = generate("tpch", options.scale, options.generator)
    queries = workload.queries()
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    print(f"TPC-H at scale factor {options.scale:g}, {CORES} cores, {options.nodes} nodes")
    with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch:
        answers = reference_answers(workload, queries + JOINS, Path(scratch, "tpch.duckdb"))
        data = Path(scratch, "slipher")
        slipher = Slipher(binary, data, workload.dir, options.nodes, options.memory)
        with slipher.started() as cluster, cluster.connect() as connection:
            elapsed, _ = timed_ms(lambda: load_slipher(connection, workload))
            print(f"load: {elapsed / 1000:.1f} s, peak {peak_of_nodes(cluster):.0f} MB", flush=True)
        bounded = costs(slipher, answers)
        free = costs(replace(slipher, memory=str(machine // options.nodes)), answers)

    print(f"\n{'':10}{'--memory ' + options.memory:>27}{'all memory':>27}")
    print(f"{'':10}{'        s  peak MB spill MB' * 2}{'ratio':>9}")
    for query in queries:
        report(query.name, bounded[query], free[query])
    report("TPC-H", *(total([side[query] for query in queries]) for side in (bounded, free)))
    for query in JOINS:
        report(query.name, bounded[query], free[query])
    return 0


if __name__ == "__main__":
    sys.exit(main())
