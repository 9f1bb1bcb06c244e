//! The kinds of join, and joins with USING.
//!
//! SQL merges the two columns that USING names into a third, which `*` lists first and a bare
//! name refers to. `SqlToRel` would pick one of the two instead, and in an outer join that gives
//! NULL for a key that is there.

use std::sync::Arc;

use datafusion::common::{Column, NullEquality, TableReference};
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{self, BinaryOperator, JoinOperator, TableWithJoins};

use super::identifiers::column_named;
use super::names::last_part;
use super::pending::Op;
use super::relations::with_leading_columns;
use super::unnesting;
use crate::syntax::nested;

/// Refuses the joins that Redshift does not have, and puts each one with USING or unnesting in
/// parentheses of its own, since a relation planner is offered only whole items of FROM.
pub(super) fn prepare_joins(from: &mut TableWithJoins) -> Result<()> {
    for join in std::mem::take(&mut from.joins) {
        join_parts(&join.join_operator)?;
        let is_ours = merges_columns(&join) || unnesting::is_marked(&join.relation);
        if is_ours && !from.joins.is_empty() {
            parenthesize(from);
        }
        from.joins.push(join);
        if is_ours {
            parenthesize(from);
        }
    }
    Ok(())
}

fn parenthesize(from: &mut TableWithJoins) {
    let inner = TableWithJoins {
        relation: from.relation.clone(),
        joins: std::mem::take(&mut from.joins),
    };
    from.relation = nested(inner, None);
}

pub(super) fn join_parts(operator: &JoinOperator) -> Result<(JoinType, &ast::JoinConstraint)> {
    let (join_type, constraint) = match operator {
        JoinOperator::CrossJoin(none @ ast::JoinConstraint::None) => {
            return Ok((JoinType::Inner, none));
        }
        JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinType::Inner, on),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, on),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, on),
        JoinOperator::FullOuter(on) => (JoinType::Full, on),
        _ => {
            return Err(SqlError::unsupported(
                "a join other than INNER, LEFT, RIGHT, FULL or CROSS",
            ));
        }
    };
    match constraint {
        ast::JoinConstraint::None => Err(SqlError::new(
            SqlState::SyntaxError,
            "JOIN needs ON or USING",
        )),
        _ => Ok((join_type, constraint)),
    }
}

pub(super) fn merges_columns(join: &ast::Join) -> bool {
    use ast::JoinConstraint::{Natural, Using};
    matches!(join_parts(&join.join_operator), Ok((_, Using(_) | Natural)))
}

pub(super) fn join_using(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    constraint: &ast::JoinConstraint,
) -> Result<LogicalPlan> {
    let mut names: Vec<&str> = Vec::new();
    if let ast::JoinConstraint::Using(listed) = constraint {
        names.extend(listed.iter().map(last_part));
    } else {
        for name in left.schema().fields().iter().map(|field| field.name()) {
            if right.schema().has_column_with_unqualified_name(name)
                && !names.contains(&name.as_str())
            {
                names.push(name);
            }
        }
    }

    let all = [left.schema().columns(), right.schema().columns()].concat();
    let (mut items, mut conditions, mut hidden) = (Vec::new(), Vec::new(), Vec::new());
    for (position, &name) in names.iter().enumerate() {
        if names[..position].contains(&name) {
            let message = format!("column \"{name}\" appears more than once in USING clause");
            return Err(SqlError::new(SqlState::DuplicateColumn, message));
        }
        let (left, right) = (key(&left, name, "left")?, key(&right, name, "right")?);
        let namesakes = all.iter().filter(|column| column.name == name);
        let merged = merged_column(&left, namesakes.clone().count());
        hidden.extend(namesakes.map(|column| (merged.clone().into(), column.clone().into())));

        let (left, right) = (Expr::Column(left), Expr::Column(right));
        conditions.push(Op::Binary(BinaryOperator::Eq).call(vec![left.clone(), right.clone()]));
        let value = match join_type {
            JoinType::Full => Op::Function("coalesce".to_owned()).call(vec![left, right]),
            JoinType::Right => right,
            _ => left,
        };
        items.push(value.alias_qualified(merged.relation, merged.name));
    }

    // The keys of this join only tell `*` what to hide. Its filter is what joins.
    let filter = conditions
        .into_iter()
        .reduce(|all, one| Op::Binary(BinaryOperator::And).call(vec![all, one]));
    let join = Join::try_new(
        Arc::new(left),
        Arc::new(right),
        hidden,
        filter,
        join_type,
        JoinConstraint::Using,
        NullEquality::NullEqualsNothing,
        false,
    );
    let join = LogicalPlan::Join(join.map_err(super::errors::translate)?);
    with_leading_columns(items, join)
}

fn key(side: &LogicalPlan, name: &str, side_name: &str) -> Result<Column> {
    column_named(&Column::from_name(name), side.schema())?.ok_or_else(|| {
        let message = format!(
            "column \"{name}\" specified in USING clause does not exist in {side_name} table"
        );
        SqlError::new(SqlState::UndefinedColumn, message)
    })
}

pub(super) const MERGED_PREFIX: &str = "\u{1}";
const MERGED_COUNTDOWN: usize = 9999;

/// Of the namesakes in a USING, `*` keeps the one whose table sorts first. So a merged column has
/// a table that sorts before any real one, and the earlier the more columns it stands for.
fn merged_column(left: &Column, merged: usize) -> Column {
    let unique = left.relation.as_ref().map_or("", TableReference::table);
    let table = format!(
        "{MERGED_PREFIX}{:04} {unique}",
        MERGED_COUNTDOWN.saturating_sub(merged)
    );
    Column::new(Some(TableReference::bare(table)), &left.name)
}

/// How many columns this one stands for, if USING made it.
pub(super) fn columns_merged_in(column: &Column) -> usize {
    let table = column
        .relation
        .as_ref()
        .and_then(|table| table.table().strip_prefix(MERGED_PREFIX));
    let countdown = table.and_then(|table| table.get(..4)?.parse::<usize>().ok());
    countdown.map_or(0, |countdown| MERGED_COUNTDOWN - countdown)
}
