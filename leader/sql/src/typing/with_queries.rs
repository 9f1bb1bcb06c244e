//! Types the subqueries of FROM, and WITH queries.
//!
//! One whose rows might differ between two runs is typed only once. Its readers then point at one
//! plan, by which the optimizer knows to give them the same rows.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{LogicalPlan, SubqueryAlias};
use slipher_common::Result;
use slipher_common::source::Relation;

use super::{Rows, Typer};
use crate::Derived;

/// Each resolved query, which all of its readers point at too, with its typed rows.
pub(super) type VaryingQueries = Vec<(Arc<LogicalPlan>, Rows)>;

impl Typer<'_> {
    pub(super) fn aliased(&mut self, alias: &SubqueryAlias) -> Result<Rows> {
        let mut known = self.varying_queries.iter();
        if let Some((_, rows)) = known.find(|(query, _)| Arc::ptr_eq(query, &alias.input)) {
            return rows.clone().alias(alias.alias.table());
        }
        let own_reads = self.recursions.own_reads;
        // PostgreSQL keeps a subquery's order, and drivers that read the catalog count on it.
        let query = Some(unsorted(&alias.input))
            .filter(|query| Arc::ptr_eq(query, &alias.input) || !self.reads_only_catalog(query));
        let rows = self
            .plan(query.as_ref().unwrap_or(&alias.input))?
            .alias(alias.alias.table())?;
        // A recursion's own name and its columns mean something else in each typing of its terms.
        if Arc::strong_count(&alias.input) > 1
            && self.recursions.own_reads == own_reads
            && might_vary(&rows.plan)?
            && rows.plan.all_out_ref_exprs().is_empty()
        {
            self.varying_queries
                .push((Arc::clone(&alias.input), rows.clone()));
        }
        Ok(rows)
    }

    fn reads_only_catalog(&self, query: &LogicalPlan) -> bool {
        let reads_more = query.exists(|node| {
            Ok(match node {
                LogicalPlan::TableScan(scan) => match Derived::of(scan) {
                    Some(view) => !self.reads_only_catalog(&view.query.plan),
                    None => !Relation::of(scan)
                        .is_some_and(|relation| self.context.catalog.is_system(relation)),
                },
                _ => false,
            })
        });
        reads_more.is_ok_and(|found| !found)
    }
}

/// The order of a subquery's rows means nothing unless a limit follows.
fn unsorted(query: &Arc<LogicalPlan>) -> Arc<LogicalPlan> {
    match &**query {
        LogicalPlan::Sort(sort) => Arc::clone(&sort.input),
        LogicalPlan::Projection(projection) => {
            let input = unsorted(&projection.input);
            if Arc::ptr_eq(&input, &projection.input) {
                return Arc::clone(query);
            }
            let mut projection = projection.clone();
            projection.input = input;
            Arc::new(LogicalPlan::Projection(projection))
        }
        _ => Arc::clone(query),
    }
}

/// The optimizer looks more closely.
fn might_vary(plan: &LogicalPlan) -> Result<bool> {
    let mut varies = false;
    plan.apply_with_subqueries(|node| {
        varies |= node.expressions().iter().any(|expr| expr.is_volatile())
            || matches!(
                node,
                LogicalPlan::Limit(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_)
            );
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(varies)
}
