//! Passes over the rows that a sort with a limit can no longer keep.

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::{gt, lt, not_distinct};
use arrow::compute::{SortOptions, filter_record_batch, is_not_null, is_null};
use datafusion::common::Result;
use datafusion::physical_expr::LexOrdering;

/// The rows of `batch` that may sort before the one row of `cutoff`.
pub fn rows_before(
    batch: &RecordBatch,
    cutoff: &RecordBatch,
    ordering: &LexOrdering,
) -> Result<RecordBatch> {
    let mut before = BooleanBuffer::new_unset(batch.num_rows());
    let mut tied = BooleanBuffer::new_set(batch.num_rows());
    for key in ordering.iter() {
        let [values, bound] = [batch, cutoff].map(|rows| key.evaluate_to_sort_column(rows));
        let (values, bound) = (values?.values, bound?.values);
        // The kernels cannot compare these.
        if values.data_type().is_nested() {
            before = &before | &tied;
            break;
        }
        before = &before | &(&tied & &precede(&values, &bound, key.options)?);
        tied = &tied & not_distinct(&values, &Scalar::new(bound))?.values();
        if tied.count_set_bits() == 0 {
            break;
        }
    }
    let wanted = BooleanArray::new(before, None);
    Ok(filter_record_batch(batch, &wanted)?)
}

fn precede(values: &ArrayRef, bound: &ArrayRef, order: SortOptions) -> Result<BooleanBuffer> {
    let compare = if order.descending { gt } else { lt };
    let compared = || compare(values, &Scalar::new(bound));
    Ok(match (bound.logical_null_count() > 0, order.nulls_first) {
        (true, true) => BooleanBuffer::new_unset(values.len()),
        (true, false) => is_not_null(values)?.into_parts().0,
        (false, true) => compared()?.values() | is_null(values)?.values(),
        (false, false) => compared()?.values() & is_not_null(values)?.values(),
    })
}
