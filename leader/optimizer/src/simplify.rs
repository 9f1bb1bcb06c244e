//! DataFusion's expression simplifier, applied only where it can change something.
//!
//! It folds constants, and factors the conjuncts that all branches share out of an OR.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{OptimizerConfig, OptimizerContext};
use slipher_common::checkpoint::checkpoint;

use crate::exprs::contains;
use crate::repeats;

pub struct Simplifier<'a> {
    context: &'a OptimizerContext,
}

impl<'a> Simplifier<'a> {
    pub fn new(context: &'a OptimizerContext) -> Self {
        Self { context }
    }

    /// The result has the type of `expr`.
    pub fn simplify(&self, expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        checkpoint();
        if matches!(expr, Expr::Column(_) | Expr::Literal(..)) {
            return Ok(expr);
        }
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(schema))
            .with_config_options(self.context.options())
            .with_query_execution_start_time(self.context.query_execution_start_time())
            .build();
        let data_type = expr.get_type(schema)?;
        let expr = repeats::avoid(expr, schema)?;
        let simplified = ExprSimplifier::new(context).simplify(hide_guards(expr, schema)?)?;
        restore_guards(simplified)?.cast_to(&data_type, schema)
    }
}

/// DataFusion turns a CASE into ANDs and ORs, which evaluate the branches that it would skip. It
/// leaves `CASE TRUE WHEN ..` alone, so a CASE whose branches can fail is put that way.
fn hide_guards(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let can_fail = |branch: &Expr| {
        contains(branch, |part| {
            matches!(
                part,
                Expr::ScalarFunction(_) | Expr::Cast(_) | Expr::ScalarSubquery(_)
            )
        })
    };
    let hidden = expr.transform_up(|mut part| {
        if let Expr::Case(case) = &mut part
            && case.expr.is_none()
            && let [(_, first), later @ ..] = case.when_then_expr.as_slice()
        {
            let results = case.when_then_expr.iter().map(|(_, then)| then);
            let mut results = results.chain(&case.else_expr);
            if later.iter().any(|(when, _)| can_fail(when))
                || (results.any(|then| can_fail(then))
                    && first.get_type(schema)? == DataType::Boolean)
            {
                case.expr = Some(Box::new(lit(true)));
                return Ok(Transformed::yes(part));
            }
        }
        Ok(Transformed::no(part))
    })?;
    Ok(hidden.data)
}

fn restore_guards(expr: Expr) -> Result<Expr> {
    let restored = expr.transform_up(|mut part| {
        let is_hidden = match &mut part {
            Expr::Case(case) => case.expr.take_if(|it| **it == lit(true)).is_some(),
            _ => false,
        };
        Ok(Transformed::new_transformed(part, is_hidden))
    })?;
    Ok(restored.data)
}
