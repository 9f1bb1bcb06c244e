"""Measures what an interleaved sort key, upkeep and the advisor each do for a table."""

import argparse
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

from compare import fetch, timed_ms
from engines import Connection, Slipher
from workload import Query, Workload, add_programs, generate, slipher_binary, target_dir

INTERLEAVED_ROWS = 10_000_000
INSERTS = 10_000
PATIENCE_SECONDS = 300


def measured(connection: Connection, sql: str) -> tuple[int, int, int]:
    """The bytes that a query moves, and the zones that it reads and skips."""
    plan = "\n".join(str(line) for (line,) in connection.execute(f"EXPLAIN ANALYZE {sql}"))
    moved, read, skipped = (
        sum(map(int, re.findall(figure, plan)))
        for figure in (r"Moved: (\d+)", r"Zones: (\d+)", r"(\d+) skipped")
    )
    return moved, read, skipped


def interleaved(slipher: Slipher) -> None:
    # Each maps an even spread of numbers to its column's values, keeping their order.
    columns: dict[str, Callable[[str], str]] = {
        "even": lambda n: n,
        "skewed": lambda n: f"{n}::BIGINT * {n} * {n}",
        "text": lambda n: f"'key ' || lpad({n}::VARCHAR, 7, '0')",
    }
    values = [value(f"(hash(i, {salt}) % 1000000)") for salt, value in enumerate(columns.values())]
    file = slipher.import_dir / "points.csv"
    rows = f"SELECT {', '.join(values)} FROM range({INTERLEAVED_ROWS}) t(i)"
    duckdb.execute(f"COPY ({rows}) TO '{file}' (HEADER false)")
    with slipher.running() as connection:
        key = f"INTERLEAVED SORTKEY ({', '.join(columns)})"
        connection.execute(f"CREATE TABLE points (even INT, skewed BIGINT, text VARCHAR) {key}")
        connection.execute(f"COPY points FROM '{file}' CSV")
        print(f"{'share of zones':16}{'median':>8}{'most':>8}")
        for name, value in columns.items():
            shares = []
            for low in range(0, 995_000, 5_000):
                test = f"{name} BETWEEN {value(str(low))} AND {value(str(low + 9_999))}"
                _, read, skipped = measured(connection, f"SELECT count(*) FROM points WHERE {test}")
                shares.append(read / (read + skipped))
            print(f"{name:16}{statistics.median(shares):8.2f}{max(shares):8.2f}")


def wait_until(condition: Callable[[], bool]) -> float:
    """How many seconds it took."""
    start = time.monotonic()
    while not condition():
        if time.monotonic() > start + PATIENCE_SECONDS:
            raise SystemExit("the table has not settled")
        time.sleep(0.2)
    return time.monotonic() - start


def upkeep(slipher: Slipher) -> None:
    def files() -> list[Path]:
        return [*slipher.data.rglob("*.seg"), *slipher.data.rglob("*.del")]

    with slipher.running() as connection:

        def scan(table: str) -> tuple[float, object]:
            query = Query("", "", f"SELECT count(*), sum(id), max(label) FROM {table}")
            runs = [timed_ms(partial(fetch, connection, query)) for _ in range(200)]
            return statistics.median(elapsed for elapsed, _ in runs), runs[0][1]

        for table in ("trickled", "fresh"):
            connection.execute(f"CREATE TABLE {table} (id INT DISTKEY SORTKEY, label VARCHAR)")
        for row in range(INSERTS):
            connection.execute(f"INSERT INTO trickled VALUES ({row}, 'row {row}')")
        connection.execute("DELETE FROM trickled WHERE id % 2 = 1")
        tidy = (
            "SELECT 1 FROM svv_table_info WHERE tbl_rows = estimated_visible_rows AND unsorted = 0"
        )
        settling = wait_until(lambda: bool(connection.execute(tidy).fetchall()))
        retained = len(files())
        connection.execute("ALTER DATABASE dev RETENTION '1 second'")
        slices = len(connection.execute("SELECT * FROM stv_slices").fetchall())
        freeing = wait_until(lambda: len(files()) <= 2 * slices)
        kept = files()
        rows = f"SELECT n, 'row ' || n FROM generate_series(0, {INSERTS - 1}, 2) g(n)"
        connection.execute(f"INSERT INTO fresh {rows}")
        bulk = [file for file in files() if file not in kept]
        (ours, answer), (theirs, expected) = scan("trickled"), scan("fresh")
        if answer != expected:
            raise SystemExit(f"{answer} is not {expected}")
        print(f"{'':16}{'trickled':>10}{'fresh':>10}")
        print(f"{'files':16}{len(kept):10}{len(bulk):10}")
        sizes = [sum(file.stat().st_size for file in group) for group in (kept, bulk)]
        print(f"{'bytes':16}{sizes[0]:10}{sizes[1]:10}")
        print(f"{'scan, ms':16}{ours:10.2f}{theirs:10.2f}")
        print(
            f"settled in {settling:.0f} s; {retained} files were retained, and went in {freeing:.0f} s"
        )


def advisor(slipher: Slipher, workload: Workload) -> None:
    queries = workload.queries()
    with slipher.running() as connection:
        for table in workload.tables():
            connection.execute(f"CREATE TABLE {table.name} ({table.columns}) DISTSTYLE EVEN")
            connection.execute(f"COPY {table.name} FROM '{table.file}'")
        answers = [sorted(map(str, fetch(connection, query))) for query in queries]
        before = [measured(connection, query.sql) for query in queries]
        for (ddl,) in connection.execute(
            "SELECT ddl FROM svv_alter_table_recommendations"
        ).fetchall():
            print(ddl)
            connection.execute(str(ddl))
        if answers != [sorted(map(str, fetch(connection, query))) for query in queries]:
            raise SystemExit("an answer has changed")
        after = [measured(connection, query.sql) for query in queries]
    print(f"{'':16}{'before':>10}{'after':>10}{'ratio':>8}{'geometric mean':>16}")
    for figure, name in enumerate(("bytes moved", "zones read")):
        old, new = ([query[figure] for query in run] for run in (before, after))
        mean = statistics.geometric_mean(
            max(1, b) / max(1, a) for a, b in zip(old, new, strict=True)
        )
        print(f"{name:16}{sum(old):10}{sum(new):10}{sum(new) / sum(old):7.2f}x{mean:15.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/design.py", description=__doc__)
    add_programs(parser)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)
    workload = generate("ssb", 1, options.generator)
    with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as folder:
        scratch = Path(folder)
        interleaved(Slipher(binary, scratch / "interleaved", scratch, None))
        print()
        upkeep(Slipher(binary, scratch / "upkeep", scratch, None))
        print()
        advisor(Slipher(binary, scratch / "advisor", workload.dir, 2), workload)
    return 0


if __name__ == "__main__":
    sys.exit(main())
