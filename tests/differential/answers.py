"""Runs a query, and says how two answers differ."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from itertools import islice
from threading import Timer

import psycopg

Row = tuple[object, ...]
Connection = psycopg.Connection[Row]


def answer(
    connection: Connection, sql: str, seconds: float, target: str | None = None
) -> list[Row]:
    """The query's rows. It is cancelled if it takes longer than `seconds`.

    A change of `target` is undone. Its rows are the number that it reports, and all that it leaves.
    """
    deadline = Timer(seconds, connection.cancel)
    deadline.start()
    try:
        if target is None:
            rows = connection.execute(sql).fetchall()
        else:
            with connection.transaction(force_rollback=True):
                rows = [(connection.execute(sql).rowcount,)]
                rows += connection.execute(f"SELECT * FROM {target}")
    finally:
        deadline.cancel()
    return [tuple(map(comparable, row)) for row in rows]


def comparable(value: object) -> object:
    """Hides the differences between types of one kind. Python does so itself for numbers."""
    if isinstance(value, str):
        return value.rstrip(" ")
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    return value


def difference(expected: list[Row], actual: list[Row], ordered: bool) -> str | None:
    missing, extra = Counter(expected) - Counter(actual), Counter(actual) - Counter(expected)
    if missing or extra:
        return (
            f"{len(actual)} rows for {len(expected)}; "
            f"missing {some(missing.elements())}; extra {some(extra.elements())}"
        )
    if ordered and expected != actual:
        return f"the order is {some(actual)} for {some(expected)}"
    return None


def some(rows: Iterable[Row]) -> str:
    return " ".join(f"({', '.join(map(str, row))})" for row in islice(rows, 5)) or "none"
