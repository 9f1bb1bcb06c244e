//! UNION, INTERSECT, EXCEPT and VALUES, where each column takes one type across several sources.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Distinct, Expr, Join, JoinConstraint, JoinType, LogicalPlan, Union, Values, Window,
};
use slipher_common::Result;
use slipher_common::types::Guise;
use slipher_functions::window::Function;

use super::expr::Scope;
use super::rows::Names;
use super::unify::{self, exactly};
use super::value::Origin;
use super::{Rows, Typed, Typer, grouping, set_calls};
use crate::resolve::names::unlabelled;

impl Typer<'_> {
    pub(super) fn values(&mut self, values: &Values) -> Result<Rows> {
        let names: Vec<_> = values
            .schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        let columns = (0..names.len()).map(|position| {
            let cells = values.values.iter().filter_map(|row| row.get(position));
            unify::results(self.exprs(cells, &Scope::empty())?, "VALUES")
        });
        Rows::values(columns.collect::<Result<_>>()?, names)
    }

    pub(super) fn union(&mut self, union: &LogicalPlan) -> Result<Rows> {
        let (mut arms, mut waiting) = (Vec::new(), vec![union]);
        while let Some(plan) = waiting.pop() {
            match plan {
                LogicalPlan::Union(nested) => {
                    waiting.extend(nested.inputs.iter().rev().map(|input| &**input))
                }
                arm => arms.push(self.plan(arm)?),
            }
        }
        let (arms, models) = conform(arms, union, "UNION")?;
        let union = Union::try_new(arms.into_iter().map(|arm| Arc::new(arm.plan)).collect())?;
        Ok(Rows::new(LogicalPlan::Union(union), &models))
    }

    /// `SqlToRel` plans these as a semi or an anti join of the distinct rows on the left.
    pub(super) fn intersect_or_except(&mut self, join: &Join) -> Result<Rows> {
        let (left, all) = match &*join.left {
            LogicalPlan::Distinct(Distinct::All(left)) => (left, false),
            _ => (&join.left, true),
        };
        let name = if join.join_type == JoinType::LeftSemi {
            "INTERSECT"
        } else {
            "EXCEPT"
        };
        let sides = vec![self.plan(left)?, self.plan(&join.right)?];
        let [left, right] = exactly(conform(sides, &join.left, name)?.0)?;
        if !all {
            return distinct_rows_by(join.join_type, left, right);
        }
        let mut rows = rows_by(join.join_type, numbered(left)?, numbered(right)?)?;
        rows.columns.pop();
        rows.aligned()
    }
}

/// Adds a column that counts the copies of a row, so that each is matched at most once.
fn numbered(mut rows: Rows) -> Result<Rows> {
    let call = set_calls::window(Function::RowNumber, Vec::new())?;
    let mut number = WindowFunction::new(call.function, Vec::new());
    let keys = rows.columns.iter().map(|key| key.clone().compared());
    number.params.partition_by = keys.collect::<Result<_>>()?;
    let window = Window::try_new(vec![number.into()], Arc::new(rows.plan))?;
    let number = window.schema.iter().last().map(Expr::from);
    rows.columns
        .push(call.result.with_expr(number.unwrap_or_default()));
    rows.plan = LogicalPlan::Window(window);
    Ok(rows)
}

/// The distinct rows of `left` that are among those of `right`, or for an anti join are not.
pub(super) fn distinct_rows_by(join_type: JoinType, left: Rows, right: Rows) -> Result<Rows> {
    rows_by(join_type, grouping::distinct(left)?, right)
}

fn rows_by(join_type: JoinType, left: Rows, right: Rows) -> Result<Rows> {
    let (left, right) = (left.alias("left")?, right.alias("right")?);
    let keys = (left.columns.iter().zip(&right.columns))
        .map(|(left, right)| Ok((left.clone().compared()?, right.clone().compared()?)))
        .collect::<Result<_>>()?;
    let join = Join::try_new(
        Arc::new(left.plan),
        Arc::new(right.plan),
        keys,
        None,
        join_type,
        JoinConstraint::On,
        NullEquality::NullEqualsNull,
        false,
    )?;
    Ok(Rows {
        plan: LogicalPlan::Join(join),
        columns: left.columns,
    })
}

/// Gives all arms the same types and names. Also returns what each column of them all is like.
fn conform(
    arms: Vec<Rows>,
    resolved: &LogicalPlan,
    construct: &str,
) -> Result<(Vec<Rows>, Vec<Typed>)> {
    let mut taken = Names::default();
    let fields = resolved.schema().fields().iter();
    let names: Vec<_> = fields
        .map(|field| taken.fresh(unlabelled(field.name())))
        .collect();
    let (mut converted, mut models) = (vec![Vec::new(); arms.len()], Vec::new());
    for position in 0..names.len() {
        let values: Vec<_> = arms
            .iter()
            .filter_map(|arm| arm.columns.get(position).cloned())
            .collect();
        // Literals stay untyped for an enclosing set operation or an INSERT.
        let origin = if values
            .iter()
            .all(|value| matches!(value.origin, Origin::Null))
        {
            Origin::Null
        } else if values
            .iter()
            .all(|value| matches!(value.origin, Origin::Null | Origin::Quoted))
        {
            Origin::Quoted
        } else if let Some(guise @ Guise::Array(_)) = values[0].guise()
            && values
                .iter()
                .all(|value| value.is_untyped() || value.family() == values[0].family())
        {
            Origin::Guised(guise)
        } else {
            Origin::Typed
        };
        let values = unify::results(values, construct)?;
        models.push(Typed {
            origin,
            ..unify::one_of(Expr::default(), &values)
        });
        converted
            .iter_mut()
            .zip(values)
            .for_each(|(arm, value)| arm.push(value));
    }
    let arms = arms
        .into_iter()
        .zip(converted)
        .map(|(arm, values)| arm.project_as(values, names.clone()));
    Ok((arms.collect::<Result<_>>()?, models))
}
