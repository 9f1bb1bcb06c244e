"""Fetches ten million rows from Slipher and from PostgreSQL, with the same client.

psql reads them in one piece, and through a cursor. psycopg reads them in binary. Both servers are
reached without TLS.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psycopg

from compare import positive, timed_ms
from engines import CORES, Slipher, forget_peak, megabytes_of
from postgres import postgres
from workload import add_programs, slipher_binary, target_dir

ROWS = """SELECT n::BIGINT AS id, n % 1000 AS store, (n % 100000 / 100.0)::DECIMAL(9, 2) AS amount,
    n::FLOAT8 / 7 AS ratio, DATE '2020-01-01' + n % 2000 AS sold_on,
    TIMESTAMP '2020-01-01' + n * INTERVAL '1 second' AS seen_at,
    ('customer ' || n % 50000)::VARCHAR(30) AS name
    FROM generate_series(1, {}) AS s (n)"""
QUERY = "SELECT * FROM sales"
TOTALS = "SELECT count(*), sum(id), sum(amount), max(sold_on), max(seen_at), max(name) FROM sales"


def with_psql(url: str, fetch_count: int) -> None:
    command = ["psql", url, "--no-psqlrc", "--no-align", "--output=/dev/null"]
    subprocess.run([*command, f"--set=FETCH_COUNT={fetch_count}", "--command", QUERY], check=True)


def in_binary(url: str) -> None:
    with psycopg.connect(url) as connection:
        connection.execute(QUERY, binary=True)


CLIENTS: dict[str, Callable[[str], None]] = {
    "psql": partial(with_psql, fetch_count=0),
    "psql, by cursor": partial(with_psql, fetch_count=10_000),
    "psycopg, binary": in_binary,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/fetch.py", description=__doc__)
    parser.add_argument("--rows", type=positive, default=10_000_000, help="(default: 10 million)")
    parser.add_argument("--runs", type=positive, default=3, help="of each (default: 3)")
    add_programs(parser, generator=False)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)

    with (
        tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch,
        Slipher(binary, Path(scratch), Path(scratch), nodes=2).started() as cluster,
        postgres() as peer,
    ):
        totals = set()
        for url in (cluster.url, peer):
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute(f"CREATE TABLE sales AS {ROWS.format(options.rows)}")
                totals.add(connection.execute(TOTALS).fetchone())
        if len(totals) != 1:
            raise SystemExit(f"the engines' rows differ: {totals}")

        leader = cluster.process_ids[0]
        print(f"{options.rows} rows, {CORES} cores, 2 nodes\n")
        print(f"{'':16}{'ours, s':>10}{'PostgreSQL':>12}{'ratio':>8}{'leader, MB':>12}{'peak':>6}")
        for name, client in CLIENTS.items():
            forget_peak(leader)
            before = megabytes_of(leader, "VmRSS")
            turns = [
                [timed_ms(partial(client, url))[0] / 1000 for url in (cluster.url, peer)]
                for _ in range(options.runs)
            ]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            print(f"{name:16}{ours:10.2f}{theirs:12.2f}{ours / theirs:7.2f}x", end="")
            print(f"{before:12.0f}{megabytes_of(leader, 'VmHWM'):6.0f}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
