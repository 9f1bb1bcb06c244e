//! The functions whose result is another row's value: LAG, LEAD, FIRST_, LAST_ and NTH_VALUE.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::Int64Type;
use slipher_common::{Result, SqlError, SqlState};

use super::frame::Layout;
use super::{Call, Function, missing_argument};

/// The rows that a function may pick: all, or with IGNORE NULLS those that have a value.
#[derive(Default)]
pub struct Candidates {
    /// For each 64 rows, how many candidates come before them and which they are. Empty if all are.
    words: Vec<(usize, u64)>,
}

/// Notes which of `values` are not NULL.
pub fn append_validity(valid: &mut BooleanBufferBuilder, values: &ArrayRef) {
    match values.nulls() {
        Some(nulls) => valid.append_buffer(nulls.inner()),
        None => valid.append_n(values.len(), true),
    }
}

impl Candidates {
    pub fn only(valid: &BooleanBuffer) -> Self {
        let words = valid.bit_chunks().iter_padded().scan(0, |count, word| {
            let before = std::mem::replace(count, *count + word.count_ones() as usize);
            Some((before, word))
        });
        let words = words.collect();
        Self { words }
    }

    /// How many come before `row`.
    fn before(&self, row: usize) -> usize {
        let count = |&(before, word): &(usize, u64)| {
            before + (word & ((1 << (row % 64)) - 1)).count_ones() as usize
        };
        self.words.get(row / 64).map_or(row, count)
    }

    /// The row of the one that has `count` before it.
    fn row_of(&self, count: usize) -> usize {
        let after = self.words.partition_point(|&(before, _)| before <= count);
        let Some(at) = after.checked_sub(1) else {
            return count;
        };
        let (before, word) = self.words[at];
        let rest = (before..count).fold(word, |word, _| word & (word - 1));
        at * 64 + rest.trailing_zeros() as usize
    }

    /// The `n`th candidate among `rows`, counted from 1, or back from -1.
    fn nth(&self, rows: Range<usize>, n: i64) -> Option<usize> {
        let mut candidates = self.before(rows.start)..self.before(rows.end);
        let skipped = usize::try_from(n.unsigned_abs()).ok()?.checked_sub(1)?;
        let found = match n > 0 {
            true => candidates.nth(skipped)?,
            false => candidates.nth_back(skipped)?,
        };
        Some(self.row_of(found))
    }
}

impl Call {
    /// `args` are those of the rows of `layout`, and `pick` fetches the values of any rows.
    pub(super) fn picked(
        &self,
        function: Function,
        (args, layout): (&[ArrayRef], Layout),
        candidates: &Candidates,
        pick: impl FnOnce(&[Option<usize>]) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let frames = || self.frame.ranges(layout).into_iter();
        let at_end = |n| Vec::from_iter(frames().map(|rows| candidates.nth(rows, n)));
        let integers = || {
            args.get(1)
                .map(|arg| arg.as_primitive::<Int64Type>())
                .ok_or_else(missing_argument)
        };
        let direction = match function {
            Function::FirstValue => return pick(&at_end(1)),
            Function::LastValue => return pick(&at_end(-1)),
            Function::NthValue if integers()?.iter().flatten().any(|n| n <= 0) => {
                let message = "argument of nth_value must be greater than zero";
                return Err(SqlError::new(
                    SqlState::InvalidArgumentForNthValueFunction,
                    message,
                ));
            }
            Function::NthValue => {
                let rows = frames().zip(integers()?);
                return pick(&Vec::from_iter(
                    rows.map(|(rows, n)| candidates.nth(rows, n?)),
                ));
            }
            Function::Lead => 1,
            _ => -1,
        };
        let offsets = integers()?;
        let rows = layout.map(|row, _, partition| {
            let at = row - layout.first_row();
            let offset = offsets.is_valid(at).then(|| offsets.value(at))?;
            match offset.saturating_mul(direction) {
                0 => Some(row),
                ahead @ 1.. => candidates.nth(row + 1..partition.end, ahead),
                back => candidates.nth(partition.start..row, back),
            }
        });
        let values = pick(&rows)?;
        let Some(defaults) = args.get(2) else {
            return Ok(values);
        };
        let is_missing = |at: usize| rows[at].is_none() && offsets.is_valid(at);
        let missing = BooleanArray::from(BooleanBuffer::collect_bool(rows.len(), is_missing));
        Ok(zip(&missing, defaults, &values)?)
    }
}
