//! Checked arithmetic on integers, decimals and floats.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int32Array, Int64Array};
use arrow::datatypes::i256;
use slipher_common::types::{MAX_DECIMAL_PRECISION, SqlType};
use slipher_common::{Result, SqlError};

use super::{Op, Operation};
use crate::cast::convert;
use crate::decimal::{self, narrow_product, power_of_ten, result_overflow, within_38_digits};
use crate::kernel::{try_zip, zip};
use crate::types::{division_by_zero, out_of_range};

const DIGITS_IN_64_BITS: u8 = i64::MAX.ilog10() as u8;

pub fn apply(operation: Operation, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
    let Operation { op, result, .. } = operation;
    // The narrow types are rare enough to borrow the loops of wider ones.
    let widened = |wide| {
        convert(
            &op.apply(&convert(left, wide)?, &convert(right, wide)?)?,
            result,
        )
    };
    Ok(match result {
        SqlType::SmallInt => widened(SqlType::Integer)?,
        SqlType::Real => widened(SqlType::Double)?,
        SqlType::Integer => Arc::new(integers(op, left.as_primitive(), right.as_primitive())?),
        SqlType::BigInt => Arc::new(bigints(op, left.as_primitive(), right.as_primitive())?),
        SqlType::Double => Arc::new(doubles(op, left.as_primitive(), right.as_primitive())?),
        SqlType::Decimal { precision, scale } => {
            let values = decimals(
                op,
                left.as_primitive(),
                right.as_primitive(),
                precision,
                scale,
            )?;
            decimal::typed(values, result)
        }
        other => return Err(SqlError::internal(format!("{other} is not a number"))),
    })
}

macro_rules! integer_arithmetic {
    ($name:ident, $array:ty, $sql_type:expr, $multiply:expr) => {
        fn $name(op: Op, left: &$array, right: &$array) -> Result<$array> {
            let overflow = || out_of_range($sql_type);
            // Sign tests vectorise; the processor's overflow flag does not.
            match op {
                Op::Add => zip(left, right, |a, b| {
                    let sum = a.wrapping_add(b);
                    (sum, (a ^ sum) & (b ^ sum) < 0)
                })
                .ok_or_else(overflow),
                Op::Subtract => zip(left, right, |a, b| {
                    let difference = a.wrapping_sub(b);
                    (difference, (a ^ b) & (a ^ difference) < 0)
                })
                .ok_or_else(overflow),
                Op::Multiply => zip(left, right, $multiply).ok_or_else(overflow),
                Op::Divide | Op::Modulo => try_zip(left, right, |a, b| match (op, b) {
                    (_, 0) => Err(division_by_zero()),
                    (Op::Divide, _) => a.checked_div(b).ok_or_else(overflow),
                    _ => Ok(a.wrapping_rem(b)),
                }),
            }
        }
    };
}

integer_arithmetic!(integers, Int32Array, SqlType::Integer, |a, b| {
    let product = i64::from(a) * i64::from(b);
    (product as i32, product != i64::from(product as i32))
});
integer_arithmetic!(bigints, Int64Array, SqlType::BigInt, i64::overflowing_mul);

fn doubles(op: Op, left: &Float64Array, right: &Float64Array) -> Result<Float64Array> {
    let checked = |result: f64, a: f64, b: f64| {
        (result, result.is_infinite() & a.is_finite() & b.is_finite())
    };
    let overflow = || out_of_range(SqlType::Double);
    match op {
        Op::Add => zip(left, right, |a, b| checked(a + b, a, b)).ok_or_else(overflow),
        Op::Subtract => zip(left, right, |a, b| checked(a - b, a, b)).ok_or_else(overflow),
        Op::Multiply => zip(left, right, |a, b| checked(a * b, a, b)).ok_or_else(overflow),
        Op::Divide => {
            zip(left, right, |a, b| (a, b == 0.0)).ok_or_else(division_by_zero)?;
            zip(left, right, |a, b| checked(a / b, a, b)).ok_or_else(overflow)
        }
        Op::Modulo => zip(left, right, |a, b| (a % b, b == 0.0)).ok_or_else(division_by_zero),
    }
}

fn decimals(
    op: Op,
    left: &Decimal128Array,
    right: &Decimal128Array,
    precision: u8,
    scale: u8,
) -> Result<Decimal128Array> {
    let aligned = |operand: &Decimal128Array| {
        decimal::rescale(operand, operand.scale() as u8, scale).ok_or_else(result_overflow)
    };
    // Below the cap, the result's precision was chosen to hold any sum of such operands.
    let always_fits = precision < MAX_DECIMAL_PRECISION;
    match op {
        Op::Add | Op::Subtract => {
            let (left, right) = (&aligned(left)?, &aligned(right)?);
            match (op == Op::Add, always_fits) {
                (true, true) => zip(left, right, |a, b| (a.wrapping_add(b), false)),
                (false, true) => zip(left, right, |a, b| (a.wrapping_sub(b), false)),
                (true, false) => zip(left, right, |a, b| within_38_digits(a.overflowing_add(b))),
                (false, false) => zip(left, right, |a, b| within_38_digits(a.overflowing_sub(b))),
            }
            .ok_or_else(result_overflow)
        }
        Op::Multiply if left.precision().max(right.precision()) <= DIGITS_IN_64_BITS => {
            zip(left, right, |a, b| (narrow_product(a, b), false)).ok_or_else(result_overflow)
        }
        Op::Multiply => decimal::multiply(left, right).ok_or_else(result_overflow),
        Op::Divide => divide(left, right, precision, scale),
        Op::Modulo => try_zip(&aligned(left)?, &aligned(right)?, |a, b| match b {
            0 => Err(division_by_zero()),
            _ => Ok(decimal::div_rem(a, b).1),
        }),
    }
}

/// Quotients are cut off at their scale, not rounded.
fn divide(
    left: &Decimal128Array,
    right: &Decimal128Array,
    precision: u8,
    scale: u8,
) -> Result<Decimal128Array> {
    let shift = i32::from(scale) + i32::from(right.scale()) - i32::from(left.scale());
    let wide_factor = i256::from_i128(10).wrapping_pow(shift.max(0).unsigned_abs());
    let factor = wide_factor.to_i128();
    let excess = power_of_ten((-shift).max(0) as u8);
    let (least, greatest) = decimal::bounds(precision);
    try_zip(left, right, |a: i128, b: i128| {
        if b == 0 {
            return Err(division_by_zero());
        }
        let quotient = match factor.and_then(|factor| a.checked_mul(factor)) {
            Some(a) if shift < 0 => Some(decimal::div_rem(a, b).0 / excess),
            Some(a) => Some(decimal::div_rem(a, b).0),
            None => i256::from_i128(a)
                .checked_mul(wide_factor)
                .and_then(|a| a.wrapping_div(i256::from_i128(b)).to_i128()),
        };
        quotient
            .filter(|quotient| (least..=greatest).contains(quotient))
            .ok_or_else(result_overflow)
    })
}
