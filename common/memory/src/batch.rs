//! How much memory a batch takes, and how to make that little more than its values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::common::scalar::copy_array_data;
use datafusion::common::utils::memory::get_record_batch_memory_size;

/// Roughly what an array takes beyond its buffers, which matters when batches are tiny.
const ARRAY_OVERHEAD_BYTES: usize = 256;

/// The memory that holding `batch` keeps alive.
pub(crate) fn footprint(batch: &RecordBatch) -> usize {
    get_record_batch_memory_size(batch) + (batch.num_columns() + 1) * ARRAY_OVERHEAD_BYTES
}

/// The size of a batch's values, without the buffers that it merely shares with others.
pub fn value_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(column_bytes).sum()
}

fn column_bytes(column: &ArrayRef) -> usize {
    let views = column.len() * size_of::<u128>();
    match (column.data_type(), column.data_type().primitive_width()) {
        (_, Some(width)) => width * column.len(),
        (DataType::Utf8View, _) => views + column.as_string_view().total_buffer_bytes_used(),
        (DataType::BinaryView, _) => views + column.as_binary_view().total_buffer_bytes_used(),
        _ => column.to_data().get_slice_memory_size().unwrap_or_default(),
    }
}

/// Drops the strings that a view array keeps alive but does not show. Other arrays are unchanged.
pub fn without_unused_strings(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        _ => Arc::clone(column),
    }
}

/// Copies out the columns that use less than half of the buffers that they keep alive.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| -> ArrayRef {
        if column.get_buffer_memory_size() <= 2 * column_bytes(column) + ARRAY_OVERHEAD_BYTES {
            return Arc::clone(column);
        }
        match column.data_type() {
            DataType::Utf8View | DataType::BinaryView => without_unused_strings(column),
            _ => make_array(copy_array_data(&column.to_data())),
        }
    });
    batch_of(batch.schema(), columns.collect(), batch.num_rows())
}

/// A batch that may have no columns.
pub(crate) fn batch_of(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema, columns, &options,
    )?)
}
