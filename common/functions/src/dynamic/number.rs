//! A number inside a SUPER value, which has a scale of its own.

use std::fmt::LowerExp;

use arrow::datatypes::i256;
use slipher_common::json::{Json, Kind};
use slipher_common::text::format;
use slipher_common::types::{MAX_DECIMAL_PRECISION, MAX_DECIMAL_SCALE};
use slipher_common::{Result, SqlError, SqlState};

use crate::arithmetic::Op;
use crate::decimal::{Round, result_overflow};
use crate::types::division_by_zero;

const MAX_DIGITS: u32 = MAX_DECIMAL_PRECISION as u32;
const MAX_SCALE: u32 = MAX_DECIMAL_SCALE as u32;
const MIN_QUOTIENT_SCALE: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// The digits, and how many of them follow the point. With none it is an integer.
    Exact(i128, u32),
    Float(f64),
}

impl Number {
    /// A number with more digits than a DECIMAL has is a float.
    pub fn of(value: Json) -> Option<Self> {
        let text = (value.kind() == Kind::Number).then(|| str::from_utf8(value.0).ok())??;
        let scale = text
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len()) as u32;
        let digits =
            text.bytes()
                .filter(|byte| !b"-.".contains(byte))
                .try_fold(0_i128, |sum, byte| {
                    sum.checked_mul(10)?
                        .checked_add(char::from(byte).to_digit(10)?.into())
                });
        match digits.filter(|&digits| length(digits) <= MAX_DIGITS && scale <= MAX_SCALE) {
            Some(digits) if text.starts_with('-') => Some(Self::Exact(-digits, scale)),
            Some(digits) => Some(Self::Exact(digits, scale)),
            None => text.parse().ok().map(Self::Float),
        }
    }

    /// Its precision and its scale, unless it is a float.
    pub fn size(self) -> Option<(u32, u32)> {
        match self {
            Self::Exact(digits, scale) => Some((length(digits).max(scale), scale)),
            Self::Float(_) => None,
        }
    }

    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Exact(integer, 0) => Some(integer),
            _ => None,
        }
    }

    fn as_float(self) -> f64 {
        match self {
            Self::Exact(digits, scale) => digits as f64 / 10_f64.powi(scale as i32),
            Self::Float(float) => float,
        }
    }

    fn exact(digits: i256, scale: u32) -> Result<Self> {
        let digits = digits
            .to_i128()
            .filter(|&digits| length(digits) <= MAX_DIGITS);
        let number = digits
            .filter(|_| scale <= MAX_SCALE)
            .map(|digits| Self::Exact(digits, scale));
        number.ok_or_else(result_overflow)
    }

    /// The result has the scale that the same digits would give as DECIMALs or integers.
    pub fn apply(self, op: Op, other: Self) -> Result<Self> {
        if matches!(op, Op::Divide | Op::Modulo) && other.as_float() == 0.0 {
            return Err(division_by_zero());
        }
        let (Self::Exact(a, a_scale), Self::Exact(b, b_scale)) = (self, other) else {
            let (a, b) = (self.as_float(), other.as_float());
            return Ok(Self::Float(match op {
                Op::Add => a + b,
                Op::Subtract => a - b,
                Op::Multiply => a * b,
                Op::Divide => a / b,
                Op::Modulo => a % b,
            }));
        };
        let scale = a_scale.max(b_scale);
        let aligned = || (shifted(a, scale - a_scale), shifted(b, scale - b_scale));
        match op {
            Op::Add => Self::exact(aligned().0 + aligned().1, scale),
            Op::Subtract => Self::exact(aligned().0 - aligned().1, scale),
            Op::Modulo => Self::exact(aligned().0 % aligned().1, scale),
            Op::Multiply => Self::exact(shifted(a, 0) * shifted(b, 0), a_scale + b_scale),
            Op::Divide if scale == 0 => Ok(Self::Exact(a / b, 0)),
            Op::Divide => {
                let wanted = a_scale + length(b).saturating_sub(b_scale) + 1;
                let room = MAX_DIGITS.saturating_sub(length(a).saturating_sub(a_scale) + b_scale);
                let scale = wanted.min(room).clamp(MIN_QUOTIENT_SCALE, MAX_SCALE);
                let dividend = shifted(a, 0).checked_mul(shifted(1, scale + b_scale));
                Self::exact(
                    dividend.ok_or_else(result_overflow)? / shifted(b, a_scale),
                    scale,
                )
            }
        }
    }

    /// As AVG divides: the scale stays.
    pub fn shared_among(self, count: i64) -> Self {
        match self {
            Self::Exact(digits, scale) => Self::Exact(digits / i128::from(count.max(1)), scale),
            Self::Float(float) => Self::Float(float / count as f64),
        }
    }

    pub fn abs(self) -> Self {
        match self {
            Self::Exact(digits, scale) => Self::Exact(digits.abs(), scale),
            Self::Float(float) => Self::Float(float.abs()),
        }
    }

    /// To at most `places` after the point, or before it if that is negative.
    pub fn round(self, places: i64, mode: Round) -> Result<Self> {
        match self {
            Self::Exact(digits, scale) => {
                let places = places.clamp(i32::MIN.into(), scale.into());
                let Some(unit) = 10_i128.checked_pow((i64::from(scale) - places) as u32) else {
                    return Ok(Self::Exact(0, 0));
                };
                let kept = mode.divide(digits, unit);
                Self::exact(shifted(kept, (-places).max(0) as u32), places.max(0) as u32)
            }
            Self::Float(float) => {
                let factor = 10_f64.powi(places.clamp(-308, 308) as i32);
                let rounded = match mode {
                    Round::Up => (float * factor).ceil(),
                    Round::Down => (float * factor).floor(),
                    Round::TowardZero => (float * factor).trunc(),
                    Round::HalfAwayFromZero => (float * factor).round(),
                };
                Ok(Self::Float(if rounded.is_finite() {
                    rounded / factor
                } else {
                    float
                }))
            }
        }
    }

    pub fn write(self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Exact(digits, scale) => format::decimal(digits, scale as u8, out),
            Self::Float(float) => write_float(float, out)?,
        }
        Ok(())
    }
}

/// As Redshift does: `2.22e+0`.
pub fn write_float(float: impl LowerExp, out: &mut Vec<u8>) -> Result<()> {
    let text = format!("{float:e}");
    let Some((mantissa, exponent)) = text.split_once('e') else {
        let message = "a SUPER value cannot hold NaN or an infinity";
        return Err(SqlError::new(SqlState::NumericValueOutOfRange, message));
    };
    let sign = if exponent.starts_with('-') { "" } else { "+" };
    out.extend([mantissa, "e", sign, exponent].concat().bytes());
    Ok(())
}

fn length(digits: i128) -> u32 {
    digits
        .unsigned_abs()
        .checked_ilog10()
        .map_or(1, |log| log + 1)
}

/// Callers ask for at most 76 digits, which fit.
fn shifted(digits: i128, zeros: u32) -> i256 {
    i256::from_i128(digits).wrapping_mul(i256::from_i128(10).wrapping_pow(zeros))
}
