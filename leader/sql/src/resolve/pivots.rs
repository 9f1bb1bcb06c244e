//! PIVOT, which is an aggregate with a filter for each listed value, and UNPIVOT, which is a join
//! with the list of its columns. Both keep the columns of their table that they do not mention.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Column, TableReference};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{
    Aggregate, Case, Expr, LogicalPlan, LogicalPlanBuilder, Projection, lit,
};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{
    self, ExprWithAlias, Ident, NullInclusion, PivotValueSource, TableFactor, UnaryOperator, Value,
};

use super::names::label;
use super::pending::Op;
use super::prepare::refuse;
use crate::limits::{MAX_COLUMNS, too_many_columns};
use crate::syntax::string;
use crate::typing::has_subquery;

/// Names the listed values and columns, while they are still as they were written.
pub(super) fn prepare(table: &mut TableFactor) -> Result<()> {
    match table {
        TableFactor::Pivot {
            aggregate_functions,
            value_column,
            value_source,
            default_on_null,
            ..
        } => {
            refuse(&[
                (value_column.len() != 1, "PIVOT on several columns"),
                (default_on_null.is_some(), "DEFAULT ON NULL"),
            ])?;
            let PivotValueSource::List(values) = value_source else {
                return Err(SqlError::unsupported("PIVOT without a list of values"));
            };
            if values.len() * aggregate_functions.len() > MAX_COLUMNS {
                return Err(too_many_columns("subqueries"));
            }
            for ExprWithAlias { expr, alias } in values {
                alias.get_or_insert_with(|| Ident::new(value_name(expr)));
            }
        }
        TableFactor::Unpivot { value, columns, .. } => {
            *value = string(column_name(value)?.value);
            for ExprWithAlias { expr, alias } in columns {
                alias.get_or_insert(column_name(expr)?);
            }
        }
        _ => {}
    }
    Ok(())
}

fn value_name(value: &ast::Expr) -> String {
    match value {
        ast::Expr::Value(literal) => match &literal.value {
            Value::SingleQuotedString(text) => text.to_ascii_lowercase(),
            other => other.to_string().to_ascii_lowercase(),
        },
        ast::Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } if matches!(**expr, ast::Expr::Value(_)) => value.to_string(),
        _ => "?column?".to_owned(),
    }
}

fn column_name(column: &ast::Expr) -> Result<Ident> {
    let name = match column {
        ast::Expr::Identifier(name) => Some(name),
        ast::Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    };
    name.cloned()
        .ok_or_else(|| misuse("UNPIVOT takes only the names of columns"))
}

/// Plans a prepared PIVOT or UNPIVOT. The columns that come out have labels.
pub(super) fn plan(
    table: TableFactor,
    context: &mut dyn RelationPlannerContext,
) -> PlanResult<LogicalPlan> {
    let mut resolve = |table: Box<TableFactor>, lists: [Vec<ExprWithAlias>; 3]| -> PlanResult<_> {
        let input = context.plan(*table)?;
        let mut resolved: [Vec<Named>; 3] = Default::default();
        for (list, resolved) in lists.into_iter().zip(&mut resolved) {
            for ExprWithAlias { expr, alias } in list {
                let name = alias.map(|alias| alias.value).unwrap_or_default();
                resolved.push((context.sql_to_expr(expr, input.schema())?, name));
            }
        }
        Ok((input, resolved))
    };
    match table {
        TableFactor::Pivot {
            table,
            aggregate_functions,
            value_column,
            value_source: PivotValueSource::List(values),
            ..
        } => {
            let keys = value_column
                .into_iter()
                .map(|expr| ExprWithAlias { expr, alias: None });
            let (input, [calls, mut keys, values]) =
                resolve(table, [aggregate_functions, keys.collect(), values])?;
            pivot(input, &calls, &keys.pop().unwrap_or_default().0, &values)
        }
        TableFactor::Unpivot {
            table,
            value: ast::Expr::Value(value),
            name,
            columns,
            null_inclusion,
            ..
        } => {
            let (input, [columns, ..]) = resolve(table, [columns, Vec::new(), Vec::new()])?;
            let names = [name.value, value.into_string().unwrap_or_default()];
            unpivot(
                input,
                columns,
                names,
                null_inclusion == Some(NullInclusion::IncludeNulls),
            )
        }
        _ => Err(SqlError::internal("a PIVOT or UNPIVOT was not prepared").into()),
    }
}

/// An expression and its name, which is empty if it has none.
type Named = (Expr, String);

fn pivot(
    input: LogicalPlan,
    calls: &[Named],
    key: &Expr,
    values: &[Named],
) -> PlanResult<LogicalPlan> {
    let mut outputs = unmentioned(&input, calls.iter().map(|(call, _)| call).chain([key]));
    let group_by = outputs.iter().map(|(column, _)| column.clone()).collect();
    let mut aggregates = Vec::new();
    for (value, value_name) in values {
        if value.any_column_refs() || has_subquery(value) {
            return Err(misuse("the values of a PIVOT cannot be columns or subqueries").into());
        }
        for (call, call_name) in calls {
            let mut call = match call {
                Expr::AggregateFunction(call) if call.params.filter.is_none() => call.clone(),
                _ => return Err(misuse("PIVOT needs a plain call of an aggregate function").into()),
            };
            let matches = Op::DistinctFrom { negated: true }.call(vec![key.clone(), value.clone()]);
            call.params.filter = Some(Box::new(matches));
            let call = Expr::AggregateFunction(call);
            let name = match call_name.as_str() {
                "" => value_name.clone(),
                suffix => format!("{value_name}_{suffix}"),
            };
            outputs.push((
                Column::from_name(call.schema_name().to_string()).into(),
                name,
            ));
            if !aggregates.contains(&call) {
                aggregates.push(call);
            }
        }
    }
    let groups = Aggregate::try_new(Arc::new(input), group_by, aggregates)?;
    project(LogicalPlan::Aggregate(groups), outputs)
}

fn unpivot(
    input: LogicalPlan,
    columns: Vec<Named>,
    [name, value]: [String; 2],
    with_nulls: bool,
) -> PlanResult<LogicalPlan> {
    let mut outputs = unmentioned(&input, columns.iter().map(|(column, _)| column));
    let rows = columns
        .iter()
        .zip(0_i64..)
        .map(|((_, name), position)| vec![lit(position), lit(name)]);
    let list = LogicalPlanBuilder::values(rows.collect())?;
    let list = list
        .alias(TableReference::bare("unpivoted columns"))?
        .build()?;
    let [position, listed_name] =
        [0, 1].map(|field| Expr::from(list.schema().qualified_field(field)));

    let branches = columns.into_iter().zip(0_i64..);
    let branches =
        branches.map(|((column, _), position)| (Box::new(lit(position)), Box::new(column)));
    let chosen = Expr::Case(Case::new(
        Some(Box::new(position)),
        branches.collect(),
        None,
    ));
    let mut plan = LogicalPlanBuilder::from(input).cross_join(list)?;
    if !with_nulls {
        plan = plan.filter(chosen.clone().is_not_null())?;
    }
    outputs.extend([(listed_name, name), (chosen, value)]);
    project(plan.build()?, outputs)
}

fn unmentioned<'a>(input: &LogicalPlan, exprs: impl Iterator<Item = &'a Expr>) -> Vec<Named> {
    let mentioned: HashSet<_> = exprs.flat_map(Expr::column_refs).collect();
    let columns = input.schema().columns().into_iter();
    let kept = columns.filter(|column| !mentioned.contains(column));
    kept.map(|column| (Expr::Column(column.clone()), column.name))
        .collect()
}

fn project(input: LogicalPlan, outputs: Vec<Named>) -> PlanResult<LogicalPlan> {
    let items = outputs.into_iter().zip(1..);
    let items = items.map(|((expr, name), position)| expr.alias(label(&name, position)));
    Projection::try_new(items.collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

fn misuse(message: &str) -> SqlError {
    SqlError::new(SqlState::SyntaxError, message)
}
