//! Rows that are computed once, before the query, and then read any number of times.
//!
//! Some rewrites read a part of the query twice. Most parts can simply run again, but two runs of
//! RANDOM, a LIMIT or a floating-point sum could disagree.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{self, AtomicU64};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Extension, LogicalPlan, UserDefinedLogicalNodeCore, WindowFrameUnits,
    WindowFunctionDefinition,
};

use crate::exprs::{any_expr, contains};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct SharedId(u64);

/// A leaf that reads the result of `rows`, under its own names for the columns. All leaves with
/// one id read the same result.
#[derive(Clone, Debug)]
pub struct Shared {
    pub id: SharedId,
    /// Optimized, unless it still reads an outer query.
    pub rows: Arc<LogicalPlan>,
    outer_references: Vec<Expr>,
    schema: DFSchemaRef,
}

impl Shared {
    pub(crate) fn new(rows: LogicalPlan) -> Result<Self> {
        let (outer_references, schema) = (rows.all_out_ref_exprs(), Arc::clone(rows.schema()));
        let rows = match outer_references.is_empty() {
            true => crate::optimize(rows)?,
            false => rows,
        };
        Ok(Self {
            outer_references,
            schema,
            ..Self::ready(rows)
        })
    }

    /// For `rows` that have been optimized.
    pub(crate) fn ready(rows: LogicalPlan) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: SharedId(NEXT_ID.fetch_add(1, atomic::Ordering::Relaxed)),
            schema: Arc::clone(rows.schema()),
            rows: Arc::new(rows),
            outer_references: Vec::new(),
        }
    }

    /// A leaf whose columns have the names in `schema`.
    pub(crate) fn read_as(&self, schema: DFSchemaRef) -> LogicalPlan {
        let node = Arc::new(Self {
            schema,
            ..self.clone()
        });
        LogicalPlan::Extension(Extension { node })
    }

    /// The node at the root of `plan`, if it is one.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }
}

/// Shares the parts of `plan` that could vary, so that it and its copies all give the same rows.
pub fn repeatable(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_down(|node| {
        if !(is_worth_sharing(&node) || is_too_large_to_copy(&node)?) {
            return Ok(Transformed::no(node));
        }
        let schema = Arc::clone(node.schema());
        let leaf = Shared::new(node)?.read_as(schema);
        Ok(Transformed::new(leaf, true, TreeNodeRecursion::Jump))
    })
}

/// Copies of copies double at each level of subqueries, and sharing puts an end to that.
fn is_too_large_to_copy(plan: &LogicalPlan) -> Result<bool> {
    const MAX_NODES: usize = 200;
    let mut nodes = 0;
    let is_large = plan.exists(|_| {
        nodes += 1;
        Ok(nodes > MAX_NODES)
    })?;
    Ok(is_large && plan.all_out_ref_exprs().is_empty())
}

/// Taking in the filters and projections above a varying node leaves less to hold.
fn is_worth_sharing(mut node: &LogicalPlan) -> bool {
    while !may_vary(node) {
        node = match node {
            _ if node.contains_outer_reference() => return false,
            LogicalPlan::Filter(filter) => &filter.input,
            LogicalPlan::Projection(projection) => &projection.input,
            _ => return false,
        };
    }
    true
}

pub(crate) fn may_vary(node: &LogicalPlan) -> bool {
    let inputs = node.inputs();
    let Some(input) = inputs.first() else {
        return any_expr(node, Expr::is_volatile);
    };
    let depends_on_order = |part: &Expr| depends_on_row_order(part, input.schema());
    matches!(node, LogicalPlan::Limit(_))
        || any_expr(node, |e| e.is_volatile() || contains(e, depends_on_order))
}

/// Ties fall either way, and a floating-point sum is rounded after each term.
fn depends_on_row_order(expr: &Expr, input: &DFSchema) -> bool {
    let is_exact = |function: &str| match function {
        "min" | "max" => true,
        "any_value" | "listagg" => false,
        _ => expr
            .get_type(input)
            .is_ok_and(|result| !result.is_floating()),
    };
    match expr {
        Expr::AggregateFunction(call) => !is_exact(call.func.name()),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => {
                let frame = &call.params.window_frame;
                let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
                !is_exact(function.name()) || (frame.units == WindowFrameUnits::Rows && !is_whole)
            }
            WindowFunctionDefinition::WindowUDF(function) => {
                !matches!(function.name(), "rank" | "dense_rank")
            }
        },
        _ => false,
    }
}

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.schema == other.schema
    }
}

impl Eq for Shared {}

impl Hash for Shared {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl PartialOrd for Shared {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let order = self.id.partial_cmp(&other.id);
        order.filter(|order| order.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for Shared {
    fn name(&self) -> &str {
        "Shared"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.outer_references.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Shared {}", self.id.0)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}
