//! Joins each kind of subquery to the query around it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, Result, ScalarValue, internal_datafusion_err};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Operator, Subquery, binary_expr, lit, not,
};
use slipher_common::{SqlError, SqlState};
use slipher_functions::aggregate::Aggregate;

use super::domain::Source;
use super::lift::{Correlation, Lifted};
use super::scalar::self_checking;
use super::{outer_references, remove_subqueries, unsupported};
use crate::build;
use crate::exprs::{Equality, contains, inline, named, subquery_of};
use crate::names::Names;
use crate::normalize::{copy, limit_bounds};
use crate::shared::repeatable;

/// Each join makes the plan deeper, and later steps recurse over it.
const MAX_JOINS: usize = 200;

/// The input of a node whose expressions hold subqueries.
pub struct Outer {
    /// The input as it was, which is all that a subquery can read.
    original: Source,
    /// The input with the subqueries so far joined to it.
    joined: LogicalPlan,
    joins: usize,
    /// What each subquery so far has become. COALESCE and BETWEEN repeat theirs once simplified.
    evaluated: Vec<(Expr, Expr)>,
}

/// `value op ANY (subquery)`, or its negation. IN, NOT IN and ALL can each be put this way.
struct Quantified {
    value: Expr,
    op: Operator,
    subquery: Subquery,
    negated: bool,
}

impl Quantified {
    fn of(expr: &Expr) -> Option<Self> {
        let (value, op, subquery, negated) = match expr {
            Expr::InSubquery(test) => (&test.expr, Operator::Eq, &test.subquery, test.negated),
            Expr::SetComparison(SetComparison {
                expr,
                subquery,
                op,
                quantifier,
            }) => match quantifier {
                SetQuantifier::Any => (expr, *op, subquery, false),
                SetQuantifier::All => (expr, op.negate()?, subquery, true),
            },
            _ => return None,
        };
        Some(Self {
            value: value.as_ref().clone(),
            op,
            subquery: subquery.clone(),
            negated,
        })
    }
}

impl Outer {
    pub fn new(input: LogicalPlan) -> Self {
        Self {
            original: Source::new(input.clone()),
            joined: input,
            joins: 0,
            evaluated: Vec::new(),
        }
    }

    pub fn into_plan(self) -> Result<LogicalPlan> {
        self.original.settle(self.joined)
    }

    /// Keeps the rows for which `predicate` is true.
    pub fn require(&mut self, predicate: Expr, names: &mut Names) -> Result<()> {
        let kind = |negated| match negated {
            true => JoinType::LeftAnti,
            false => JoinType::LeftSemi,
        };
        if let Expr::Exists(exists) = predicate {
            let mut rows = self.lift(for_existence(body(exists.subquery, names)?), names)?;
            if rows.conditions.is_empty() {
                rows.plan = build::limit(rows.plan, 0, Some(1));
            }
            return self.join(rows, kind(exists.negated));
        }
        let remaining = match Quantified::of(&predicate) {
            Some(test) if test.op == Operator::Eq => {
                let value = self.evaluate(test.value, names)?;
                let value = self.pinned(value, names)?;
                let mut subquery = body(test.subquery, names)?;
                if test.negated {
                    subquery = repeatable(subquery)?.data;
                }
                let mut rows = self.lift(subquery.clone(), names)?;
                rows.conditions.push(value.clone().eq(output(&subquery)?));
                self.join(rows, kind(test.negated))?;
                match test.negated {
                    true => self.meets_null(value, &subquery, names)?.map(not),
                    false => None,
                }
            }
            _ => {
                let is_key = Equality::of(&predicate).is_some()
                    && !contains(&predicate, Expr::short_circuits);
                Some(self.restate(predicate, is_key, names)?)
            }
        };
        let joined = std::mem::take(&mut self.joined);
        self.joined = build::filter(joined, Vec::from_iter(remaining))?;
        Ok(())
    }

    /// Restates `expr` without subqueries. The rows stay the same.
    pub fn evaluate(&mut self, expr: Expr, names: &mut Names) -> Result<Expr> {
        self.restate(expr, false, names)
    }

    /// If `expr` `is_key` of a join, it is sure to read each of its scalar subqueries.
    fn restate(&mut self, expr: Expr, is_key: bool, names: &mut Names) -> Result<Expr> {
        let negate_if = |negated, test| if negated { not(test) } else { test };
        let rewritten = expr.transform_up(|part| {
            if subquery_of(&part).is_none() {
                return Ok(Transformed::no(part));
            }
            if let Some((_, value)) = self.evaluated.iter().find(|(known, _)| *known == part) {
                return Ok(Transformed::yes(value.clone()));
            }
            let value = match part.clone() {
                Expr::ScalarSubquery(subquery) => {
                    let mut subquery = body(subquery, names)?;
                    if is_key {
                        subquery = self_checking(subquery, names)?;
                    }
                    self.scalar(subquery, names)?
                }
                Expr::Exists(exists) => {
                    let subquery = for_existence(body(exists.subquery, names)?);
                    negate_if(exists.negated, self.has_match(subquery, None, names)?)
                }
                _ => {
                    let test = Quantified::of(&part)
                        .ok_or_else(|| unsupported("ALL with this operator"))?;
                    let value = self.pinned(test.value, names)?;
                    let subquery = repeatable(body(test.subquery, names)?)?.data;
                    negate_if(test.negated, self.any(value, test.op, subquery, names)?)
                }
            };
            self.evaluated.push((part, value.clone()));
            Ok(Transformed::yes(value))
        })?;
        Ok(rewritten.data)
    }

    /// `value op ANY (subquery)`: true on a match, else NULL if a comparison met a NULL.
    fn any(
        &mut self,
        value: Expr,
        op: Operator,
        subquery: LogicalPlan,
        names: &mut Names,
    ) -> Result<Expr> {
        let unknown = self.meets_null(value.clone(), &subquery, names)?;
        let element = output(&subquery)?;
        let matched = if op == Operator::Eq {
            self.has_match(subquery, Some((value, element)), names)?
        } else {
            // If any element satisfies an inequality, an extreme one does.
            let element_type = element.get_type(subquery.schema())?;
            let extreme = |which: Aggregate| which.udf(&element_type).call(vec![element.clone()]);
            let extremes = match op {
                Operator::Gt | Operator::GtEq => vec![extreme(Aggregate::Min)],
                Operator::Lt | Operator::LtEq => vec![extreme(Aggregate::Max)],
                Operator::NotEq => vec![extreme(Aggregate::Min), extreme(Aggregate::Max)],
                _ => return Err(unsupported(&format!("{op} with ANY or ALL"))),
            };
            let extremes = self.aggregates(subquery, extremes, names)?.into_iter();
            let tests = extremes.map(|extreme| binary_expr(value.clone(), op, extreme).is_true());
            tests.reduce(Expr::or).unwrap_or(lit(false))
        };
        Ok(match unknown {
            Some(unknown) => matched.or(unknown.and(lit(ScalarValue::Boolean(None)))),
            None => matched,
        })
    }

    /// Whether comparing `value` with each row of the subquery involves a NULL, if it can.
    fn meets_null(
        &mut self,
        value: Expr,
        subquery: &LogicalPlan,
        names: &mut Names,
    ) -> Result<Option<Expr>> {
        let element = output(subquery)?;
        if !value.nullable(self.joined.schema())? && !element.nullable(subquery.schema())? {
            return Ok(None);
        }
        let (subquery, element) = copy_with_output(subquery, names)?;
        let counts = self.aggregates(subquery, vec![count(lit(1_i64)), count(element)], names)?;
        let [rows, values] = <[Expr; 2]>::try_from(counts)
            .map_err(|_| internal_datafusion_err!("two aggregates gave another number"))?;
        let null_value = value.is_null().and(rows.clone().gt(lit(0_i64)));
        Ok(Some(values.lt(rows).or(null_value)))
    }

    /// Whether the subquery has a row, or with `equal`, one whose element equals a value.
    fn has_match(
        &mut self,
        subquery: LogicalPlan,
        equal: Option<(Expr, Expr)>,
        names: &mut Names,
    ) -> Result<Expr> {
        let mut correlation = Correlation::new(&self.original, &subquery, names)?;
        let rows = correlation.lift(subquery)?;
        let (mut rows, keys) = correlation.keyed(rows)?;
        let mut distinct_keys = Vec::new();
        if let Some((value, element)) = equal {
            let column = correlation.names.column_for(&element);
            distinct_keys.push(named(element, &column));
            rows.conditions.push(value.eq(Expr::Column(column)));
        }
        let mut rows = if keys.is_empty() && distinct_keys.is_empty() {
            rows.map(|plan| Ok(build::limit(plan, 0, Some(1))))?
        } else {
            correlation.group(rows, keys, distinct_keys, Vec::new())?
        };
        let found = names.column("found");
        rows.plan = build::extend(rows.plan, vec![named(lit(true), &found)])?;
        self.join(rows, JoinType::Left)?;
        Ok(Expr::Column(found).is_not_null())
    }

    /// The value of each aggregate call over the subquery's rows.
    fn aggregates(
        &mut self,
        subquery: LogicalPlan,
        calls: Vec<Expr>,
        names: &mut Names,
    ) -> Result<Vec<Expr>> {
        let columns: Vec<_> = calls.iter().map(|call| names.column_for(call)).collect();
        let calls = calls.into_iter().zip(&columns);
        let calls = calls.map(|(call, column)| named(call, column)).collect();
        let definitions = self.totals(build::aggregate(subquery, Vec::new(), calls)?, names)?;
        let columns = columns.into_iter().map(Expr::Column);
        columns.map(|column| inline(column, &definitions)).collect()
    }

    /// Joins a plan that has exactly one row for each outer row, an aggregate without keys.
    /// Returns definitions for those of its columns that are no longer plain columns.
    pub(super) fn totals(&mut self, plan: LogicalPlan, names: &mut Names) -> Result<Vec<Expr>> {
        let mut correlation = Correlation::new(&self.original, &plan, names)?;
        match plan {
            LogicalPlan::Aggregate(aggregate) if correlation.exists() => {
                let (groups, definitions) = correlation.totals(aggregate)?;
                self.join(groups, JoinType::Left)?;
                Ok(definitions)
            }
            plan => self.cross_join(plan).map(|()| Vec::new()),
        }
    }

    pub(super) fn is_read_by(&self, subquery: &LogicalPlan) -> Result<bool> {
        let read = outer_references(subquery)?;
        Ok(read.iter().any(|column| self.has_column(column)))
    }

    pub(super) fn has_column(&self, column: &Column) -> bool {
        self.original.schema().has_column(column)
    }

    /// Computes a volatile value once for each row, however often the joins then read it.
    fn pinned(&mut self, value: Expr, names: &mut Names) -> Result<Expr> {
        if !value.is_volatile() {
            return Ok(value);
        }
        let column = names.column_for(&value);
        let joined = std::mem::take(&mut self.joined);
        self.joined = build::extend(joined, vec![named(value, &column)])?;
        Ok(Expr::Column(column))
    }

    fn lift(&self, subquery: LogicalPlan, names: &mut Names) -> Result<Lifted> {
        Correlation::new(&self.original, &subquery, names)?.lift(subquery)
    }

    pub(super) fn left_join(&mut self, subquery: LogicalPlan, names: &mut Names) -> Result<()> {
        let rows = self.lift(subquery, names)?;
        self.join(rows, JoinType::Left)
    }

    pub(super) fn cross_join(&mut self, plan: LogicalPlan) -> Result<()> {
        self.join(Lifted::uncorrelated(plan), JoinType::Inner)
    }

    fn join(&mut self, rows: Lifted, kind: JoinType) -> Result<()> {
        self.joins += 1;
        if self.joins > MAX_JOINS {
            let message = "a clause has too many subqueries";
            return Err(SqlError::new(SqlState::StatementTooComplex, message).into());
        }
        let joined = std::mem::take(&mut self.joined);
        self.joined = build::join(joined, rows.plan, kind, rows.conditions)?;
        Ok(())
    }
}

/// A subquery's plan, with its own subqueries gone.
fn body(subquery: Subquery, names: &mut Names) -> Result<LogicalPlan> {
    let mut plan = Arc::unwrap_or_clone(subquery.subquery);
    let first = plan.schema().iter().next().map(Column::from);
    // Once simplified, an expression can hold it twice, with each side of a join reading one.
    if !first.is_some_and(|column| names.joined_subqueries.insert(column)) {
        let (second, columns) = copy(&plan, names)?;
        plan = build::project(second, columns.into_iter().map(Expr::Column).collect())?;
    }
    remove_subqueries(plan, names)
}

pub fn output(subquery: &LogicalPlan) -> Result<Expr> {
    let first = subquery.schema().iter().next().map(Expr::from);
    first.ok_or_else(|| unsupported("a subquery without columns"))
}

fn copy_with_output(subquery: &LogicalPlan, names: &mut Names) -> Result<(LogicalPlan, Expr)> {
    let (plan, columns) = copy(subquery, names)?;
    let first = columns.into_iter().next().map(Expr::Column);
    Ok((
        plan,
        first.ok_or_else(|| unsupported("a subquery without columns"))?,
    ))
}

/// Strips what cannot change whether there is a row.
fn for_existence(mut plan: LogicalPlan) -> LogicalPlan {
    loop {
        plan = Arc::unwrap_or_clone(match plan {
            LogicalPlan::Projection(projection) => projection.input,
            LogicalPlan::Sort(sort) => sort.input,
            LogicalPlan::Limit(limit) if matches!(limit_bounds(&limit), Ok((0, _))) => limit.input,
            other => return other,
        });
    }
}
