//! A table of groups, with each aggregate's state for each.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::{GroupsAccumulatorAdapter, PhysicalExprRef};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, aggregate_expressions,
};
use futures::{StreamExt, stream};
use slipher_common::stream::Batches;

pub struct Groups {
    input: AggregateInputMode,
    table: Box<dyn GroupValues>,
    calls: Vec<Call>,
}

struct Call {
    arguments: Vec<PhysicalExprRef>,
    filter: Option<PhysicalExprRef>,
    accumulator: Box<dyn GroupsAccumulator>,
}

impl Groups {
    /// `mode` tells whether the input is rows, or keys followed by states.
    pub fn new(plan: &AggregateExec, mode: AggregateMode) -> Result<Self> {
        let keys = plan.group_expr().group_schema(&plan.input().schema())?;
        let arguments = aggregate_expressions(plan.aggr_expr(), &mode, keys.fields().len())?;
        let calls = (plan.aggr_expr().iter().zip(arguments)).zip(plan.filter_expr());
        let calls = calls.map(|((function, arguments), filter)| {
            Ok(Call {
                arguments,
                filter: filter.clone(),
                accumulator: accumulator_of(function)?,
            })
        });
        Ok(Self {
            input: mode.input_mode(),
            table: new_group_values(keys, &GroupOrdering::None)?,
            calls: calls.collect::<Result<_>>()?,
        })
    }

    pub fn count(&self) -> usize {
        self.table.len()
    }

    pub fn bytes(&self) -> usize {
        let states = self.calls.iter().map(|call| call.accumulator.size());
        self.table.size() + states.sum::<usize>()
    }

    /// Each row's group.
    pub fn intern(&mut self, keys: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Vec<usize>> {
        let mut groups = Vec::with_capacity(batch.num_rows());
        let keys = evaluate_expressions_to_arrays(keys, batch)?;
        self.table.intern(&keys, &mut groups)?;
        Ok(groups)
    }

    pub fn add(&mut self, batch: &RecordBatch, groups: &[usize]) -> Result<()> {
        let count = self.count();
        for call in &mut self.calls {
            let arguments = evaluate_expressions_to_arrays(&call.arguments, batch)?;
            if self.input == AggregateInputMode::Partial {
                call.accumulator.merge_batch(&arguments, groups, count)?;
                continue;
            }
            let filter = evaluate_expressions_to_arrays(&call.filter, batch)?;
            let filter = filter.first().map(AsArray::as_boolean);
            (call.accumulator).update_batch(&arguments, groups, filter, count)?;
        }
        Ok(())
    }

    /// The keys, and then the states.
    pub fn into_states(mut self) -> Result<Vec<ArrayRef>> {
        let mut columns = self.table.emit(EmitTo::All)?;
        drop(self.table);
        for mut call in self.calls {
            columns.extend(call.accumulator.state(EmitTo::All)?);
        }
        Ok(columns)
    }

    /// The keys, and then the results.
    pub fn into_results(mut self) -> Result<Vec<ArrayRef>> {
        let mut columns = self.table.emit(EmitTo::All)?;
        drop(self.table);
        for mut call in self.calls {
            columns.push(call.accumulator.evaluate(EmitTo::All)?);
        }
        Ok(columns)
    }
}

fn accumulator_of(function: &Arc<AggregateFunctionExpr>) -> Result<Box<dyn GroupsAccumulator>> {
    if function.groups_accumulator_supported() {
        return function.create_groups_accumulator();
    }
    let function = Arc::clone(function);
    let one_for_each_group = GroupsAccumulatorAdapter::new(move || function.create_accumulator());
    Ok(Box::new(one_for_each_group))
}

pub fn slices(batch: RecordBatch, rows: usize) -> Batches {
    let starts = (0..batch.num_rows()).step_by(rows);
    let slice = move |start| Ok(batch.slice(start, rows.min(batch.num_rows() - start)));
    stream::iter(starts.map(slice)).boxed()
}
