//! A sort that finishes in whatever memory it gets.
//!
//! DataFusion's sort sizes its batches in rows, and fails if it is refused memory while it merges.
//! With a limit it cannot spill, and each row that it keeps pins all the strings of its batch. So
//! this one sorts pieces of a bounded size, and uses only DataFusion's merge. When it is refused
//! memory, it merges what it holds into a run on disk.

mod cutoff;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::{SortExec, sort_batch};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use slipher_common::stream::{Batches, holding, taking_turns};

use self::cutoff::rows_before;
use crate::batch::{compact, footprint, value_bytes};
use crate::budget::Share;
use crate::store::{Store, Stored, spillable};
use crate::workspace::UNCOUNTED;

/// What any operator may hold is this many pieces.
const PIECES_IN_FLOOR: usize = 8;
/// A merge holds a run's piece, a copy of its keys, and the piece before.
const PIECES_PER_MERGED_RUN: usize = 3;

/// Does the work of a partition of `plan`, which is a sort.
pub fn bounded_sort(
    plan: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let Some(sort) = plan.downcast_ref::<SortExec>() else {
        return internal_err!("{} is no sort", plan.name());
    };
    if (sort.input().equivalence_properties()).ordering_satisfy(sort.expr().clone())? {
        return Ok(sort.execute(partition, context)?.boxed());
    }
    let input = sort.input().execute(partition, Arc::clone(&context))?;
    let sorter = Sorter {
        schema: sort.schema(),
        ordering: sort.expr().clone(),
        fetch: sort.fetch(),
        piece_bytes: Share::of(&context)?.budget.floor_bytes() / PIECES_IN_FLOOR,
        memory: spillable("Sort", &context),
        held: Vec::new(),
        held_rows: 0,
        cutoff: None,
        store: Store::new(&context),
        spilled: Vec::new(),
        seen_rows: 0,
        seen_bytes: 0,
        context,
    };
    Ok(sorter.sort(input.boxed()).try_flatten_stream().boxed())
}

struct Sorter {
    context: Arc<TaskContext>,
    schema: SchemaRef,
    ordering: LexOrdering,
    fetch: Option<usize>,
    piece_bytes: usize,
    memory: MemoryReservation,
    /// The sorted runs in memory.
    held: Vec<Vec<RecordBatch>>,
    held_rows: usize,
    /// A row that `fetch` rows come no later than.
    cutoff: Option<RecordBatch>,
    store: Store,
    spilled: Vec<Vec<Stored>>,
    seen_rows: usize,
    seen_bytes: usize,
}

impl Sorter {
    async fn sort(mut self, mut input: Batches) -> Result<Batches> {
        while let Some(mut batch) = input.try_next().await? {
            if let Some(cutoff) = &self.cutoff {
                batch = rows_before(&batch, cutoff, &self.ordering)?;
            }
            if batch.num_rows() == 0 {
                continue;
            }
            self.seen_rows += batch.num_rows();
            self.seen_bytes += value_bytes(&batch);
            let pieces = self.pieces(sort_batch(&batch, &self.ordering, self.fetch)?);
            let run = pieces.map(|piece| compact(&piece)).collect::<Result<_>>()?;
            self.add(run).await?;
            if self.fetch.is_some_and(|fetch| self.held_rows / 2 > fetch) {
                self.keep_first().await?;
            }
        }
        drop(input);
        let rows = match self.spilled.is_empty() {
            true => self.merge_held()?,
            false => self.merge_spilled().await?,
        };
        Ok(holding(self.memory, rows))
    }

    fn pieces(&self, batch: RecordBatch) -> impl Iterator<Item = RecordBatch> + use<> {
        let rows = batch.num_rows();
        let step = self.piece_rows(rows, value_bytes(&batch));
        let firsts = (0..rows).step_by(step);
        firsts.map(move |first| batch.slice(first, step.min(rows - first)))
    }

    /// How many rows make a piece, if `rows` of them take `bytes`.
    fn piece_rows(&self, rows: usize, bytes: usize) -> usize {
        let row_bytes = bytes.div_ceil(rows.max(1)).max(1);
        (self.piece_bytes / row_bytes).clamp(1, self.context.session_config().batch_size())
    }

    async fn add(&mut self, run: Vec<RecordBatch>) -> Result<()> {
        // The merge copies the keys.
        let fits = (self.memory).try_grow(2 * run.iter().map(footprint).sum::<usize>());
        self.held_rows += run.iter().map(RecordBatch::num_rows).sum::<usize>();
        self.held.push(run);
        if fits.is_err() {
            self.spill_held().await?;
        }
        Ok(())
    }

    /// Drops all held rows but the first `fetch`, to which each merge is limited.
    async fn keep_first(&mut self) -> Result<()> {
        let merged = self.merge_held()?.map(|batch| compact(&batch?));
        let run: Vec<_> = merged.try_collect().await?;
        self.cutoff = run.last().map(|last| last.slice(last.num_rows() - 1, 1));
        self.memory.free();
        self.add(run).await
    }

    async fn spill_held(&mut self) -> Result<()> {
        let rows = self.merge_held()?;
        self.spill(rows).await?;
        self.memory.free();
        Ok(())
    }

    async fn spill(&mut self, mut rows: Batches) -> Result<()> {
        let mut run = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            for piece in self.pieces(batch) {
                run.push(self.store.spill(&piece)?);
            }
        }
        self.spilled.push(run);
        Ok(())
    }

    fn merge_held(&mut self) -> Result<Batches> {
        self.held_rows = 0;
        let runs = std::mem::take(&mut self.held).into_iter();
        self.merge(runs.map(|run| stream::iter(run).map(Ok).boxed()))
    }

    /// Merges as many runs at a time as there is memory for, until that is all of them.
    async fn merge_spilled(&mut self) -> Result<Batches> {
        if !self.held.is_empty() {
            self.spill_held().await?;
        }
        loop {
            let mut runs = std::mem::take(&mut self.spilled);
            // A pass has files of its own, so that those of the one before can go.
            self.store = Store::new(&self.context);
            while !runs.is_empty() {
                let count = self.reserve_merge(&runs);
                let is_last = count == runs.len() && self.spilled.is_empty();
                let rows = self.merge(runs.drain(..count).map(Stored::stream))?;
                if is_last {
                    return Ok(rows);
                }
                self.spill(rows).await?;
                self.memory.free();
            }
        }
    }

    /// Returns how many of `runs` to merge, which is at least two if there are two.
    fn reserve_merge(&self, runs: &[Vec<Stored>]) -> usize {
        for (count, run) in runs.iter().enumerate() {
            let bytes = PIECES_PER_MERGED_RUN * run.iter().map(Stored::bytes).max().unwrap_or(0);
            if count < 2 {
                self.memory.grow(bytes);
            } else if self.memory.try_grow(bytes).is_err() {
                return count;
            }
        }
        runs.len()
    }

    fn merge(&self, runs: impl Iterator<Item = Batches>) -> Result<Batches> {
        let mut runs = Vec::from_iter(runs);
        if runs.len() < 2 {
            return Ok(stream::iter(runs.pop()).flatten().boxed());
        }
        let typed = |run| Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), run));
        let merged = StreamingMergeBuilder::new()
            .with_streams(runs.into_iter().map(|run| typed(run) as _).collect())
            .with_schema(Arc::clone(&self.schema))
            .with_expressions(&self.ordering)
            .with_fetch(self.fetch)
            .with_batch_size(self.piece_rows(self.seen_rows, self.seen_bytes))
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_reservation(MemoryConsumer::new("Merge").register(&UNCOUNTED.memory_pool))
            .build()?;
        Ok(taking_turns(merged).boxed())
    }
}
