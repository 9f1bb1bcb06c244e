//! The first phase of an aggregate that is expected to have few groups.
//!
//! DataFusion evaluates and hashes the key of every row. This does so once for each kind of row
//! that a batch [`repeats`], and leaves the rest to DataFusion's table and accumulators. When it is
//! refused memory it passes on the groups that it has, and begins again.

mod repeats;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::stream::Batches;

use self::repeats::Repeats;

type Expr = Arc<dyn PhysicalExpr>;

/// A batch with too many kinds of row is taken to speak for this many more.
const BATCHES_BETWEEN_TRIES: usize = 16;

/// Whether [`aggregate_repeats`] can do the work of `plan`.
pub fn can_aggregate_repeats(plan: &AggregateExec) -> bool {
    let (keys, calls) = (plan.group_expr(), plan.aggr_expr());
    *plan.mode() == AggregateMode::Partial
        && keys.is_single()
        && (keys.input_exprs().iter()).any(|key| !collect_columns(key).is_empty())
        && !keys.input_exprs().iter().any(is_volatile)
        && (calls.iter())
            .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
}

pub fn aggregate_repeats(
    plan: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let Some(plan) = plan.downcast_ref::<AggregateExec>() else {
        return internal_err!("{} is no aggregate", plan.name());
    };
    let consumer = MemoryConsumer::new("RepeatsAggregateStream").with_can_spill(true);
    let memory = Arc::new(consumer.register(context.memory_pool()));
    let batch_rows = context.session_config().batch_size();
    let input = plan.input().execute(partition, context)?.fuse();
    let rounds = stream::try_unfold((input, plan.clone()), move |(mut input, plan)| {
        let memory = Arc::clone(&memory);
        async move {
            memory.free();
            let groups = Groups::new(&plan)?.fill(&mut input, &memory).await?;
            Result::<_>::Ok(groups.map(|groups| (slices(groups, batch_rows), (input, plan))))
        }
    });
    Ok(rounds.try_flatten().boxed())
}

fn slices(batch: RecordBatch, rows: usize) -> Batches {
    let starts = (0..batch.num_rows()).step_by(rows);
    let slice = move |start| Ok(batch.slice(start, rows.min(batch.num_rows() - start)));
    stream::iter(starts.map(slice)).boxed()
}

struct Call {
    arguments: Vec<Expr>,
    filter: Option<Expr>,
    accumulator: Box<dyn GroupsAccumulator>,
}

struct Groups {
    keys: Vec<Expr>,
    /// The input columns that the keys read.
    key_columns: Vec<usize>,
    table: Box<dyn GroupValues>,
    calls: Vec<Call>,
    output: SchemaRef,
    batches_until_try: usize,
}

impl Groups {
    fn new(plan: &AggregateExec) -> Result<Self> {
        let keys = plan.group_expr().input_exprs();
        let columns = keys.iter().flat_map(collect_columns);
        let key_schema = plan.group_expr().group_schema(&plan.input().schema())?;
        let calls = (plan.aggr_expr().iter().zip(plan.filter_expr())).map(|(call, filter)| {
            Ok(Call {
                arguments: call.expressions(),
                filter: filter.clone(),
                accumulator: call.create_groups_accumulator()?,
            })
        });
        Ok(Self {
            key_columns: columns.map(|column| column.index()).collect(),
            keys,
            table: new_group_values(key_schema, &GroupOrdering::None)?,
            calls: calls.collect::<Result<_>>()?,
            output: plan.schema(),
            batches_until_try: 0,
        })
    }

    /// The groups of the rows up to the end of the input or of the memory. `None` for no rows.
    async fn fill(
        mut self,
        input: &mut (impl stream::Stream<Item = Result<RecordBatch>> + Unpin),
        memory: &MemoryReservation,
    ) -> Result<Option<RecordBatch>> {
        while let Some(batch) = input.try_next().await? {
            self.add(&batch)?;
            let states: usize = self.calls.iter().map(|call| call.accumulator.size()).sum();
            if memory.try_resize(self.table.size() + states).is_err() && !self.table.is_empty() {
                break;
            }
        }
        if self.table.is_empty() {
            return Ok(None);
        }
        let mut columns = self.table.emit(EmitTo::All)?;
        for call in &mut self.calls {
            columns.extend(call.accumulator.state(EmitTo::All)?);
        }
        Ok(Some(RecordBatch::try_new(self.output, columns)?))
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let groups = match self.repeats(batch) {
            None => self.intern(batch)?,
            Some(Repeats {
                first_rows, kinds, ..
            }) => {
                let of_kind =
                    self.intern(&take_record_batch(batch, &UInt32Array::from(first_rows))?)?;
                Vec::from_iter(kinds.iter().map(|&kind| of_kind[usize::from(kind)]))
            }
        };
        for call in &mut self.calls {
            let arguments = evaluate_expressions_to_arrays(&call.arguments, batch)?;
            let filter = evaluate_expressions_to_arrays(&call.filter, batch)?;
            let filter = filter.first().map(AsArray::as_boolean);
            (call.accumulator).update_batch(&arguments, &groups, filter, self.table.len())?;
        }
        Ok(())
    }

    fn repeats(&mut self, batch: &RecordBatch) -> Option<Repeats> {
        if self.batches_until_try > 0 {
            self.batches_until_try -= 1;
            return None;
        }
        let columns = self.key_columns.iter().map(|&index| batch.column(index));
        let repeats = Repeats::among(columns, batch.num_rows());
        if repeats.is_none() {
            self.batches_until_try = BATCHES_BETWEEN_TRIES;
        }
        repeats
    }

    /// Each row's group.
    fn intern(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let mut groups = Vec::with_capacity(batch.num_rows());
        let keys = evaluate_expressions_to_arrays(&self.keys, batch)?;
        self.table.intern(&keys, &mut groups)?;
        Ok(groups)
    }
}
