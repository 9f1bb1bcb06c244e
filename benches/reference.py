"""Runs a query on DuckDB, with Redshift's rules where `differences` lists them."""

import itertools
from decimal import Decimal
from pathlib import Path

import sqlglot
from duckdb import DuckDBPyConnection
from sqlglot import exp

from answers import Answer, comparable
from differences import AVERAGES, NULLS_FIRST_DESCENDING, QUOTIENT_SCALES, TRAILING_BLANKS
from engines import load_duckdb, open_duckdb
from workload import Query, Workload

# DuckDB divides exactly only in integers, so a DECIMAL becomes a count of its last place.
MACROS = r"""
    CREATE OR REPLACE TEMP MACRO places(x) AS
        ('0' || regexp_extract(typeof(x), '(\d+)\)', 1))::INTEGER;
    CREATE OR REPLACE TEMP MACRO ten_to(n) AS ('1' || repeat('0', n))::HUGEINT;
    CREATE OR REPLACE TEMP MACRO units(x) AS (x * ten_to(places(x))::DECIMAL(38, 0))::HUGEINT;
    CREATE OR REPLACE TEMP MACRO quotient(a, b, step) AS step * (
        (units(a) * ten_to(places(b) + places(step))) // (units(b) * ten_to(places(a)))
    )::DECIMAL(38, 0);
    CREATE OR REPLACE TEMP MACRO average(total, n) AS
        cast_to_type((units(total) // n) || 'e-' || places(total), total);
"""


def reference_answer(database: DuckDBPyConnection, query: Query) -> Answer:
    select = sqlglot.parse_one(query.sql, dialect="duckdb", into=exp.Select)
    if query.number in AVERAGES.get(query.suite, ()):
        cut_averages(select)
    if scales := QUOTIENT_SCALES.get(query.suite, {}).get(query.number):
        cut_quotients(select, scales)
    if query.number in NULLS_FIRST_DESCENDING.get(query.suite, ()):
        for key in select.find_all(exp.Ordered):
            if key.args.get("desc"):
                key.set("nulls_first", True)
    if padded := TRAILING_BLANKS.get(query.suite, {}).get(query.number):
        trim_column(select, *padded)

    # Any of the rows that tie at the limit will do, so all of them are fetched.
    limit = select.args.pop("limit", None)
    database.execute(MACROS)
    names = [name.lower() for name in database.sql(select.sql("duckdb")).columns]
    keys = select_sort_keys(select, names)
    rows = database.execute(select.sql("duckdb")).fetchall()
    count = min(len(rows), int(limit.expression.name)) if limit else len(rows)

    ties, taken = [], 0
    for _, tie in itertools.groupby(rows, lambda row: [row[key] for key in keys]):
        if taken >= count:
            break
        ties.append([comparable(row[: len(names)]) for row in tie])
        taken += len(ties[-1])
    return Answer(ties, count)


def reference_answers(workload: Workload, queries: list[Query], file: Path) -> dict[Query, Answer]:
    """Loads the workload into a new database `file`, which gives its memory back afterwards."""
    with open_duckdb(file) as database:
        load_duckdb(database, workload)
        return {query: reference_answer(database, query) for query in queries}


def trim_column(select: exp.Select, table: str, column: str) -> None:
    rows = f"SELECT * REPLACE (rtrim({column}) AS {column}) FROM main.{table}"
    select.with_(table, as_=rows, dialect="duckdb", copy=False)


def cut_averages(select: exp.Select) -> None:
    for average in list(select.find_all(exp.Avg)):
        window = average.parent if isinstance(average.parent, exp.Window) else None
        parts: list[exp.Expr] = [exp.func(name, average.this.copy()) for name in ("sum", "count")]
        if window:
            parts = [exp.Window(**{**window.copy().args, "this": part}) for part in parts]
        (window or average).replace(exp.Anonymous(this="average", expressions=parts))


def cut_quotients(select: exp.Select, scales: list[int]) -> None:
    # A division is written just before its divisor, and the divisor's names and numbers know
    # their places in the text.
    def position(division: exp.Div) -> int:
        return min(int(n.meta["start"]) for n in division.expression.walk() if "start" in n.meta)

    for index, division in enumerate(sorted(select.find_all(exp.Div), key=position)):
        step = Decimal(1).scaleb(-scales[min(index, len(scales) - 1)])
        arguments = [division.this, division.expression, exp.Literal.number(f"{step:f}")]
        division.replace(exp.Anonymous(this="quotient", expressions=arguments))


def select_sort_keys(select: exp.Select, names: list[str]) -> list[int]:
    """The columns that fix the order of the rows. Those not among `names` are added after them."""
    columns = []
    added = itertools.count(len(names))
    order = select.args.get("order")
    for key in [item.this for item in order.expressions] if order else []:
        if key.is_int:
            columns.append(int(key.name) - 1)
        elif isinstance(key, exp.Column) and not key.table and key.name.lower() in names:
            columns.append(names.index(key.name.lower()))
        else:
            columns.append(next(added))
            select.select(key.copy().as_(f"sort_key_{columns[-1]}"), copy=False)
    return columns
