//! The first phase of an aggregate that is expected to have few groups.
//!
//! DataFusion evaluates and hashes the key of every row. This does so once for each kind of row
//! that a batch [repeats](super::repeats), and leaves the rest to DataFusion's table and accumulators. When it is
//! refused memory it passes on the groups that it has, and begins again.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::stream::Batches;

use super::groups::{Groups, slices};
use super::repeats::Repeats;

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
            let groups = Round::new(&plan)?.fill(&mut input, &memory).await?;
            Result::<_>::Ok(groups.map(|groups| (slices(groups, batch_rows), (input, plan))))
        }
    });
    Ok(rounds.try_flatten().boxed())
}

struct Round {
    keys: Vec<PhysicalExprRef>,
    /// The input columns that the keys read.
    key_columns: Vec<usize>,
    groups: Groups,
    output: SchemaRef,
    batches_until_try: usize,
}

impl Round {
    fn new(plan: &AggregateExec) -> Result<Self> {
        let keys = plan.group_expr().input_exprs();
        let columns = keys.iter().flat_map(collect_columns);
        Ok(Self {
            key_columns: columns.map(|column| column.index()).collect(),
            keys,
            groups: Groups::new(plan, AggregateMode::Partial)?,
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
            if memory.try_resize(self.groups.bytes()).is_err() && self.groups.count() > 0 {
                break;
            }
        }
        if self.groups.count() == 0 {
            return Ok(None);
        }
        Ok(Some(RecordBatch::try_new(
            self.output,
            self.groups.into_states()?,
        )?))
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let groups = match self.repeats(batch) {
            None => self.groups.intern(&self.keys, batch)?,
            Some(Repeats {
                first_rows, kinds, ..
            }) => {
                let first_rows = take_record_batch(batch, &UInt32Array::from(first_rows))?;
                let of_kind = self.groups.intern(&self.keys, &first_rows)?;
                Vec::from_iter(kinds.iter().map(|&kind| of_kind[usize::from(kind)]))
            }
        };
        self.groups.add(batch, &groups)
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
}
