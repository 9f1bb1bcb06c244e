//! A running total, the columns that carry it between partial aggregates, and its final value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, Float64Array, Int64Array, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowNativeType, DataType, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, i256,
};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, interval};

use super::{Kind, Spec};
use crate::cast::convert;
use crate::types::out_of_range;
use crate::{calendar, decimal};

/// What sums are kept in: `i128` for integers, decimals and intervals, `f64` for floats.
pub trait Addend: ArrowNativeType {
    type Arrow: ArrowPrimitiveType<Native = Self>;

    fn from_small(value: i64) -> Self;

    /// The sum, and the number of times that it wrapped around.
    fn plus(self, other: Self) -> (Self, i64);

    /// Visits the rows of a column of `spec.input` that `nulls` does not rule out.
    fn for_each(array: &ArrayRef, nulls: Option<&NullBuffer>, visit: impl FnMut(usize, Self));

    fn finish(totals: &[Total<Self>], spec: Spec) -> Result<ArrayRef>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Total<A> {
    sum: A,
    /// The true exact sum is `sum + wraps * 2^128`. For floats, any wrap is an overflow.
    wraps: i64,
    /// SUM only needs to know whether this is zero.
    count: i64,
}

impl<A: Addend> Total<A> {
    #[inline]
    pub fn of(value: A) -> Self {
        Self::of_rows(value, 1)
    }

    #[inline]
    pub fn of_rows(sum: A, count: i64) -> Self {
        Self {
            sum,
            wraps: 0,
            count,
        }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        let (sum, wraps) = self.sum.plus(other.sum);
        self.sum = sum;
        self.count += other.count;
        if wraps + other.wraps != 0 {
            self.wraps += wraps + other.wraps;
        }
    }
}

/// Visits the values of an aggregate's argument that are neither NULL nor left out by `filter`.
#[inline]
pub fn read_input<A: Addend>(
    args: &[ArrayRef],
    filter: Option<&NullBuffer>,
    spec: Spec,
    visit: impl FnMut(usize, A),
) -> Result<()> {
    let array = convert(column(args, 0)?, spec.input)?;
    let nulls = NullBuffer::union(array.nulls(), filter);
    A::for_each(&array, nulls.as_ref(), visit);
    Ok(())
}

/// The sum, which is NULL for no rows, the count and the wraps. Only those that this call needs,
/// since they cross the network once per group.
pub fn state_columns(spec: Spec) -> Vec<DataType> {
    let sum = if spec.is_exact() {
        Decimal128Type::DATA_TYPE
    } else {
        DataType::Float64
    };
    let mut columns = vec![sum];
    columns.extend((spec.kind == Kind::Avg).then_some(DataType::Int64));
    columns.extend(spec.can_wrap().then_some(DataType::Int64));
    columns
}

pub fn write_state<A: Addend>(totals: &[Total<A>], spec: Spec) -> Vec<ArrayRef> {
    let sums = totals.iter().map(|total| total.sum).collect();
    let sums = PrimitiveArray::<A::Arrow>::new(sums, empty_totals(totals));
    let integers = |field: fn(&Total<A>) -> i64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(totals.iter().map(field)))
    };
    let mut columns: Vec<ArrayRef> = vec![Arc::new(sums)];
    columns.extend((spec.kind == Kind::Avg).then(|| integers(|total| total.count)));
    columns.extend(spec.can_wrap().then(|| integers(|total| total.wraps)));
    columns
}

pub fn read_state<A: Addend>(
    state: &[ArrayRef],
    spec: Spec,
    mut visit: impl FnMut(usize, Total<A>),
) -> Result<()> {
    let integers = |index| column(state, index).map(|a| a.as_primitive::<Int64Type>().values());
    let counts = (spec.kind == Kind::Avg).then(|| integers(1)).transpose()?;
    let wraps = spec
        .can_wrap()
        .then(|| integers(state.len() - 1))
        .transpose()?;
    let sums = column(state, 0)?;
    valid_values::<A::Arrow>(sums, sums.nulls(), |row, sum| {
        let wraps = wraps.map_or(0, |wraps| wraps[row]);
        let count = counts.map_or(1, |counts| counts[row]);
        visit(row, Total { sum, wraps, count });
    });
    Ok(())
}

pub fn column(columns: &[ArrayRef], index: usize) -> Result<&ArrayRef> {
    let missing = || SqlError::internal("an aggregate is missing a column");
    columns.get(index).ok_or_else(missing)
}

#[inline]
fn valid_values<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    nulls: Option<&NullBuffer>,
    mut visit: impl FnMut(usize, T::Native),
) {
    let values = &array.as_primitive::<T>().values()[..];
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        None => values
            .iter()
            .enumerate()
            .for_each(|(row, &value)| visit(row, value)),
        Some(nulls) => nulls
            .valid_indices()
            .for_each(|row| visit(row, values[row])),
    }
}

fn empty_totals<A>(totals: &[Total<A>]) -> Option<NullBuffer> {
    let any_empty = totals.iter().any(|total| total.count == 0);
    any_empty.then(|| totals.iter().map(|total| total.count > 0).collect())
}

impl Addend for i128 {
    type Arrow = Decimal128Type;

    fn from_small(value: i64) -> Self {
        value.into()
    }

    #[inline]
    fn plus(self, other: Self) -> (Self, i64) {
        match self.overflowing_add(other) {
            (sum, false) => (sum, 0),
            (sum, true) => (sum, other.signum() as i64),
        }
    }

    #[inline]
    fn for_each(array: &ArrayRef, nulls: Option<&NullBuffer>, mut visit: impl FnMut(usize, Self)) {
        match array.data_type() {
            DataType::Int16 => {
                valid_values::<Int16Type>(array, nulls, |row, n| visit(row, n.into()))
            }
            DataType::Int32 => {
                valid_values::<Int32Type>(array, nulls, |row, n| visit(row, n.into()))
            }
            DataType::Int64 => {
                valid_values::<Int64Type>(array, nulls, |row, n| visit(row, n.into()))
            }
            DataType::Interval(_) => {
                let visit = |row, span| visit(row, interval::packed(span));
                valid_values::<IntervalMonthDayNanoType>(array, nulls, visit)
            }
            _ => valid_values::<Decimal128Type>(array, nulls, visit),
        }
    }

    fn finish(totals: &[Total<Self>], spec: Spec) -> Result<ArrayRef> {
        if spec.result == SqlType::Interval {
            return finish_intervals(totals, spec.kind);
        }
        let value = |total: &Total<Self>| match (spec.kind, total.wraps) {
            (Kind::Sum, wraps) => (wraps == 0).then_some(total.sum),
            (Kind::Avg, 0) => Some(decimal::div_rem(total.sum, total.count.max(1).into()).0),
            (Kind::Avg, wraps) => {
                let sum = i256::from_parts(0, wraps.into()) + i256::from_i128(total.sum);
                sum.checked_div(i256::from_i128(total.count.into()))?
                    .to_i128()
            }
        };
        let mut values = Vec::with_capacity(totals.len());
        for total in totals {
            let value = value(total).filter(|value| (-decimal::MAX..=decimal::MAX).contains(value));
            values.push(value.ok_or_else(decimal::result_overflow)?);
        }
        let values = PrimitiveArray::new(values.into(), empty_totals(totals));
        match spec.result {
            SqlType::Decimal { .. } => Ok(decimal::typed(values, spec.result)),
            _ => convert(
                &decimal::typed(values, crate::types::decimal(38, 0)),
                spec.result,
            ),
        }
    }
}

fn finish_intervals(totals: &[Total<i128>], kind: Kind) -> Result<ArrayRef> {
    let value = |total: &Total<i128>| {
        if total.wraps != 0 {
            return Err(calendar::out_of_range("interval"));
        }
        let (months, micros) = interval::unpacked(total.sum);
        let count = match kind {
            Kind::Sum => 1,
            Kind::Avg => total.count.max(1),
        };
        // A fraction of a month becomes days, at 30 a month.
        let spill = i128::from(months % count) * i128::from(30 * calendar::MICROS_PER_DAY);
        let micros = decimal::Round::HalfAwayFromZero.divide(micros + spill, count.into());
        calendar::interval(months / count, micros)
    };
    let values = totals.iter().map(value).collect::<Result<Vec<_>>>()?;
    let values =
        PrimitiveArray::<IntervalMonthDayNanoType>::new(values.into(), empty_totals(totals));
    Ok(Arc::new(values))
}

impl Addend for f64 {
    type Arrow = Float64Type;

    fn from_small(value: i64) -> Self {
        value as Self
    }

    #[inline]
    fn plus(self, other: Self) -> (Self, i64) {
        let sum = self + other;
        (
            sum,
            (sum.is_infinite() && self.is_finite() && other.is_finite()).into(),
        )
    }

    #[inline]
    fn for_each(array: &ArrayRef, nulls: Option<&NullBuffer>, mut visit: impl FnMut(usize, Self)) {
        match array.data_type() {
            DataType::Float32 => {
                valid_values::<Float32Type>(array, nulls, |row, x| visit(row, x.into()))
            }
            _ => valid_values::<Float64Type>(array, nulls, visit),
        }
    }

    fn finish(totals: &[Total<Self>], spec: Spec) -> Result<ArrayRef> {
        if totals.iter().any(|total| total.wraps != 0) {
            return Err(out_of_range(spec.result));
        }
        let values = totals.iter().map(|total| match spec.kind {
            Kind::Sum => total.sum,
            Kind::Avg => total.sum / total.count as f64,
        });
        Ok(Arc::new(Float64Array::new(
            values.collect(),
            empty_totals(totals),
        )))
    }
}
