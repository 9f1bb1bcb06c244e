//! Types an expression, from its leaves up.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchemaRef, ExprSchema, ScalarValue, Spans};
use datafusion::logical_expr::expr::{Exists, InList, InSubquery, SetComparison};
use datafusion::logical_expr::{Between, Case, Expr, LogicalPlan, Operator, Subquery, lit};
use slipher_common::checkpoint::checkpoint;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};

use super::operators::{self, condition};
use super::unify::{self, comparable, comparable_pair, exactly};
use super::value::{Origin, Typed};
use super::{Rows, Typer, calls, catalog};
use crate::resolve::pending::Op;

/// The columns that an expression can refer to.
#[derive(Clone)]
pub(super) struct Scope {
    /// As the resolved plan names them.
    pub resolved: DFSchemaRef,
    /// In the same order, as expressions over `typed`.
    pub columns: Vec<Typed>,
    pub typed: DFSchemaRef,
}

impl Scope {
    pub(super) fn empty() -> Self {
        let schema = datafusion::common::DFSchema::empty_ref();
        Self {
            resolved: Arc::clone(schema),
            columns: Vec::new(),
            typed: Arc::clone(schema),
        }
    }

    pub(super) fn of(resolved: &LogicalPlan, rows: &Rows) -> Self {
        Self {
            resolved: Arc::clone(resolved.schema()),
            columns: rows.columns.clone(),
            typed: Arc::clone(rows.plan.schema()),
        }
    }

    pub(super) fn seen_from_subquery(&self, expr: Expr) -> Result<Expr> {
        let expr = expr.transform_up(|expr| match expr {
            Expr::Column(column) => {
                let field = Arc::clone(self.typed.field_from_column(&column)?);
                Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok(expr.data)
    }

    fn find(&self, column: &Column) -> Option<&Typed> {
        self.columns
            .get(self.resolved.maybe_index_of_column(column)?)
    }
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    let is_subquery = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_)
                | Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
        ))
    };
    expr.exists(is_subquery).unwrap_or(false)
}

impl Typer<'_> {
    /// Recurses for every level of an expression, so its arms are calls that keep its frame small.
    pub(super) fn expr(&mut self, expr: &Expr, scope: &Scope) -> Result<Typed> {
        checkpoint();
        match expr {
            Expr::Alias(alias) => self.expr(&alias.expr, scope),
            Expr::ScalarFunction(call) => match Op::of_scalar(&call.func) {
                Some(&Op::RowIn { negated, filters }) => {
                    self.row_in(&call.args, negated, filters, scope)
                }
                Some(op) => self
                    .exprs(&call.args, scope)
                    .and_then(|args| self.apply(op, args)),
                None => Err(unexpected(expr)),
            },
            Expr::Case(case) => self.case(case, scope),
            _ => self.predicate_or_leaf(expr, scope),
        }
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        scope: &Scope,
    ) -> Result<Vec<Typed>> {
        let mut values = Vec::new();
        for expr in exprs {
            values.push(self.expr(expr, scope)?);
        }
        Ok(values)
    }

    fn predicate_or_leaf(&mut self, expr: &Expr, scope: &Scope) -> Result<Typed> {
        let mut test = |operand: &Expr, build: fn(Expr) -> Expr| {
            Ok(Typed::boolean(build(condition(
                self.expr(operand, scope)?,
                "IS",
            )?)))
        };
        match expr {
            Expr::Column(column) => scope.find(column).cloned().ok_or_else(|| unexpected(expr)),
            Expr::OuterReferenceColumn(_, column) => self.outer_column(column),
            Expr::Literal(value, _) => literal(value).ok_or_else(|| unexpected(expr)),
            Expr::IsTrue(operand) => test(operand, Expr::is_true),
            Expr::IsNotTrue(operand) => test(operand, Expr::is_not_true),
            Expr::IsFalse(operand) => test(operand, Expr::is_false),
            Expr::IsNotFalse(operand) => test(operand, Expr::is_not_false),
            Expr::IsUnknown(operand) => test(operand, Expr::is_null),
            Expr::IsNotUnknown(operand) => test(operand, Expr::is_not_null),
            Expr::IsNull(operand) => Ok(Typed::boolean(self.expr(operand, scope)?.expr.is_null())),
            Expr::IsNotNull(operand) => Ok(Typed::boolean(
                self.expr(operand, scope)?.expr.is_not_null(),
            )),
            Expr::Like(like) => {
                let [value, pattern] = exactly(self.exprs([&*like.expr, &like.pattern], scope)?)?;
                operators::like(
                    value,
                    pattern,
                    like.escape_char,
                    like.negated,
                    like.case_insensitive,
                )
            }
            Expr::Between(between) => self.between(between, scope),
            Expr::InList(list) => self.in_list(list, scope),
            Expr::AggregateFunction(_) => Err(SqlError::new(
                SqlState::GroupingError,
                "aggregate functions are not allowed here",
            )),
            Expr::WindowFunction(_) => Err(SqlError::new(
                SqlState::WindowingError,
                "window functions are not allowed here",
            )),
            _ => self.subquery_expr(expr, scope),
        }
    }

    fn apply(&mut self, op: &Op, args: Vec<Typed>) -> Result<Typed> {
        let one = |args| exactly(args).map(|[operand]: [Typed; 1]| operand);
        match op {
            Op::Opaque | Op::Subquery(_) => one(args),
            Op::Number(text) => Typed::number(text),
            Op::Parameter(index) => self.parameter(*index),
            Op::Cast(to) => one(args)?.coerce(*to),
            Op::CatalogCast(to) => self.catalog_cast(one(args)?, *to),
            Op::Grouping | Op::GroupingSets(_) | Op::SortKey { .. } | Op::RowIn { .. } => {
                Err(SqlError::internal("a marker has no value"))
            }
            Op::TryCast(to) => super::conditional::try_cast(one(args)?, *to),
            Op::Plus => operators::sign(one(args)?, false),
            Op::Minus => operators::sign(one(args)?, true),
            Op::Complement => operators::complement(one(args)?),
            Op::Not => Ok(Typed::boolean(Expr::Not(Box::new(condition(
                one(args)?,
                "NOT",
            )?)))),
            Op::Binary(op) => {
                self.note_oid_parameter(&args);
                exactly(args).and_then(|[left, right]| operators::binary(left, op, right))
            }
            Op::DistinctFrom { negated } => {
                let op = if *negated {
                    Operator::IsNotDistinctFrom
                } else {
                    Operator::IsDistinctFrom
                };
                exactly(args).and_then(|[left, right]| operators::compare(left, op, right))
            }
            Op::Function(name) => self.function(name, args),
            Op::Helper(name) => {
                catalog::array_helper(name, &args).unwrap_or_else(|| calls::scalar(name, args))
            }
            Op::QualifiedFunction(name) => self.qualified_function(name, args),
            Op::Aggregate(name) | Op::Window(name) => Err(calls::no_function(name, &args)),
        }
    }

    fn outer_column(&self, column: &Column) -> Result<Typed> {
        let mut scopes = self.enclosing.iter().rev();
        let Some((scope, value)) = scopes.find_map(|scope| Some((scope, scope.find(column)?)))
        else {
            let message = format!(
                "subquery uses ungrouped column \"{}\" from outer query",
                column.flat_name()
            );
            return Err(SqlError::new(SqlState::GroupingError, message));
        };
        Ok(value.with_expr(scope.seen_from_subquery(value.expr.clone())?))
    }

    fn between(&mut self, between: &Between, scope: &Scope) -> Result<Typed> {
        let operands = self.exprs([&*between.expr, &between.low, &between.high], scope)?;
        let [value, low, high] = exactly(operands)?;
        if let Some(result) = super::dynamic::between(&value, between.negated, &low, &high) {
            return result;
        }
        let low = super::clock::date_bound(&value, Operator::GtEq, low);
        let high = super::clock::date_bound(&value, Operator::LtEq, high);
        let operands = vec![value, low, high];
        let [value, low, high] = exactly(comparable(operands, "BETWEEN")?)?.map(Box::new);
        Ok(Typed::boolean(Expr::Between(Between::new(
            value,
            between.negated,
            low,
            high,
        ))))
    }

    fn in_list(&mut self, list: &InList, scope: &Scope) -> Result<Typed> {
        let mut items = comparable(
            self.exprs(list.list.iter().chain([&*list.expr]), scope)?,
            "=",
        )?;
        let value = items.pop().unwrap_or_default();
        Ok(Typed::boolean(value.in_list(items, list.negated)))
    }

    fn case(&mut self, case: &Case, scope: &Scope) -> Result<Typed> {
        let whens = self.exprs(
            case.when_then_expr
                .iter()
                .map(|(when, _)| &**when)
                .chain(case.expr.as_deref()),
            scope,
        )?;
        let thens = self.exprs(
            case.when_then_expr
                .iter()
                .map(|(_, then)| &**then)
                .chain(case.else_expr.as_deref()),
            scope,
        )?;
        build_case(whens, thens, case.when_then_expr.len())
    }

    fn subquery_expr(&mut self, expr: &Expr, scope: &Scope) -> Result<Typed> {
        Ok(match expr {
            Expr::Exists(exists) => {
                let rows = self.subquery(&exists.subquery, scope)?;
                Typed::boolean(Expr::Exists(Exists::new(subquery(rows), exists.negated)))
            }
            Expr::ScalarSubquery(inner) => {
                let rows = self.subquery(inner, scope)?;
                let [value] = exactly(rows.columns.clone())?;
                value.with_expr(Expr::ScalarSubquery(subquery(rows)))
            }
            Expr::InSubquery(test) => {
                let (value, inner) =
                    self.against_subquery(&test.expr, "=", &test.subquery, scope)?;
                Typed::boolean(Expr::InSubquery(InSubquery::new(
                    value,
                    inner,
                    test.negated,
                )))
            }
            Expr::SetComparison(test) => {
                let (value, inner) =
                    self.against_subquery(&test.expr, &test.op.to_string(), &test.subquery, scope)?;
                Typed::boolean(Expr::SetComparison(SetComparison::new(
                    value,
                    inner,
                    test.op,
                    test.quantifier,
                )))
            }
            _ => return Err(unexpected(expr)),
        })
    }

    pub(super) fn subquery(&mut self, inner: &Subquery, scope: &Scope) -> Result<Rows> {
        self.enclosing.push(scope.clone());
        let rows = self.plan(&inner.subquery);
        self.enclosing.pop();
        rows?.aligned()
    }

    /// Makes a value and the one column of a subquery comparable.
    fn against_subquery(
        &mut self,
        value: &Expr,
        operator: &str,
        inner: &Subquery,
        scope: &Scope,
    ) -> Result<(Box<Expr>, Subquery)> {
        let (value, rows) = (self.expr(value, scope)?, self.subquery(inner, scope)?);
        let [column] = exactly(rows.columns.clone())?;
        let (value, converted) = comparable_pair(value, operator, column.clone())?;
        let rows = Rows {
            columns: vec![column.with_expr(converted)],
            ..rows
        }
        .aligned()?;
        Ok((Box::new(value), subquery(rows)))
    }
}

/// The operand of a simple CASE follows the `branches` WHENs, and the ELSE follows the THENs.
pub(super) fn build_case(whens: Vec<Typed>, thens: Vec<Typed>, branches: usize) -> Result<Typed> {
    let mut whens = match whens.len() > branches {
        true => comparable(whens, "=")?,
        false => whens
            .into_iter()
            .map(|when| condition(when, "CASE"))
            .collect::<Result<_>>()?,
    };
    let operand = whens.split_off(branches).pop().map(Box::new);
    let mut thens = unify::results(thens, "CASE")?;
    let mut exprs: Vec<_> = thens
        .iter_mut()
        .map(|then| Box::new(std::mem::take(&mut then.expr)))
        .collect();
    let otherwise = exprs.split_off(branches).pop();
    let branches = whens.into_iter().map(Box::new).zip(exprs).collect();
    Ok(unify::one_of(
        Expr::Case(Case::new(operand, branches, otherwise)),
        &thens,
    ))
}

pub(super) fn subquery(rows: Rows) -> Subquery {
    Subquery {
        outer_ref_columns: rows.plan.all_out_ref_exprs(),
        subquery: Arc::new(rows.plan),
        spans: Spans::new(),
    }
}

fn literal(value: &ScalarValue) -> Option<Typed> {
    Some(match value {
        ScalarValue::Null => Typed::null(),
        ScalarValue::Boolean(_) => Typed::boolean(lit(value.clone())),
        ScalarValue::Int64(number) => Typed::integer((*number)?),
        // The sort key that `SqlToRel` gives a RANGE frame that has none.
        ScalarValue::UInt64(number) => Typed::integer((*number)?.try_into().ok()?),
        ScalarValue::Utf8(text) => Typed::quoted(text.as_ref()?),
        _ => return None,
    })
}

/// A bound parameter. A string is like a quoted literal, since drivers send dates and numbers so.
pub(super) fn parameter_value(sql_type: SqlType, value: ScalarValue) -> Typed {
    match sql_type {
        SqlType::Char(bytes) | SqlType::Varchar(bytes) => Typed {
            origin: Origin::Quoted,
            ..Typed::new(lit(value), SqlType::Varchar(bytes))
        },
        _ => Typed::new(lit(value), sql_type),
    }
}

fn unexpected(expr: &Expr) -> SqlError {
    SqlError::internal(format_args!(
        "cannot type an expression of the kind {}",
        expr.variant_name()
    ))
}
