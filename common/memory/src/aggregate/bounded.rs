//! The last phase of a GROUP BY, which finishes in whatever memory it gets.
//!
//! DataFusion spills a table by sorting it, and for a large one that takes many seconds without a
//! pause. Here the states of a full table go to buckets by the hash of their key, and each bucket
//! is then merged in the same way.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, AggregateOutputMode};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::stream::Fuse;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use slipher_common::stream::{Batches, holding};

use super::groups::{Groups, slices};
use crate::Stored;
use crate::batch::footprint;
use crate::buckets::Splitter;
use crate::store::spillable;
use crate::workspace::MAX_GROUPS_BYTES;

/// Groups that have stayed together through so many divisions have one hash.
const MAX_LEVEL: u64 = 8;
/// A little later the table would double again, which takes a second or more without a pause.
const MAX_GROUPS: usize = 14_000_000;

/// Whether [`bounded_aggregate`] should do the work of `plan`. Sorted input needs no large table.
pub fn can_bound_aggregate(plan: &AggregateExec) -> bool {
    let keys = plan.group_expr();
    plan.mode().output_mode() == AggregateOutputMode::Final
        && keys.is_single()
        && !keys.is_empty()
        && *plan.input_order_mode() != InputOrderMode::Sorted
}

pub fn bounded_aggregate(
    plan: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let Some(plan) = plan.downcast_ref::<AggregateExec>() else {
        return internal_err!("{} is no aggregate", plan.name());
    };
    let input = plan.input().execute(partition, Arc::clone(&context))?;
    Ok(aggregate(Arc::new(plan.clone()), input.boxed(), 0, context))
}

/// Beyond `level` 0, `input` is a bucket of states.
fn aggregate(
    plan: Arc<AggregateExec>,
    input: Batches,
    level: u64,
    context: Arc<TaskContext>,
) -> Batches {
    let (mode, keys) = match level {
        0 => (*plan.mode(), plan.group_expr().input_exprs()),
        _ => (AggregateMode::Final, plan.group_expr().output_exprs()),
    };
    let pass = Pass {
        memory: spillable("BoundedAggregateStream", &context),
        overdraft: MemoryConsumer::new("Group").register(context.memory_pool()),
        input: input.fuse(),
        plan,
        mode,
        keys,
        level,
        context,
    };
    pass.run().try_flatten_stream().boxed()
}

/// A table's parts double in turn, and each has done so by the time that it is refused.
fn with_room_to_grow(groups: &Groups) -> usize {
    groups.bytes() + groups.bytes() / 2
}

struct Pass {
    plan: Arc<AggregateExec>,
    mode: AggregateMode,
    keys: Vec<PhysicalExprRef>,
    input: Fuse<Batches>,
    level: u64,
    context: Arc<TaskContext>,
    memory: MemoryReservation,
    /// For the part of a table that has been refused and cannot be divided.
    overdraft: MemoryReservation,
}

impl Pass {
    async fn run(mut self) -> Result<Batches> {
        let first = self.fill().await?;
        if self.input.is_done() {
            return self.results(first);
        }
        let (plan, context) = (Arc::clone(&self.plan), Arc::clone(&self.context));
        let mut splitter = Splitter::new(plan.group_expr().output_exprs(), self.level, &context);
        // It was only too large for one table, so there may be memory for its buckets.
        if first.count() >= MAX_GROUPS || with_room_to_grow(&first) > MAX_GROUPS_BYTES {
            splitter = splitter.keeping();
        }
        let first = self.states(first)?;
        let rest = stream::try_unfold(self, |mut pass| async {
            let groups = pass.fill().await?;
            let states = (groups.count() > 0).then(|| pass.states(groups));
            Result::<_>::Ok(states.transpose()?.map(|states| (states, pass)))
        });
        let buckets = splitter
            .split(first.chain(rest.try_flatten()).boxed())
            .await?;
        let filled = buckets.pieces.into_iter().filter(|it| !it.is_empty());
        let merged = stream::iter(filled).flat_map(move |pieces| {
            let (plan, context) = (Arc::clone(&plan), Arc::clone(&context));
            aggregate(plan, Stored::stream(pieces), buckets.level + 1, context)
        });
        Ok(merged.boxed())
    }

    /// The groups of the rows up to the end of the input or of the memory.
    async fn fill(&mut self) -> Result<Groups> {
        self.memory.free();
        let mut groups = Groups::new(&self.plan, self.mode)?;
        while let Some(batch) = self.input.try_next().await? {
            let of_rows = groups.intern(&self.keys, &batch)?;
            groups.add(&batch, &of_rows)?;
            if groups.count() >= MAX_GROUPS {
                break;
            } else if self.memory.try_resize(with_room_to_grow(&groups)).is_ok() {
                self.overdraft.free();
            } else if groups.count() > 1 && self.level < MAX_LEVEL {
                break;
            } else {
                let beyond = groups.bytes().saturating_sub(self.memory.size());
                self.overdraft.try_resize(beyond)?;
            }
        }
        Ok(groups)
    }

    fn states(&self, groups: Groups) -> Result<Batches> {
        let columns = groups.into_states()?.into_iter();
        let states = RecordBatch::try_from_iter_with_nullable(columns.map(|it| ("", it, true)))?;
        Ok(self.emit(states))
    }

    fn results(self, groups: Groups) -> Result<Batches> {
        if groups.count() == 0 {
            return Ok(stream::empty().boxed());
        }
        let rows = self.emit(RecordBatch::try_new(
            self.plan.schema(),
            groups.into_results()?,
        )?);
        Ok(holding(self.memory, rows))
    }

    /// `batch` has taken the place of the table.
    fn emit(&self, batch: RecordBatch) -> Batches {
        self.overdraft.free();
        self.memory.resize(footprint(&batch));
        slices(batch, self.context.session_config().batch_size())
    }
}
