//! Items of FROM that iterate over a SUPER value: `x.array AS item AT index`, and
//! `UNPIVOT x.object AS value AT name`.
//!
//! The parser takes both for tables. One whose name starts with an earlier item's alias is marked
//! as a function of that path, and joined to all that precedes it so that the path can be resolved.
//! If it then names no column, it was a table in a schema after all.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Column, DFSchema, NullEquality, TableReference};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{
    Expr, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, TableSource,
};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, JoinOperator, ObjectName, Select, TableFactor,
    TableWithJoins,
};

use super::joins::join_parts;
use super::names::last_part;
use super::prepare::refuse;
use crate::parser::UNPIVOT;
use crate::syntax::{self, alias_of};

/// Starts the table of an item, which no statement can name.
pub(super) const ITEM_PREFIX: char = '\u{3}';

pub(super) fn item_column(alias: &str) -> Column {
    Column::new(
        Some(TableReference::bare(format!("{ITEM_PREFIX}{alias}"))),
        alias,
    )
}

pub(super) fn is_item(column: &Column) -> bool {
    (column.relation.as_ref()).is_some_and(|table| table.table().starts_with(ITEM_PREFIX))
}

/// The parser makes a function in FROM only after LATERAL.
pub(super) fn is_marked(table: &TableFactor) -> bool {
    matches!(table, TableFactor::Function { lateral: false, .. })
}

/// The aliases in the FROM clauses of a statement, as far as it has been read.
#[derive(Default)]
pub(super) struct Aliases {
    tables: HashSet<String>,
    items: HashSet<String>,
}

impl Aliases {
    pub(super) fn mark(&mut self, select: &mut Select) -> Result<()> {
        for mut next in std::mem::take(&mut select.from) {
            if !self.mark_joined(&mut next)? || select.from.is_empty() {
                select.from.push(next);
                continue;
            }
            let pads_left = |join: &ast::Join| {
                matches!(
                    join_parts(&join.join_operator),
                    Ok((JoinType::Right | JoinType::Full, _))
                )
            };
            refuse(&[(
                next.joins.iter().any(pads_left),
                "RIGHT or FULL JOIN beside unnesting",
            )])?;
            let others = select
                .from
                .split_off(1)
                .into_iter()
                .map(|other| syntax::nested(other, None));
            let crossed = others.chain([next.relation]).map(syntax::cross_join);
            select.from[0].joins.extend(crossed.chain(next.joins));
        }
        Ok(())
    }

    /// Returns whether it marked any.
    fn mark_joined(&mut self, from: &mut TableWithJoins) -> Result<bool> {
        let mut marked = self.mark_table(&mut from.relation)?;
        for join in &mut from.joins {
            use ast::JoinConstraint::{Natural, Using};
            if !matches!(join_parts(&join.join_operator)?, (_, Using(_) | Natural)) {
                marked |= self.mark_table(&mut join.relation)?;
            } else {
                self.note(&mut join.relation);
            }
        }
        Ok(marked)
    }

    fn mark_table(&mut self, table: &mut TableFactor) -> Result<bool> {
        if let TableFactor::NestedJoin {
            table_with_joins, ..
        } = table
        {
            self.mark_joined(table_with_joins)?;
        }
        if let TableFactor::Table {
            name,
            alias: Some(alias),
            args: None,
            json_path,
            sample: None,
            ..
        } = table
            && alias.columns.is_empty()
            && let Some(mut path) = self.path(name, json_path.is_some() || alias.at.is_some())
        {
            if let Some(steps) = json_path.take() {
                path = ast::Expr::JsonAccess {
                    value: Box::new(path),
                    path: steps,
                };
                // It can be no table.
                name.0.truncate(usize::from(is_unpivot(name)));
            }
            self.items.insert(alias.name.value.clone());
            *table = TableFactor::Function {
                lateral: false,
                name: name.clone(),
                args: vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(path))],
                with_ordinality: false,
                alias: Some(alias.clone()),
            };
            return Ok(true);
        }
        self.note(table);
        Ok(false)
    }

    fn note(&mut self, table: &mut TableFactor) {
        if let Some(Some(alias)) = alias_of(table) {
            self.tables.insert(alias.name.value.clone());
        } else if let TableFactor::Table { name, .. } = table {
            self.tables.insert(last_part(name).to_owned());
        }
    }

    fn path(&self, name: &ObjectName, is_certain: bool) -> Option<ast::Expr> {
        let parts = name.0.iter().skip(is_unpivot(name).into());
        let parts: Vec<_> = parts.filter_map(|part| part.as_ident().cloned()).collect();
        let first = &parts.first()?.value;
        let is_path = is_certain
            || is_unpivot(name)
            || self.items.contains(first)
            || (parts.len() > 1 && self.tables.contains(first));
        is_path.then(|| match <[_; 1]>::try_from(parts) {
            Ok([only]) => ast::Expr::Identifier(only),
            Err(parts) => ast::Expr::CompoundIdentifier(parts),
        })
    }
}

fn is_unpivot(name: &ObjectName) -> bool {
    let first = name.0.first().and_then(|part| part.as_ident());
    first.is_some_and(|first| first.value == UNPIVOT)
}

/// Fails for an item that was not marked, but has what only a marked one can have.
pub(super) fn check_unmarked(table: &mut TableFactor) -> Result<()> {
    let has_path = matches!(table, TableFactor::Table { name, json_path, .. }
        if json_path.is_some() || is_unpivot(name));
    if has_path
        || alias_of(table)
            .is_some_and(|alias| alias.as_ref().is_some_and(|alias| alias.at.is_some()))
    {
        let message = "unnesting is written as: path AS item [AT index], and joined without USING";
        return Err(SqlError::new(SqlState::SyntaxError, message));
    }
    Ok(())
}

/// The right side of a join that unnests a value of its left side.
pub(crate) struct PendingItems {
    pub value: Expr,
    pub of_object: bool,
    schema: SchemaRef,
}

impl PendingItems {
    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::TableScan(scan) => (scan.source.as_ref() as &dyn Any).downcast_ref(),
            _ => None,
        }
    }
}

impl TableSource for PendingItems {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

/// Plans a marked item, and its join to what precedes it, if anything does.
pub(super) fn plan(
    item: TableFactor,
    joined: Option<(LogicalPlan, &JoinOperator)>,
    context: &mut dyn RelationPlannerContext,
) -> PlanResult<LogicalPlan> {
    let (left, (join_type, constraint)) = match joined {
        Some((left, operator)) => (left, join_parts(operator)?),
        None => (
            LogicalPlanBuilder::empty(true).build()?,
            (JoinType::Inner, &ast::JoinConstraint::None),
        ),
    };
    let right = items_or_table(item, left.schema(), context)?;
    let filter = match constraint {
        ast::JoinConstraint::On(condition) => {
            Some(context.sql_to_expr(condition.clone(), &left.schema().join(right.schema())?)?)
        }
        _ => None,
    };
    let join = Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        filter,
        join_type,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    );
    join.map(LogicalPlan::Join)
}

fn items_or_table(
    item: TableFactor,
    left: &DFSchema,
    context: &mut dyn RelationPlannerContext,
) -> PlanResult<LogicalPlan> {
    let malformed = || SqlError::internal("an item of FROM has lost its path").into();
    let TableFactor::Function {
        name,
        mut args,
        alias: Some(alias),
        ..
    } = item
    else {
        return Err(malformed());
    };
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(path))) = args.pop() else {
        return Err(malformed());
    };
    let of_object = is_unpivot(&name);
    let value = match context.sql_to_expr(path, left) {
        Ok(value) => value,
        Err(error) if of_object || alias.at.is_some() || name.0.is_empty() => return Err(error),
        Err(error) => {
            return context
                .plan(syntax::table(name, alias, None))
                .map_err(|_| error);
        }
    };
    let names = [Some(&alias.name), alias.at.as_ref()].into_iter().flatten();
    let fields = names.map(|name| Field::new(&name.value, DataType::Null, true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let source = Arc::new(PendingItems {
        value,
        of_object,
        schema,
    });
    let table = TableReference::bare(format!("{ITEM_PREFIX}{}", alias.name.value));
    LogicalPlanBuilder::scan(table, source, None)?.build()
}
