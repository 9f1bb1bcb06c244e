//! Normalizes aggregates, and turns each form of DISTINCT into grouping or row numbering.

use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Aggregate, DistinctOn, Expr, GroupingSet, LogicalPlan};

use super::{Normalizer, Renamed, Scope};
use crate::build;
use crate::exprs::{named, replace};

impl Normalizer<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Renamed> {
        let (input, scope) = self.input(&aggregate.input)?;
        if let [Expr::GroupingSet(sets)] = aggregate.group_expr.as_slice() {
            return self.grouping_sets(input, &scope, sets, &aggregate.aggr_expr);
        }
        let (keys, mut columns) = self.keys(&aggregate.group_expr, &scope)?;
        let calls = self.calls(&aggregate.aggr_expr, &scope, &mut columns)?;
        Ok((self.grouped(input, keys, calls, &mut columns)?, columns))
    }

    /// The keys are computed below the aggregate, since its sets cannot name them.
    fn grouping_sets(
        &mut self,
        input: LogicalPlan,
        scope: &Scope,
        sets: &GroupingSet,
        calls: &[Expr],
    ) -> Result<Renamed> {
        let written: Vec<Expr> = sets.distinct_expr().into_iter().cloned().collect();
        let (keys, mut columns) = self.keys(&written, scope)?;
        let sets = replace(Expr::GroupingSet(sets.clone()), |part| {
            let position = written.iter().position(|key| key == part)?;
            Some(Expr::Column(columns[position].clone()))
        })?;
        let set_id = self.names.column("grouping");
        columns.push(set_id.clone());
        let calls = self.calls(calls, scope, &mut columns)?;
        let grouped = build::aggregate(build::extend(input, keys)?, vec![sets], calls)?;

        let outputs = columns.iter().map(|column| {
            if *column == set_id {
                let internal = Column::from_name(Aggregate::INTERNAL_GROUPING_ID);
                named(Expr::Column(internal), column)
            } else {
                Expr::Column(column.clone())
            }
        });
        Ok((build::project(grouped, outputs.collect())?, columns))
    }

    pub(super) fn distinct(&mut self, input: &LogicalPlan) -> Result<Renamed> {
        let all: Vec<Expr> = input.schema().iter().map(Expr::from).collect();
        let (input, scope) = self.input(input)?;
        let (keys, columns) = self.keys(&all, &scope)?;
        if keys.is_empty() {
            return Ok((build::limit(input, 0, Some(1)), columns));
        }
        Ok((build::aggregate(input, keys, Vec::new())?, columns))
    }

    pub(super) fn distinct_on(&mut self, distinct: &DistinctOn) -> Result<Renamed> {
        let (input, scope) = self.input(&distinct.input)?;
        let keys = distinct.on_expr.iter().map(|key| self.expr(key, &scope));
        let keys = keys.collect::<Result<_>>()?;
        let order = self.order(distinct.sort_expr.as_deref().unwrap_or_default(), &scope)?;
        let firsts = build::limit_each(input, keys, order.clone(), (0, Some(1)), self.names)?;
        self.projection(build::sort(firsts, order), &scope, &distinct.select_expr)
    }

    fn keys(&mut self, written: &[Expr], scope: &Scope) -> Result<(Vec<Expr>, Vec<Column>)> {
        let keys = written.iter().map(|key| {
            let column = self.names.column_for(key);
            Ok((named(self.expr(key, scope)?, &column), column))
        });
        keys.collect()
    }
}
