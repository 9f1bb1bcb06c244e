"""Random INSERTs, UPDATEs, DELETEs and MERGEs that have exactly one right outcome.

No row is updated from more than one other.
"""

from queries import Queries, Query
from scope import Scope, Value
from tables import Column, Kind


class Changes(Queries):
    """Makes one change."""

    def statement(self) -> Query:
        table = self.any_table()
        target = tuple(Value(f"{table.name}.{c.name}", c.kind) for c in table.columns)
        source = self.table()
        scope = Scope(nesting=self.random.choice([0, 1, 1, 2]))
        alone, joined = scope.reading(target), scope.reading(target + source.columns)
        # The source's key is unique, and the target's need not be.
        match = f"{self.column(target, Kind.NUMBER)} = {source.identity[0]}"
        match self.one_of("delete", "delete using", "update", "update from", "insert", "merge"):
            case "delete":
                sql = f"DELETE FROM {table.name} WHERE {self.condition(alone)}"
            case "delete using":
                test = f"{self.link(target, source.columns)} AND {self.condition(joined)}"
                sql = f"DELETE FROM {table.name} USING {source.sql} WHERE {test}"
            case "update":
                values = self.assignments(alone, table.columns)
                sql = f"UPDATE {table.name} SET {values} WHERE {self.condition(alone)}"
            case "update from":
                values, test = self.assignments(joined, table.columns), self.condition(joined)
                sql = f"UPDATE {table.name} SET {values} FROM {source.sql} WHERE {match} AND {test}"
            case "insert":
                rows, rest, _ = self.rows(scope)
                sql = f"INSERT INTO {table.name} SELECT {self.row(rows, table.columns)} {rest}"
            case _:
                # Redshift's MERGE has no subquery in its actions.
                flat = Scope(columns=joined.columns)
                action = f"UPDATE SET {self.assignments(flat, table.columns)}"
                sql = (
                    f"MERGE INTO {table.name} USING {source.sql} ON {match} "
                    f"WHEN MATCHED THEN {self.one_of(action, action, 'DELETE')} WHEN NOT MATCHED "
                    f"THEN INSERT VALUES ({self.row(flat.reading(source.columns), table.columns)})"
                )
        return Query(sql, ordered=False, target=table.name)

    def assignments(self, scope: Scope, columns: list[Column]) -> str:
        chosen = self.random.sample(columns, self.random.randint(1, 3))
        return ", ".join(f"{column.name} = {self.stored(scope, column)}" for column in chosen)

    def row(self, scope: Scope, columns: list[Column]) -> str:
        return ", ".join(self.stored(scope, column) for column in columns)

    def stored(self, scope: Scope, column: Column) -> str:
        """A value that `column` can hold without rounding."""
        value = self.value(scope, column.kind, 1)
        if not column.nullable:
            value = f"COALESCE({value}, {self.literal(column.kind)})"
        return f"FLOOR({value})" if column.kind == Kind.NUMBER else value
