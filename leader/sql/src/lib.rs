//! Parses Redshift's SQL and binds it to typed plans.
//!
//! [`parse`] turns text into statements. A query is then bound in two steps: `resolve` has
//! DataFusion find its shape and its columns, and `typing` rebuilds that plan with Redshift's
//! types, operators and casts.

mod context;
mod data_type;
mod derived;
mod leader_function;
pub mod limits;
mod parser;
mod recursion;
mod resolve;
pub mod statement;
mod syntax;
#[cfg(test)]
mod tests;
mod typing;
mod walk;
mod write;

use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, TableSource};
use slipher_common::Result;
use slipher_common::lexicon::Lexicon;
use slipher_common::types::ResultColumn;
use sqlparser::ast;

pub use context::{
    BoundArguments, BoundQuery, Catalog, Context, CopyTargets, Parameters, Series, Settings,
    Transfer,
};
pub use derived::Derived;
pub use leader_function::{Args, LeaderFunction};
pub use parser::{
    LongValues, Parsed, Source, parse, parse_name, parse_query, parse_script, parse_type,
    token_dialect,
};
pub use recursion::{Recursion, RecursionId, Rounds};
pub use resolve::table_names;
pub use typing::{bind_arguments, check_function, duration_micros, instant_micros};
pub use write::{
    BoundWrite, Evaluate, bind_copy, bind_default, bind_fill, bind_insert, bind_modify,
};

/// The plan's arrays have exactly the Arrow types of the columns. `query` must come from
/// [`parse`], which bounds its depth.
pub fn bind_query(context: &Context, query: &ast::Query) -> Result<BoundQuery> {
    bind_resolved(context, query, &resolve::query(context.catalog, query)?)
}

/// Binds a query of Slipher's own, in which the bare names of `tables` mean those.
pub fn bind_over(
    context: &Context,
    sql: &str,
    tables: &[(&str, Arc<dyn TableSource>)],
) -> Result<BoundQuery> {
    let query = parse_query(sql, Lexicon::default())?;
    bind_resolved(
        context,
        &query,
        &resolve::query_over(context.catalog, &query, tables)?,
    )
}

fn bind_resolved(
    context: &Context,
    query: &ast::Query,
    resolved: &LogicalPlan,
) -> Result<BoundQuery> {
    if resolved.schema().fields().len() > limits::MAX_COLUMNS {
        return Err(limits::too_many_columns("select lists"));
    }
    typing::bind(context, |typer| {
        typer.allow_settings_in(query);
        let mut rows = typer.plan(resolved)?;
        rows.columns = rows
            .columns
            .into_iter()
            .map(typing::Typed::shown)
            .collect::<Result<_>>()?;
        let rows = rows.aligned()?;
        let columns = resolved.schema().fields().iter().zip(&rows.columns);
        let columns = columns.map(|(field, value)| ResultColumn {
            name: resolve::names::unlabelled(field.name()).to_owned(),
            sql_type: value.sql_type,
            guise: value.guise(),
        });
        Ok((columns.collect(), rows))
    })
}
