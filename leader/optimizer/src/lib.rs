//! Rewrites bound plans into cheaper ones.
//!
//! First `with_queries` sets apart each WITH query whose readers could disagree. The plan then
//! goes through five steps, once each:
//!
//! 1. `normalize` gives every column a name of its own and simplifies expressions.
//! 2. `subquery` turns every subquery into joins.
//! 3. `pushdown` moves predicates towards the scans and has `joins` order each group of joins.
//! 4. `keys` leaves sorts and windows with only columns for keys, and `navigation` moves paths
//!    into SUPER values below unnesting.
//! 5. DataFusion's rules drop empty branches, push limits, share expressions and prune columns.
//!
//! The result is ready to run node for node: a join's left input is the one to hold in memory.
//! It has no subquery, alias or DISTINCT node, and no mark or null-aware join.
//! [`share_twins`] can then have the parts that it repeats computed once.

mod build;
pub mod estimate;
mod exprs;
mod joins;
mod keys;
mod names;
mod navigation;
mod normalize;
mod predicates;
mod pushdown;
mod repeats;
mod shared;
mod simplify;
mod subquery;
#[cfg(test)]
mod tests;
mod twins;
mod with_queries;

use std::sync::{Arc, LazyLock};

use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use slipher_common::checkpoint::checkpoint;

use crate::names::Names;
pub use crate::names::shown_name;
use crate::pushdown::Pushdown;
pub use crate::shared::{Shared, SharedId};
use crate::simplify::Simplifier;
pub use crate::twins::share_twins;

static FINISHING_RULES: LazyLock<Optimizer> = LazyLock::new(|| {
    Optimizer::with_rules(vec![
        Arc::new(PropagateEmptyRelation::new()),
        Arc::new(PushDownLimit::new()),
        Arc::new(CommonSubexprEliminate::new()),
        Arc::new(OptimizeProjections::new()),
    ])
});

static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
    let mut options = ConfigOptions::default();
    options.optimizer.max_passes = 1;
    Arc::new(options)
});

/// Makes an analyzed expression that reads no column ready to run.
pub fn optimize_constant(expr: Expr) -> slipher_common::Result<Expr> {
    let context = OptimizerContext::new_with_config_options(Arc::clone(&OPTIONS));
    Ok(Simplifier::new(&context).simplify(expr, &Arc::new(DFSchema::empty()))?)
}

/// Rewrites an analyzed query. The result has the same column names, types and row order.
///
/// Each [`Shared`] in it must be computed before it runs.
pub fn optimize(plan: LogicalPlan) -> slipher_common::Result<LogicalPlan> {
    let context = OptimizerContext::new_with_config_options(Arc::clone(&OPTIONS));
    let simplifier = Simplifier::new(&context);
    let mut names = Names::default();

    let plan = with_queries::share_varying(&plan)?.unwrap_or(plan);
    let (body, columns) = normalize::normalize(&plan, &mut names, Some(&simplifier))?;
    let body = subquery::remove_subqueries(body, &mut names)?;
    let body = Pushdown::new(&simplifier).plan(body, Vec::new())?;
    let body = keys::project_keys(body, &mut names)?;
    let body = navigation::navigate_before_unnesting(body, &mut names)?;

    let outputs = columns.into_iter().zip(plan.schema().iter());
    let outputs = outputs.map(|(column, (qualifier, field))| {
        Expr::Column(column).alias_qualified(qualifier.cloned(), field.name())
    });
    let plan = build::project(body, outputs.collect())?;
    Ok(FINISHING_RULES.optimize(plan, &context, |_, _| checkpoint())?)
}
