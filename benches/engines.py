"""Starts and loads the two engines, on the same files and the same cores."""

import os
import re
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import psycopg
from duckdb import DuckDBPyConnection

from workload import Workload

# Slipher inherits this process's affinity, so `taskset` narrows both engines.
CORES = len(os.sched_getaffinity(0))
ANY_PORT = "127.0.0.1:0"

Connection = psycopg.Connection[tuple[object, ...]]


def open_duckdb(file: Path) -> DuckDBPyConnection:
    return duckdb.connect(file, config={"threads": CORES})


def load_duckdb(database: DuckDBPyConnection, workload: Workload) -> None:
    for table in workload.tables():
        database.execute(f"CREATE TABLE {table.name} ({table.columns})")
        database.execute(
            f"COPY {table.name} FROM '{table.file}'"
            " (FORMAT csv, DELIMITER '|', QUOTE '', HEADER false, AUTO_DETECT false)"
        )
    database.execute("CHECKPOINT")


def sort_duckdb(source: Path, target: Path, workload: Workload) -> None:
    """Copies a database into a new file, with each table in the order of Slipher's sort key."""
    with open_duckdb(target) as database:
        database.execute(f"ATTACH '{source}' AS source (READ_ONLY)")
        for table in workload.tables():
            database.execute(f"CREATE TABLE {table.name} ({table.columns})")
            database.execute(
                f"INSERT INTO {table.name} FROM source.{table.name} ORDER BY {table.sort_key}"
            )
        database.execute("CHECKPOINT")


def load_slipher(connection: Connection, workload: Workload) -> None:
    connection.execute(workload.schema())
    for table in workload.tables():
        connection.execute(f"COPY {table.name} FROM '{table.file}' NULL AS ''")


def megabytes_of(process: int | str, figure: str) -> float:
    """`figure` is VmRSS for the resident memory, or VmHWM for its peak."""
    status = Path("/proc", str(process), "status").read_text()
    return int(re.findall(rf"{figure}:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def cpu_ms(process: int) -> float:
    """Of all its threads, ended ones too. The clock's id is as `clock_getcpuclockid` makes it."""
    return time.clock_gettime(~process << 3 | 2) * 1000


def forget_peak(process: int | str) -> None:
    Path("/proc", str(process), "clear_refs").write_text("5")


@dataclass(frozen=True)
class Cluster:
    url: str
    console: str
    # The leader's comes first.
    process_ids: list[int]
    # Starts the process at this place again, with more flags, once it has been killed.
    respawn: Callable[[int, list[str]], subprocess.Popen[str]]

    def connect(self) -> Connection:
        # Neither engine gets prepared statements, so each run is parsed and planned.
        connection = psycopg.connect(self.url, autocommit=True, prepare_threshold=None)
        connection.execute("SET enable_result_cache_for_session TO off")
        return connection


@dataclass(frozen=True)
class Slipher:
    binary: Path
    data: Path
    import_dir: Path
    # None for `slipher start`; otherwise how many compute processes share the cores.
    nodes: int | None
    memory: str | None = None
    # If given, each compute process has one slice, and is kept to its core among these.
    cores: tuple[int, ...] = ()
    copies: int | None = None
    # On each compute process, if not its share of the cores.
    slices: int | None = None

    @contextmanager
    def running(self) -> Iterator[Connection]:
        with self.started() as cluster, cluster.connect() as connection:
            yield connection

    @contextmanager
    def started(self) -> Iterator[Cluster]:
        """Starts the cluster, on whatever data an earlier run left."""
        processes: list[subprocess.Popen[str]] = []
        commands: list[list[str]] = []
        environment = {
            "SLIPHER_LOG": "warn",
            "SLIPHER_CLUSTER_SECRET": secrets.token_hex(),
            **os.environ,
            **({"SLIPHER_MEMORY": self.memory} if self.memory else {}),
            **({"SLIPHER_COPIES": str(self.copies)} if self.copies else {}),
        }
        with ExitStack() as stack:

            def run(command: list[str]) -> subprocess.Popen[str]:
                process = subprocess.Popen(
                    command, env=environment, stdout=subprocess.PIPE, text=True
                )
                stack.enter_context(process)
                stack.callback(process.terminate)
                return process

            def respawn(place: int, flags: list[str]) -> subprocess.Popen[str]:
                processes[place].wait()
                processes[place] = run(commands[place] + flags)
                process_ids[place] = processes[place].pid
                return processes[place]

            def spawn(name: str, *arguments: str, core: int | None = None) -> subprocess.Popen[str]:
                command = [] if core is None else ["taskset", "--cpu-list", str(core)]
                command += [str(self.binary), *arguments]
                command += [f"--data={self.data / name}", f"--listen={ANY_PORT}"]
                commands.append(command)
                processes.append(run(command))
                return processes[-1]

            files = f"--import-dir={self.import_dir}"
            if self.nodes is None:
                leader = spawn("start", "start", files)
            else:
                leader = spawn(
                    "leader",
                    "leader",
                    files,
                    f"--nodes={self.nodes}",
                    f"--cluster-listen={ANY_PORT}",
                )
                address = announcement(leader, "cluster port: ")
                commands[0][commands[0].index(f"--cluster-listen={ANY_PORT}")] = (
                    f"--cluster-listen={address}"
                )
                slices = self.slices or (1 if self.cores else max(1, CORES // self.nodes))
                for node in range(self.nodes):
                    core = self.cores[node] if self.cores else None
                    arguments = f"--leader={address}", f"--slices={slices}"
                    spawn(f"compute-{node}", "compute", *arguments, core=core)
            process_ids = [process.pid for process in processes]
            console = announcement(leader, "console: ")
            yield Cluster(url_of(leader), console, process_ids, respawn)


def url_of(leader: subprocess.Popen[str]) -> str:
    # The peers are reached without TLS too.
    return announcement(leader, "ready: ") + "?sslmode=disable"


def wait_until_whole(connection: Connection, nodes: int) -> None:
    """Until so many nodes serve slices and keep the catalog, and no copy is missing."""
    serving = """SELECT COUNT(*) FROM stv_nodes
        WHERE state = 'up' AND serves_slices <> '' AND keeps_catalog"""
    missing = "SELECT SUM(missing_copies) FROM stv_slice_copies"
    deadline = time.monotonic() + 300
    while [connection.execute(sql).fetchone() for sql in (serving, missing)] != [(nodes,), (0,)]:
        if time.monotonic() > deadline:
            raise TimeoutError(connection.execute("SELECT * FROM stv_nodes").fetchall())
        time.sleep(0.05)


def announcement(process: subprocess.Popen[str], prefix: str) -> str:
    for line in process.stdout or ():
        if line.startswith(prefix):
            return line.removeprefix(prefix).strip()
    raise RuntimeError(f"slipher exited with status {process.wait()} before {prefix!r}")
