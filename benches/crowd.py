"""Runs queries, loads and updates from many connections, and a dashboard beside a long join.

Each connection takes turns through the TPC-H queries, with a load or an update after each. Answers
are checked against DuckDB's, and the written tables against what the clients were told.
"""

import argparse
import itertools
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psycopg

from answers import Answer
from compare import checked_ms, positive
from engines import CORES, Cluster, Connection, Slipher, load_slipher, megabytes_of
from reference import reference_answers
from workload import Query, add_programs, generate, slipher_binary, target_dir

ACCOUNTS, LOADED_ROWS = 200, 2000
DASHBOARD = Query(
    "dashboard",
    "dashboard",
    """SELECT l_shipmode, count(*), sum(l_extendedprice) FROM lineitem
    WHERE l_shipdate BETWEEN DATE '1995-03-01' AND DATE '1995-03-31'
    GROUP BY l_shipmode ORDER BY l_shipmode""",
)
LONG_JOIN = """SELECT count(*) FROM lineitem a JOIN lineitem b
    ON a.l_shipdate = b.l_shipdate AND a.l_quantity + b.l_tax < b.l_quantity"""


def load(connection: Connection, tally: Counter[str]) -> None:
    with connection.transaction():
        connection.execute("CREATE TEMP TABLE staged (n INT, note VARCHAR(20))")
        with connection.cursor().copy("COPY staged FROM STDIN") as copy:
            copy.write("".join(f"{n}|row {n}\n" for n in range(LOADED_ROWS)))
        connection.execute("INSERT INTO loads SELECT count(*) FROM staged")
        connection.execute("DROP TABLE staged")
    tally["loaded"] += LOADED_ROWS


def update(connection: Connection, tally: Counter[str], account: int) -> None:
    """Reads before it writes, so that it can lose to another."""
    try:
        with connection.transaction():
            connection.execute(f"SELECT balance FROM accounts WHERE id = {account}")
            connection.execute(f"UPDATE accounts SET balance = balance + 1 WHERE id = {account}")
        tally["deposited"] += 1
    except psycopg.errors.SerializationFailure:
        tally["conflicts"] += 1


def client(cluster: Cluster, answers: dict[Query, Answer], seed: int, end: float) -> Counter[str]:
    tally: Counter[str] = Counter()
    chance = random.Random(seed)
    queries = chance.sample(list(answers), len(answers))
    with cluster.connect() as connection:
        for turn, query in enumerate(itertools.cycle(queries)):
            checked_ms(connection, query, answers[query])
            if turn % 2:
                load(connection, tally)
            else:
                update(connection, tally, chance.randrange(ACCOUNTS))
            if time.monotonic() > end:
                break
            tally["turns"] += 1
    return tally


@dataclass(frozen=True)
class Held:
    """By all of a cluster's processes."""

    leader_megabytes: float
    node_megabytes: float
    handles: float
    spill_files: float

    @staticmethod
    def by(cluster: Cluster, data: Path) -> "Held":
        handles = (Path(f"/proc/{pid}/fd").iterdir() for pid in cluster.process_ids)
        leader, *nodes = (megabytes_of(pid, "VmRSS") for pid in cluster.process_ids)
        return Held(
            leader,
            sum(nodes),
            sum(len(list(files)) for files in handles),
            len([*data.glob("*/*/spill/*")]),
        )

    def __str__(self) -> str:
        return "".join(f"{figure:12.0f}" for figure in vars(self).values())


def crowd(
    cluster: Cluster, data: Path, answers: dict[Query, Answer], connections: int, seconds: float
) -> tuple[Counter[str], list[Held]]:
    end, samples = time.monotonic() + seconds, []
    with ThreadPoolExecutor(connections) as pool:
        clients = [pool.submit(client, cluster, answers, n, end) for n in range(connections)]
        while time.monotonic() < end:
            samples.append(Held.by(cluster, data))
            time.sleep(min(1, seconds / 20))
        return sum((each.result() for each in clients), Counter()), samples


def report_growth(samples: list[Held], before: Held, after: Held) -> None:
    headings = "".join(f"{it:>12}" for it in ["leader MB", "nodes' MB", "handles", "spill files"])
    print(f"\n{'':20}{headings}\n{'before':20}{before}")
    for fifth in range(5):
        part = samples[fifth * len(samples) // 5 : (fifth + 1) * len(samples) // 5]
        medians = map(statistics.median, zip(*(vars(held).values() for held in part), strict=True))
        print(f"{f'median of fifth {fifth + 1}':20}{Held(*medians)}")
    print(f"{'after':20}{after}")


def mixed_work(
    cluster: Cluster, data: Path, answers: dict[Query, Answer], counts: list[int], seconds: float
) -> None:
    most = max(counts)
    with cluster.connect() as connection:
        connection.execute("CREATE TABLE loads (n BIGINT)")
        connection.execute(
            "CREATE TABLE accounts DISTKEY (id) AS"
            f" SELECT n AS id, 0 AS balance FROM generate_series(0, {ACCOUNTS - 1}) AS s (n)"
        )
        for query, expected in answers.items():
            checked_ms(connection, query, expected)

        # A shared machine's speed drifts, so the others run half before the crowd and half after.
        fewer = [(count, seconds / 20) for count in counts if count < most]
        tallies: defaultdict[int, Counter[str]] = defaultdict(Counter)
        lengths: defaultdict[int, float] = defaultdict(float)
        for connections, length in [*fewer, (most, seconds), *reversed(fewer)]:
            before = Held.by(cluster, data)
            tally, samples = crowd(cluster, data, answers, connections, length)
            tallies[connections] += tally
            lengths[connections] += length
            if connections == most:
                report_growth(samples, before, Held.by(cluster, data))

        print(f"\n{'connections':>12}{'turns a s':>12}{'conflicts':>12}")
        rates = {count: tally["turns"] / lengths[count] for count, tally in tallies.items()}
        for count, tally in tallies.items():
            print(f"{count:12}{rates[count]:12.2f}{tally['conflicts']:12}")
        print(f"{'of the best':>12}{rates[most] / (max(rates.values()) or 1):12.2f}")
        totals: Counter[str] = sum(tallies.values(), Counter())

        for name, sql in [
            ("loaded", "sum(n) FROM loads"),
            ("deposited", "sum(balance) FROM accounts"),
        ]:
            [(found,)] = connection.execute(f"SELECT {sql}")
            if (found or 0) != totals[name]:
                raise SystemExit(f"{totals[name]} were {name}, and the table has {found}")


def dashboard(cluster: Cluster, expected: Answer, runs: int) -> None:
    def percentile_95() -> float:
        times = []
        for _ in range(runs):
            times.append(checked_ms(viewer, DASHBOARD, expected))
            time.sleep(0.02)
        return statistics.quantiles(times, n=20)[-1]

    with cluster.connect() as viewer, cluster.connect() as analyst, ThreadPoolExecutor() as pool:
        idle = percentile_95()
        join = pool.submit(analyst.execute, LONG_JOIN)
        time.sleep(1)
        busy = percentile_95()
        if join.done():
            raise SystemExit(f"the long join ended too soon: {join.exception()}")
        start = time.perf_counter()
        viewer.execute(f"CANCEL {analyst.info.backend_pid}")
        if not isinstance(join.exception(), psycopg.errors.QueryCanceled):
            raise SystemExit(f"the long join was not cancelled: {join.exception()}")
        cancel = (time.perf_counter() - start) * 1000
    print(f"\ndashboard's 95th percentile: {idle:.1f} ms idle, {busy:.1f} ms beside a join", end="")
    print(f", {busy / idle:.2f}x\ncancelling the join: {cancel:.1f} ms")


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/crowd.py", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="scale factor (default: 1)")
    parser.add_argument("--memory", default="512MB", help="each node's budget (default: 512MB)")
    parser.add_argument(
        "--connections",
        type=positive,
        nargs="+",
        default=[1, 2, 4, 16, 64],
        help="the numbers to compare (default: 1 2 4 16 64)",
    )
    parser.add_argument("--seconds", type=positive, default=600, help="for the most (default: 600)")
    parser.add_argument("--retention", type=positive, help="seconds for AS OF (default: an hour)")
    parser.add_argument("--only", choices=["mixed", "dashboard"], help="run one half")
    add_programs(parser)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)
    workload = generate("tpch", options.scale, options.generator)

    print(f"TPC-H at scale factor {options.scale:g}, {CORES} cores, 2 nodes of {options.memory}")
    with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch:
        queries = [*workload.queries(), DASHBOARD]
        answers = reference_answers(workload, queries, Path(scratch, "tpch.duckdb"))
        slipher = Slipher(binary, Path(scratch, "slipher"), workload.dir, 2, options.memory)
        with slipher.started() as cluster:
            with cluster.connect() as connection:
                load_slipher(connection, workload)
                if seconds := options.retention:
                    connection.execute(f"ALTER DATABASE dev RETENTION '{seconds} seconds'")
            if options.only != "mixed":
                dashboard(cluster, answers[DASHBOARD], 200)
            if options.only != "dashboard":
                mixed_work(cluster, slipher.data, answers, options.connections, options.seconds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
