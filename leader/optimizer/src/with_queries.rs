//! Computes once a WITH query that calls RANDOM and has several readers, so that they agree.
//!
//! The binder has such readers point at one plan. Any other WITH query is planned for each reader,
//! with that reader's filters.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::Shared;
use crate::exprs::any_expr;

/// What each query to share has become, by its address.
type Queries = HashMap<usize, Option<Shared>>;

pub fn share_volatile(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let (mut readers, mut queries) = (HashMap::new(), Queries::new());
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::SubqueryAlias(alias) = node {
            let address = Arc::as_ptr(&alias.input).addr();
            let count = readers.entry(address).or_insert(0);
            *count += 1;
            if *count == 2
                && alias
                    .input
                    .exists(|part| Ok(any_expr(part, Expr::is_volatile)))?
                && alias.input.all_out_ref_exprs().is_empty()
            {
                queries.insert(address, None);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let shared = (!queries.is_empty()).then(|| share(plan.clone(), &mut queries));
    shared.transpose()
}

fn share(plan: LogicalPlan, queries: &mut Queries) -> Result<LogicalPlan> {
    let shared = plan.transform_down_with_subqueries(|node| {
        let LogicalPlan::SubqueryAlias(alias) = &node else {
            return Ok(Transformed::no(node));
        };
        let address = Arc::as_ptr(&alias.input).addr();
        let rows = match queries.get(&address) {
            None => return Ok(Transformed::no(node)),
            Some(Some(rows)) => rows.clone(),
            Some(None) => Shared::new(share(alias.input.as_ref().clone(), queries)?)?,
        };
        let leaf = rows.read_as(Arc::clone(&alias.schema));
        queries.insert(address, Some(rows));
        Ok(Transformed::yes(leaf))
    })?;
    Ok(shared.data)
}
