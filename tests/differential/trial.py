"""One schema, loaded into every engine, and the queries that are compared on it."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from random import Random
from tempfile import gettempdir

import psycopg
from psycopg.errors import DataError, FeatureNotSupported, NotNullViolation, QueryCanceled

from answers import Connection, Row, answer, difference
from changes import Changes
from queries import Queries, Query
from tables import STYLES, Copy, placed, random_tables

# In PostgreSQL's units. Its plans run a subquery once for each row, which can take hours.
MAX_COST = 20_000
# Many wrong plans give no rows too, so an empty answer shows little.
EMPTY_ANSWERS_KEPT = 0.15
SHARE_OF_CHANGES = 0.1


@dataclass(frozen=True)
class Engines:
    postgres: str
    # The URL of each Slipher cluster, by its `start` options.
    clusters: dict[str, str]


class Trial:
    def __init__(self, seed: int, number: int) -> None:
        self.name = f"{seed}-{number}"
        self.random = Random(self.name)
        self.tables = random_tables(self.random, f"s{number}")
        self.copies = [placed(self.random, t, style) for t in self.tables for style in STYLES]

    def run(self, engines: Engines, queries: int) -> int:
        """Prints each difference, and returns how many queries had one."""
        with ExitStack() as stack:
            postgres = stack.enter_context(connect(engines.postgres))
            self.load_postgres(postgres)
            clusters = {}
            for options, url in engines.clusters.items():
                clusters[options] = stack.enter_context(connect(url))
                load(clusters[options], self.copies)
            cases = islice(self.cases(postgres), queries)
            return sum(not self.agrees(clusters, *case) for case in cases)

    def load_postgres(self, postgres: Connection) -> None:
        load(postgres, [Copy(table.name, table) for table in self.tables])
        for table in self.tables:
            for column in table.columns:
                postgres.execute(f"CREATE INDEX ON {table.name} ({column.name})")
            postgres.execute(f"VACUUM ANALYZE {table.name}")

    def cases(self, postgres: Connection) -> Iterator[tuple[Random, Query, list[Row]]]:
        """Queries that PostgreSQL answers cheaply, with its answers."""
        for attempt in count():
            random = Random(f"{self.name}-{attempt}")
            maker = Changes if random.random() < SHARE_OF_CHANGES else Queries
            query = maker(random, self.tables).statement()
            try:
                if cost(postgres, query.sql) > MAX_COST:
                    continue
                rows = answer(postgres, query.sql, 2, query.target)
            except (DataError, FeatureNotSupported, NotNullViolation, QueryCanceled):
                continue
            if rows or random.random() < EMPTY_ANSWERS_KEPT:
                yield random, query, rows

    def agrees(
        self, clusters: dict[str, Connection], random: Random, query: Query, expected: list[Row]
    ) -> bool:
        """Runs the query on each cluster, with one style for all tables and with a mixture."""
        for options, cluster in clusters.items():
            for styles in ([random.choice(STYLES)], STYLES):
                copy = on_copies(query, styles, random)
                try:
                    actual = answer(cluster, copy.sql, 60, copy.target)
                    fault = difference(expected, actual, query.ordered)
                except psycopg.Error as error:
                    fault = f"error {error.sqlstate}: {error}"
                if fault:
                    setup = f"slipher start {options}; psql -f {self.write_script()}"
                    print(f"DIFFERENT: {fault}\n  {setup}\n  {copy.sql};\n", flush=True)
                    return False
        return True

    def write_script(self) -> Path:
        """Writes a psql script that creates and fills the tables."""
        path = Path(gettempdir()) / f"slipher-differential-{self.name}.sql"
        with path.open("w") as script:
            for copy in self.copies:
                lines = [f"{copy.create()};", f"{copy.load()};", *copy.table.rows, "\\."]
                script.write("\n".join(lines) + "\n")
        return path


def connect(url: str) -> Connection:
    return psycopg.connect(url, autocommit=True, prepare_threshold=None)


def load(connection: Connection, copies: list[Copy]) -> None:
    for copy in copies:
        connection.execute(copy.create())
        with connection.cursor().copy(copy.load()) as stream:
            stream.write("".join(f"{row}\n" for row in copy.table.rows))


def cost(postgres: Connection, sql: str) -> float:
    """The cost of the dearest step, since a LIMIT discounts the steps below it."""
    plan = str(postgres.execute(f"EXPLAIN {sql}").fetchall())
    return max(map(float, re.findall(r"\.\.(\d+\.\d+) rows=", plan)))


def on_copies(query: Query, styles: list[str], random: Random) -> Query:
    """Each mention of a table gets a copy of its own, but a change's target has only one."""
    fixed = {query.target: random.choice(styles)}

    def copy_of(table: str) -> str:
        return f"{table}_{fixed.get(table) or random.choice(styles)}"

    sql = re.sub(r"\bs\d+t\d+\b", lambda table: copy_of(table[0]), query.sql)
    return Query(sql, query.ordered, query.target and copy_of(query.target))
