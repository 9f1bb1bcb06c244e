//! Arithmetic on the integers that hold DECIMAL values.
//!
//! They are 128 bits wide, but nearly all real values fit in 64, where a product is one
//! instruction and a quotient needs no library call.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use slipher_common::types::{MAX_DECIMAL_PRECISION, SqlType};
use slipher_common::{SqlError, SqlState};

use crate::kernel;

/// Ten to a power of at most 38.
pub const fn power_of_ten(exponent: u8) -> i128 {
    10_i128.pow(exponent as u32)
}

/// The largest value of any DECIMAL.
pub const MAX: i128 = power_of_ten(MAX_DECIMAL_PRECISION) - 1;

/// The least and the greatest value of a precision. Redshift holds up to 19 digits in 64 bits.
pub fn bounds(precision: u8) -> (i128, i128) {
    match precision {
        19 => (i64::MIN.into(), i64::MAX.into()),
        _ => (1 - power_of_ten(precision), power_of_ten(precision) - 1),
    }
}

#[inline]
pub fn fits_64_bits(value: i128) -> bool {
    value == i128::from(value as i64)
}

/// The quotient toward zero, and the remainder. The divisor must not be zero.
#[inline]
pub fn div_rem(dividend: i128, divisor: i128) -> (i128, i128) {
    if fits_64_bits(dividend) && fits_64_bits(divisor) && divisor != -1 {
        let (a, b) = (dividend as i64, divisor as i64);
        ((a / b).into(), (a % b).into())
    } else {
        let quotient = dividend.wrapping_div(divisor);
        (
            quotient,
            dividend.wrapping_sub(quotient.wrapping_mul(divisor)),
        )
    }
}

/// What becomes of the digits that are dropped.
#[derive(Clone, Copy, Debug)]
pub enum Round {
    HalfAwayFromZero,
    TowardZero,
    Up,
    Down,
}

impl Round {
    /// Divides by a positive number.
    #[inline]
    pub fn divide(self, value: i128, divisor: i128) -> i128 {
        let (quotient, rest) = div_rem(value, divisor);
        let away_from_zero = match self {
            Self::HalfAwayFromZero => rest.abs() >= divisor - rest.abs(),
            Self::TowardZero => false,
            Self::Up => rest > 0,
            Self::Down => rest < 0,
        };
        quotient + if away_from_zero { rest.signum() } else { 0 }
    }
}

/// The product of two values that fit in 64 bits. It is at most 2^126, which has 38 digits.
#[inline]
pub fn narrow_product(a: i128, b: i128) -> i128 {
    i128::from(a as i64) * i128::from(b as i64)
}

/// The products, or `None` if one has more than 38 digits.
pub fn multiply(left: &Decimal128Array, right: &Decimal128Array) -> Option<Decimal128Array> {
    let narrow = |a, b| (narrow_product(a, b), !(fits_64_bits(a) & fits_64_bits(b)));
    let wide = |a: i128, b| within_38_digits(a.overflowing_mul(b));
    kernel::zip(left, right, narrow).or_else(|| kernel::zip(left, right, wide))
}

#[inline]
pub fn within_38_digits((value, wrapped): (i128, bool)) -> (i128, bool) {
    (value, wrapped | (value.unsigned_abs() > MAX as u128))
}

/// Moves values from one scale to another. `None` if one then has more than 38 digits.
pub fn rescale(values: &Decimal128Array, from: u8, to: u8) -> Option<Decimal128Array> {
    let factor = power_of_ten(from.abs_diff(to));
    if from == to {
        Some(values.clone())
    } else if from < to {
        multiply(values, &Decimal128Array::from(vec![factor]))
    } else {
        Some(values.unary(|value| Round::HalfAwayFromZero.divide(value, factor)))
    }
}

/// Gives values that are known to fit their DECIMAL type.
pub fn typed(values: Decimal128Array, sql_type: SqlType) -> ArrayRef {
    Arc::new(values.with_data_type(sql_type.arrow_type()))
}

/// The error for a computed value that does not fit.
pub fn result_overflow() -> SqlError {
    SqlError::new(
        SqlState::NumericValueOutOfRange,
        "Numeric data overflow (result precision)",
    )
}
