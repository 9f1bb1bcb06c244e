//! `generate_series` in a select list, which repeats each row for each of its values. That is a
//! cross join, so the call moves to FROM.

use slipher_common::Result;
use sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, GroupByExpr, Ident, Select, SelectItem, TableFunctionArgs,
};

use super::expressions::arguments_of;
use super::names::last_part;
use super::prepare::refuse;
use crate::Series;
use crate::syntax::{alone, table, table_alias};
use crate::walk;

/// The name of the table, and of its column.
const MOVED: &str = "generate_series()";

pub(super) fn move_to_from(select: &mut Select) -> Result<()> {
    // An aggregate or a window function would see the repeated rows.
    let (mut found, mut over_rows) = (None, false);
    walk::edit_own_expressions(&mut select.projection, |expr| {
        if let Expr::Function(call) = expr {
            over_rows |= call.over.is_some()
                || slipher_functions::aggregate_function(last_part(&call.name)).is_some();
        }
        if let Some(args) = arguments_of(expr, Series::NAME) {
            refuse(&[(
                *found.get_or_insert_with(|| args.clone()) != args,
                "more than one series in a select list",
            )])?;
            *expr = Expr::Identifier(Ident::new(MOVED));
        }
        Ok(())
    })?;
    let Some(args) = found else {
        return Ok(());
    };
    let ungrouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let is_wildcard = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
    refuse(&[
        (
            over_rows || !ungrouped || select.having.is_some() || select.qualify.is_some(),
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
    select.from.push(alone(relation));
    Ok(())
}

/// Refuses arguments that read another item of FROM, which `SqlToRel` would say is missing.
pub(super) fn refuse_columns(args: &Option<TableFunctionArgs>) -> Result<()> {
    let has_column = walk::any_expression(args, |expr| matches!(expr, Expr::CompoundIdentifier(_)));
    refuse(&[(has_column, "a column as an argument of generate_series")])
}
