//! INSERT.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use slipher_common::checkpoint::checkpoint;
use slipher_common::source::Relation;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{self, SetExpr};

use super::BoundWrite;
use super::columns::{Target, is_default};
use crate::parser::LongValues;
use crate::statement::{Insert, InsertRows};
use crate::typing::{LiteralRows, Rows, Typed, Typer};
use crate::{Context, Parameters, resolve};

/// Computes an expression that reads no column.
pub type Evaluate = fn(Expr) -> Result<ScalarValue>;

/// The plan yields every column of `table`, in order and in its type. The cells of a long VALUES
/// are computed here, by `evaluate`.
pub fn bind_insert(
    context: &Context,
    table: &Relation,
    insert: &Insert,
    evaluate: Evaluate,
) -> Result<BoundWrite> {
    let (target, listed) = (Target::new(context, table, &table.columns), &insert.columns);
    target.bind(|typer| match &insert.rows {
        InsertRows::Defaults => values(&target, typer, listed, &[&[]]),
        InsertRows::Query(query) => selected(&target, typer, listed, query),
        InsertRows::Long(rows) => long_values(&target, typer, listed, rows, evaluate),
    })
}

/// As an INSERT of `query` into all the columns.
pub fn bind_fill(context: &Context, table: &Relation, query: &ast::Query) -> Result<BoundWrite> {
    let target = Target::new(context, table, &table.columns);
    target.bind(|typer| selected(&target, typer, &[], query))
}

fn selected(
    target: &Target,
    typer: &mut Typer,
    listed: &[String],
    query: &ast::Query,
) -> Result<Rows> {
    if let Some(rows) = plain_values(query) {
        return values(target, typer, listed, &rows);
    }
    let rows = typer.plan(&resolve::query(target.context.catalog, query)?)?;
    let given: Vec<_> = rows.columns.iter().cloned().map(Some).collect();
    rows.project_as(target.row(listed, &given)?, target.names())
}

/// The rows of a query that is nothing but VALUES.
fn plain_values(query: &ast::Query) -> Option<Vec<&[ast::Expr]>> {
    let plain = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
        && query.for_clause.is_none()
        && query.locks.is_empty();
    match &*query.body {
        SetExpr::Values(values) if plain => {
            Some(values.rows.iter().map(|row| &row.content[..]).collect())
        }
        SetExpr::Query(inner) if plain => plain_values(inner),
        _ => None,
    }
}

fn values(
    target: &Target,
    typer: &mut Typer,
    listed: &[String],
    rows: &[&[ast::Expr]],
) -> Result<Rows> {
    let width = rows.first().map_or(0, |row| row.len());
    check_width(rows, width)?;
    let sources = target.sources(listed, width)?.into_iter().enumerate();
    let columns = sources.map(|(position, source)| cells(target, typer, position, source, rows));
    Rows::values(columns.collect::<Result<_>>()?, target.names())
}

fn long_values(
    target: &Target,
    typer: &mut Typer,
    listed: &[String],
    rows: &LongValues,
    evaluate: Evaluate,
) -> Result<Rows> {
    let (width, mut literals) = (rows.width(), LiteralRows::default());
    let sources = target.sources(listed, width)?.into_iter().enumerate();
    let is_described = matches!(target.context.parameters, Parameters::Declared(_));
    rows.each_piece(|rows| {
        check_width(rows, width)?;
        let given = sources.clone().filter(|(_, source)| source.is_some());
        let columns = given.map(|(position, source)| cells(target, typer, position, source, rows));
        literals.push(
            columns.collect::<Result<_>>()?,
            (!is_described).then_some(evaluate),
        )
    })?;
    let rows = literals.finish()?;
    let mut given = rows.columns.iter().cloned();
    let row = sources.map(
        |(position, source)| match source.and_then(|_| given.next()) {
            Some(column) => Ok(column),
            None => target.store(position, None),
        },
    );
    let row = row.collect::<Result<_>>()?;
    rows.project_as(row, target.names())
}

fn check_width(rows: &[impl AsRef<[ast::Expr]>], width: usize) -> Result<()> {
    if rows.iter().any(|row| row.as_ref().len() != width) {
        let message = "VALUES lists must all be the same length";
        return Err(SqlError::new(SqlState::SyntaxError, message));
    }
    Ok(())
}

/// What the column at `position` stores for each row's value at `source`. Each is cast on its own:
/// the rows need no type in common but the column's.
fn cells(
    target: &Target,
    typer: &mut Typer,
    position: usize,
    source: Option<usize>,
    rows: &[impl AsRef<[ast::Expr]>],
) -> Result<Vec<Typed>> {
    let mut default = None;
    let cells = rows.iter().map(|row| {
        checkpoint();
        match (source.map(|at| &row.as_ref()[at]), &default) {
            (Some(cell), _) if !is_default(cell) => {
                target.store(position, Some(typer.constant(cell)?))
            }
            (_, Some(known)) => Ok(Typed::clone(known)),
            (_, None) => Ok(default.insert(target.store(position, None)?).clone()),
        }
    });
    cells.collect()
}
