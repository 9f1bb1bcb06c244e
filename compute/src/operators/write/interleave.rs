//! Orders a buffer's rows by an interleaved sort key: along a Z-order curve over its columns' ranks.
//!
//! The curve halves the rows by one column, then each half by another, and so on. Ranks make that
//! work alike for skewed numbers and for strings. Each cut falls between two zones, so no zone
//! straddles one of the curve's jumps, and each is a small box in every column.

use arrow::array::RecordBatch;
use slipher_common::Result;

use super::sort::{ranks, whole_columns};

/// With `k` columns, a segment's zones cut each into about the `k`th root of their number. So
/// they are smaller than those of a compound key.
pub const ZONE_ROWS: usize = 2048;

/// The rows of `batches`, counted end to end, in the curve's order.
pub fn interleaved_order(batches: &[RecordBatch], sort_key: &[usize]) -> Result<Vec<u32>> {
    let columns = whole_columns(batches, sort_key)?;
    let ranks = columns.iter().map(ranks).collect::<Result<Vec<_>>>()?;
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let mut order = Vec::from_iter(0..rows as u32);
    arrange(&mut order, &ranks);
    Ok(order)
}

/// Cuts by the column whose ranks spread widest. That takes the columns in turn, and passes over
/// one that has run out of values.
fn arrange(rows: &mut [u32], columns: &[Vec<u32>]) {
    let spread = |ranks: &&Vec<u32>| {
        let ranks = rows.iter().map(|&row| ranks[row as usize]);
        let (min, max) = ranks.fold((u32::MAX, 0), |(min, max), rank| {
            (min.min(rank), max.max(rank))
        });
        max.saturating_sub(min)
    };
    let zones = rows.len().div_ceil(ZONE_ROWS);
    let Some(ranks) = columns.iter().max_by_key(spread).filter(|_| zones > 1) else {
        // The input's order tends to compress best.
        return rows.sort_unstable();
    };
    let middle = zones / 2 * ZONE_ROWS;
    rows.select_nth_unstable_by_key(middle, |&row| (ranks[row as usize], row));
    let (lower, upper) = rows.split_at_mut(middle);
    arrange(lower, columns);
    arrange(upper, columns);
}
