"""Loads and runs benchmarks on Slipher and on DuckDB, checks the answers, and prints ratios.

A ratio is Slipher's figure over DuckDB's, so lower is better. DuckDB's load is a plain COPY and
CHECKPOINT; its size and queries are measured after its tables are rebuilt in Slipher's sort
order. Both engines restart before the queries. A hot time is the median of the later runs.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import duckdb
import psycopg
from duckdb import DuckDBPyConnection

from answers import Answer
from engines import CORES, Connection, Slipher, load_duckdb, load_slipher, open_duckdb, sort_duckdb
from reference import reference_answer
from workload import (
    DEFAULT_SUITES,
    SUITES,
    Query,
    Workload,
    add_programs,
    generate,
    slipher_binary,
    target_dir,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Pair:
    slipher: float
    duckdb: float

    def __str__(self) -> str:
        return f"{self.slipher:10.1f}{self.duckdb:10.1f}{self.slipher / self.duckdb:7.2f}x"


PAIR_HEADING = f"{'Slipher':>10}{'DuckDB':>10}{'ratio':>8}"


class WrongAnswer(Exception):
    pass


def timed_ms(action: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = action()
    return (time.perf_counter() - start) * 1000, result


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def compare_loads(workload: Workload, slipher: Slipher, sorted_file: Path) -> None:
    # Neither engine should be the one that brings the files into the page cache.
    for table in workload.tables():
        with table.file.open("rb") as file:
            while file.read(1 << 24):
                pass
    plain_file = sorted_file.with_name("plain.duckdb")
    with slipher.running() as connection:
        ours, _ = timed_ms(lambda: load_slipher(connection, workload))
    with open_duckdb(plain_file) as database:
        theirs, _ = timed_ms(lambda: load_duckdb(database, workload))
    sort_duckdb(plain_file, sorted_file, workload)

    print(f"{'':10}{PAIR_HEADING}")
    print(f"{'load, ms':10}{Pair(ours, theirs)}")
    print(f"{'size, MB':10}{Pair(megabytes(slipher.data), sorted_file.stat().st_size / 1e6)}")


def fetch(connection: Connection, query: Query) -> list[tuple[object, ...]]:
    return connection.execute(query.sql).fetchall()


def checked_ms(connection: Connection, query: Query, expected: Answer) -> float:
    elapsed, rows = timed_ms(partial(fetch, connection, query))
    if difference := expected.difference(rows):
        raise WrongAnswer(f"{query.name}: {difference}")
    return elapsed


def compare_query(
    query: Query, runs: int, connection: Connection, database: DuckDBPyConnection
) -> tuple[Pair, Pair]:
    """The first and the hot times. Every one of Slipher's results is checked."""
    ours = [timed_ms(lambda: fetch(connection, query)) for _ in range(1 + runs)]
    theirs = [timed_ms(lambda: database.execute(query.sql).fetchall()) for _ in range(1 + runs)]
    expected = reference_answer(database, query)
    for _, rows in ours:
        if difference := expected.difference(rows):
            raise WrongAnswer(difference)
    first, *later = [Pair(a, b) for (a, _), (b, _) in zip(ours, theirs, strict=True)]
    return first, summarise(later, statistics.median)


def summarise(pairs: list[Pair], mean: Callable[[list[float]], float]) -> Pair:
    return Pair(mean([pair.slipher for pair in pairs]), mean([pair.duckdb for pair in pairs]))


def compare_queries(queries: list[Query], runs: int, slipher: Slipher, sorted_file: Path) -> bool:
    """Whether every answer was right."""
    print(f"\n{'':10}{'first run, ms':>28}{'hot, ms':>28}\n{'':10}{PAIR_HEADING * 2}")
    hot_times = []
    with slipher.running() as connection, open_duckdb(sorted_file) as database:
        for query in queries:
            try:
                first, hot = compare_query(query, runs, connection, database)
            except (WrongAnswer, psycopg.Error) as error:
                print(f"{query.name:10}FAILED: {error}", flush=True)
            else:
                print(f"{query.name:10}{first}{hot}", flush=True)
                hot_times.append(hot)
    # A mean of only the queries that worked would flatter.
    if len(hot_times) < len(queries):
        return False
    print(f"{'hot geometric mean':38}{summarise(hot_times, statistics.geometric_mean)}")
    return True


def check_queries(queries: list[Query], workload: Workload, slipher: Slipher) -> bool:
    """Runs each query once, and tells whether every answer was right."""
    right = empty = 0
    with slipher.running() as connection, duckdb.connect(config={"threads": CORES}) as database:
        load_slipher(connection, workload)
        load_duckdb(database, workload)
        for query in queries:
            expected = reference_answer(database, query)
            try:
                elapsed, rows = timed_ms(partial(fetch, connection, query))
                if difference := expected.difference(rows):
                    raise WrongAnswer(difference)
            except (WrongAnswer, psycopg.Error) as error:
                print(f"{query.name:10}FAILED: {error}", flush=True)
            else:
                print(f"{query.name:10}{len(rows):6} rows{elapsed:10.1f} ms", flush=True)
                right += 1
                empty += expected.is_empty()
    print(f"\n{right} of {len(queries)} answers are right; {empty} of those are empty")
    return right == len(queries)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--suite", choices=SUITES, help="the one to run (default: ssb and tpch)")
    parser.add_argument("--scale", type=float, default=1.0, help="scale factor (default: 1)")
    parser.add_argument("--queries", nargs="+", metavar="NAME", help="run only these: q2.1, q09")
    parser.add_argument("--runs", type=positive, default=5, help="hot runs a query (default: 5)")
    parser.add_argument("--check", action="store_true", help="only check each answer, once")
    parser.add_argument(
        "--nodes", type=positive, help="run a leader and this many compute processes"
    )
    add_programs(parser)
    options = parser.parse_args()

    suites = [options.suite] if options.suite else DEFAULT_SUITES
    workloads = {suite: generate(suite, options.scale, options.generator) for suite in suites}
    known = {query.name for workload in workloads.values() for query in workload.queries()}
    wanted = set(options.queries or known)
    if unknown := wanted - known:
        parser.error(f"no such query: {', '.join(sorted(unknown))}")
    binary = slipher_binary(options.binary)

    all_right = True
    for suite, workload in workloads.items():
        queries = [query for query in workload.queries() if query.name in wanted]
        if not queries:
            continue
        print(
            f"\n{suite}, scale factor {options.scale:g}, {CORES} cores, DuckDB {duckdb.__version__}\n"
        )
        # Not in the system's temporary directory, which may be memory, where a sync is free.
        with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch:
            slipher = Slipher(binary, Path(scratch, "slipher"), workload.dir, options.nodes)
            if options.check:
                all_right &= check_queries(queries, workload, slipher)
            else:
                sorted_file = Path(scratch, "sorted.duckdb")
                compare_loads(workload, slipher, sorted_file)
                all_right &= compare_queries(queries, options.runs, slipher, sorted_file)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
