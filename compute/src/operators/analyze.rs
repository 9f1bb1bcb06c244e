//! Works out the statistics of a table's rows, a few batches at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::Result;
use slipher_common::spec::Report;
use slipher_common::stats::ColumnStats;
use slipher_common::stream::{StreamExec, unordered};
use slipher_common::types::SqlType;
use slipher_memory::value_bytes;
use slipher_segment::statistics;

/// A report covers about this much, which makes it small beside its rows.
const REPORTED_BYTES: usize = 4 << 20;

pub fn analyze(input: Arc<dyn ExecutionPlan>, types: Vec<SqlType>) -> Arc<dyn ExecutionPlan> {
    let partitions = input.output_partitioning().partition_count();
    let properties = unordered(Vec::<ColumnStats>::schema(), partitions);
    StreamExec::over("Analyze", input, properties, move |_, batches| {
        let state = (batches.fuse(), types.clone());
        let reports = stream::try_unfold(state, |(mut batches, types)| async move {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            while bytes < REPORTED_BYTES
                && let Some(batch) = batches.try_next().await?
            {
                bytes += value_bytes(&batch);
                rows.push(batch);
            }
            Ok(match bytes {
                0 => None,
                _ => Some((report(&rows, &types)?, (batches, types))),
            })
        });
        reports.boxed()
    })
}

fn report(rows: &[RecordBatch], types: &[SqlType]) -> Result<RecordBatch> {
    statistics(rows, types)?.to_batch()
}
