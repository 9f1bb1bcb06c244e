//! Types a recursive WITH query.
//!
//! Its columns need a type before its recursive term can be typed. So that term is typed twice:
//! on the first term's types, to learn what the two have in common, and then on those.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::TableReference;
use datafusion::logical_expr::{
    Distinct, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, SubqueryAlias, TableSource,
};
use slipher_common::types::{MAX_DECIMAL_PRECISION, SqlType};
use slipher_common::{Result, SqlError};
use slipher_functions::cast::CastKind;

use super::value::TEXT;
use super::{Rows, Typed, Typer, grouping, sets, unify};
use crate::recursion::{Recursion, RecursionId, Rounds};
use crate::resolve::recursion::Marker;

#[derive(Default)]
pub(super) struct Recursions {
    /// The one whose recursive term is being typed, and its columns.
    current: Option<(Rounds, Vec<Typed>)>,
    /// By the address of the resolved plan, so that one that is read twice runs once.
    typed: HashMap<usize, (Arc<Recursion>, Vec<Typed>)>,
    /// How often the recursion that is being typed has read its own name.
    pub(super) own_reads: usize,
}

impl Typer<'_> {
    pub(super) fn marked(&mut self, marker: Marker, alias: &SubqueryAlias) -> Result<Rows> {
        self.recursions.own_reads += usize::from(matches!(marker, Marker::Work(_)));
        match (marker, &self.recursions.current) {
            (Marker::Work(name), Some((rounds, columns))) if rounds.name == name => {
                scan(name, Arc::new(rounds.clone()), columns)
            }
            (Marker::Work(_), Some(_)) => Err(SqlError::unsupported("mutual recursion")),
            (Marker::Work(_), None) => self.plan(&alias.input),
            // A reference to a WITH query repeats its name.
            (Marker::Recursion(_), _) if matches!(*alias.input, LogicalPlan::SubqueryAlias(_)) => {
                self.plan(&alias.input)
            }
            (Marker::Recursion(name), _) => {
                let address = Arc::as_ptr(&alias.input).addr();
                let (source, columns) = match self.recursions.typed.get(&address) {
                    Some(known) => known.clone(),
                    None => {
                        let outer = (self.recursions.current.take(), self.recursions.own_reads);
                        let typed = self.recursion(name, &alias.input);
                        (self.recursions.current, self.recursions.own_reads) = outer;
                        self.recursions
                            .typed
                            .entry(address)
                            .or_insert(typed?)
                            .clone()
                    }
                };
                scan(name, source, &columns)
            }
        }
    }

    fn recursion(
        &mut self,
        name: &str,
        union: &LogicalPlan,
    ) -> Result<(Arc<Recursion>, Vec<Typed>)> {
        let (union, distinct) = match union {
            LogicalPlan::Distinct(Distinct::All(union)) => (&**union, true),
            union => (union, false),
        };
        let [first, next] = union.inputs()[..] else {
            return Err(SqlError::internal("a recursion does not have two terms"));
        };
        if aggregates(next) {
            return Err(SqlError::unsupported(
                "an aggregate in the recursive term of a query",
            ));
        }
        let id = RecursionId::new();

        let first = self.plan(first)?;
        let trial = self.next_term(next, rounds(id, name, &first.columns), &first.columns)?;
        let columns = (first.columns.iter().zip(trial.columns))
            .map(|(first, next)| column_for(first.clone(), next))
            .collect::<Result<Vec<_>>>()?;
        let last_round = rounds(id, name, &columns);
        let every_round = Rounds {
            last_only: false,
            ..last_round.clone()
        };
        let next = self.next_term(next, last_round, &columns)?;

        let (mut first, mut next) = (assign(first, &columns)?, assign(next, &columns)?);
        if distinct {
            first = grouping::distinct(first)?;
            let seen = scan(name, Arc::new(every_round.clone()), &columns)?;
            next = sets::distinct_rows_by(JoinType::LeftAnti, next, seen)?;
        }
        let (first, next) = (first.aligned()?.plan, next.aligned()?.plan);
        if [&first, &next]
            .iter()
            .any(|term| !term.all_out_ref_exprs().is_empty() && !self.enclosing.is_empty())
        {
            return Err(SqlError::unsupported(
                "a recursive query that reads a column of an outer query",
            ));
        }
        Ok((
            Arc::new(Recursion {
                rows: every_round,
                first,
                next,
            }),
            columns,
        ))
    }

    fn next_term(&mut self, term: &LogicalPlan, rounds: Rounds, columns: &[Typed]) -> Result<Rows> {
        self.recursions.current = Some((rounds, columns.to_vec()));
        self.plan(term)
    }
}

/// An aggregate gives a row even in a round that has none, so the recursion would never end.
fn aggregates(term: &LogicalPlan) -> bool {
    match (term, &term.inputs()[..]) {
        (LogicalPlan::Aggregate(aggregate), _) => !aggregate.aggr_expr.is_empty(),
        (LogicalPlan::SubqueryAlias(_), _) => false,
        (_, [input]) => aggregates(input),
        _ => false,
    }
}

/// A type for both terms, with room for values that grow from round to round.
fn column_for(first: Typed, next: Typed) -> Result<Typed> {
    let both = unify::results(vec![first, next], "UNION")?;
    let sql_type = match unify::one_of(Expr::default(), &both).sql_type {
        SqlType::Varchar(_) => TEXT,
        SqlType::Decimal { scale, .. } => SqlType::Decimal {
            precision: MAX_DECIMAL_PRECISION,
            scale,
        },
        other => other,
    };
    Ok(Typed::new(Expr::default(), sql_type))
}

fn field_name(position: usize) -> String {
    format!("column{}", position + 1)
}

fn rounds(id: RecursionId, name: &str, columns: &[Typed]) -> Rounds {
    let fields = (columns.iter().enumerate()).map(|(position, column)| {
        Field::new(field_name(position), column.sql_type.arrow_type(), true)
    });
    Rounds {
        id,
        name: name.to_owned(),
        last_only: true,
        schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
    }
}

fn assign(mut term: Rows, columns: &[Typed]) -> Result<Rows> {
    let values = (std::mem::take(&mut term.columns).into_iter().zip(columns))
        .map(|(value, column)| value.cast(column.sql_type, CastKind::Assignment))
        .collect::<Result<_>>()?;
    term.project_as(values, (0..columns.len()).map(field_name).collect())
}

fn scan(name: &str, source: Arc<dyn TableSource>, columns: &[Typed]) -> Result<Rows> {
    let plan = LogicalPlanBuilder::scan(TableReference::bare(name), source, None)?.build()?;
    Ok(Rows::new(plan, columns))
}
