//! SUM and AVG under GROUP BY: one total per group, in one vector.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::Spec;
use super::small::{self, FEW_GROUPS};
use super::total::{Addend, Total, column, read_input, read_state, write_state};

pub struct Groups<A> {
    spec: Spec,
    totals: Vec<Total<A>>,
    /// Whether all values so far have suited [`small::sums`].
    is_small: bool,
}

impl<A> Groups<A> {
    pub fn new(spec: Spec) -> Self {
        Self {
            spec,
            totals: Vec::new(),
            is_small: spec.is_exact(),
        }
    }
}

/// The rows for which a FILTER clause is true.
pub fn passing(filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let filter = filter?;
    NullBuffer::union(
        Some(&NullBuffer::new(filter.values().clone())),
        filter.nulls(),
    )
}

impl<A: Addend> GroupsAccumulator for Groups<A> {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, Total::default());
        let (totals, filter) = (self.totals.as_mut_slice(), passing(filter));
        let values = column(args, 0)?;
        let has_gaps = filter.is_some() || values.null_count() > 0;
        if self.is_small && group_count <= FEW_GROUPS && !has_gaps {
            if let Some(sums) = small::sums(values, groups) {
                for (total, (sum, count)) in totals.iter_mut().zip(sums) {
                    total.add(Total::of_rows(A::from_small(sum), count));
                }
                return Ok(());
            }
            self.is_small = false;
        }
        let add = move |row: usize, value| totals[groups[row]].add(Total::of(value));
        Ok(read_input(args, filter.as_ref(), self.spec, add)?)
    }

    fn merge_batch(
        &mut self,
        state: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, Total::default());
        let totals = self.totals.as_mut_slice();
        Ok(read_state(state, self.spec, move |row, total| {
            totals[groups[row]].add(total)
        })?)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(write_state(&emit.take_needed(&mut self.totals), self.spec))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(A::finish(&emit.take_needed(&mut self.totals), self.spec)?)
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut totals = vec![Total::<A>::default(); column(args, 0)?.len()];
        let set = |row: usize, value| totals[row] = Total::of(value);
        read_input(args, passing(filter).as_ref(), self.spec, set)?;
        Ok(write_state(&totals, self.spec))
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<Total<A>>()
    }
}
