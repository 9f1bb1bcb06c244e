//! Rewords `SqlToRel`'s errors as a database's, with their SQLSTATEs.

use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use slipher_common::{SqlError, SqlState};

use super::joins::MERGED_PREFIX;
use super::names::unlabelled;
use super::unnesting::ITEM_PREFIX;

/// A part of DataFusion's message, and what to say instead. It has no codes to go by.
const REWORDINGS: &[(&str, SqlState, &str)] = {
    use SqlState::*;
    &[
        (
            "HAVING clause references",
            GroupingError,
            "HAVING needs GROUP BY or an aggregate function",
        ),
        (
            "not allowed in the WHERE",
            GroupingError,
            "aggregate functions are not allowed in WHERE",
        ),
        (
            "Aggregate function calls cannot be",
            GroupingError,
            "aggregate function calls cannot be nested",
        ),
        (
            "Aggregate function calls cannot contain",
            GroupingError,
            "aggregate function calls cannot contain window function calls",
        ),
        (
            "Window function calls cannot",
            WindowingError,
            "window function calls cannot be nested",
        ),
        (
            "Invalid window frame",
            WindowingError,
            "invalid window frame",
        ),
        (
            "The window ",
            WindowingError,
            "a named window must be defined exactly once",
        ),
        (
            "QUALIFY clause requires",
            WindowingError,
            "QUALIFY needs a window function",
        ),
        (
            "For SELECT DISTINCT",
            InvalidColumnReference,
            "for SELECT DISTINCT, ORDER BY expressions must appear in select list",
        ),
        (
            "Order by ",
            InvalidColumnReference,
            "ORDER BY position is not in select list",
        ),
        (
            "invalid digit found",
            InvalidColumnReference,
            "ORDER BY position is not in select list",
        ),
        (
            "Cannot find column with position",
            InvalidColumnReference,
            "GROUP BY position is not in select list",
        ),
        (
            "different number of columns",
            SyntaxError,
            "each query of a UNION, INTERSECT or EXCEPT must have the same number of columns",
        ),
        (
            "Too many columns!",
            SyntaxError,
            "subquery must return only one column",
        ),
        (
            "Inconsistent data length",
            SyntaxError,
            "VALUES lists must all be the same length",
        ),
        (
            "WITH query name",
            DuplicateAlias,
            "a WITH query name is specified more than once",
        ),
        (
            "Invalid qualifier",
            UndefinedTable,
            "missing FROM-clause entry for the table before .*",
        ),
        (
            "EXCLUDE or EXCEPT contains duplicate",
            DuplicateColumn,
            "EXCLUDE names a column more than once",
        ),
        (
            "escape character",
            InvalidEscapeSequence,
            "the escape string must be one character",
        ),
        (
            "SELECT * with no tables",
            SyntaxError,
            "SELECT * with no tables specified is not valid",
        ),
        (
            "NULLS are not permitted",
            SyntaxError,
            "IGNORE NULLS and RESPECT NULLS are allowed only in window functions",
        ),
        (
            "Unsupported compound identifier",
            SyntaxError,
            "improper qualified name (too many dotted names)",
        ),
        (
            "Unsupported AnyOp",
            SyntaxError,
            "ANY needs a comparison operator",
        ),
        (
            "Unsupported AllOp",
            SyntaxError,
            "ALL needs a comparison operator",
        ),
    ]
};

pub(super) fn translate(error: DataFusionError) -> SqlError {
    match error.find_root() {
        DataFusionError::SchemaError(problem, _) => match &**problem {
            SchemaError::FieldNotFound {
                field,
                valid_fields,
            } => {
                let span = error.iter().find_map(|error| error.diagnostic()?.span);
                let position = span.map(|span| span.start.column as u32);
                SqlError {
                    position,
                    ..unknown_column(field, valid_fields)
                }
            }
            SchemaError::AmbiguousReference { field } => ambiguous_column(field),
            // An aggregate that is both a key and a result. Its name is that of its pending call.
            SchemaError::DuplicateUnqualifiedField { name } if name.starts_with("Aggregate(") => {
                let message = "aggregate functions are not allowed in GROUP BY";
                SqlError::new(SqlState::GroupingError, message)
            }
            SchemaError::DuplicateUnqualifiedField { name } => {
                ambiguous_column(&Column::from_name(name))
            }
            SchemaError::DuplicateQualifiedField { qualifier, .. } => SqlError::new(
                SqlState::DuplicateAlias,
                format!("table name \"{qualifier}\" specified more than once"),
            ),
        },
        DataFusionError::Plan(text) => reword(text).unwrap_or_else(|| error.into()),
        // A clause, by its keywords.
        DataFusionError::NotImplemented(text) if !text.contains(char::is_lowercase) => {
            SqlError::unsupported(text)
        }
        _ => error.into(),
    }
}

fn reword(text: &str) -> Option<SqlError> {
    let ungrouped = text.split_once("\" must appear in the GROUP BY");
    if let Some((_, column)) = ungrouped.and_then(|(before, _)| before.split_once("column \"")) {
        let column = match column.rsplit_once('.') {
            Some((table, name))
                if table.starts_with(MERGED_PREFIX) || table.starts_with(ITEM_PREFIX) =>
            {
                name
            }
            _ => unlabelled(column),
        };
        let message = format!(
            "column \"{column}\" must appear in the GROUP BY clause or be used in an aggregate function"
        );
        return Some(SqlError::new(SqlState::GroupingError, message));
    }
    let (_, state, message) = REWORDINGS.iter().find(|(part, ..)| text.contains(part))?;
    Some(SqlError::new(*state, *message))
}

pub(super) fn unknown_column(column: &Column, known: &[Column]) -> SqlError {
    let in_table = |known: &&Column| column.relation.is_none() || known.relation == column.relation;
    let names: Vec<_> = known
        .iter()
        .filter(in_table)
        .map(|known| unlabelled(&known.name))
        .collect();
    // A subquery's columns keep their labels if they share a name.
    if names.iter().filter(|name| **name == column.name).count() > 1 {
        return ambiguous_column(column);
    }
    let error = match &column.relation {
        Some(table) if names.is_empty() => {
            let message = format!("missing FROM-clause entry for table \"{}\"", table.table());
            let tables = known
                .iter()
                .filter_map(|known| Some(known.relation.as_ref()?.table()));
            SqlError::new(SqlState::UndefinedTable, message).suggest(table.table(), tables)
        }
        _ => {
            let message = format!("column \"{}\" does not exist", column.flat_name());
            SqlError::new(SqlState::UndefinedColumn, message).suggest(&column.name, names)
        }
    };
    placed(error, column)
}

pub(super) fn ambiguous_column(column: &Column) -> SqlError {
    let message = format!(
        "column reference \"{}\" is ambiguous",
        unlabelled(&column.name)
    );
    placed(SqlError::new(SqlState::AmbiguousColumn, message), column)
}

fn placed(error: SqlError, column: &Column) -> SqlError {
    SqlError {
        position: column.spans().first().map(|span| span.start.column as u32),
        ..error
    }
}
