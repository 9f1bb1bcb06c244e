//! Aggregates over several sets of keys, and GROUPING, which tells their rows apart.
//!
//! DataFusion gives each row of such an aggregate an id with one bit for each key, the last key
//! lowest, which is set where the row's set leaves the key out.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Case, Expr, GroupingSet, LogicalPlan, cast, lit};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};

use super::expr::Scope;
use super::grouping::Outputs;
use super::set_calls::call_of;
use super::{Rows, Typed, Typer, calls};
use crate::resolve::pending::Op;

/// The result is an INTEGER with one bit for each.
const MAX_GROUPING_ARGUMENTS: usize = 31;

/// Whether GROUP BY has a marker among its keys, or GROUPING is among the calls.
pub(super) fn applies_to(aggregate: &Aggregate) -> bool {
    aggregate
        .group_expr
        .iter()
        .any(|key| marked_sets(key).is_some())
        || aggregate
            .aggr_expr
            .iter()
            .any(|call| grouping_arguments(call).is_some())
}

fn marked_sets(key: &Expr) -> Option<&[Vec<usize>]> {
    let Expr::ScalarFunction(call) = key else {
        return None;
    };
    match Op::of_scalar(&call.func)? {
        Op::GroupingSets(sets) => Some(sets),
        _ => None,
    }
}

fn grouping_arguments(call: &Expr) -> Option<&[Expr]> {
    let Expr::AggregateFunction(AggregateFunction { func, params }) = call else {
        return None;
    };
    (Op::of_aggregate(func)? == &Op::Grouping).then_some(&params.args)
}

/// Where a column of the result comes from.
enum Source {
    /// The positions of the key and, if equal ones can look different, of the value to show for it.
    Key(Typed, usize, Option<usize>),
    Call(Typed, usize),
    /// The positions of the keys that GROUPING is asked about.
    Grouping(Vec<usize>),
    Marker,
}

impl Typer<'_> {
    pub(super) fn grouping_sets(&mut self, aggregate: &Aggregate, input: Rows) -> Result<Rows> {
        let scope = Scope::of(&aggregate.input, &input);
        let written = &aggregate.group_expr;
        let all = [(0..written.len()).collect()];
        let marked = written
            .iter()
            .filter_map(marked_sets)
            .find(|sets| sets.len() > 1);

        // Keys are numbered as they first appear in the sets, which is DataFusion's order too.
        let mut outputs = Outputs::default();
        let mut sets = Vec::new();
        for listed in marked.unwrap_or(&all) {
            let keys = listed.iter().filter_map(|&position| written.get(position));
            let mut set = Vec::new();
            for key in self.exprs(keys.filter(|key| marked_sets(key).is_none()), &scope)? {
                let position = outputs.position_of(key.compared()?);
                if !set.contains(&position) {
                    set.push(position);
                }
            }
            sets.push(set);
        }
        let key_count = outputs.exprs.len();
        let key_position = |outputs: &mut Outputs, key: Typed| {
            let position = outputs.position_of(key.compared()?);
            (position < key_count)
                .then_some(position)
                .ok_or_else(not_keys)
        };

        let mut sources = Vec::new();
        for key in grouping_set_to_exprlist(written)? {
            if marked_sets(key).is_some() {
                sources.push(Source::Marker);
                continue;
            }
            let key = self.expr(key, &scope)?;
            let position = key_position(&mut outputs, key.clone())?;
            let least = key.has_equals().then(|| call_of("min", &key)).transpose()?;
            let least = least.map(|least| outputs.position_of(least));
            sources.push(Source::Key(key, position, least));
        }
        for call in &aggregate.aggr_expr {
            sources.push(match grouping_arguments(call) {
                Some(args) if (1..=MAX_GROUPING_ARGUMENTS).contains(&args.len()) => {
                    let args = self.exprs(args, &scope)?.into_iter();
                    let positions = args.map(|arg| key_position(&mut outputs, arg));
                    Source::Grouping(positions.collect::<Result<_>>()?)
                }
                Some(args) => {
                    return Err(calls::no_function("grouping", &self.exprs(args, &scope)?));
                }
                None => {
                    let call = self.aggregate_call(call, &scope)?;
                    let position = outputs.position_of(call.expr.clone());
                    Source::Call(call, position)
                }
            });
        }
        // An aggregate must compute something.
        if outputs.exprs.len() == key_count {
            outputs.position_of(call_of("count", &Typed::integer(1))?);
        }

        let calls = outputs.exprs.split_off(key_count);
        let keys_of =
            |set: &Vec<usize>| set.iter().map(|&key| outputs.exprs[key].clone()).collect();
        let group_by = match marked {
            Some(_) => {
                let sets = GroupingSet::GroupingSets(sets.iter().map(keys_of).collect());
                vec![Expr::GroupingSet(sets)]
            }
            None => outputs.exprs,
        };
        let plan =
            LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input.plan), group_by, calls)?);
        let mut fields: Vec<_> = plan.schema().iter().map(Expr::from).collect();
        let id = marked.map(|_| cast(fields.remove(key_count), DataType::Int64));
        let columns = sources
            .into_iter()
            .map(|source| source.column(&fields, id.as_ref(), key_count));
        Ok(Rows {
            columns: columns.collect(),
            plan,
        })
    }
}

impl Source {
    fn column(self, fields: &[Expr], id: Option<&Expr>, key_count: usize) -> Typed {
        let field = |position: usize| fields[position].clone();
        match (self, id) {
            (Self::Key(value, position, None) | Self::Call(value, position), _) => {
                value.with_expr(field(position))
            }
            (Self::Key(value, position, Some(least)), _) => {
                let branch = (
                    Box::new(field(position).is_not_null()),
                    Box::new(field(least)),
                );
                value.with_expr(Expr::Case(Case::new(None, vec![branch], None)))
            }
            (Self::Grouping(keys), Some(id)) => {
                let left_out = |key: usize| {
                    let bit = id.clone() & lit(1_i64 << (key_count - 1 - key));
                    cast(bit.not_eq(lit(0_i64)), DataType::Int32)
                };
                let bits = keys.into_iter().map(left_out);
                let mask = bits.reduce(|mask, bit| mask * lit(2) + bit);
                Typed::new(mask.unwrap_or_default(), SqlType::Integer)
            }
            (Self::Grouping(_), None) => Typed::integer(0),
            (Self::Marker, _) => Typed::null(),
        }
    }
}

fn not_keys() -> SqlError {
    let message =
        "arguments to GROUPING must be grouping expressions of the associated query level";
    SqlError::new(SqlState::GroupingError, message)
}
