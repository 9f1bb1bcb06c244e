"""Starts a throwaway PostgreSQL server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg


def postgres_programs() -> Path:
    # Debian keeps the server's programs off the PATH.
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    initdb = shutil.which("initdb") or debian
    if initdb is None:
        raise SystemExit("PostgreSQL's initdb was not found: install the postgresql package")
    return Path(initdb).parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def postgres() -> Iterator[str]:
    """Yields the URL of an empty server that orders text by its bytes, as Redshift does."""
    programs, port = postgres_programs(), free_port()
    # PostgreSQL will not run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with TemporaryDirectory(prefix="slipher-postgres-") as data:
        if user:
            shutil.chown(data, user)
        initdb = [str(programs / "initdb"), "--username=postgres", "--auth=trust", "--no-sync"]
        initdb += ["--locale=C", "--encoding=UTF8", data]
        subprocess.run(initdb, check=True, user=user, cwd=data, stdout=subprocess.DEVNULL)
        command = [str(programs / "postgres"), "-D", data, f"--port={port}"]
        command += ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
        command += ["--jit=off", "--max_parallel_workers_per_gather=0", "--log_min_messages=panic"]
        url = f"postgres://postgres@127.0.0.1:{port}/postgres"
        with subprocess.Popen(command, user=user, cwd=data) as server:
            try:
                while not accepts_connections(url):
                    if server.poll() is not None:
                        raise SystemExit(f"PostgreSQL exited with status {server.returncode}")
                    time.sleep(0.05)
                yield url
            finally:
                server.send_signal(signal.SIGINT)


def accepts_connections(url: str) -> bool:
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True
