//! Keeps long chains of AND and OR shallow.
//!
//! DataFusion spells out an expression's name at each of its levels, so its work on a chain that
//! leans to one side grows with the square of the length.

use sqlparser::ast::{BinaryOperator, Expr, Value};

use crate::syntax::{binary, take};

/// More than the depth of any balanced chain, so none is regrouped twice.
const LONG_CHAIN: usize = 16;

pub(super) fn regroup(expr: &mut Expr) {
    let Expr::BinaryOp {
        op: connective @ (BinaryOperator::And | BinaryOperator::Or),
        ..
    } = expr
    else {
        return;
    };
    let connective = connective.clone();
    let mut links = std::iter::successors(Some(&*expr), |link| match link {
        Expr::BinaryOp { left, op, .. } if *op == connective => Some(&**left),
        _ => None,
    });
    if links.nth(LONG_CHAIN).is_none() {
        return;
    }
    let (mut terms, mut waiting) = (Vec::new(), vec![take(expr)]);
    while let Some(next) = waiting.pop() {
        match next {
            Expr::BinaryOp { left, op, right } if op == connective => {
                waiting.extend([*right, *left])
            }
            term => terms.push(term),
        }
    }
    *expr = balanced(terms, &connective);
}

/// Joins terms, in their order, with an associative operator.
pub(super) fn balanced(mut terms: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if terms.len() <= 1 {
        return terms.pop().unwrap_or(Expr::value(Value::Null));
    }
    let right = terms.split_off(terms.len() / 2);
    binary(balanced(terms, op), op, balanced(right, op))
}
