//! Calls in FROM, other than that of `generate_series`.

use slipher_common::lexicon::Lexicon;
use slipher_common::{Result, SqlError};
use sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, SelectItem, SetExpr, TableFactor, TableFunctionArgs,
};

use super::names::last_part;
use crate::Series;
use crate::parser::parse_query;
use crate::syntax::{call_named, table_alias};

/// A call in FROM is a table of one column, so it moves to the select list of a subquery.
pub(super) fn call_to_subquery(table: &mut TableFactor) -> Result<()> {
    let TableFactor::Table {
        name,
        alias,
        args: Some(args),
        with_ordinality: false,
        ..
    } = table
    else {
        return Ok(());
    };
    let function = last_part(name).to_owned();
    if function == Series::NAME || is_catalog_table(&function, args) {
        return Ok(());
    }
    let arguments = args.args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr.clone()),
        other => Err(SqlError::unsupported(format_args!("the argument {other}"))),
    });
    let mut expr = call_named(
        Ident::new(&function),
        arguments.collect::<Result<Vec<_>>>()?,
    );
    if let (Expr::Function(call), [_, _]) = (&mut expr, &name.0[..]) {
        call.name = name.clone();
    }
    let alias = alias.take().unwrap_or_else(|| table_alias(function));
    let mut subquery = parse_query("SELECT 1", Lexicon::default())?;
    if let SetExpr::Select(select) = &mut *subquery.body {
        select.projection = vec![SelectItem::ExprWithAlias {
            expr,
            alias: alias.name.clone(),
        }];
    }
    *table = TableFactor::Derived {
        lateral: false,
        subquery,
        alias: Some(alias),
        sample: None,
    };
    Ok(())
}

/// A function such as `pg_get_keywords()` is a system table, whose name has the parentheses.
pub(super) fn is_catalog_table(function: &str, args: &TableFunctionArgs) -> bool {
    args.args.is_empty() && function.starts_with("pg_get_")
}
