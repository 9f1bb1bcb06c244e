//! Measures a table's rows, a few batches at a time: their statistics, or how well they compress.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::Result;
use slipher_common::spec::{Report, TrialReport};
use slipher_common::stream::{StreamExec, unordered};
use slipher_common::types::SqlType;
use slipher_memory::value_bytes;
use slipher_segment::{statistics, trial_sizes};

/// A report covers about this much, which makes it small beside its rows.
const REPORTED_BYTES: usize = 4 << 20;

pub fn analyze(input: Arc<dyn ExecutionPlan>, types: Vec<SqlType>) -> Arc<dyn ExecutionPlan> {
    measure(input, types, statistics)
}

pub fn try_encodings(input: Arc<dyn ExecutionPlan>, types: Vec<SqlType>) -> Arc<dyn ExecutionPlan> {
    measure(input, types, |rows, types| {
        trial_sizes(rows, types).map(TrialReport)
    })
}

fn measure<R: Report + 'static>(
    input: Arc<dyn ExecutionPlan>,
    types: Vec<SqlType>,
    report: fn(&[RecordBatch], &[SqlType]) -> Result<R>,
) -> Arc<dyn ExecutionPlan> {
    let partitions = input.output_partitioning().partition_count();
    let properties = unordered(R::schema(), partitions);
    StreamExec::over("Analyze", input, properties, move |_, batches| {
        let state = (batches.fuse(), types.clone());
        let reports = stream::try_unfold(state, move |(mut batches, types)| async move {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            while bytes < REPORTED_BYTES
                && let Some(batch) = batches.try_next().await?
            {
                bytes += value_bytes(&batch);
                rows.push(batch);
            }
            Ok(match bytes {
                0 => None,
                _ => Some((report(&rows, &types)?.to_batch()?, (batches, types))),
            })
        });
        reports.boxed()
    })
}
