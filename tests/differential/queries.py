"""Random queries that have exactly one right answer.

A LIMIT comes with an order on every column, and no scalar subquery is evaluated where it has two
rows: whether that error is reached depends on the plan.
"""

from dataclasses import dataclass, replace
from itertools import count
from random import Random

from expressions import COMPARISONS, Expressions
from scope import Scope, Value
from tables import LARGE, Kind, Table

JOINS = ["JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]


@dataclass(frozen=True)
class Query:
    sql: str
    ordered: bool
    # The table that it changes, if it is no query.
    target: str | None = None


@dataclass(frozen=True)
class Source:
    sql: str
    columns: tuple[Value, ...]
    # Rows that agree on these agree on every column.
    identity: list[str]
    is_table: bool = False


class Queries(Expressions):
    """Makes one query."""

    def __init__(self, random: Random, tables: list[Table]) -> None:
        super().__init__(random)
        self.tables = tables
        self.large = self.chance(0.12)
        self.aliases = (f"x{n}" for n in count())
        self.ctes: list[tuple[str, list[Kind]]] = []

    def statement(self) -> Query:
        scope = Scope(nesting=self.random.choice([0, 1, 1, 1, 2, 2, 3]))
        definitions = []
        while self.chance(0.12):
            name, kinds = next(self.aliases), self.kinds()
            definitions.append(f"{name} AS ({self.query(scope.derived(), kinds)})")
            self.ctes.append((name, kinds))
        if recursive := not self.large and self.chance(0.04):
            name, kinds = next(self.aliases), [Kind.NUMBER, Kind.NUMBER]
            definitions.append(f"{name} (c0, c1) AS ({self.recursion(scope, name)})")
            self.ctes.append((name, kinds))
        kinds = self.kinds()
        sql = self.unordered(scope, kinds)
        if self.large and self.chance(0.6):
            # Few rows to fetch, and each of the many still counts.
            sums = (f", SUM(c{n})" for n, kind in enumerate(kinds) if kind == Kind.NUMBER)
            counts = (f", COUNT(c{n})" for n in range(len(kinds)))
            sql, ordered = f"SELECT COUNT(*){''.join((*counts, *sums))} FROM ({sql}) x", False
        elif ordered := self.large or self.chance(0.3):
            sql += self.ordering(kinds, self.limit() if self.large or self.chance(0.5) else "")
        if definitions:
            sql = f"WITH {'RECURSIVE ' if recursive else ''}{', '.join(definitions)} {sql}"
        return Query(sql, ordered)

    def recursion(self, scope: Scope, name: str) -> str:
        """Up to three steps along the rows of a table, as a value and the steps taken."""
        first, rest, _ = self.rows(scope.derived())
        step, reached = self.table(), (Value(f"{name}.c0", Kind.NUMBER),)
        start = self.column(first.columns, Kind.NUMBER)
        following = self.column(step.columns, Kind.NUMBER)
        on = self.link(reached, step.columns, 0.9)
        test = self.condition(scope.reading(reached + step.columns), 0)
        return (
            f"SELECT CAST({start} AS DECIMAL(20,2)), 0 {rest} UNION ALL "
            f"SELECT CAST({following} AS DECIMAL(20,2)), {name}.c1 + 1 "
            f"FROM {name} JOIN {step.sql} ON {on} WHERE {name}.c1 < 3 AND {test}"
        )

    def kinds(self) -> list[Kind]:
        return [self.kind() for _ in range(self.random.randint(1, 3))]

    def limit(self) -> str:
        return f" LIMIT {self.one_of('0', '1', '2', '3', '7', '30')}{self.offset()}"

    def offset(self) -> str:
        return self.one_of("", "", " OFFSET 1", " OFFSET 3")

    def ordering(self, kinds: list[Kind], limit: str) -> str:
        positions = self.random.sample(range(1, len(kinds) + 1), len(kinds))
        return f" {self.order([str(position) for position in positions])}{limit}"

    def query(self, scope: Scope, kinds: list[Kind]) -> str:
        sql = self.unordered(scope, kinds)
        return sql + self.ordering(kinds, self.limit()) if self.chance(0.1) else sql

    def unordered(self, scope: Scope, kinds: list[Kind]) -> str:
        if scope.nesting > 0 and self.chance(0.02):
            name, alias = next(self.aliases), next(self.aliases)
            definition = self.query(scope.derived(), kinds)
            return f"SELECT * FROM (WITH {name} AS ({definition}) SELECT * FROM {name}) {alias}"
        if not self.chance(0.12):
            return self.select(scope, kinds)
        operator = self.one_of("UNION", "UNION ALL", "UNION ALL", "INTERSECT", "EXCEPT")
        return f"({self.query(scope, kinds)}) {operator} ({self.query(scope, kinds)})"

    def select(self, scope: Scope, kinds: list[Kind]) -> str:
        scope, rest, identity = self.rows(scope)
        if self.chance(0.25):
            scope, grouping = self.groups(scope, kinds)
            rest += grouping
            identity = [value.sql for value in scope.columns + scope.computed]
            items = [self.column(scope.computed, kind) for kind in kinds]
            items[1:] = [self.value(scope, kind) for kind in kinds[1:]]
        else:
            items = [self.value(scope, kind) for kind in kinds]
        if self.chance(0.13):
            for n in self.random.sample(range(len(kinds)), min(len(kinds), 2)):
                items[n] = self.window(scope, kinds[n], identity)
                # Two windows could break ties between equal rows in different ways.
                identity = []
        outputs = ", ".join(f"{item} AS c{n}" for n, item in enumerate(items))
        if scope.nesting > 0 and self.chance(0.03):
            positions = [str(n + 1) for n in range(len(kinds))]
            order = self.order([self.scalar_subquery(scope, self.kind()), *positions])
            first = f"SELECT {outputs} {rest} {order}{self.limit()}"
            return f"SELECT * FROM ({first}) {next(self.aliases)}"
        return f"SELECT {'DISTINCT ' if self.chance(0.1) else ''}{outputs} {rest}"

    def rows(self, scope: Scope) -> tuple[Scope, str, list[str]]:
        """FROM and WHERE, with the scope that they open and what identifies a row."""
        sizes = [1] * (2 + 4 * len(scope.enclosing)) + [2, 2, 3]
        source = self.source(scope, self.random.choice(sizes))
        scope = scope.reading(source.columns)
        conditions: list[str] = []
        while scope.enclosing and self.chance(0.2 if conditions else 0.7):
            outer = scope.enclosing[0] if self.chance(0.8) else self.random.choice(scope.enclosing)
            conditions.append(self.link(scope.columns, outer))
        if self.chance(0.3 if conditions else 0.6):
            conditions.append(self.condition(scope))
        connective = " OR " if self.chance(0.1) else " AND "
        where = f" WHERE {connective.join(conditions)}" if conditions else ""
        return scope, f"FROM {source.sql}{where}", source.identity

    def groups(self, scope: Scope, kinds: list[Kind]) -> tuple[Scope, str]:
        """GROUP BY and HAVING, with the scope that they open."""
        count = min(len(scope.columns), self.random.choice([0, 1, 1, 2]))
        keys = self.random.sample(scope.columns, count)
        distinct = self.one_of("", "", "DISTINCT ")
        computed = [Value(self.aggregate(scope, k, distinct), k) for k in [*kinds, Kind.NUMBER]]
        names = [key.sql for key in keys]
        if names and self.chance(0.25):
            computed.append(Value(f"GROUPING({', '.join(names)})", Kind.NUMBER))
            names = self.grouping_sets(names)
        elif self.chance(0.15):
            key = self.random.choice(scope.columns)
            computed.append(Value(f"COALESCE({key.sql}, {self.literal(key.kind)})", key.kind))
            names.append(computed[-1].sql)
        sql = f" GROUP BY {', '.join(names)}" if names else ""
        scope = replace(scope, columns=tuple(keys), computed=tuple(computed))
        return scope, f"{sql} HAVING {self.condition(scope)}" if self.chance(0.35) else sql

    def grouping_sets(self, keys: list[str]) -> list[str]:
        """The items of a GROUP BY with several sets, in which each of `keys` is used."""
        listed = ", ".join(keys)
        sets = [f"({listed})", *self.random.choices([*keys, "()"], k=self.random.randint(1, 2))]
        return self.random.choice(
            [
                [f"ROLLUP ({listed})"],
                [f"CUBE ({listed})"],
                [f"GROUPING SETS ({', '.join(sets)})"],
                [*keys[:-1], f"ROLLUP ({keys[-1]})"],
            ]
        )

    def source(self, scope: Scope, size: int) -> Source:
        if size == 1:
            return self.relation(scope)
        split = self.random.randint(1, size - 1)
        left, right = self.source(scope, split), self.source(scope, size - split)
        columns = left.columns + right.columns
        if left.is_table and right.is_table and self.chance(0.1):
            # Every table has these columns, of one kind but perhaps of another type.
            key = self.one_of("id", "a", "c", "a, b")
            sql = f"({left.sql} {self.one_of(*JOINS)} {right.sql} USING ({key}))"
        elif self.chance(0.06):
            sql = f"({left.sql} CROSS JOIN {right.sql})"
        else:
            join = self.one_of(*JOINS)
            # PostgreSQL has no FULL JOIN without an equality.
            on = self.link(left.columns, right.columns, 1 if join == "FULL JOIN" else 0.8)
            if self.chance(0.2):
                on += f" AND {self.link(left.columns, right.columns, 0.5)}"
            if self.chance(0.3):
                connective = "OR" if join != "FULL JOIN" and self.chance(0.2) else "AND"
                on += f" {connective} {self.condition(scope.reading(columns), 1)}"
            sql = f"({left.sql} {join} {right.sql} ON {on})"
        return Source(sql, columns, left.identity + right.identity)

    def relation(self, scope: Scope) -> Source:
        if self.ctes and self.chance(0.5):
            sql, kinds = self.random.choice(self.ctes)
        elif scope.nesting > 0 and self.chance(0.2):
            kinds = [Kind.NUMBER, *self.kinds()]
            sql = f"({self.query(scope.derived(), kinds)})"
        else:
            return self.table()
        alias = next(self.aliases)
        columns = tuple(Value(f"{alias}.c{n}", kind) for n, kind in enumerate(kinds))
        return Source(f"{sql} {alias}", columns, [column.sql for column in columns])

    def any_table(self) -> Table:
        large = self.large and self.chance(0.7)
        tables = [table for table in self.tables if (len(table.rows) > LARGE) == large]
        return self.random.choices(tables, [min(len(t.rows), 4) + 1 for t in tables])[0]

    def table(self) -> Source:
        table, alias = self.any_table(), next(self.aliases)
        columns = tuple(Value(f"{alias}.{c.name}", c.kind) for c in table.columns)
        return Source(f"{table.name} {alias}", columns, [f"{alias}.id"], is_table=True)

    def scalar_subquery(self, scope: Scope, kind: Kind) -> str:
        inner = scope.inner()
        match self.random.choice(["total", "total", "first", "lookup", "guarded"]):
            case "total":
                inner, rest, _ = self.rows(inner)
                total = replace(
                    inner, columns=(), computed=(Value(self.aggregate(inner, kind), kind),)
                )
                having = f" HAVING {self.condition(total, 1)}" if self.chance(0.15) else ""
                item = f"COALESCE({total.computed[0].sql}, {self.value(total, kind, 1)})"
                return f"(SELECT {self.one_of(item, total.computed[0].sql)} {rest}{having})"
            case "first":
                limit = f" LIMIT 1{self.offset()}"
                return f"({self.unordered(inner, [kind])}{self.ordering([kind], limit)})"
            case "lookup":
                table = self.table()
                key = f"{table.identity[0]} = {self.operand(inner, Kind.NUMBER)}"
                if self.chance(0.7):
                    key = f"{table.identity[0]} = {self.column(scope.columns, Kind.NUMBER)}"
                item = self.value(inner.reading(table.columns), kind)
                return f"(SELECT {item} FROM {table.sql} WHERE {key})"
            case _:
                inner, rest, _ = self.rows(inner)
                rows, value = f"(SELECT COUNT(*) {rest})", self.value(inner, kind)
                return self.one_of(
                    f"CASE WHEN {rows} < 2 THEN (SELECT {value} {rest}) END",
                    f"CASE WHEN {rows} > 1 THEN NULL ELSE (SELECT {value} {rest}) END",
                )

    def subquery_test(self, scope: Scope) -> str:
        kind, negation = self.kind(), self.one_of("", "NOT ")
        if self.chance(0.35):
            return f"({negation}EXISTS ({self.query(scope.inner(), [kind])}))"
        if self.chance(0.15):
            kinds = [kind, self.kind()]
            row = ", ".join(self.value(scope, kind, 0) for kind in kinds)
            return f"(({row}) {negation}IN ({self.query(scope.inner(), kinds)}))"
        value, comparison = self.value(scope, kind, 1), self.one_of(*COMPARISONS)
        if self.chance(0.25):
            return f"({value} {comparison} {self.scalar_subquery(scope, kind)})"
        quantified = f"{comparison} {self.one_of('ANY', 'ALL')}"
        operator = quantified if self.chance(0.25) else f"{negation}IN"
        return f"({value} {operator} ({self.query(scope.inner(), [kind])}))"
