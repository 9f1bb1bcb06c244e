"""Loads a web-crawl table three ways, and prints each column's bytes and scan time.

The ways are RAW, the classic encoding that suits each column, and no ENCODE at all. DuckDB generates
the rows, stores them in the same order, and gives the answers that the scans must match.
"""

import argparse
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from duckdb import DuckDBPyConnection

from compare import fetch, positive, timed_ms
from engines import Slipher, open_duckdb
from workload import Query, add_programs, slipher_binary, target_dir

WORDS = 2000
WAYS = ("raw", "named", "auto")


def chance(salt: int, seed: str = "i") -> str:
    """From 0 to 1, and the same in every run."""
    return f"(hash({seed}, {salt}) % 1000003 / 1000003)"


def word(salt: int) -> str:
    """By Zipf's law: half of all uses go to the first 45 words."""
    return f"words[floor(pow({WORDS}, {chance(salt)}))::INT]"


# Each column's type, its named encoding, and its value in row `i`.
COLUMNS = {
    "id": ("BIGINT", "delta", "i"),
    "fetched_at": (
        "TIMESTAMP",
        "delta32k",
        f"TIMESTAMP '2025-01-01' + to_milliseconds(i * 10 + floor(10 * {chance(1)})::INT)",
    ),
    "host": ("VARCHAR(40)", "runlength", "'www.' || words[1 + i // 5000 % 2000] || '.example'"),
    "depth": ("SMALLINT", "runlength", "i % 5000 // 1000"),
    "status": (
        "SMALLINT",
        "runlength",
        f"if({chance(2, 'i // 50')} < 0.9, 200, [301, 404, 500][1 + i // 50 % 3])",
    ),
    "page_type": (
        "VARCHAR(30)",
        "bytedict",
        f"'type-' || words[1 + floor(200 * {chance(3)})::INT]",
    ),
    "links": ("INT", "mostly8", f"floor({chance(4)} * if({chance(5)} < 0.99, 100, 1e4))"),
    "page_bytes": ("BIGINT", "mostly16", f"floor({chance(6)} * if({chance(7)} < 0.99, 3e4, 1e7))"),
    "path": ("VARCHAR(80)", "text255", " || ".join(f"'/' || {word(n)}" for n in range(10, 13))),
    "title": ("VARCHAR(120)", "text32k", " || ' ' || ".join(word(n) for n in range(20, 25))),
}


def generate(database: DuckDBPyConnection, rows: int, file: Path) -> None:
    syllables = [first + second for first in "bdfghklmnprstvw" for second in "aeiou"]
    words = [
        "".join(
            syllables[(n * 7 + n // 75 * (place + 1) + place * 31) % 75]
            for place in range(2 + n % 3)
        )
        for n in range(WORDS)
    ]
    values = ", ".join(f"({value})::{kind} AS {name}" for name, (kind, _, value) in COLUMNS.items())
    values = values.replace("words[", "getvariable('words')[")
    database.execute(f"SET VARIABLE words = {words}")
    database.execute(f"CREATE TABLE crawl AS SELECT {values} FROM range({rows}) t(i)")
    database.execute(f"COPY crawl TO '{file}' (HEADER false); CHECKPOINT")


def scan_of(table: str, column: str) -> str:
    return f"SELECT min({column}), max({column}) FROM {table}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/crawl.py", description=__doc__)
    parser.add_argument("--rows", type=positive, default=10_000_000, help="(default: 10 million)")
    add_programs(parser, generator=False)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)
    (target_dir() / "benches").mkdir(exist_ok=True)
    sizes, times = {}, {}
    with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch:
        file, peer = Path(scratch, "crawl.csv"), Path(scratch, "crawl.duckdb")
        with open_duckdb(peer) as database:
            generate(database, options.rows, file)
            expected = {name: database.sql(scan_of("crawl", name)).fetchall() for name in COLUMNS}
        peer_bytes = peer.stat().st_size
        with Slipher(binary, Path(scratch), Path(scratch), None).running() as connection:
            for way in WAYS:
                columns = ", ".join(
                    f"{name} {kind} ENCODE {named if way == 'named' else way}"
                    for name, (kind, named, _) in COLUMNS.items()
                )
                connection.execute(
                    f"CREATE TABLE {way}_crawl ({columns}) DISTSTYLE EVEN SORTKEY (id)"
                )
                connection.execute(f"COPY {way}_crawl FROM '{file}' CSV COMPUPDATE OFF")
                for name in COLUMNS:
                    scan = partial(fetch, connection, Query("", "", scan_of(f"{way}_crawl", name)))
                    (first, rows), *later = [timed_ms(scan) for _ in range(4)]
                    if rows != expected[name]:
                        raise SystemExit(f"{way} {name}: {rows} is not {expected[name]}")
                    times[way, name] = first, statistics.median(elapsed for elapsed, _ in later)
            stored = "SELECT table_name, column_name, stored_bytes FROM sys_column_storage"
            for table, column, size in connection.execute(stored):
                sizes[str(table).removesuffix("_crawl"), column] = int(str(size))

    print(f"{'':22}{'bytes a row':>21}{'first scan, ms':>21}{'hot scan, ms':>21}")
    print(f"{'':22}" + "".join(f"{way:>7}" for way in WAYS) * 3)
    for name, (_, named, _) in COLUMNS.items():
        figures = [f"{sizes[way, name] / options.rows:7.2f}" for way in WAYS]
        figures += [f"{times[way, name][run]:7.0f}" for run in (0, 1) for way in WAYS]
        print(f"{name:12}{named:10}" + "".join(figures))
    totals = [sum(sizes[way, name] for name in COLUMNS) for way in WAYS]
    print(f"{'all, MB':22}" + "".join(f"{total / 1e6:7.1f}" for total in totals))
    print(f"{'smaller than RAW':22}" + "".join(f"{totals[0] / total:6.1f}x" for total in totals))
    print(f"DuckDB's file is {peer_bytes / 1e6:.1f} MB: auto is {totals[2] / peer_bytes:.2f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
