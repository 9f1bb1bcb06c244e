//! The items of FROM: their aliases, and the names of their columns.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, FunctionalDependence, FunctionalDependencies, TableReference};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::select_expr::SelectExpr;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, SubqueryAlias};
use slipher_common::checkpoint::checkpoint;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{TableAlias, TableFactor};

use super::joins::{columns_merged_in, join_parts, join_using, merges_columns};
use super::names::{label, unlabelled};
use super::unnesting;
use super::{pivots, wildcards};
use crate::Derived;
use crate::limits::{MAX_COLUMNS, MAX_PLAN_DEPTH, MAX_PLAN_NODES, too_complex, too_many_columns};
use crate::syntax::alias_of;

#[derive(Debug)]
pub(super) struct Relations;

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> PlanResult<RelationPlanning> {
        checkpoint();
        let plan = if let Some(alias) = alias_of(&mut table).and_then(Option::take) {
            // Without its alias, the item comes back here and is then left to `SqlToRel`.
            let is_join = matches!(table, TableFactor::NestedJoin { .. });
            let mut plan = match table {
                TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                    pivots::plan(table, context)?
                }
                _ => context.plan(table)?,
            };
            if alias.name.value == wildcards::COPIES {
                return Ok(planned(wildcards::with_copies(plan, &alias)?));
            }
            if is_join {
                // Leaves out the columns that USING has merged.
                let visible = [SelectExpr::Wildcard(Default::default())];
                plan = LogicalPlanBuilder::from(plan).project(visible)?.build()?;
            }
            named(plan, alias)?
        } else if let TableFactor::NestedJoin {
            table_with_joins: joined,
            ..
        } = &mut table
            && let Some(join) = joined.joins.pop_if(|join| merges_columns(join))
        {
            let left = context.plan(joined.relation.clone())?;
            let (join_type, constraint) = join_parts(&join.join_operator)?;
            join_using(left, context.plan(join.relation)?, join_type, constraint)?
        } else if let TableFactor::NestedJoin {
            table_with_joins: joined,
            ..
        } = &mut table
            && let Some(join) = joined
                .joins
                .pop_if(|join| unnesting::is_marked(&join.relation))
        {
            let left = context.plan(joined.relation.clone())?;
            unnesting::plan(join.relation, Some((left, &join.join_operator)), context)?
        } else if unnesting::is_marked(&table) {
            unnesting::plan(table, None, context)?
        } else {
            return Ok(RelationPlanning::Original(Box::new(table)));
        };
        Ok(planned(plan))
    }
}

fn planned(plan: LogicalPlan) -> RelationPlanning {
    RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None)))
}

/// Gives a table its alias, and its columns their names.
fn named(mut plan: LogicalPlan, alias: TableAlias) -> Result<LogicalPlan> {
    check_plan_size(&plan)?;
    let schema = Arc::clone(plan.schema());
    let (available, given) = (schema.fields().len(), alias.columns.len());
    if available > MAX_COLUMNS {
        return Err(too_many_columns("subqueries"));
    }
    if given > available {
        let message = format!(
            "table \"{}\" has {available} columns available but {given} columns specified",
            alias.name.value
        );
        return Err(SqlError::new(SqlState::InvalidColumnReference, message));
    }
    let renamed = alias
        .columns
        .iter()
        .map(|column| column.name.value.as_str());
    let written = Arc::clone(written_columns(&plan));
    let kept = written.fields().iter().skip(given);
    let kept = kept.map(|field| unlabelled(field.name()));
    let names: Vec<_> = renamed.chain(kept).collect();
    let mut uses = HashMap::new();
    names
        .iter()
        .for_each(|name| *uses.entry(*name).or_insert(0) += 1);

    if uses.len() < available || !schema.fields().iter().map(|field| field.name()).eq(&names) {
        let items =
            schema
                .columns()
                .into_iter()
                .zip(names)
                .zip(1..)
                .map(|((column, name), position)| {
                    Expr::Column(column).alias(match uses.get(name) {
                        Some(1) => name.to_owned(),
                        // Numbered past the labels of the select list that will read them.
                        _ => label(name, MAX_COLUMNS + position),
                    })
                });
        plan = LogicalPlan::Projection(Projection::try_new(items.collect(), Arc::new(plan))?);
    }
    let table = TableReference::bare(alias.name.value);
    let mut named = SubqueryAlias::try_new(Arc::new(plan), table)?;
    // `SqlToRel` adds to a GROUP BY whatever it believes that the keys determine.
    named.schema = with_dependencies(&named.schema, FunctionalDependencies::empty())?;
    Ok(LogicalPlan::SubqueryAlias(named))
}

/// The columns as they were before `SqlToRel` renamed a WITH query's second `a` to `a:1`.
fn written_columns(plan: &LogicalPlan) -> &Arc<DFSchema> {
    let is_renumbered = |item: &Expr| match item {
        Expr::Alias(alias) => (alias.expr.try_as_col())
            .is_some_and(|column| alias.name.starts_with(&format!("{}:", column.name))),
        _ => false,
    };
    if let LogicalPlan::SubqueryAlias(query) = plan
        && let LogicalPlan::Projection(renaming) = &*query.input
        && renaming
            .expr
            .iter()
            .any(|item| is_renumbered(item) && !is_labelled(item))
    {
        return renaming.input.schema();
    }
    plan.schema()
}

fn is_labelled(item: &Expr) -> bool {
    matches!(item, Expr::Alias(alias) if unlabelled(&alias.name) != alias.name)
}

fn with_dependencies(schema: &DFSchema, known: FunctionalDependencies) -> Result<Arc<DFSchema>> {
    Ok(Arc::new(
        schema.clone().with_functional_dependencies(known)?,
    ))
}

/// Puts `items` before the columns of `input`. One that only renames a column is noted as equal
/// to it, so that grouping by either lets the other be selected.
pub(super) fn with_leading_columns(
    mut items: Vec<Expr>,
    input: LogicalPlan,
) -> Result<LogicalPlan> {
    let (schema, added) = (Arc::clone(input.schema()), items.len());
    let mut known = schema.functional_dependencies().clone();
    known.add_offset(added);
    let mut equalities = Vec::new();
    for (position, item) in items.iter().enumerate() {
        if let Expr::Column(column) = item.clone().unalias() {
            let mut origin = added + schema.index_of_column(&column)?;
            if columns_merged_in(&column) > 0
                && let Some(earlier) = known.iter().find(|known| known.source_indices == [origin])
            {
                origin = earlier.target_indices.first().copied().unwrap_or(origin);
            }
            let determines = |from, to| FunctionalDependence::new(vec![from], vec![to], false);
            equalities.extend([determines(position, origin), determines(origin, position)]);
        }
    }
    known.extend(FunctionalDependencies::new(equalities));
    items.extend(schema.columns().into_iter().map(Expr::Column));
    let mut projection = Projection::try_new(items, Arc::new(input))?;
    projection.schema = with_dependencies(&projection.schema, known)?;
    Ok(LogicalPlan::Projection(projection))
}

/// WITH queries that read one another make a plan far larger than its text.
pub(crate) fn check_plan_size(plan: &LogicalPlan) -> Result<()> {
    check_size(plan, 0, &mut 0)
}

fn check_size(plan: &LogicalPlan, depth: usize, nodes: &mut usize) -> Result<()> {
    checkpoint();
    *nodes += 1;
    if depth > MAX_PLAN_DEPTH || *nodes > MAX_PLAN_NODES {
        return Err(too_complex());
    }
    if let LogicalPlan::TableScan(scan) = plan
        && let Some(view) = Derived::of(scan)
    {
        return check_size(&view.query.plan, depth + 1, nodes);
    }
    let mut below = plan.inputs().into_iter();
    below.try_for_each(|input| check_size(input, depth + 1, nodes))?;
    plan.apply_subqueries(|subquery| {
        check_size(subquery, depth + 1, nodes)?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
