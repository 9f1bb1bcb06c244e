//! `generate_series` in a select list, which repeats each row for each of its values. That is a
//! cross join, so the call moves to FROM.

use std::ops::ControlFlow;

use slipher_common::{Result, SqlError};
use sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, GroupByExpr, Ident, Query, Select, SelectItem,
    TableFunctionArgs, TableWithJoins, VisitorMut,
};

use super::expressions::arguments_of;
use super::names::last_part;
use super::prepare::refuse;
use super::relations::{table, table_alias};
use crate::Series;
use crate::walk;

/// The name of the table, and of its column.
const MOVED: &str = "generate_series()";

pub(super) fn move_to_from(select: &mut Select) -> Result<()> {
    let mut found = Found::default();
    if let ControlFlow::Break(error) = walk::edit(&mut select.projection, &mut found) {
        return Err(error);
    }
    let Some(args) = found.args else {
        return Ok(());
    };
    let ungrouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let is_wildcard = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
    refuse(&[
        (
            found.over_rows || !ungrouped || select.having.is_some() || select.qualify.is_some(),
            "generate_series in the select list of a query with groups or windows",
        ),
        (
            select.projection.iter().any(is_wildcard),
            "generate_series beside * in a select list",
        ),
    ])?;
    let args = args.into_iter().map(FunctionArgExpr::Expr);
    let args = TableFunctionArgs {
        args: args.map(FunctionArg::Unnamed).collect(),
        settings: None,
    };
    let alias = table_alias(MOVED.to_owned());
    let relation = table(Ident::new(Series::NAME).into(), alias, Some(args));
    let joins = Vec::new();
    select.from.push(TableWithJoins { relation, joins });
    Ok(())
}

/// Refuses arguments that read another item of FROM, which `SqlToRel` would say is missing.
pub(super) fn refuse_columns(args: &Option<TableFunctionArgs>) -> Result<()> {
    let has_column = walk::any_expression(args, |expr| matches!(expr, Expr::CompoundIdentifier(_)));
    refuse(&[(has_column, "a column as an argument of generate_series")])
}

/// Takes the calls out of a select list, but not out of its subqueries.
#[derive(Default)]
struct Found {
    args: Option<Vec<Expr>>,
    /// Whether there is an aggregate or a window function, which would see the repeated rows.
    over_rows: bool,
    subquery_depth: usize,
}

impl VisitorMut for Found {
    type Break = SqlError;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
        self.subquery_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
        self.subquery_depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        if self.subquery_depth > 0 {
            return ControlFlow::Continue(());
        }
        if let Expr::Function(call) = expr {
            self.over_rows |= call.over.is_some()
                || slipher_functions::aggregate_function(last_part(&call.name)).is_some();
        }
        if let Some(args) = arguments_of(expr, Series::NAME) {
            if self.args.as_ref().is_some_and(|earlier| *earlier != args) {
                let feature = "more than one series in a select list";
                return ControlFlow::Break(SqlError::unsupported(feature));
            }
            self.args = Some(args);
            *expr = Expr::Identifier(Ident::new(MOVED));
        }
        ControlFlow::Continue(())
    }
}
