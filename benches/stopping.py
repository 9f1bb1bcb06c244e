"""Times out heavy statements at several moments, and measures how long their work goes on.

A statement first runs to its end, which gives its length and the peak memory, and has its answer
checked. Work has stopped once the client has its error and no process is using a core.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psycopg

from compare import positive
from engines import CORES, Cluster, Connection, Slipher, cpu_ms, forget_peak, megabytes_of
from workload import add_programs, slipher_binary, target_dir

SAMPLE_MS, IDLE_SAMPLES = 50, 4


@dataclass(frozen=True)
class Statement:
    name: str
    sql: str
    # Its one value, or how many rows it writes.
    answer: int


def on_nodes(rows: int) -> Iterator[Statement]:
    """`t` has a row for each `n` from 1 to `rows`, with an `id` and a `note` of its own."""
    for name, sql in {
        "join": "SELECT count(*) FROM t a JOIN t b ON a.id = b.id AND a.n <= b.n",
        "group": "SELECT sum(c) FROM (SELECT count(*) c FROM t GROUP BY id)",
        "group by text": "SELECT sum(c) FROM (SELECT count(*) c FROM t GROUP BY note, n)",
        "distinct": "SELECT count(DISTINCT id + 1) FROM t",
        "window": "SELECT max(r) FROM (SELECT rank() OVER (ORDER BY -id) r FROM t)",
        "median": "SELECT (2 * median(n) - 1)::bigint FROM t",
        "window median": "SELECT (2 * max(m) - 1)::bigint FROM (SELECT median(n) OVER () m FROM t)",
        "sorted write": "CREATE TEMP TABLE u SORTKEY (note) AS SELECT * FROM t",
        "update": "UPDATE t SET n = -n",
    }.items():
        yield Statement(name, sql, rows)


def on_leader() -> Iterator[Statement]:
    values = ", ".join(f"({n}, {n * 7}, 'note {n}')" for n in range(450_000))
    yield Statement("15 MB INSERT", f"INSERT INTO t VALUES {values}", 450_000)
    listed = ", ".join(str(n) for n in range(1, 100_001))
    yield Statement("long IN list", f"SELECT count(*) FROM one WHERE n IN ({listed})", 1)
    joins = "".join(f" JOIN one t{n} ON t{n}.n = one.n" for n in range(250))
    yield Statement("250 joins", f"SELECT count(*) FROM one{joins}", 1)
    columns = ", ".join(f"n + {n} AS c{n}" for n in range(300))
    union = " UNION ALL ".join(["SELECT * FROM w"] * 300)
    wide = f"WITH w AS (SELECT {columns} FROM one) SELECT count(c7) FROM ({union})"
    yield Statement("wide UNION", wide, 300)


def wait_until_idle(cluster: Cluster) -> float:
    """Returns when the processes were last seen at work."""
    last_busy, quiet = time.perf_counter(), 0
    while quiet < IDLE_SAMPLES:
        before = sum(map(cpu_ms, cluster.process_ids))
        time.sleep(SAMPLE_MS / 1000)
        quiet += 1
        if sum(map(cpu_ms, cluster.process_ids)) - before > SAMPLE_MS / 2:
            last_busy, quiet = time.perf_counter(), 0
    return last_busy


def run(connection: Connection, statement: Statement, timeout: float) -> bool:
    """Whether it ended by itself. What it writes is rolled back."""
    try:
        with connection.transaction(force_rollback=True):
            connection.execute(f"SET LOCAL statement_timeout TO {round(timeout * 1000)}")
            result = connection.execute(statement.sql)
            [(found,)] = result.fetchall() if result.description else [(result.rowcount,)]
    except psycopg.errors.QueryCanceled:
        return False
    if found != statement.answer:
        raise SystemExit(f"{statement.name} gave {found}, not {statement.answer}")
    return True


def measure(cluster: Cluster, connection: Connection, statement: Statement, moments: int) -> str:
    wait_until_idle(cluster)
    for process in cluster.process_ids:
        forget_peak(process)
    start = time.perf_counter()
    try:
        run(connection, statement, 0)
        outcome = ""
    except psycopg.errors.OutOfMemory:
        outcome = "   refused with 53200"
    length = time.perf_counter() - start
    peak = max(megabytes_of(process, "VmHWM") for process in cluster.process_ids)
    delays: list[float] = []
    while not outcome and len(delays) < moments:
        wait_until_idle(cluster)
        timeout, start = length * (moments - len(delays)) / (moments + 1), time.perf_counter()
        if run(connection, statement, timeout) and (took := time.perf_counter() - start) < timeout:
            # It has become quicker, as with warm caches.
            length = took
        else:
            delays.append(wait_until_idle(cluster) - start - timeout)
    slowest = f"{max(delays):.2f}" if delays else "-"
    return f"{length:10.1f}{peak:10.0f}{slowest:>14}{outcome}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/stopping.py", description=__doc__)
    parser.add_argument("--rows", type=positive, default=60_000_000, help="(default: 60 million)")
    parser.add_argument("--memory", default="16GB", help="the node's budget (default: 16GB)")
    parser.add_argument("--moments", type=positive, default=5, help="timeouts of each (default: 5)")
    parser.add_argument("--only", default="", help="the statements whose names hold this")
    add_programs(parser)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)

    print(f"{options.rows:,} rows, {CORES} cores, `slipher start --memory {options.memory}`")
    print(f"{'':16}{'whole, s':>10}{'peak MB':>10}{'slowest, s':>14}")
    with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch:
        slipher = Slipher(binary, Path(scratch), Path(scratch), None, options.memory)
        with slipher.started() as cluster, cluster.connect() as connection:
            connection.execute("CREATE TABLE one AS SELECT 1 AS n")
            connection.execute(
                "CREATE TABLE t DISTKEY (id) AS SELECT n, n * 1000003::bigint AS id,"
                f" md5(n::varchar) AS note FROM generate_series(1, {options.rows}) AS s (n)"
            )
            for statement in [*on_leader(), *on_nodes(options.rows)]:
                if options.only in statement.name:
                    figures = measure(cluster, connection, statement, options.moments)
                    print(f"{statement.name:16}{figures}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
