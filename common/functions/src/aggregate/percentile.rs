//! MEDIAN, PERCENTILE_CONT and PERCENTILE_DISC, found by selection rather than by sorting.
//!
//! The first argument is the value and the last, which may be the same one, is its compared form.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, make_comparator,
};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, i256};
use serde::{Deserialize, Serialize};
use slipher_common::Result;
use slipher_common::checkpoint::{checkpoint, stoppable, stoppable_rows};
use slipher_common::types::{MAX_DECIMAL_PRECISION, MAX_DECIMAL_SCALE, SqlType};

use super::ranges::pick;
use super::total::column;
use crate::cast::convert;
use crate::decimal::{power_of_ten, typed};
use crate::types::{Family, decimal, digits, no_such_function, sql_type};

/// A decimal number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fraction {
    pub numerator: u64,
    pub scale: u8,
}

impl Fraction {
    pub const HALF: Self = Self {
        numerator: 5,
        scale: 1,
    };
    pub const MAX_SCALE: u8 = 18;

    fn denominator(self) -> i128 {
        power_of_ten(self.scale)
    }

    /// The whole part of this fraction of `count`, and the numerator of the rest.
    fn of(self, count: usize) -> (usize, i128) {
        let product = i128::from(self.numerator) * count as i128;
        let whole = product / self.denominator();
        (whole as usize, product % self.denominator())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Percentile {
    pub fraction: Fraction,
    /// Whether the result is one of the values, rather than a point between two.
    pub discrete: bool,
    pub descending: bool,
}

/// Two neighbouring rows, and how far the result lies from the first towards the second.
#[derive(Clone, Copy)]
struct Between {
    rows: [usize; 2],
    numerator: i128,
}

impl Percentile {
    /// An exact number gains the fraction's decimal places, as far as 38 digits have room.
    pub(super) fn result_type(self, input: &DataType) -> Option<DataType> {
        let input = sql_type(input)?;
        let result = match (Family::of(input), digits(input)) {
            _ if self.discrete => input,
            (_, Some((precision, scale))) => {
                let room = (MAX_DECIMAL_PRECISION - precision).min(MAX_DECIMAL_SCALE - scale);
                let more = self.fraction.scale.min(room);
                // DECIMAL(19) is held in 64 bits, which not every 19 digits fit.
                let spare = u8::from(more > 0 && precision + more == 19);
                decimal(precision + more + spare, scale + more)
            }
            (Family::Float, _) => SqlType::Double,
            (Family::Date | Family::Time | Family::Timestamp, _) => input,
            _ => return None,
        };
        Some(result.arrow_type())
    }

    pub(super) fn over(self, args: &[ArrayRef], ranges: &[Range<usize>]) -> Result<ArrayRef> {
        let values = column(args, 0)?;
        let places = self.places(column(args, args.len() - 1)?, ranges)?;
        let side = |side: usize| {
            let rows = places.iter().map(|place| Some(place.as_ref()?.rows[side]));
            pick(values, rows)
        };
        if self.discrete {
            return side(0);
        }
        let input = values.data_type();
        let result = self.result_type(input).as_ref().and_then(sql_type);
        let result =
            result.ok_or_else(|| no_such_function("median", std::slice::from_ref(input)))?;
        let numerators = places.iter().map(|place| Some(place.as_ref()?.numerator));
        self.interpolate([side(0)?, side(1)?], numerators, result)
    }

    fn places(self, keys: &ArrayRef, ranges: &[Range<usize>]) -> Result<Vec<Option<Between>>> {
        let compare = make_comparator(keys, keys, SortOptions::new(self.descending, false))?;
        let compare = |a: &usize, b: &usize| compare(*a, *b);
        let mut rows = Vec::new();
        let places = ranges.iter().map(|range| {
            checkpoint();
            rows.clear();
            rows.reserve(range.len());
            rows.extend(stoppable_rows(range.clone()).filter(|&row| keys.is_valid(row)));
            let last = rows.len().checked_sub(1)?;
            let (position, numerator) = match self.fraction.of(last + usize::from(self.discrete)) {
                (whole, 0) if self.discrete => (whole.saturating_sub(1), 0),
                (whole, _) if self.discrete => (whole, 0),
                between => between,
            };
            let (_, &mut first, later) = rows.select_nth_unstable_by(position, stoppable(compare));
            let second = match numerator {
                0 => first,
                _ => later.iter().copied().min_by(stoppable(compare))?,
            };
            Some(Between {
                rows: [first, second],
                numerator,
            })
        });
        Ok(places.collect())
    }

    /// A DECIMAL is cut off towards zero, and a datetime towards the past.
    fn interpolate(
        self,
        [first, second]: [ArrayRef; 2],
        numerators: impl Iterator<Item = Option<i128>>,
        result: SqlType,
    ) -> Result<ArrayRef> {
        let denominator = self.fraction.denominator();
        let numerators = numerators.enumerate();
        Ok(match Family::of(result) {
            Family::Decimal => {
                let sides = [convert(&first, result)?, convert(&second, result)?];
                let [first, second] = [0, 1].map(|at| sides[at].as_primitive::<Decimal128Type>());
                let times = |value, weight| i256::from_i128(value) * i256::from_i128(weight);
                let values = numerators.map(|(row, numerator)| {
                    let sum = times(first.value(row), denominator - numerator?)
                        + times(second.value(row), numerator?);
                    Some((sum / i256::from_i128(denominator)).as_i128())
                });
                typed(Decimal128Array::from_iter(values), result)
            }
            Family::Float => {
                let sides = [convert(&first, result)?, convert(&second, result)?];
                let [first, second] = [0, 1].map(|at| sides[at].as_primitive::<Float64Type>());
                let values = numerators.map(|(row, numerator)| {
                    let share = numerator? as f64 / denominator as f64;
                    Some(match (first.value(row), second.value(row)) {
                        (a, b) if a == b => a,
                        (a, b) if (b - a).is_finite() => a + (b - a) * share,
                        (a, b) => a * (1.0 - share) + b * share,
                    })
                });
                Arc::new(Float64Array::from_iter(values))
            }
            _ => {
                let sides = [
                    cast(&first, &DataType::Int64)?,
                    cast(&second, &DataType::Int64)?,
                ];
                let [first, second] = [0, 1].map(|at| sides[at].as_primitive::<Int64Type>());
                let values = numerators.map(|(row, numerator)| {
                    let (a, b) = (i128::from(first.value(row)), i128::from(second.value(row)));
                    Some((a + ((b - a) * numerator?).div_euclid(denominator)) as i64)
                });
                cast(&Int64Array::from_iter(values), &result.arrow_type())?
            }
        })
    }
}
