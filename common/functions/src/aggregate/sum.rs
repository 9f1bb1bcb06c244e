//! SUM and AVG.
//!
//! A running [`Total`] is wider than any result and is checked once, at the end, so whether an
//! exact sum overflows does not depend on how its rows were spread over slices.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use slipher_common::types::{MAX_DECIMAL_PRECISION, SqlType};

use super::ranges::Frames;
use super::total::{Addend, Total, column, read_input, read_state, write_state};
use super::udf::scalars;
use crate::types::{decimal, digits, sql_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sum,
    Avg,
}

/// One call of SUM or AVG.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub kind: Kind,
    pub input: SqlType,
    pub result: SqlType,
}

impl Spec {
    pub fn new(kind: Kind, input: &DataType) -> Option<Self> {
        let input = sql_type(input)?;
        let result = match input {
            SqlType::Decimal { scale, .. } => decimal(MAX_DECIMAL_PRECISION, scale),
            SqlType::Real | SqlType::Double => SqlType::Double,
            SqlType::SmallInt | SqlType::Integer | SqlType::BigInt => SqlType::BigInt,
            SqlType::Interval => SqlType::Interval,
            _ => return None,
        };
        Some(Self {
            kind,
            input,
            result,
        })
    }

    pub fn is_exact(self) -> bool {
        self.result != SqlType::Double
    }

    /// 128 bits hold the sum of any number of 64-bit values.
    pub fn can_wrap(self) -> bool {
        digits(self.input).is_none_or(|(precision, _)| precision > 19)
    }

    pub fn over<A: Addend>(
        self,
        args: &[ArrayRef],
        frames: impl Frames,
    ) -> slipher_common::Result<ArrayRef> {
        let mut values = vec![None::<A>; column(args, 0)?.len()];
        read_input(args, None, self, |row, value| values[row] = Some(value))?;
        let of_row = |row: usize| values[row].map(Total::of).unwrap_or_default();
        let join = |mut total: Total<A>, other| {
            total.add(other);
            total
        };
        A::finish(&frames.fold(of_row, join), self)
    }
}

/// The total of a whole input.
#[derive(Debug)]
pub struct Plain<A> {
    spec: Spec,
    total: Total<A>,
}

impl<A: Addend> Plain<A> {
    pub fn new(spec: Spec) -> Self {
        Self {
            spec,
            total: Total::default(),
        }
    }
}

impl<A: Addend> Accumulator for Plain<A> {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        // A local total can stay in registers.
        let mut total = self.total;
        read_input(args, None, self.spec, |_, value| {
            total.add(Total::of(value))
        })?;
        self.total = total;
        Ok(())
    }

    fn merge_batch(&mut self, state: &[ArrayRef]) -> Result<()> {
        Ok(read_state(state, self.spec, |_, total| {
            self.total.add(total)
        })?)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        scalars(&write_state(&[self.total], self.spec))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&A::finish(&[self.total], self.spec)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
