//! Aggregates whose rows join, in any order, into a state of fixed size.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use slipher_common::Result;

use super::Aggregate;
use super::groups::passing;
use super::ranges::Frames;
use super::total::column;
use crate::kernel::is_valid;

pub trait Fold: Sized + Send + 'static {
    /// The default stands for no rows.
    type State: Copy + Default + Send;

    /// Gives the state of a row of arguments.
    fn rows(&self, args: &[ArrayRef]) -> Result<impl Fn(usize) -> Self::State>;

    fn join(&self, left: Self::State, right: Self::State) -> Self::State;

    fn write(&self, states: &[Self::State]) -> Result<Vec<ArrayRef>>;

    /// The inverse of [`Self::write`].
    fn read(&self, columns: &[ArrayRef]) -> Result<impl Fn(usize) -> Self::State>;

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef>;

    fn over(&self, args: &[ArrayRef], frames: impl Frames) -> Result<ArrayRef> {
        self.finish(&frames.fold(self.rows(args)?, |a, b| self.join(a, b)))
    }

    fn by_group(self) -> Box<dyn GroupsAccumulator> {
        Box::new(Groups {
            fold: self,
            states: Vec::new(),
        })
    }
}

struct Groups<F: Fold> {
    fold: F,
    states: Vec<F::State>,
}

impl<F: Fold> GroupsAccumulator for Groups<F> {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> PlanResult<()> {
        self.states.resize(group_count, F::State::default());
        let (of_row, passing) = (self.fold.rows(args)?, passing(filter));
        for (row, &group) in groups.iter().enumerate() {
            if is_valid(passing.as_ref(), row) {
                self.states[group] = self.fold.join(self.states[group], of_row(row));
            }
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        state: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> PlanResult<()> {
        self.states.resize(group_count, F::State::default());
        let of_row = self.fold.read(state)?;
        for (row, &group) in groups.iter().enumerate() {
            self.states[group] = self.fold.join(self.states[group], of_row(row));
        }
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> PlanResult<Vec<ArrayRef>> {
        Ok(self.fold.write(&emit.take_needed(&mut self.states))?)
    }

    fn evaluate(&mut self, emit: EmitTo) -> PlanResult<ArrayRef> {
        Ok(self.fold.finish(&emit.take_needed(&mut self.states))?)
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> PlanResult<Vec<ArrayRef>> {
        let (of_row, passing) = (self.fold.rows(args)?, passing(filter));
        let states = (0..column(args, 0)?.len()).map(|row| match is_valid(passing.as_ref(), row) {
            true => of_row(row),
            false => F::State::default(),
        });
        Ok(self.fold.write(&Vec::from_iter(states))?)
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<F::State>()
    }
}

/// A fold whose state is its result so far. It works in `T`, which holds every `data_type` value.
pub struct Reduce<T: ArrowPrimitiveType> {
    data_type: DataType,
    reduce: fn(T::Native, T::Native) -> T::Native,
}

impl<T: ArrowPrimitiveType> Fold for Reduce<T> {
    type State = Option<T::Native>;

    fn rows(&self, args: &[ArrayRef]) -> Result<impl Fn(usize) -> Self::State> {
        let values = cast(column(args, 0)?, &T::DATA_TYPE)?;
        let values = values.as_primitive::<T>().clone();
        Ok(move |row| values.is_valid(row).then(|| values.value(row)))
    }

    fn join(&self, left: Self::State, right: Self::State) -> Self::State {
        match (left, right) {
            (Some(left), Some(right)) => Some((self.reduce)(left, right)),
            _ => left.or(right),
        }
    }

    fn write(&self, states: &[Self::State]) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(states)?])
    }

    fn read(&self, columns: &[ArrayRef]) -> Result<impl Fn(usize) -> Self::State> {
        self.rows(columns)
    }

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef> {
        let values: ArrayRef = Arc::new(PrimitiveArray::<T>::from_iter(states.iter().copied()));
        Ok(cast(&values, &self.data_type)?)
    }
}

/// BIT_AND or BIT_OR.
pub fn bits(aggregate: &Aggregate, data_type: &DataType) -> Reduce<Int64Type> {
    Reduce {
        data_type: data_type.clone(),
        reduce: match aggregate {
            Aggregate::BitAnd => |a, b| a & b,
            _ => |a, b| a | b,
        },
    }
}

/// MIN or MAX of canonical floats.
pub fn floats(aggregate: &Aggregate, data_type: &DataType) -> Reduce<Float64Type> {
    Reduce {
        data_type: data_type.clone(),
        reduce: match aggregate {
            Aggregate::Min => |a, b| std::cmp::min_by(a, b, f64::total_cmp),
            _ => |a, b| std::cmp::max_by(a, b, f64::total_cmp),
        },
    }
}

/// MIN or MAX of intervals, with months of 30 days. The fields settle ties, as order must not.
pub fn intervals(aggregate: &Aggregate) -> Reduce<IntervalMonthDayNanoType> {
    fn length(span: &IntervalMonthDayNano) -> (i128, IntervalMonthDayNano) {
        const NANOS_PER_DAY: i128 = 86_400_000_000_000;
        let days = i128::from(span.months) * 30 + i128::from(span.days);
        (days * NANOS_PER_DAY + i128::from(span.nanoseconds), *span)
    }
    Reduce {
        data_type: IntervalMonthDayNanoType::DATA_TYPE,
        reduce: match aggregate {
            Aggregate::Min => |a, b| std::cmp::min_by_key(a, b, length),
            _ => |a, b| std::cmp::max_by_key(a, b, length),
        },
    }
}
