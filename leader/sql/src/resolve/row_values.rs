//! Rewrites tests of row values, such as `(a, b) IN ((1, 2), (3, 4))`, as tests of their fields,
//! and tests against `ARRAY[..]` as tests of its elements.

use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{BinaryOperator, CaseWhen, Expr, UnaryOperator};

use super::connectives::balanced;
use super::expressions::{Calls, arguments_of};
use super::names::last_part;
use super::pending::Op;
use crate::limits::{MAX_COPIED_NODES, MAX_ROW_FIELDS, MAX_SYNTAX_DEPTH, too_complex};
use crate::syntax::{binary, take};
use crate::walk;

#[derive(Default)]
pub(super) struct RowValues {
    copied_nodes: usize,
}

impl RowValues {
    /// Rewrites the tests in a condition for which NULL is as good as false, which is cheaper.
    pub(super) fn condition(&mut self, condition: &mut Expr, calls: &mut Calls) -> Result<()> {
        let mut waiting = vec![condition];
        while let Some(term) = waiting.pop() {
            match term {
                Expr::BinaryOp {
                    left,
                    op: BinaryOperator::And | BinaryOperator::Or,
                    right,
                } => waiting.extend([&mut **left, &mut **right]),
                Expr::Nested(inner) => waiting.push(inner),
                test => self.rewrite(test, true, calls)?,
            }
        }
        Ok(())
    }

    pub(super) fn rewrite(
        &mut self,
        test: &mut Expr,
        filters: bool,
        calls: &mut Calls,
    ) -> Result<()> {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
        let mut in_subquery = |row: &mut Expr, subquery, negated| -> Result<Expr> {
            let rows = Expr::Exists {
                subquery,
                negated: false,
            };
            let args = [rows].into_iter().chain(fields(row)?);
            Ok(calls.call(Op::RowIn { negated, filters }, args))
        };
        *test = match test {
            Expr::BinaryOp { left, op, right }
                if is_row(left) && is_row(right) && *op != BinaryOperator::Overlaps =>
            {
                let pairs = pairs(fields(left)?, right)?;
                match op {
                    Eq => each(pairs, &And, |left, right| binary(left, &Eq, right)),
                    NotEq => each(pairs, &Or, |left, right| binary(left, &NotEq, right)),
                    Lt | LtEq | Gt | GtEq => self.ordering(pairs, op)?,
                    _ => return Err(SqlError::unsupported(format_args!("{op} on row values"))),
                }
            }
            Expr::IsDistinctFrom(left, right) if is_row(left) => {
                let test = |left, right| Expr::IsDistinctFrom(Box::new(left), Box::new(right));
                each(pairs(fields(left)?, right)?, &Or, test)
            }
            Expr::IsNotDistinctFrom(left, right) if is_row(left) => {
                let test = |left, right| Expr::IsNotDistinctFrom(Box::new(left), Box::new(right));
                each(pairs(fields(left)?, right)?, &And, test)
            }
            Expr::IsNull(row) if is_row(row) => all(fields(row)?, Expr::IsNull),
            Expr::IsNotNull(row) if is_row(row) => all(fields(row)?, Expr::IsNotNull),
            Expr::InList {
                expr,
                list,
                negated,
            } if is_row(expr) => self.in_list(&fields(expr)?, list, *negated)?,
            Expr::InSubquery {
                expr,
                subquery,
                negated,
            } if is_row(expr) => in_subquery(expr, subquery.clone(), *negated)?,
            Expr::AnyOp {
                left,
                compare_op: op @ Eq,
                right,
                ..
            }
            | Expr::AllOp {
                left,
                compare_op: op @ NotEq,
                right,
            } if is_row(left) => match take(right) {
                Expr::Subquery(subquery) => in_subquery(left, subquery, *op == NotEq)?,
                _ => return Err(SqlError::unsupported("ANY or ALL over an array")),
            },
            Expr::AnyOp {
                left,
                compare_op,
                right,
                ..
            } => match elements(right) {
                Some(list) => self.quantified(take(left), compare_op, list, &Or)?,
                None => return Ok(()),
            },
            Expr::AllOp {
                left,
                compare_op,
                right,
            } => match elements(right) {
                Some(list) => self.quantified(take(left), compare_op, list, &And)?,
                None => return Ok(()),
            },
            _ => return Ok(()),
        };
        Ok(())
    }

    /// ANY or ALL over `ARRAY[..]`, which is how drivers spell a list that is a parameter.
    fn quantified(
        &mut self,
        value: Expr,
        op: &BinaryOperator,
        list: Vec<Expr>,
        connective: &BinaryOperator,
    ) -> Result<Expr> {
        use BinaryOperator::{And, Eq, NotEq, Or};
        if matches!((op, connective), (Eq, Or) | (NotEq, And)) {
            return Ok(Expr::InList {
                expr: Box::new(value),
                list,
                negated: *op == NotEq,
            });
        }
        if list.len() > MAX_SYNTAX_DEPTH {
            return Err(too_complex());
        }
        let tests = list.into_iter();
        let tests = tests.map(|element| Ok(binary(self.copy(&value)?, op, element)));
        Ok(balanced(tests.collect::<Result<_>>()?, connective))
    }

    fn in_list(&mut self, row: &[Expr], list: &mut [Expr], negated: bool) -> Result<Expr> {
        use BinaryOperator::{And, Eq, Or};
        if list.len() > MAX_SYNTAX_DEPTH {
            return Err(too_complex());
        }
        let matches = list.iter_mut().map(|item| {
            let row = row
                .iter()
                .map(|field| self.copy(field))
                .collect::<Result<_>>()?;
            Ok(each(pairs(row, item)?, &And, |left, right| {
                binary(left, &Eq, right)
            }))
        });
        let found = balanced(matches.collect::<Result<_>>()?, &Or);
        Ok(match negated {
            true => Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr: Box::new(found),
            },
            false => found,
        })
    }

    /// The first pair that is not known to be equal decides.
    fn ordering(&mut self, mut pairs: Vec<(Expr, Expr)>, op: &BinaryOperator) -> Result<Expr> {
        let last = pairs.pop().map(|(left, right)| binary(left, op, right));
        let branches = pairs.into_iter().map(|(left, right)| {
            let equal = binary(self.copy(&left)?, &BinaryOperator::Eq, self.copy(&right)?);
            Ok(CaseWhen {
                condition: Expr::IsNotTrue(Box::new(equal)),
                result: binary(left, op, right),
            })
        });
        Ok(match (branches.collect::<Result<Vec<_>>>()?, last) {
            (branches, Some(last)) if branches.is_empty() => last,
            (conditions, last) => Expr::Case {
                case_token: AttachedToken::empty(),
                end_token: AttachedToken::empty(),
                operand: None,
                conditions,
                else_result: last.map(Box::new),
            },
        })
    }

    fn copy(&mut self, field: &Expr) -> Result<Expr> {
        let refusal = walk::find_in_expressions(field, |_| {
            self.copied_nodes += 1;
            (self.copied_nodes > MAX_COPIED_NODES).then(too_complex)
        });
        refusal.map_or_else(|| Ok(field.clone()), Err)
    }
}

fn elements(array: &mut Expr) -> Option<Vec<Expr>> {
    match array {
        Expr::Array(array) if !array.elem.is_empty() => Some(std::mem::take(&mut array.elem)),
        _ => None,
    }
}

fn is_row(expr: &Expr) -> bool {
    match expr {
        Expr::Tuple(_) => true,
        Expr::Nested(inner) => is_row(inner),
        Expr::Function(function) => last_part(&function.name) == "row",
        _ => false,
    }
}

fn fields(row: &mut Expr) -> Result<Vec<Expr>> {
    let fields = match row {
        Expr::Tuple(fields) => std::mem::take(fields),
        Expr::Nested(inner) => return fields(inner),
        other => arguments_of(other, "row").unwrap_or_default(),
    };
    match fields.len() {
        0 => Err(unequal_lengths()),
        1..=MAX_ROW_FIELDS => Ok(fields),
        _ => {
            let message = format!("row values can have at most {MAX_ROW_FIELDS} fields");
            Err(SqlError::new(SqlState::TooManyColumns, message))
        }
    }
}

fn pairs(left: Vec<Expr>, right: &mut Expr) -> Result<Vec<(Expr, Expr)>> {
    match fields(right)? {
        right if right.len() == left.len() => Ok(left.into_iter().zip(right).collect()),
        _ => Err(unequal_lengths()),
    }
}

fn each(
    pairs: Vec<(Expr, Expr)>,
    connective: &BinaryOperator,
    test: fn(Expr, Expr) -> Expr,
) -> Expr {
    let tests = pairs.into_iter().map(|(left, right)| test(left, right));
    balanced(tests.collect(), connective)
}

fn all(fields: Vec<Expr>, test: fn(Box<Expr>) -> Expr) -> Expr {
    balanced(
        fields.into_iter().map(Box::new).map(test).collect(),
        &BinaryOperator::And,
    )
}

fn unequal_lengths() -> SqlError {
    SqlError::new(
        SqlState::SyntaxError,
        "unequal number of entries in row expressions",
    )
}
