//! Small questions about expressions, and small changes to them.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, Subquery, binary_expr};
use slipher_common::checkpoint::checkpoint;
use slipher_functions::cardinality::is_check;

/// The parts of a predicate that must all hold.
pub fn conjuncts(predicate: impl Into<Option<Expr>>) -> Vec<Expr> {
    let mut parts = predicate
        .into()
        .map_or_else(Vec::new, split_conjunction_owned);
    parts.retain(|part| !matches!(part, Expr::Literal(ScalarValue::Boolean(Some(true)), _)));
    parts
}

pub fn is_never_true(predicate: &Expr) -> bool {
    matches!(predicate, Expr::Literal(value, _) if *value != ScalarValue::Boolean(Some(true)))
}

/// Whether `test` holds for `expr` or any part of it.
pub fn contains(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    matches!(expr.exists(|part| Ok(test(part))), Ok(true))
}

/// Whether `test` holds for one of the node's own expressions.
pub fn any_expr(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let visit = node.apply_expressions(|expr| {
        Ok(match test(expr) {
            true => TreeNodeRecursion::Stop,
            false => TreeNodeRecursion::Continue,
        })
    });
    matches!(visit, Ok(TreeNodeRecursion::Stop))
}

/// The subquery that `expr` itself reads or tests.
pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

pub fn has_subquery(expr: &Expr) -> bool {
    contains(expr, |part| subquery_of(part).is_some())
}

/// Whether `expr` fails for a row whose scalar subquery has several. It must then not be evaluated
/// before the rows that nobody asks for are gone.
pub fn checks_cardinality(expr: &Expr) -> bool {
    contains(expr, is_check)
}

/// Whether every column that `expr` reads, if any, passes `test`.
pub fn reads_only(expr: &Expr, test: impl Fn(&Column) -> bool) -> bool {
    !contains(expr, |part| matches!(part, Expr::Column(c) if !test(c)))
}

/// Replaces the outermost parts of `expr` for which `replacement` has an answer.
pub fn replace(expr: Expr, replacement: impl Fn(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match replacement(&part) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    })?;
    Ok(replaced.data)
}

/// What `column` stands for, if one of a node's `outputs` computes it.
pub fn definition<'a>(column: &Column, outputs: &'a [Expr]) -> Option<&'a Expr> {
    outputs.iter().find_map(|output| match output {
        Expr::Alias(alias) if column.relation.is_none() && alias.name == column.name => {
            Some(alias.expr.as_ref())
        }
        _ => None,
    })
}

/// Restates `expr`, which reads a node's `outputs`, in terms of that node's input.
pub fn inline(expr: Expr, outputs: &[Expr]) -> Result<Expr> {
    replace(expr, |part| {
        definition(part.try_as_col()?, outputs).cloned()
    })
}

pub fn named(expr: Expr, column: &Column) -> Expr {
    expr.alias(&column.name)
}

pub fn not_distinct(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

/// A comparison that a hash table can answer.
#[derive(Clone, Copy)]
pub struct Equality<'a> {
    pub left: &'a Expr,
    pub right: &'a Expr,
    pub nulls_match: bool,
}

impl<'a> Equality<'a> {
    pub fn of(predicate: &'a Expr) -> Option<Self> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
            return None;
        };
        let nulls_match = *op == Operator::IsNotDistinctFrom;
        ((nulls_match || *op == Operator::Eq) && !predicate.is_volatile()).then_some(Self {
            left,
            right,
            nulls_match,
        })
    }

    /// An equality of columns that pass `is_left` with columns that do not, in that order.
    pub fn across(predicate: &'a Expr, is_left: impl Fn(&Column) -> bool) -> Option<Self> {
        let written = Self::of(predicate)?;
        let mirrored = Self {
            left: written.right,
            right: written.left,
            ..written
        };
        [written, mirrored].into_iter().find(|sides| {
            sides.left.any_column_refs()
                && sides.right.any_column_refs()
                && reads_only(sides.left, &is_left)
                && reads_only(sides.right, |column| !is_left(column))
        })
    }
}

/// Runs one level of a recursion over a plan. DataFusion's traversals move to a new stack when
/// the old one runs low, so visiting a single node lends us that protection.
pub fn with_stack<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    checkpoint();
    let mut step = Some(step);
    let mut result = None;
    Expr::default().apply(|_| {
        result = step.take().map(|step| step()).transpose()?;
        Ok(TreeNodeRecursion::Stop)
    })?;
    result.ok_or_else(|| internal_datafusion_err!("a traversal skipped its root"))
}
