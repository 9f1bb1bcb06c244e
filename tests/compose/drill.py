"""Stops a node, cuts one off and wipes one, while a client runs the Star Schema Benchmark in a loop.

`run.sh` calls it, on a cluster whose /import holds the suite's files.
"""

import argparse
import itertools
import shlex
import subprocess
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from os import environ
from pathlib import Path

import psycopg
from answers import Answer
from compare import checked_ms
from engines import Connection, wait_until_whole
from reference import reference_answers
from workload import Query, Workload

PROJECT = environ["COMPOSE_PROJECT_NAME"]


class Client:
    """One connection. Its first error or wrong answer ends its loop."""

    def __init__(self, connection: Connection, answers: dict[Query, Answer]) -> None:
        self.connection, self.answers = connection, answers
        self.times: list[float] = []
        self.is_over = threading.Event()

    def loop(self) -> None:
        self.connection.execute("SET enable_result_cache_for_session TO off")
        for query, expected in itertools.cycle(self.answers.items()):
            if self.is_over.is_set():
                return
            self.times.append(checked_ms(self.connection, query, expected))

    def wait_for_answers(self, running: Future[None], count: int) -> None:
        goal = len(self.times) + count
        while len(self.times) < goal:
            if running.done():
                running.result()
            time.sleep(0.1)


def run(command: str) -> str:
    return subprocess.check_output(shlex.split(command), text=True).strip()


def faults(compose: str) -> list[tuple[str, list[str], list[str]]]:
    """What each is, what brings it about, and what ends it."""
    network, second = f"{PROJECT}_cluster", run(f"{compose} ps --quiet compute-2")
    return [
        (
            "a node is stopped",
            [f"{compose} stop compute-1"],
            [f"{compose} start compute-1"],
        ),
        (
            "a node is cut off",
            [f"docker network disconnect {network} {second}"],
            [f"docker network connect --alias compute-2 {network} {second}"],
        ),
        (
            "a node's volume is wiped",
            [
                f"{compose} kill compute-3",
                f"{compose} rm --force compute-3",
                f"docker volume rm {PROJECT}_compute-3",
            ],
            [f"{compose} up --detach --no-build --no-deps compute-3"],
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("compose", help="the command")
    parser.add_argument("files", type=Path, help="the folder that the cluster sees as /import")
    options = parser.parse_args()
    workload = Workload("ssb", options.files)
    answers = reference_answers(workload, workload.queries(), options.files.parent / "peer.duckdb")
    with (
        psycopg.connect(options.url, autocommit=True) as admin,
        psycopg.connect(options.url, autocommit=True) as connection,
        ThreadPoolExecutor() as threads,
    ):
        admin.execute(workload.schema())
        for table in workload.tables():
            admin.execute(f"COPY {table.name} FROM '/import/{table.file.name}' NULL AS ''")
        client = Client(connection, answers)
        running = threads.submit(client.loop)
        try:
            for what, causes, remedies in faults(options.compose):
                first = len(client.times)
                for commands, nodes in [(causes, 2), (remedies, 3)]:
                    for command in commands:
                        run(command)
                    wait_until_whole(admin, nodes)
                    client.wait_for_answers(running, len(answers))
                times = client.times[first:]
                print(f"ok: {what}: {len(times)} right answers, within {max(times) / 1e3:.1f} s")
        finally:
            client.is_over.set()
        running.result()


main()
