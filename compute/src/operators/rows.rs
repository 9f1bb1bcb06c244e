//! Rows that are made up rather than read.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use slipher_common::stream::{StreamExec, unordered};

const BATCH_ROWS: usize = 8192;

/// `generate_series`, in as many columns as `schema` has: one, or none for a count.
pub fn series(start: i64, stop: i64, step: i64, schema: SchemaRef) -> Arc<dyn ExecutionPlan> {
    StreamExec::leaf("Series", unordered(Arc::clone(&schema), 1), move |_| {
        let mut values = std::iter::successors(Some(start), move |value| value.checked_add(step))
            .take_while(move |&value| {
                if step > 0 {
                    value <= stop
                } else {
                    value >= stop
                }
            })
            .fuse();
        let arrays = std::iter::from_fn(move || {
            let array =
                Int64Array::from_iter_values(values.by_ref().take(BATCH_ROWS).collect::<Vec<_>>());
            (!array.is_empty()).then_some(array)
        });
        let schema = Arc::clone(&schema);
        let batches = stream::iter(arrays).map(move |array| {
            let columns = (schema.fields().iter())
                .map(|field| cast(&array, field.data_type()))
                .collect::<Result<_, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(array.len()));
            let batch = RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options);
            Ok(batch?)
        });
        Ok(batches.boxed())
    })
}
