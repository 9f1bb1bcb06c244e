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
    let aggregate = Aggregate {
        plan: Arc::new(plan.clone()),
        context,
        max_groups: MAX_GROUPS,
    };
    Ok(aggregate.of(input.boxed(), 0))
}

#[derive(Clone)]
struct Aggregate {
    plan: Arc<AggregateExec>,
    context: Arc<TaskContext>,
    max_groups: usize,
}

impl Aggregate {
    /// Beyond `level` 0, `input` is a bucket of states.
    fn of(self, input: Batches, level: u64) -> Batches {
        let (mode, keys) = match level {
            0 => (*self.plan.mode(), self.plan.group_expr().input_exprs()),
            _ => (AggregateMode::Final, self.plan.group_expr().output_exprs()),
        };
        let pass = Pass {
            memory: spillable("BoundedAggregateStream", &self.context),
            overdraft: MemoryConsumer::new("Group").register(self.context.memory_pool()),
            input: input.fuse(),
            aggregate: self,
            mode,
            keys,
            level,
        };
        pass.run().try_flatten_stream().boxed()
    }

    /// Whether `groups` is as large as one table may be, however much memory is free.
    fn is_full(&self, groups: &Groups) -> bool {
        groups.count() >= self.max_groups || with_room_to_grow(groups) > MAX_GROUPS_BYTES
    }
}

/// A table's parts double in turn, and each has done so by the time that it is refused.
fn with_room_to_grow(groups: &Groups) -> usize {
    groups.bytes() + groups.bytes() / 2
}

struct Pass {
    aggregate: Aggregate,
    mode: AggregateMode,
    keys: Vec<PhysicalExprRef>,
    input: Fuse<Batches>,
    level: u64,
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
        let aggregate = self.aggregate.clone();
        let keys = aggregate.plan.group_expr().output_exprs();
        let mut splitter = Splitter::new(keys, self.level, &aggregate.context);
        if aggregate.is_full(&first) {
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
            (aggregate.clone()).of(Stored::stream(pieces), buckets.level + 1)
        });
        Ok(merged.boxed())
    }

    /// The groups of the rows up to the end of the input or of the memory.
    async fn fill(&mut self) -> Result<Groups> {
        self.memory.free();
        let mut groups = Groups::new(&self.aggregate.plan, self.mode)?;
        while let Some(batch) = self.input.try_next().await? {
            let of_rows = groups.intern(&self.keys, &batch)?;
            groups.add(&batch, &of_rows)?;
            if groups.count() >= self.aggregate.max_groups {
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
            self.aggregate.plan.schema(),
            groups.into_results()?,
        )?);
        Ok(holding(self.memory, rows))
    }

    /// `batch` has taken the place of the table.
    fn emit(&self, batch: RecordBatch) -> Batches {
        self.overdraft.free();
        self.memory.resize(footprint(&batch));
        slices(batch, self.aggregate.context.session_config().batch_size())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use arrow::array::{ArrayRef, AsArray, Int64Array};
    use arrow::datatypes::Int64Type;
    use datafusion::functions_aggregate::sum::sum_udaf;
    use datafusion::physical_expr::aggregate::AggregateExprBuilder;
    use datafusion::physical_expr::expressions::col;
    use datafusion::physical_plan::aggregates::PhysicalGroupBy;
    use datafusion::physical_plan::empty::EmptyExec;
    use datafusion::prelude::SessionConfig;
    use slipher_common::stream::task_context;

    use super::*;
    use crate::{Budget, Holder, Share, Usage};

    #[tokio::test]
    async fn too_many_groups_for_one_table_are_divided_in_memory() {
        let rows = || (0..30_000).map(|n| (n * 7919 % 9000, n));
        let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        let (keys, values) = rows().unzip();
        let batch =
            RecordBatch::try_from_iter([("k", column(keys)), ("n", column(values))]).unwrap();
        let schema = batch.schema();
        let sum = AggregateExprBuilder::new(sum_udaf(), vec![col("n", &schema).unwrap()]);
        let sum = sum
            .schema(Arc::clone(&schema))
            .alias("sum")
            .build()
            .unwrap();
        let plan = AggregateExec::try_new(
            AggregateMode::Single,
            PhysicalGroupBy::new_single(vec![(col("k", &schema).unwrap(), "k".to_owned())]),
            vec![Arc::new(sum)],
            vec![None],
            Arc::new(EmptyExec::new(Arc::clone(&schema))),
            schema,
        );
        let (scratch, usage) = (tempfile::tempdir().unwrap(), Arc::new(Usage::default()));
        let share = Share {
            budget: Budget::open(1 << 30, vec![scratch.path().to_owned()]).unwrap(),
            queue: 6,
            percent: 100,
        };
        let runtime = share.workspace(Holder::Slice, 0, Arc::clone(&usage));
        let aggregate = Aggregate {
            plan: Arc::new(plan.unwrap()),
            context: task_context(share.apply_to(SessionConfig::new()), runtime.unwrap()),
            max_groups: 100,
        };

        let batches: Vec<_> = aggregate
            .of(slices(batch, 50), 0)
            .try_collect()
            .await
            .unwrap();
        // Each is one table's, and one division would leave some 280 groups in each.
        assert!(batches.len() > 100, "{}", batches.len());
        assert_eq!(usage.spilled_bytes(), 0);
        let mut found = Vec::from_iter(batches.iter().flat_map(|batch| {
            let [keys, sums] = [0, 1].map(|at| batch.column(at).as_primitive::<Int64Type>());
            (keys.values().iter().copied()).zip(sums.values().iter().copied())
        }));
        found.sort_unstable();
        let mut expected = BTreeMap::new();
        rows().for_each(|(key, n)| *expected.entry(key).or_insert(0) += n);
        assert_eq!(found, Vec::from_iter(expected));
    }
}
