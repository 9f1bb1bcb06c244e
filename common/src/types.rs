//! Redshift's scalar types, and how each is held in Arrow.
//!
//! Trailing blanks follow one rule everywhere: they never count in a comparison, so sorting,
//! zone bounds, hashing, joins and grouping all see [`without_trailing_blanks`]. A CHAR value is
//! held without its padding and padded on the way out; a VARCHAR value is held as given.

use std::fmt;

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::interval::IntervalField;

pub const MAX_DECIMAL_PRECISION: u8 = 38;
pub const MAX_DECIMAL_SCALE: u8 = 37;
pub const MAX_CHAR_BYTES: u32 = 4096;
pub const MAX_VARCHAR_BYTES: u32 = 65535;
pub const MAX_VARBYTE_BYTES: u32 = 16 << 20;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

/// The zone in the Arrow type of every TIMESTAMPTZ.
pub const UTC: &str = "+00:00";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SqlType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Real,
    Double,
    /// ASCII, of this many bytes once padded.
    Char(u32),
    /// UTF-8, of at most this many bytes.
    Varchar(u32),
    /// At most this many bytes.
    Varbyte(u32),
    Date,
    Time,
    /// A time of day in UTC.
    TimeTz,
    Timestamp,
    TimestampTz,
    /// As an expression has it. No column can be declared so.
    Interval,
    /// As a column or a cast declares it, such as INTERVAL DAY TO MINUTE.
    IntervalTo(IntervalField),
    /// Any value that JSON can spell, in the form that [`crate::json`] describes.
    Super,
}

impl SqlType {
    pub fn arrow_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::SmallInt => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Char(_) | Self::Varchar(_) => DataType::Utf8View,
            Self::Varbyte(_) => DataType::BinaryView,
            // Functions see only Arrow types, so this one is kept for SUPER alone.
            Self::Super => DataType::LargeBinary,
            Self::Date => DataType::Date32,
            Self::Time | Self::TimeTz => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
            Self::Interval | Self::IntervalTo(_) => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }
}

/// The name that catalogs and error messages use, such as `character varying(40)`.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Integer => f.write_str("integer"),
            Self::BigInt => f.write_str("bigint"),
            Self::Decimal { precision, scale } => write!(f, "numeric({precision},{scale})"),
            Self::Real => f.write_str("real"),
            Self::Double => f.write_str("double precision"),
            Self::Char(bytes) => write!(f, "character({bytes})"),
            Self::Varchar(bytes) => write!(f, "character varying({bytes})"),
            Self::Varbyte(bytes) => write!(f, "binary varying({bytes})"),
            Self::Super => f.write_str("super"),
            Self::Date => f.write_str("date"),
            Self::Time => f.write_str("time without time zone"),
            Self::TimeTz => f.write_str("time with time zone"),
            Self::Timestamp => f.write_str("timestamp without time zone"),
            Self::TimestampTz => f.write_str("timestamp with time zone"),
            Self::Interval => f.write_str("interval"),
            Self::IntervalTo(field) => write!(f, "interval {field}"),
        }
    }
}

/// One column of a result, as the client sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultColumn {
    pub name: String,
    pub sql_type: SqlType,
    pub guise: Option<Guise>,
}

impl ResultColumn {
    pub fn new(name: impl Into<String>, sql_type: SqlType) -> Self {
        Self {
            name: name.into(),
            sql_type,
            guise: None,
        }
    }
}

/// A type of PostgreSQL's catalog. Only clients can tell its values from those of a plain type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guise {
    /// An INTEGER that is an `oid`.
    Oid,
    /// A VARCHAR(1) that is a `"char"`.
    Letter,
    /// A VARCHAR that is the text of an array.
    Array(crate::array::Item),
}

/// The OIDs by which clients know types.
pub mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    pub const LETTER: u32 = 18;
    pub const NAME: u32 = 19;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const OID: u32 = 26;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const UNKNOWN: u32 = 705;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const INTERVAL: u32 = 1186;
    pub const TIMETZ: u32 = 1266;
    pub const NUMERIC: u32 = 1700;
    pub const SUPER: u32 = 4000;
    pub const VARBYTE: u32 = 6551;
}

impl SqlType {
    /// Its OID, its size in bytes, and its modifier. The last two are -1 where there is none.
    pub fn identity(self) -> (u32, i16, i32) {
        use oid::*;
        // A modifier includes the four bytes of PostgreSQL's length header.
        let modifier = |value: u32| value.cast_signed().saturating_add(4);
        match self {
            Self::Boolean => (BOOL, 1, -1),
            Self::SmallInt => (INT2, 2, -1),
            Self::Integer => (INT4, 4, -1),
            Self::BigInt => (INT8, 8, -1),
            Self::Decimal { precision, scale } => (
                NUMERIC,
                -1,
                modifier(u32::from(precision) << 16 | u32::from(scale)),
            ),
            Self::Real => (FLOAT4, 4, -1),
            Self::Double => (FLOAT8, 8, -1),
            Self::Char(bytes) => (BPCHAR, -1, modifier(bytes)),
            Self::Varchar(bytes) => (VARCHAR, -1, modifier(bytes)),
            Self::Varbyte(bytes) => (VARBYTE, -1, modifier(bytes)),
            Self::Super => (SUPER, -1, -1),
            Self::Date => (DATE, 4, -1),
            Self::Time => (TIME, 8, -1),
            Self::TimeTz => (TIMETZ, 12, -1),
            Self::Timestamp => (TIMESTAMP, 8, -1),
            Self::TimestampTz => (TIMESTAMPTZ, 8, -1),
            Self::Interval | Self::IntervalTo(_) => (INTERVAL, 16, -1),
        }
    }
}

/// The part of a string that comparisons see.
#[inline]
pub fn without_trailing_blanks(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b' '] = text {
        text = rest;
    }
    text
}
