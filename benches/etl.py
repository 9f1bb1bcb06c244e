"""Times the steps of a nightly load on Slipher and on DuckDB, and checks that they agree.

Both engines read the same generated files and commit to disk. A ratio is Slipher's figure over
DuckDB's, so lower is better.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from compare import PAIR_HEADING, Pair, positive, summarise, timed_ms
from engines import CORES, Connection, Slipher, forget_peak, megabytes_of, open_duckdb
from workload import add_programs, slipher_binary, target_dir

FACTS, KNOWN_KEYS, NEW_KEYS = 19_500_000, 40_000_000, 1_000_000
ITEMS, STORES, DAYS = 10_000, 2_500, 3_000

SALE = "invoice BIGINT, sold_on DATE, {} INT, {} INT, quantity INT, amount DECIMAL(12,2)"
FACT = SALE.format("item_id", "store_id")
STAGED = SALE.format("item_number", "store_number")
DIMENSION = "id INT, number INT, name VARCHAR(40), current BOOLEAN"

LOAD_FACTS = """INSERT INTO sales
    SELECT s.invoice, s.sold_on, i.id, t.id, s.quantity, s.amount FROM staged s
    JOIN items i ON i.number = s.item_number AND i.current = true
    JOIN stores t ON t.number = s.store_number AND t.current = true"""
MERGE = """MERGE INTO sales USING changes c ON sales.invoice = c.invoice
    WHEN MATCHED THEN UPDATE SET quantity = c.quantity, amount = c.amount
    WHEN NOT MATCHED THEN
    INSERT VALUES (c.invoice, c.sold_on, c.item_id, c.store_id, c.quantity, c.amount)"""
GET_OR_CREATE = "INSERT INTO customers (code) SELECT code FROM arrivals ON CONFLICT DO NOTHING"


@dataclass
class Engines:
    slipher: Connection
    duckdb: DuckDBPyConnection
    files: Path

    def run(self, sql: str, in_duckdb: str | None = None) -> Pair:
        ours, _ = timed_ms(lambda: self.slipher.execute(sql))
        theirs, _ = timed_ms(lambda: self.duckdb.execute(in_duckdb or sql))
        return Pair(ours, theirs)

    def create(self, table: str, columns: str, layout: str = "", kind: str = "TABLE") -> None:
        create = f"CREATE {kind} {table} ({columns})"
        self.run(f"{create} {layout}", create)

    def copy(self, table: str, rows: str) -> Pair:
        """`rows` is a query for DuckDB, whose result becomes a file for both to read."""
        file = self.files / "rows.csv"
        self.duckdb.execute(f"COPY ({rows}) TO '{file}' (HEADER false)")
        copy = f"COPY {table} FROM '{file}'"
        return self.run(f"{copy} CSV", f"{copy} (HEADER false, AUTO_DETECT false)")

    def check(self, sql: str) -> None:
        ours, theirs = self.slipher.execute(sql).fetchall(), self.duckdb.execute(sql).fetchall()
        if ours != theirs:
            raise SystemExit(f"{sql}\nSlipher: {ours}\nDuckDB:  {theirs}")


def sales_rows(invoices: str, facts: int, salt: int) -> str:
    """Invoices rise with their dates, and the rest is random."""
    return f"""SELECT n, DATE '2012-01-01' + (n * {DAYS} // {facts})::INT,
        hash(n, 1) % {ITEMS}, hash(n, 2) % {STORES}, 1 + hash(n, 3, {salt}) % 48,
        (hash(n, 4, {salt}) % 50000 / 100)::DECIMAL(12,2) FROM ({invoices}) AS numbers (n)"""


def report(name: str, figures: Pair) -> None:
    print(f"{name:26}{figures}", flush=True)


def median_of(runs: int, step: Callable[[int], Pair]) -> Pair:
    return summarise([step(run) for run in range(runs)], statistics.median)


def facts_and_merge(engines: Engines, facts: int, runs: int) -> None:
    for table, count in [("items", ITEMS), ("stores", STORES)]:
        engines.create(table, DIMENSION, "DISTSTYLE ALL")
        # Each has one closed version and one current.
        versions = f"SELECT n, n // 2, 'name ' || n, n % 2 = 1 FROM range({2 * count}) AS r (n)"
        engines.copy(table, versions)
    engines.create("staged", STAGED, "DISTSTYLE EVEN", "TEMP TABLE")
    report(
        "COPY to staging, ms", engines.copy("staged", sales_rows(f"FROM range({facts})", facts, 0))
    )

    def load(_: int) -> Pair:
        engines.run("DROP TABLE IF EXISTS sales")
        engines.create("sales", FACT, "DISTKEY (invoice) SORTKEY (sold_on)")
        return engines.run(LOAD_FACTS)

    def merge(run: int) -> Pair:
        # Half are corrections, spread over the whole table, and half are new.
        half, first = facts // 200, facts + run * facts // 200
        invoices = (
            f"FROM range({run}, {200 * half}, 200) UNION ALL FROM range({first}, {first + half})"
        )
        engines.run("DROP TABLE IF EXISTS changes")
        engines.create("changes", FACT, "DISTKEY (invoice)", "TEMP TABLE")
        engines.copy("changes", sales_rows(invoices, facts, 1 + run))
        return engines.run(MERGE)

    totals = "SELECT count(*), sum(invoice), sum(item_id), sum(store_id), sum(amount) FROM sales"
    for name, step in [("fact load, ms", load), ("MERGE of 1%, ms", merge)]:
        report(name, median_of(runs, step))
        engines.check(totals)


def codes(first: int, last: int, step: int = 1) -> str:
    return f"SELECT left(md5(n::VARCHAR), 20) FROM range({first}, {last}, {step}) AS r (n)"


def load_keys(engines: Engines, known: int, new: int) -> None:
    engines.duckdb.execute("CREATE SEQUENCE ids")
    engines.run(
        "CREATE TABLE customers (id BIGINT IDENTITY(1, 1), code VARCHAR(20) UNIQUE ENFORCED)",
        "CREATE TABLE customers (id BIGINT DEFAULT nextval('ids'), code VARCHAR(20) UNIQUE)",
    )
    engines.copy("customers (code)", codes(0, known))
    engines.create("arrivals", "code VARCHAR(20)")
    half = new // 2
    engines.copy(
        "arrivals", f"{codes(0, known, known // half)} UNION ALL {codes(known, known + half)}"
    )
    engines.duckdb.execute("CHECKPOINT")


def get_or_create(engines: Engines) -> None:
    """Both engines have just started. DuckDB's memory is what it adds to this process."""
    forget_peak("self")
    before = megabytes_of("self", "VmHWM")
    report("get-or-create, ms", engines.run(GET_OR_CREATE))
    children = Path("/proc/self").glob("task/*/children")
    ours = sum(megabytes_of(pid, "VmHWM") for file in children for pid in file.read_text().split())
    report("  its peak memory, MB", Pair(ours, megabytes_of("self", "VmHWM") - before))
    engines.check("SELECT count(*), count(DISTINCT id), min(code), max(code) FROM customers")


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/etl.py", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the row counts (default: 1)")
    parser.add_argument("--runs", type=positive, default=3, help="of a load or MERGE (default: 3)")
    parser.add_argument("--only", choices=["facts", "keys"], help="run one half")
    parser.add_argument("--nodes", type=positive, help="run this many compute processes")
    add_programs(parser, generator=False)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)
    facts, known, new = (round(rows * options.scale) for rows in (FACTS, KNOWN_KEYS, NEW_KEYS))

    steps: dict[str, list[Callable[[Engines], None]]] = {
        "facts": [lambda engines: facts_and_merge(engines, facts, options.runs)],
        "keys": [lambda engines: load_keys(engines, known, new), get_or_create],
    }
    print(f"{CORES} cores, DuckDB {duckdb.__version__}\n\n{'':26}{PAIR_HEADING}")
    # Not in the system's temporary directory, which may be memory, where a sync is free.
    with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch:
        files = Path(scratch, "files")
        files.mkdir()
        slipher = Slipher(binary, Path(scratch, "slipher"), files, options.nodes)
        for step in steps.get(options.only) or [*steps["facts"], *steps["keys"]]:
            with slipher.running() as ours, open_duckdb(Path(scratch, "etl.duckdb")) as theirs:
                step(Engines(ours, theirs, files))
    return 0


if __name__ == "__main__":
    sys.exit(main())
