//! Runs a window's calls over one sorted stream, on a node or on the leader.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::aside::read_aside;
use slipher_functions::window::{Call, Calls, Evaluator};

use crate::plan::SpecExec;

pub fn evaluate(
    node: &SpecExec,
    calls: &Calls,
    input: SendableRecordBatchStream,
    context: Arc<TaskContext>,
) -> SendableRecordBatchStream {
    let mut evaluator = Evaluator::new(calls.clone(), node.exprs.clone(), node.schema(), context);
    let step = move |batch: Option<Result<RecordBatch>>| -> Result<_> {
        let ready = match batch {
            Some(batch) => evaluator.push(&batch?)?,
            None => evaluator.finish()?,
        };
        // A long partition has any number of batches, with no scan to pause between them.
        Ok(stream::iter(ready).then(|batch| async {
            tokio::task::yield_now().await;
            Ok(batch?)
        }))
    };
    let input = input.map(Some).chain(stream::iter([None]));
    let mut output = input.map(step).try_flatten().boxed();
    if calls.calls.iter().any(Call::needs_all_rows) {
        output = read_aside(output);
    }
    Box::pin(RecordBatchStreamAdapter::new(node.schema(), output))
}
