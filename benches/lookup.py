"""Fetches single orders by their key, from Slipher and from PostgreSQL, over the wire.

Slipher's table is distributed and sorted by the key, and PostgreSQL's has an index on it. Each
query is parsed and planned, and the two engines' rows must agree. A shared machine's speed drifts,
so they take turns, at a few hundred keys each.
"""

import argparse
import random
import statistics
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import psycopg

from compare import fetch, positive, timed_ms
from engines import CORES, Connection, Slipher
from postgres import postgres
from workload import Query, Table, add_programs, generate, slipher_binary, target_dir

KEYS_A_TURN = 250


def load_postgres(connection: Connection, orders: Table) -> None:
    connection.execute(f"CREATE TABLE orders ({orders.columns}, PRIMARY KEY (o_orderkey))")
    with connection.cursor().copy("COPY orders FROM STDIN (DELIMITER '|')") as copy:
        copy.write(orders.file.read_bytes())
    connection.execute("VACUUM ANALYZE orders")


def look_up(connection: Connection, keys: list[object]) -> Sequence[tuple[float, object]]:
    """The time and the rows of each, in a second pass."""
    queries = [Query("", "", f"SELECT * FROM orders WHERE o_orderkey = {key}") for key in keys]
    return [timed_ms(partial(fetch, connection, query)) for query in queries * 2][len(keys) :]


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/lookup.py", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="scale factor (default: 1)")
    parser.add_argument("--nodes", type=positive, default=2, help="compute processes (default: 2)")
    parser.add_argument("--keys", type=positive, default=2000, help="to fetch (default: 2000)")
    add_programs(parser)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)
    workload = generate("tpch", options.scale, options.generator)
    [orders] = (table for table in workload.tables() if table.name == "orders")

    with (
        postgres() as url,
        psycopg.connect(url, autocommit=True, prepare_threshold=None) as peer,
        tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch,
        Slipher(binary, Path(scratch), workload.dir, options.nodes).running() as connection,
    ):
        load_postgres(peer, orders)
        design = "DISTKEY (o_orderkey) SORTKEY (o_orderkey)"
        connection.execute(f"CREATE TABLE orders ({orders.columns}) {design}")
        connection.execute(f"COPY orders FROM '{orders.file}'")
        known = [key for (key,) in peer.execute("SELECT o_orderkey FROM orders ORDER BY 1")]
        keys = random.Random(0).choices(known, k=options.keys)
        found: list[tuple[float, object]] = []
        expected: list[tuple[float, object]] = []
        for first in range(0, len(keys), KEYS_A_TURN):
            expected += look_up(peer, keys[first : first + KEYS_A_TURN])
            found += look_up(connection, keys[first : first + KEYS_A_TURN])
    if [rows for _, rows in found] != [rows for _, rows in expected]:
        raise SystemExit("the engines' rows differ")
    ours, theirs = (statistics.median(ms for ms, _ in runs) for runs in (found, expected))
    print(f"{len(known)} orders, {CORES} cores, {options.nodes} nodes")
    print(f"median: Slipher {ours:.3f} ms, PostgreSQL {theirs:.3f} ms, {ours / theirs:.1f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
