//! Writes values in the text forms that Redshift prints.
//!
//! A [`TextWriter`] looks at a column's type once, and then appends values. In
//! [`Style::DEFAULT`] it allocates nothing of its own, and floats get the fewest digits that read
//! back as the same value.

use std::fmt::{Display, LowerExp};
use std::io::Write;

use arrow::array::{Array, AsArray, BinaryViewArray, BooleanArray, StringViewArray};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, Time64MicrosecondType,
    TimestampMicrosecondType,
};

use crate::types::{MICROS_PER_DAY, SqlType};
use crate::zone::{IsoOffset, Zone};
use crate::{Result, SqlError};

const MICROS_PER_SECOND: u64 = 1_000_000;
const UTC_SUFFIX: &[u8] = b"+00";

/// The settings that bear on the text of a value.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// That of a TIMESTAMPTZ.
    pub zone: Zone,
    /// If positive, a float has the digits that tell it from its neighbours. Otherwise it has
    /// this many more than 15, or than 6 for a REAL.
    pub extra_float_digits: i8,
    /// Whether an interval is written as ISO 8601 has it, such as `P1DT2H`.
    pub iso_intervals: bool,
}

impl Style {
    pub const DEFAULT: Self = Self {
        zone: Zone::UTC,
        extra_float_digits: 1,
        iso_intervals: false,
    };
}

/// Writes the rows of one column as text.
pub struct TextWriter<'a>(Values<'a>);

enum Values<'a> {
    Boolean(&'a BooleanArray),
    SmallInt(&'a [i16]),
    Integer(&'a [i32]),
    BigInt(&'a [i64]),
    Decimal(&'a [i128], u8),
    Real(&'a [f32]),
    Double(&'a [f64]),
    /// With the number of digits to round to.
    ShortReal(&'a [f32], usize),
    ShortDouble(&'a [f64], usize),
    /// With the width in bytes to pad to.
    String(&'a StringViewArray, usize),
    Varbyte(&'a BinaryViewArray),
    Super(&'a arrow::array::LargeBinaryArray),
    Date(&'a [i32]),
    /// With the zone to append.
    Time(&'a [i64], &'static [u8]),
    Timestamp(&'a [i64]),
    TimestampTz(&'a [i64], Zone),
    Interval(&'a [IntervalMonthDayNano]),
    IsoInterval(&'a [IntervalMonthDayNano]),
}

impl<'a> TextWriter<'a> {
    /// Fails unless `array` has the type `sql_type.arrow_type()`.
    pub fn new(array: &'a dyn Array, sql_type: SqlType) -> Result<Self> {
        fn slice<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
            array.as_primitive::<T>().values()
        }

        check_type(array, sql_type)?;
        Ok(Self(match sql_type {
            SqlType::Boolean => Values::Boolean(array.as_boolean()),
            SqlType::SmallInt => Values::SmallInt(slice::<Int16Type>(array)),
            SqlType::Integer => Values::Integer(slice::<Int32Type>(array)),
            SqlType::BigInt => Values::BigInt(slice::<Int64Type>(array)),
            SqlType::Decimal { scale, .. } => {
                Values::Decimal(slice::<Decimal128Type>(array), scale)
            }
            SqlType::Real => Values::Real(slice::<Float32Type>(array)),
            SqlType::Double => Values::Double(slice::<Float64Type>(array)),
            SqlType::Char(bytes) => Values::String(array.as_string_view(), bytes as usize),
            SqlType::Varchar(_) => Values::String(array.as_string_view(), 0),
            SqlType::Varbyte(_) => Values::Varbyte(array.as_binary_view()),
            SqlType::Super => Values::Super(array.as_binary()),
            SqlType::Date => Values::Date(slice::<Date32Type>(array)),
            SqlType::Time => Values::Time(slice::<Time64MicrosecondType>(array), b""),
            SqlType::TimeTz => Values::Time(slice::<Time64MicrosecondType>(array), UTC_SUFFIX),
            SqlType::Timestamp => Values::Timestamp(slice::<TimestampMicrosecondType>(array)),
            SqlType::TimestampTz => {
                Values::TimestampTz(slice::<TimestampMicrosecondType>(array), Zone::UTC)
            }
            SqlType::Interval | SqlType::IntervalTo(_) => {
                Values::Interval(slice::<IntervalMonthDayNanoType>(array))
            }
        }))
    }

    /// Writes as a session asks, rather than in [`Style::DEFAULT`].
    #[must_use]
    pub fn styled(self, style: Style) -> Self {
        let extra = style.extra_float_digits;
        let digits = |exact: u32| exact.saturating_add_signed(extra.into()).max(1) as usize;
        Self(match self.0 {
            Values::TimestampTz(values, _) => Values::TimestampTz(values, style.zone),
            Values::Real(values) if extra < 1 => Values::ShortReal(values, digits(f32::DIGITS)),
            Values::Double(values) if extra < 1 => Values::ShortDouble(values, digits(f64::DIGITS)),
            Values::Interval(values) if style.iso_intervals => Values::IsoInterval(values),
            other => other,
        })
    }

    /// Appends the value at `row`, which must be in range and not NULL. The text is UTF-8.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self.0 {
            Values::Boolean(array) => out.push(if array.value(row) { b't' } else { b'f' }),
            Values::SmallInt(values) => integer(values[row].into(), out),
            Values::Integer(values) => integer(values[row].into(), out),
            Values::BigInt(values) => integer(values[row], out),
            Values::Decimal(values, scale) => decimal(values[row], scale, out),
            Values::Real(values) => float(values[row], 1e-4_f32.into(), 1e6, out),
            Values::Double(values) => double(values[row], out),
            Values::ShortReal(values, digits) => short_float(values[row].into(), digits, out),
            Values::ShortDouble(values, digits) => short_float(values[row], digits, out),
            Values::String(array, width) => {
                let text = array.value(row);
                out.extend_from_slice(text.as_bytes());
                out.resize(out.len() + width.saturating_sub(text.len()), b' ');
            }
            Values::Varbyte(array) => hex(array.value(row), out),
            Values::Super(array) => out.extend_from_slice(array.value(row)),
            Values::Date(values) => whole_date(values[row].into(), out),
            Values::Time(values, zone) => {
                clock(values[row].unsigned_abs(), out);
                out.extend_from_slice(zone);
            }
            Values::Timestamp(values) => {
                let era = timestamp(values[row], out);
                out.extend_from_slice(era);
            }
            Values::TimestampTz(values, zone) => timestamptz(values[row], zone, out),
            Values::Interval(values) => interval(values[row], out),
            Values::IsoInterval(values) => iso_interval(values[row], out),
        }
    }
}

/// Fails unless `array` is how Arrow holds `sql_type`.
pub fn check_type(array: &dyn Array, sql_type: SqlType) -> Result<()> {
    let held = array.data_type();
    if *held != sql_type.arrow_type() {
        return Err(SqlError::internal(format!(
            "a {sql_type} column holds {held}"
        )));
    }
    Ok(())
}

/// Appends at least `width` digits, up to 20.
#[inline]
fn digits(mut value: u64, width: usize, out: &mut Vec<u8>) {
    let mut text = [b'0'; 20];
    let mut start = text.len();
    while value > 0 {
        start -= 1;
        text[start] += (value % 10) as u8;
        value /= 10;
    }
    out.extend_from_slice(&text[start.min(text.len() - width)..]);
}

/// Appends `separator` and a number below 100.
#[inline]
fn two_digits(separator: u8, value: u64, out: &mut Vec<u8>) {
    let value = value as u8;
    out.extend_from_slice(&[separator, b'0' + value / 10, b'0' + value % 10]);
}

fn integer(value: i64, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    digits(value.unsigned_abs(), 1, out);
}

pub fn decimal(value: i128, scale: u8, out: &mut Vec<u8>) {
    /// 128-bit division is slow, so it only cuts a value into pieces that fit 64 bits.
    fn wide_digits(value: u128, width: usize, out: &mut Vec<u8>) {
        const PIECE_DIGITS: usize = 19;
        const PIECE: u128 = 10_u128.pow(PIECE_DIGITS as u32);
        if value < PIECE && width <= PIECE_DIGITS {
            digits(value as u64, width, out);
        } else {
            wide_digits(value / PIECE, width.saturating_sub(PIECE_DIGITS), out);
            digits((value % PIECE) as u64, PIECE_DIGITS, out);
        }
    }

    let scale = usize::from(scale);
    if value < 0 {
        out.push(b'-');
    }
    wide_digits(value.unsigned_abs(), scale + 1, out);
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

pub fn double(value: f64, out: &mut Vec<u8>) {
    float(value, 1e-4, 1e15, out);
}

fn short_float(value: f64, digits: usize, out: &mut Vec<u8>) {
    let rounded = format!("{value:.*e}", digits - 1).parse().ok();
    // The greatest doubles round to more than any double.
    let value = rounded.filter(|x: &f64| x.is_finite()).unwrap_or(value);
    float(value, 1e-4, 10_f64.powi(digits as i32), out);
}

/// Magnitudes outside `plain_from..plain_below` take an exponent, as in `1.5e+07`.
fn float<F>(value: F, plain_from: f64, plain_below: f64, out: &mut Vec<u8>)
where
    F: Copy + Display + LowerExp + Into<f64>,
{
    let wide: f64 = value.into();
    // Writing to a `Vec` cannot fail.
    if wide.is_infinite() {
        out.extend_from_slice(if wide < 0.0 {
            b"-Infinity"
        } else {
            b"Infinity"
        });
    } else if wide.is_nan() || wide == 0.0 || (plain_from..plain_below).contains(&wide.abs()) {
        let _ = write!(out, "{value}");
    } else {
        let _ = write!(out, "{value:e}");
        let exponent_digits = out.iter().rev().take_while(|b| b.is_ascii_digit()).count();
        let exponent = out.len() - exponent_digits;
        if exponent_digits == 1 {
            out.insert(exponent, b'0');
        }
        if wide.abs() >= plain_below {
            out.insert(exponent, b'+');
        }
    }
}

fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    out.extend(bytes.iter().flat_map(|b| [digit(b >> 4), digit(b & 15)]));
}

/// Appends the date of a day counted from 1970, and returns its era, which ends a whole value.
///
/// chrono stops at the year 262142, short of the last timestamp, so this counts for itself: in
/// cycles of 400 years, with years that start in March so that a leap day comes last.
fn date(days: i64, out: &mut Vec<u8>) -> &'static [u8] {
    const DAYS_PER_CYCLE: i64 = 146_097;
    const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_468;
    let days = days + DAYS_FROM_MARCH_OF_YEAR_0;
    let day_of_cycle = days.rem_euclid(DAYS_PER_CYCLE).unsigned_abs();
    let leap_days = day_of_cycle / 1460 - day_of_cycle / 36_524 + day_of_cycle / 146_096;
    let year_of_cycle = (day_of_cycle - leap_days) / 365;
    let day_of_year =
        day_of_cycle - (365 * year_of_cycle + year_of_cycle / 4 - year_of_cycle / 100);
    let months_from_march = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * months_from_march + 2) / 5 + 1;
    let month = (months_from_march + 2) % 12 + 1;
    let year = days.div_euclid(DAYS_PER_CYCLE) * 400 + year_of_cycle as i64 + i64::from(month <= 2);

    let (year, era): (i64, &[u8]) = if year > 0 {
        (year, b"")
    } else {
        (1 - year, b" BC")
    };
    digits(year.unsigned_abs(), 4, out);
    two_digits(b'-', month, out);
    two_digits(b'-', day, out);
    era
}

/// Appends a date and a time, and returns the era.
fn timestamp(micros: i64, out: &mut Vec<u8>) -> &'static [u8] {
    let era = date(micros.div_euclid(MICROS_PER_DAY), out);
    out.push(b' ');
    clock(micros.rem_euclid(MICROS_PER_DAY).unsigned_abs(), out);
    era
}

pub fn local_timestamp(micros: i64, out: &mut Vec<u8>) {
    let era = timestamp(micros, out);
    out.extend_from_slice(era);
}

/// From days since 1970.
pub fn whole_date(days: i64, out: &mut Vec<u8>) {
    let era = date(days, out);
    out.extend_from_slice(era);
}

/// Appends an instant as the clocks of `zone` show it, with their offset.
pub fn timestamptz(instant: i64, zone: Zone, out: &mut Vec<u8>) {
    let offset = zone.offset_at(instant);
    // The last instants have no local time east of UTC.
    let local = instant.checked_add(offset * MICROS_PER_SECOND as i64);
    let (local, offset) = local.map_or((instant, 0), |local| (local, offset));
    let era = timestamp(local, out);
    let _ = write!(out, "{}", IsoOffset(offset));
    out.extend_from_slice(era);
}

/// Appends a time of day.
pub fn clock(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND);
    digits(seconds / 3600, 2, out);
    two_digits(b':', seconds / 60 % 60, out);
    two_digits(b':', seconds % 60, out);
    if fraction > 0 {
        out.push(b'.');
        digits(fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// As in `1 year 2 mons -3 days +04:05:06`: a plus sign marks the part after a negative one.
fn interval(value: IntervalMonthDayNano, out: &mut Vec<u8>) {
    fn begin_part(amount: i64, previous: i64, out: &mut Vec<u8>) {
        if previous != 0 {
            out.push(b' ');
        }
        if amount < 0 {
            out.push(b'-');
        } else if previous < 0 {
            out.push(b'+');
        }
    }

    let parts = [
        (value.months / 12, " year"),
        (value.months % 12, " mon"),
        (value.days, " day"),
    ];
    let mut previous = 0;
    for (amount, unit) in parts.into_iter().filter(|(amount, _)| *amount != 0) {
        let amount = i64::from(amount);
        begin_part(amount, previous, out);
        digits(amount.unsigned_abs(), 1, out);
        out.extend_from_slice(unit.as_bytes());
        if amount != 1 {
            out.push(b's');
        }
        previous = amount;
    }
    let micros = value.nanoseconds / 1000;
    if micros != 0 || previous == 0 {
        begin_part(micros, previous, out);
        clock(micros.unsigned_abs(), out);
    }
}

fn iso_interval(value: IntervalMonthDayNano, out: &mut Vec<u8>) {
    let (micros, second) = (value.nanoseconds / 1000, MICROS_PER_SECOND.cast_signed());
    let part = |amount: i64, unit: char| match amount {
        0 => String::new(),
        _ => format!("{amount}{unit}"),
    };
    let months = i64::from(value.months);
    let days = part(months / 12, 'Y') + &part(months % 12, 'M') + &part(value.days.into(), 'D');
    let mut time = part(micros / second / 3600, 'H') + &part(micros / second / 60 % 60, 'M');
    let seconds = micros % (60 * second);
    if seconds != 0 || (days.is_empty() && time.is_empty()) {
        time += &format!("{}S", seconds as f64 / second as f64);
    }
    let separator = if time.is_empty() { "" } else { "T" };
    out.extend_from_slice(format!("P{days}{separator}{time}").as_bytes());
}

#[cfg(test)]
mod tests;
