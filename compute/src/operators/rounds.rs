//! The rows of recursive queries, kept on the node that made them between one round and the next.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use slipher_common::ids::QueryId;
use slipher_common::stream::{StreamExec, unordered};
use slipher_common::{SqlError, SqlState};
use slipher_memory::{Store, Stored};

const BATCH_ROWS: usize = 8192;

struct Rounds {
    store: Store,
    /// Each batch with the round that added it, in the order of the rounds.
    batches: Vec<(u32, Stored)>,
}

type Saved = Mutex<Rounds>;

/// A node's recursions. Each lasts as long as the task that holds it.
#[derive(Default)]
pub struct Recursions(Mutex<HashMap<QueryId, Weak<Saved>>>);

impl Recursions {
    /// Makes room for a recursion, until the returned plan, which has no rows, is dropped.
    pub fn hold(
        &self,
        recursion: QueryId,
        store: Store,
        schema: SchemaRef,
    ) -> Arc<dyn ExecutionPlan> {
        let batches = Vec::new();
        let saved = Arc::new(Mutex::new(Rounds { store, batches }));
        let mut held = self.0.lock();
        held.retain(|_, saved| saved.strong_count() > 0);
        held.insert(recursion, Arc::downgrade(&saved));
        StreamExec::leaf("HoldRounds", unordered(schema, 1), move |_| {
            let _held = &saved;
            Ok(stream::empty().boxed())
        })
    }

    fn get(&self, recursion: QueryId) -> Result<Arc<Saved>, SqlError> {
        let saved = self.0.lock().get(&recursion).and_then(Weak::upgrade);
        saved.ok_or_else(|| {
            SqlError::new(
                SqlState::SystemError,
                "a compute node lost the rows of a recursive query",
            )
        })
    }

    /// Saves `input` as `round`. Yields the size of each batch saved.
    pub fn save(
        &self,
        input: Arc<dyn ExecutionPlan>,
        recursion: QueryId,
        round: u32,
        schema: SchemaRef,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let saved = self.get(recursion)?;
        let properties = unordered(
            Arc::clone(&schema),
            input.output_partitioning().partition_count(),
        );
        Ok(StreamExec::over(
            "SaveRound",
            input,
            properties,
            move |_, batches| {
                let (saved, schema) = (Arc::clone(&saved), Arc::clone(&schema));
                let sizes = batches.map(move |batch| {
                    let batch = batch?;
                    let rows = UInt64Array::from(vec![batch.num_rows() as u64]);
                    let mut saved = saved.lock();
                    let stored = saved.store.keep(&batch)?;
                    saved.batches.push((round, stored));
                    Ok(RecordBatch::try_new(
                        Arc::clone(&schema),
                        vec![Arc::new(rows)],
                    )?)
                });
                sizes.boxed()
            },
        ))
    }

    /// This node's rows of `rounds`, dealt among `partitions`.
    pub fn read(
        &self,
        recursion: QueryId,
        rounds: Range<u32>,
        schema: SchemaRef,
        partitions: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let saved = self.get(recursion)?;
        let saved = &saved.lock().batches;
        let position = |round| saved.partition_point(|(saved, _)| *saved < round);
        // A long recursion saves a great many tiny batches.
        let (mut groups, mut rows) = (Vec::<Vec<Stored>>::new(), BATCH_ROWS);
        for (_, batch) in &saved[position(rounds.start)..position(rounds.end)] {
            if rows >= BATCH_ROWS {
                groups.push(Vec::new());
                rows = 0;
            }
            rows += batch.rows();
            groups
                .last_mut()
                .into_iter()
                .for_each(|group| group.push(batch.clone()));
        }
        Ok(StreamExec::leaf(
            "ReadRounds",
            unordered(Arc::clone(&schema), partitions),
            move |partition| {
                let mine: Vec<_> = groups
                    .iter()
                    .skip(partition)
                    .step_by(partitions)
                    .cloned()
                    .collect();
                let schema = Arc::clone(&schema);
                let batches = stream::iter(mine).map(move |group| {
                    let group = group.iter().map(Stored::load);
                    Ok(concat_batches(
                        &schema,
                        &group.collect::<Result<Vec<_>>>()?,
                    )?)
                });
                Ok(batches.boxed())
            },
        ))
    }
}
