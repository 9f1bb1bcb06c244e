//! Aggregates over ranges of rows, in constant time for each row however the ranges overlap.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType;
use slipher_common::{Result, SqlError};

use super::Aggregate;
use super::fold::{self, Fold};
use super::total::column;
use crate::kernel::is_valid;

/// What an aggregate is computed over.
pub trait Frames {
    /// Joins the states of each frame's rows, with the default state for none.
    fn fold<S: State>(self, of_row: impl Fn(usize) -> S, join: impl Fn(S, S) -> S) -> Vec<S>;
}

pub trait State: Clone + Default + Send + 'static {}

impl<S: Clone + Default + Send + 'static> State for S {}

impl Frames for &[Range<usize>] {
    fn fold<S: State>(self, of_row: impl Fn(usize) -> S, join: impl Fn(S, S) -> S) -> Vec<S> {
        slide(self, of_row, join)
    }
}

impl Aggregate {
    /// One value for each range. Neither end of a range may lie before that of the one before.
    pub(crate) fn over(&self, args: &[ArrayRef], ranges: &[Range<usize>]) -> Result<ArrayRef> {
        let values = column(args, 0)?;
        match self {
            Self::Min | Self::Max if !matches!(values.data_type(), DataType::Interval(_)) => {
                extremes(values, *self == Self::Max, ranges)
            }
            Self::List(list) => list.over(args, ranges),
            Self::Percentile(percentile) => percentile.over(args, ranges),
            _ => self.fold(args, ranges),
        }
    }

    /// For the aggregates whose state names no row.
    pub(crate) fn fold(&self, args: &[ArrayRef], frames: impl Frames) -> Result<ArrayRef> {
        let values = column(args, 0)?;
        match self {
            Self::Count => {
                let of_row = |row| i64::from(is_valid(values.nulls(), row));
                Ok(Arc::new(Int64Array::from(
                    frames.fold(of_row, |a, b| a + b),
                )))
            }
            Self::Sum | Self::Avg => match self.sum(values.data_type())? {
                spec if spec.is_exact() => spec.over::<i128>(args, frames),
                spec => spec.over::<f64>(args, frames),
            },
            Self::Min | Self::Max => fold::intervals(self).over(args, frames),
            Self::BitAnd | Self::BitOr => fold::bits(self, values.data_type()).over(args, frames),
            Self::Statistic(statistic) => statistic.over(args, frames),
            Self::ApproximateCount | Self::List(_) | Self::Percentile(_) => Err(
                SqlError::internal(format_args!("{} is no fold", self.name())),
            ),
        }
    }
}

fn extremes(values: &ArrayRef, greatest: bool, ranges: &[Range<usize>]) -> Result<ArrayRef> {
    let compare = make_comparator(values, values, SortOptions::new(greatest, false))?;
    let of_row = |row: usize| is_valid(values.nulls(), row).then_some(row);
    let first = |a: Option<usize>, b: Option<usize>| match (a, b) {
        (Some(a), Some(b)) if compare(b, a).is_lt() => Some(b),
        _ => a.or(b),
    };
    pick(values, slide(ranges, of_row, first))
}

/// The values at `rows`, and NULL where there is no row.
pub(crate) fn pick(
    values: &ArrayRef,
    rows: impl IntoIterator<Item = Option<usize>>,
) -> Result<ArrayRef> {
    let rows = rows.into_iter().map(|row| row.map(|row| row as u64));
    Ok(take(values, &UInt64Array::from_iter(rows), None)?)
}

/// The current range is a queue made of two stacks. It never subtracts, so a huge or infinite
/// float leaves no trace once it is out of range.
fn slide<S: Clone + Default>(
    ranges: &[Range<usize>],
    of_row: impl Fn(usize) -> S,
    join: impl Fn(S, S) -> S,
) -> Vec<S> {
    // `older[i]` covers the `i + 1` rows before `newer_rows`.
    let mut older: Vec<S> = Vec::new();
    let (mut newer, mut newer_rows) = (S::default(), 0..0);
    let mut states = Vec::with_capacity(ranges.len());
    for range in ranges {
        if range.start > newer_rows.start {
            older.clear();
            let mut state = S::default();
            older.extend((range.start..newer_rows.end).rev().map(|row| {
                state = join(of_row(row), state.clone());
                state.clone()
            }));
            let middle = newer_rows.end.max(range.start);
            (newer, newer_rows) = (S::default(), middle..middle);
        }
        newer = (newer_rows.end..range.end).fold(newer, |state, row| join(state, of_row(row)));
        newer_rows.end = range.end;
        states.push(match newer_rows.start - range.start {
            0 => newer.clone(),
            rows => join(older[rows - 1].clone(), newer.clone()),
        });
    }
    states
}
