//! Reads the values that a client binds to a statement.

use std::ops::RangeInclusive;

use arrow::datatypes::IntervalMonthDayNano;
use bytes::Buf;
use datafusion::scalar::ScalarValue;
use slipher_common::text::parse;
use slipher_common::types::{MAX_VARCHAR_BYTES, SqlType, UTC, oid};
use slipher_common::zone::Zone;
use slipher_common::{Result, SqlError, SqlState, json};

use super::numeric::Numeric;
use super::{EPOCH_DAYS, EPOCH_MICROS, Format, MICROS_PER_DAY, invalid_binary, utf8};

/// From 4713 BC to the last whole day that a timestamp can hold, in days from 1970.
const DAYS: RangeInclusive<i64> = -2_440_588..=i64::MAX / MICROS_PER_DAY - 1;

/// Reads a parameter that the client knows as type `type_oid`, and the session as `sql_type`.
pub fn decode_parameter(
    type_oid: u32,
    sql_type: SqlType,
    format: Format,
    zone: Zone,
    bytes: Option<&[u8]>,
) -> Result<(SqlType, ScalarValue)> {
    let value = match (bytes, format) {
        (None, _) => ScalarValue::try_new_null(&sql_type.arrow_type())?,
        (Some(bytes), Format::Binary) => from_binary(sql_type, bytes)?,
        // Without the prefix `ab` is two bytes to PostgreSQL's BYTEA, and one to VARBYTE.
        (Some(bytes), Format::Text) if type_oid == oid::BYTEA && !bytes.starts_with(b"\\x") => {
            return Err(SqlError::unsupported("the escape format of bytea"));
        }
        (Some(bytes), Format::Text) => from_text(sql_type, utf8(bytes)?, zone)?,
    };
    Ok((fitted_type(sql_type, &value)?, value))
}

/// A parameter is like a literal: it is never cut or rounded to the type that its place suggests.
fn fitted_type(described: SqlType, value: &ScalarValue) -> Result<SqlType> {
    Ok(match (described, value) {
        (_, &ScalarValue::Decimal128(_, precision, scale)) => SqlType::Decimal {
            precision,
            scale: scale.cast_unsigned(),
        },
        (SqlType::Char(length) | SqlType::Varchar(length), ScalarValue::Utf8View(text)) => {
            let bytes = text.as_ref().map_or(0, String::len) as u32;
            if bytes > MAX_VARCHAR_BYTES {
                let widest = SqlType::Varchar(MAX_VARCHAR_BYTES);
                let message = format!("value too long for type {widest}");
                return Err(SqlError::new(SqlState::StringDataRightTruncation, message));
            }
            SqlType::Varchar(length.max(bytes))
        }
        (SqlType::Varbyte(length), ScalarValue::BinaryView(Some(bytes))) => {
            SqlType::Varbyte(length.max(bytes.len() as u32))
        }
        _ => described,
    })
}

fn from_text(sql_type: SqlType, text: &str, zone: Zone) -> Result<ScalarValue> {
    let bytes = text.as_bytes();
    Ok(match sql_type {
        SqlType::Boolean => parse::boolean(bytes)?.into(),
        SqlType::SmallInt => parse::smallint(bytes)?.into(),
        SqlType::Integer => parse::integer(bytes)?.into(),
        SqlType::BigInt => parse::bigint(bytes)?.into(),
        SqlType::Decimal { .. } => decimal(Numeric::from_text(text)?),
        SqlType::Real => parse::real(bytes)?.into(),
        SqlType::Double => parse::double(bytes)?.into(),
        SqlType::Char(_) | SqlType::Varchar(_) => ScalarValue::Utf8View(Some(text.to_owned())),
        SqlType::Varbyte(_) => ScalarValue::BinaryView(Some(parse::varbyte_hex(bytes)?)),
        SqlType::Super => ScalarValue::LargeBinary(json::parse_super(bytes)?),
        SqlType::Date => ScalarValue::Date32(Some(parse::date(bytes)?)),
        SqlType::Time => ScalarValue::Time64Microsecond(Some(parse::time(bytes)?)),
        SqlType::TimeTz => {
            ScalarValue::Time64Microsecond(Some(parse::timetz(bytes, zone.offset_now())?))
        }
        SqlType::Timestamp => timestamp(parse::timestamp(bytes)?, None),
        SqlType::TimestampTz => timestamp(parse::timestamptz(bytes, zone)?, Some(UTC)),
        SqlType::Interval | SqlType::IntervalTo(_) => {
            ScalarValue::IntervalMonthDayNano(Some(parse::interval(bytes)?))
        }
    })
}

fn from_binary(sql_type: SqlType, mut bytes: &[u8]) -> Result<ScalarValue> {
    let out_of_range = || {
        let message = format!("{sql_type} out of range");
        SqlError::new(SqlState::DatetimeFieldOverflow, message)
    };
    let within = |value: i64, range: RangeInclusive<i64>| {
        range
            .contains(&value)
            .then_some(value)
            .ok_or_else(out_of_range)
    };
    let instant = |micros: i64| {
        let micros = micros.saturating_add(EPOCH_MICROS);
        within(micros.div_euclid(MICROS_PER_DAY), DAYS).map(|_| micros)
    };
    let interval = |months, days, micros: i64| {
        let nanos = micros.checked_mul(1000).ok_or_else(out_of_range)?;
        let value = IntervalMonthDayNano::new(months, days, nanos);
        Ok::<_, SqlError>(ScalarValue::IntervalMonthDayNano(Some(value)))
    };

    Ok(match (sql_type, bytes.len()) {
        (SqlType::Boolean, 1) => (bytes.get_u8() != 0).into(),
        (SqlType::SmallInt, 2) => bytes.get_i16().into(),
        (SqlType::Integer, 4) => bytes.get_i32().into(),
        (SqlType::BigInt, 8) => bytes.get_i64().into(),
        (SqlType::Decimal { .. }, _) => decimal(Numeric::from_binary(bytes)?),
        (SqlType::Real, 4) => bytes.get_f32().into(),
        (SqlType::Double, 8) => bytes.get_f64().into(),
        (SqlType::Char(_) | SqlType::Varchar(_) | SqlType::Super, _) => {
            from_text(sql_type, utf8(bytes)?, Zone::UTC)?
        }
        (SqlType::Varbyte(_), _) => ScalarValue::BinaryView(Some(bytes.to_vec())),
        (SqlType::Date, 4) => {
            let days = bytes.get_i32().saturating_add(EPOCH_DAYS);
            ScalarValue::Date32(Some(within(days.into(), DAYS)? as i32))
        }
        (SqlType::Time, 8) => {
            ScalarValue::Time64Microsecond(Some(within(bytes.get_i64(), 0..=MICROS_PER_DAY)?))
        }
        (SqlType::TimeTz, 12) => {
            let local = within(bytes.get_i64(), 0..=MICROS_PER_DAY)?;
            let seconds_west = within(bytes.get_i32().into(), -86_400..=86_400)?;
            let utc = (local + seconds_west * 1_000_000).rem_euclid(MICROS_PER_DAY);
            ScalarValue::Time64Microsecond(Some(utc))
        }
        (SqlType::Timestamp, 8) => timestamp(instant(bytes.get_i64())?, None),
        (SqlType::TimestampTz, 8) => timestamp(instant(bytes.get_i64())?, Some(UTC)),
        (SqlType::Interval, 16) => {
            let (micros, days, months) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
            interval(months, days, micros)?
        }
        // Redshift's form, which has no field for days.
        (SqlType::Interval, 12) => {
            let (micros, months) = (bytes.get_i64(), bytes.get_i32());
            interval(
                months,
                (micros / MICROS_PER_DAY) as i32,
                micros % MICROS_PER_DAY,
            )?
        }
        _ => return Err(invalid_binary(sql_type)),
    })
}

fn decimal(numeric: Numeric) -> ScalarValue {
    ScalarValue::Decimal128(
        Some(numeric.value),
        numeric.precision,
        numeric.scale.cast_signed(),
    )
}

fn timestamp(micros: i64, zone: Option<&str>) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(Some(micros), zone.map(Into::into))
}
