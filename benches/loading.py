"""Loads one large table from CSV, JSON and Parquet, and unloads it, beside DuckDB.

DuckDB generates the rows. Slipher runs as two compute processes within a small memory budget, and
DuckDB with all the memory that it likes. Each load is durable, and its rows must agree.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from duckdb import DuckDBPyConnection

from compare import positive, timed_ms
from engines import Cluster, Slipher, forget_peak, megabytes_of, open_duckdb
from workload import add_programs, slipher_binary, target_dir


def below(limit: int, salt: int) -> str:
    return f"(hash(i, {salt}) % {limit})::BIGINT"


# Each column's type, and its value in row `i`. A row of CSV has about 105 bytes.
COLUMNS = {
    "id": ("BIGINT", "i"),
    "sold_at": ("TIMESTAMP", f"TIMESTAMP '2020-01-01' + to_seconds({below(150_000_000, 1)})"),
    "due": ("DATE", f"DATE '2020-01-01' + {below(2000, 2)}::INT"),
    "customer": ("INT", below(2_000_000, 3)),
    "quantity": ("SMALLINT", f"nullif({below(50, 4)}, 0)"),
    "amount": ("DECIMAL(9,2)", f"{below(1_000_000, 5)} * 0.01"),
    "is_paid": ("BOOLEAN", f"{below(10, 6)} > 0"),
    "city": ("VARCHAR(20)", f"'City ' || {below(5000, 7)}"),
    "note": ("VARCHAR(60)", f"if({below(10, 8)} = 0, 'see, \"', 'ref ') || md5(i::VARCHAR)[:27]"),
}
DEFINITION = ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in COLUMNS.items())
CHECK = (
    "SELECT count(*), sum(id), min(sold_at), max(due), sum(customer), count(quantity), sum(amount),"
    " sum(CASE WHEN is_paid THEN 1 END), max(city), sum(length(note)) FROM sales"
)
# Slipher's options and DuckDB's, to load and to unload.
FORMATS = {
    "csv": ("CSV", "CSV", "FORMAT csv, HEADER false"),
    "json": ("JSON 'auto'", "JSON", "FORMAT json"),
    "parquet": ("PARQUET", "PARQUET", "FORMAT parquet"),
}


def load_peer(peer: DuckDBPyConnection, file: Path, options: str) -> None:
    peer.execute(f"COPY sales FROM '{file}' ({options})")
    peer.execute("CHECKPOINT")


def report(work: str, size: int, ours_ms: float, theirs_ms: float, cluster: Cluster) -> None:
    peak = max(megabytes_of(node, "VmHWM") for node in cluster.process_ids[1:])
    times = f"{ours_ms / 1e3:10.1f}{theirs_ms / 1e3:10.1f}{ours_ms / theirs_ms:7.2f}x"
    print(f"{work:16}{size / 1e6:10.0f}{times}{peak:10.0f}", flush=True)
    for node in cluster.process_ids[1:]:
        forget_peak(node)


def measure(name: str, slipher: Slipher, rows: int) -> None:
    folder, (to_load, to_unload, peer_options) = slipher.import_dir, FORMATS[name]
    file, values = folder / f"sales.{name}", (f"({v})::{t} AS {n}" for n, (t, v) in COLUMNS.items())
    with open_duckdb(folder / "peer.duckdb") as peer, slipher.started() as cluster:
        source = f"SELECT {', '.join(values)} FROM range({rows}) t(i)"
        peer.execute(f"COPY ({source}) TO '{file}' ({peer_options})")
        with cluster.connect() as connection:
            peer.execute(f"CREATE TABLE sales ({DEFINITION})")
            connection.execute(f"CREATE TABLE sales ({DEFINITION})")
            theirs, _ = timed_ms(partial(load_peer, peer, file, peer_options))
            ours, _ = timed_ms(partial(connection.execute, f"COPY sales FROM '{file}' {to_load}"))
            report(f"COPY {name}", file.stat().st_size, ours, theirs, cluster)
            expected = peer.execute(CHECK).fetchall()
            if connection.execute(CHECK).fetchall() != expected:
                raise SystemExit("the loaded rows differ")

            file.unlink()
            theirs, _ = timed_ms(partial(peer.execute, f"COPY sales TO '{file}' ({peer_options})"))
            file.unlink()
            unload = f"UNLOAD ('SELECT * FROM sales') TO '{folder}/out/' {to_unload}"
            ours, _ = timed_ms(partial(connection.execute, unload))
            size = sum(part.stat().st_size for part in (folder / "out").iterdir())
            report(f"UNLOAD {name}", size, ours, theirs, cluster)
        peer.execute("TRUNCATE sales")
        load_peer(peer, folder / "out" / "*", peer_options)
        if peer.execute(CHECK).fetchall() != expected:
            raise SystemExit("the unloaded rows differ")


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/python benches/loading.py", description=__doc__)
    parser.add_argument("--rows", type=positive, default=19_500_000, help="(default: 19500000)")
    parser.add_argument("--memory", default="512MB", help="for each process (default: 512MB)")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    add_programs(parser, generator=False)
    options = parser.parse_args()
    binary = slipher_binary(options.binary)
    print(f"{'':16}{'file, MB':>10}{'ours, s':>10}{'DuckDB, s':>10}{'ratio':>8}{'peak, MB':>10}")
    for name in options.formats:
        with tempfile.TemporaryDirectory(dir=target_dir() / "benches") as scratch:
            files = Path(scratch, "files")
            files.mkdir()
            measure(name, Slipher(binary, Path(scratch), files, 2, options.memory), options.rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
