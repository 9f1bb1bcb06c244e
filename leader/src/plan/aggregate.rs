//! Places aggregates. Unless each group is on one slice already, every slice aggregates its own
//! rows first, and only those partial results move. For lists and percentiles the rows do.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::{enumerate_grouping_sets, grouping_set_to_exprlist};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::LoweredAggregateBuilder;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use slipher_functions::aggregate::Aggregate as Function;
use slipher_memory::{can_aggregate_repeats, can_bound_aggregate};
use slipher_transport::plan::{Spec, SpecExec};

use super::{Exec, Label, Location, Placed, Planner, Request};

/// Up to this many groups are merged in one place, which saves a shuffle.
const FEW_GROUPS: f64 = 20_000.0;

/// DataFusion's COUNT(DISTINCT) gives each group a set of its own, of up to 8 KB when empty.
fn to_run(call: &Expr, aggregate: &Aggregate) -> Expr {
    let mut call = call.clone().unalias_nested().data;
    if let Expr::AggregateFunction(call) = &mut call
        && call.params.distinct
        && !aggregate.group_expr.is_empty()
        && Function::of(&call.func) == Some(Function::Count)
    {
        call.func = Function::Count.own_udf();
    }
    call
}

fn needs_all_rows(call: &Expr) -> bool {
    matches!(call, Expr::AggregateFunction(call)
        if Function::of(&call.func).is_some_and(|function| function.needs_all_rows()))
}

/// DataFusion assumes that a key which is constant, sorted or equal to another is still so after
/// some sets have made it NULL. It would then leave groups unmerged, and skip sorts.
fn with_opaque_keys(input: Placed, groups: &PhysicalGroupBy) -> Result<(Placed, PhysicalGroupBy)> {
    let column = |(position, name): (usize, &String)| {
        let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(name, position));
        (column, name.clone())
    };
    let schema = input.exec.schema();
    let names = schema.fields().iter().map(|field| field.name());
    let mut exprs: Vec<_> = names.enumerate().map(column).collect();
    let key_names = groups.expr().iter().map(|(_, name)| name);
    let keys = (exprs.len()..).zip(key_names).map(column).collect();
    exprs.extend_from_slice(groups.expr());
    let input =
        input.then(|exec| super::join::opaque(Arc::new(ProjectionExec::try_new(exprs, exec)?)))?;
    let (nulls, sets) = (groups.null_expr().to_vec(), groups.groups().to_vec());
    Ok((input, PhysicalGroupBy::new(keys, nulls, sets, true)))
}

impl Planner<'_> {
    pub(super) fn aggregate(
        &mut self,
        plan: &LogicalPlan,
        aggregate: &Aggregate,
        request: &Request,
    ) -> Result<Placed> {
        let schema = aggregate.input.schema();
        // Grouping sets regroup each row, so no one key holds all their groups together.
        let has_sets = matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]);
        let key = if has_sets {
            &[]
        } else {
            &aggregate.group_expr[..]
        };
        let mut input = self.place(&aggregate.input, request.through(key, schema))?;
        let mut together = input.location.key_within(key, schema).map(Location::Hashed);
        let calls = Vec::from_iter(
            aggregate
                .aggr_expr
                .iter()
                .map(|call| to_run(call, aggregate)),
        );
        if together.is_none() && !has_sets && calls.iter().any(needs_all_rows) {
            if key.is_empty() || input.location == Location::OnePlace {
                input = self.gather(input)?;
            } else {
                input = self.hash_on(input, &Vec::from_iter(key), schema)?;
                input = self.step(input, &aggregate.input, 1, Label::network("Distribute"));
                together = Some(input.location.through(key, schema));
            }
        }
        let (input, groups) = match (input.working(), self.groups(aggregate)?) {
            (input, groups) if has_sets => with_opaque_keys(input, &groups)?,
            plain => plain,
        };

        let input_schema = input.exec.schema();
        let (mut functions, mut filters) = (Vec::new(), Vec::new());
        let outputs = aggregate
            .schema
            .fields()
            .iter()
            .rev()
            .take(aggregate.aggr_expr.len())
            .rev();
        for (expr, field) in calls.iter().zip(outputs) {
            let lowered = LoweredAggregateBuilder::new(
                expr,
                schema,
                &input_schema,
                &self.props,
                &self.context,
            )
            .with_name(field.name())
            .build()?;
            functions.push(lowered.aggregate);
            filters.push(lowered.filter);
        }
        let operator = |mode, groups: &PhysicalGroupBy, functions: &[_], input| {
            let input_schema = Arc::clone(&input_schema);
            AggregateExec::try_new(
                mode,
                groups.clone(),
                functions.to_vec(),
                filters.clone(),
                input,
                input_schema,
            )
        };

        let in_one_partition = input.location == Location::OnePlace
            && input.exec.output_partitioning().partition_count() == 1;
        let mut placed = if together.is_some() || in_one_partition {
            let mode = if in_one_partition {
                AggregateMode::Single
            } else {
                AggregateMode::SinglePartitioned
            };
            Placed {
                location: together.unwrap_or(Location::OnePlace),
                ..input
            }
            .then(|exec| Ok(self.last_phase(operator(mode, &groups, &functions, exec)?)))?
        } else {
            let partial = operator(
                AggregateMode::Partial,
                &groups,
                &functions,
                Arc::clone(&input.exec),
            )?;
            let (groups, functions) = (groups.as_final(), partial.aggr_expr().to_vec());
            let are_few = self.estimator.estimate(plan).rows <= FEW_GROUPS;
            let partial = if are_few && can_aggregate_repeats(&partial) {
                let schema = partial.schema();
                self.with_workspace(SpecExec::over(Arc::new(partial), Spec::FewGroups, schema))
            } else {
                self.with_workspace(partial)
            };
            let partials = input.then(|_| Ok(partial))?;
            let (mode, partials) = self.bring_groups_together(partials, &groups, are_few)?;
            partials.then(|exec| Ok(self.last_phase(operator(mode, &groups, &functions, exec)?)))?
        };
        if calls.iter().any(needs_all_rows) {
            placed = placed.then(|exec| Ok(Arc::new(SpecExec::passing_on(exec, Spec::Aside))))?;
        }
        Ok(self.step(placed, plan, 1, Label::aggregate(aggregate)))
    }

    fn last_phase(&self, operator: AggregateExec) -> Exec {
        if !can_bound_aggregate(&operator) {
            return self.with_workspace(operator);
        }
        let schema = operator.schema();
        self.with_workspace(SpecExec::over(Arc::new(operator), Spec::Groups, schema))
    }

    fn bring_groups_together(
        &mut self,
        partials: Placed,
        groups: &PhysicalGroupBy,
        are_few: bool,
    ) -> Result<(AggregateMode, Placed)> {
        let key = groups.input_exprs();
        if key.is_empty() || are_few {
            return Ok((AggregateMode::Final, self.gather(partials)?));
        }
        let location = Location::Hashed((0..key.len()).map(|position| vec![position]).collect());
        let placed = Placed {
            location,
            ..self.redistribute(partials, key)?
        };
        Ok((AggregateMode::FinalPartitioned, placed))
    }

    fn groups(&self, aggregate: &Aggregate) -> Result<PhysicalGroupBy> {
        let schema = aggregate.input.schema();
        let exprs = grouping_set_to_exprlist(&aggregate.group_expr)?;
        let named = self.named_groups(&exprs, schema, &aggregate.schema)?;
        match &enumerate_grouping_sets(aggregate.group_expr.clone())?[..] {
            [] => Ok(PhysicalGroupBy::new(
                Vec::new(),
                Vec::new(),
                Vec::new(),
                false,
            )),
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
                let null_of = |(expr, name): &(Arc<dyn PhysicalExpr>, String)| {
                    let null = ScalarValue::try_from(expr.data_type(schema.as_arrow())?)?;
                    Ok((lit(null), name.clone()))
                };
                let nulls = named.iter().map(null_of).collect::<Result<_>>()?;
                let left_out =
                    |set: &Vec<Expr>| exprs.iter().map(|&expr| !set.contains(expr)).collect();
                Ok(PhysicalGroupBy::new(
                    named,
                    nulls,
                    sets.iter().map(left_out).collect(),
                    true,
                ))
            }
            _ => Ok(PhysicalGroupBy::new_single(named)),
        }
    }

    fn named_groups(
        &self,
        exprs: &[&Expr],
        input: &DFSchema,
        output: &DFSchema,
    ) -> Result<Vec<(Arc<dyn PhysicalExpr>, String)>> {
        let names = output.fields().iter().map(|field| field.name().clone());
        Ok(self
            .exprs(exprs.iter().copied(), input)?
            .into_iter()
            .zip(names)
            .collect())
    }
}
