//! The names of types, with Redshift's aliases and default sizes.

use slipher_common::array::Item;
use slipher_common::interval::{IntervalField, MAX_SECOND_PLACES};
use slipher_common::types::{
    MAX_CHAR_BYTES, MAX_DECIMAL_PRECISION, MAX_DECIMAL_SCALE, MAX_VARBYTE_BYTES, MAX_VARCHAR_BYTES,
    SqlType,
};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::ArrayElemTypeDef;
use sqlparser::ast::{
    BinaryLength, CharacterLength, DataType, ExactNumberInfo, IntervalFields, TimezoneInfo,
};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;

const DEFAULT_VARCHAR_BYTES: u32 = 256;
const DEFAULT_VARBYTE_BYTES: u32 = 64_000;

/// For hints.
const NAMES: &str = "integer int bigint smallint decimal numeric real float boolean bool char \
    character varchar text varbyte date time timetz timestamp timestamptz interval super";

/// The size in parentheses after a type's name.
#[derive(Clone, Copy)]
enum Length {
    Absent,
    Max,
    Bytes(u64),
}

/// A type of PostgreSQL's catalog. A value can be cast to one, but no column can have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CatalogType {
    Oid,
    Letter,
    Name,
    Array(Item),
    /// Other arrays, among others.
    Text,
    /// An OID that reads and prints as a name, such as `regclass`.
    Reference(&'static str),
}

impl CatalogType {
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        let name = match data_type {
            DataType::Regclass => "regclass",
            DataType::Array(ArrayElemTypeDef::SquareBracket(item, _)) => {
                return Some(match (sql_type(item), Self::of(item)) {
                    (Ok(SqlType::SmallInt), _) => Self::Array(Item::SmallInt),
                    (Ok(SqlType::Integer), _) | (_, Some(Self::Oid)) => Self::Array(Item::Integer),
                    (Ok(SqlType::Varchar(_)), _) | (_, Some(Self::Name)) => Self::Array(Item::Text),
                    _ => Self::Text,
                });
            }
            DataType::Custom(name, modifiers) if modifiers.is_empty() => {
                &name.0.last()?.as_ident()?.value
            }
            _ => return None,
        };
        Some(match name {
            "oid" => Self::Oid,
            "char" => Self::Letter,
            "name" | "sql_identifier" => Self::Name,
            "character_data" | "int2vector" | "oidvector" | "aclitem" => Self::Text,
            _ => Self::Reference(
                [
                    "regclass",
                    "regnamespace",
                    "regproc",
                    "regprocedure",
                    "regtype",
                ]
                .into_iter()
                .find(|known| *known == name)?,
            ),
        })
    }
}

pub(crate) fn sql_type(data_type: &DataType) -> Result<SqlType> {
    use DataType as T;
    use TimezoneInfo::{Tz, WithTimeZone};
    Ok(match data_type {
        T::Bool | T::Boolean => SqlType::Boolean,
        T::SmallInt(None) | T::Int2(None) => SqlType::SmallInt,
        T::Int(None) | T::Integer(None) | T::Int4(None) => SqlType::Integer,
        T::BigInt(None) | T::Int8(None) => SqlType::BigInt,
        T::Decimal(digits) | T::Numeric(digits) | T::Dec(digits) => decimal(digits)?,
        T::Real | T::Float4 | T::Float(ExactNumberInfo::Precision(1..=24)) => SqlType::Real,
        T::DoublePrecision
        | T::Float8
        | T::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => SqlType::Double,
        T::Char(length) | T::Character(length) => char_type(length.into(), 1)?,
        T::Varchar(length)
        | T::Nvarchar(length)
        | T::CharVarying(length)
        | T::CharacterVarying(length) => {
            let length = Length::from(length);
            SqlType::Varchar(length.bytes("varchar", DEFAULT_VARCHAR_BYTES, MAX_VARCHAR_BYTES)?)
        }
        T::Text => SqlType::Varchar(DEFAULT_VARCHAR_BYTES),
        T::Varbinary(length) => varbyte(match length {
            None => Length::Absent,
            Some(BinaryLength::Max) => Length::Max,
            Some(BinaryLength::IntegerLength { length }) => Length::Bytes(*length),
        })?,
        T::Date => SqlType::Date,
        T::Time(None | Some(6), Tz | WithTimeZone) => SqlType::TimeTz,
        T::Time(None | Some(6), _) => SqlType::Time,
        T::Timestamp(None | Some(6), Tz | WithTimeZone) => SqlType::TimestampTz,
        T::Timestamp(None | Some(6), _) | T::Datetime(None) => SqlType::Timestamp,
        T::Interval {
            fields: None,
            precision: None,
        } => SqlType::Interval,
        T::Interval { fields, precision } => SqlType::IntervalTo(last_field(*fields, *precision)?),
        T::Custom(name, modifiers) => {
            let name = name.0.last().and_then(|part| part.as_ident());
            named(name.map_or("", |name| &name.value), modifiers)?
        }
        other => {
            let name = other.to_string().to_lowercase();
            return Err(SqlError::unsupported(format_args!("type \"{name}\"")));
        }
    })
}

/// The types that are no keywords to `sqlparser`.
pub(crate) fn named(name: &str, modifiers: &[String]) -> Result<SqlType> {
    let length = || match modifiers {
        [] => Ok(Length::Absent),
        [word] if word == "max" => Ok(Length::Max),
        _ => match (modifiers.len(), modifiers.concat().parse()) {
            (1, Ok(bytes)) => Ok(Length::Bytes(bytes)),
            _ => Err(invalid(format!("invalid length for type {name}"))),
        },
    };
    match name {
        "nchar" => char_type(length()?, 1),
        "bpchar" => char_type(length()?, DEFAULT_VARCHAR_BYTES),
        "varbyte" => varbyte(length()?),
        // The names in `pg_type`, which a view's definition has in quotes or after their schema.
        "bool" | "char" | "date" | "float4" | "float8" | "int2" | "int4" | "int8" | "interval"
        | "numeric" | "text" | "time" | "timestamp" | "timestamptz" | "timetz" | "varchar" => {
            let text = match modifiers {
                [] => name.to_owned(),
                _ => format!("{name}({})", modifiers.join(",")),
            };
            let parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(&text);
            match parser.and_then(|mut parser| parser.parse_data_type()) {
                Ok(DataType::Custom(..)) | Err(_) => {
                    Err(invalid(format!("invalid length for type {name}")))
                }
                Ok(keyword) => sql_type(&keyword),
            }
        }
        "cardinal_number" => Ok(SqlType::Integer),
        "super" if modifiers.is_empty() => Ok(SqlType::Super),
        "geometry" | "geography" | "hllsketch" | "serial" | "bigserial" => {
            Err(SqlError::unsupported(format_args!("type \"{name}\"")))
        }
        _ => Err(SqlError::new(
            SqlState::UndefinedObject,
            format!("type \"{name}\" does not exist"),
        )
        .suggest(name, NAMES.split(' '))),
    }
}

/// The type's name in `pg_type`.
pub(crate) fn short_name(sql_type: SqlType) -> &'static str {
    match sql_type {
        SqlType::Boolean => "bool",
        SqlType::SmallInt => "int2",
        SqlType::Integer => "int4",
        SqlType::BigInt => "int8",
        SqlType::Decimal { .. } => "numeric",
        SqlType::Real => "float4",
        SqlType::Double => "float8",
        SqlType::Char(_) => "bpchar",
        SqlType::Varchar(_) => "varchar",
        SqlType::Varbyte(_) => "varbyte",
        SqlType::Super => "super",
        SqlType::Date => "date",
        SqlType::Time => "time",
        SqlType::TimeTz => "timetz",
        SqlType::Timestamp => "timestamp",
        SqlType::TimestampTz => "timestamptz",
        SqlType::Interval => "interval",
        SqlType::IntervalTo(IntervalField::Year | IntervalField::Month) => "intervaly2m",
        SqlType::IntervalTo(_) => "intervald2s",
    }
}

fn last_field(fields: Option<IntervalFields>, precision: Option<u64>) -> Result<IntervalField> {
    use IntervalFields as I;
    let places = precision.unwrap_or(MAX_SECOND_PLACES.into());
    let Ok(places @ ..=MAX_SECOND_PLACES) = u8::try_from(places) else {
        return Err(invalid(format!(
            "INTERVAL precision {places} must be between 0 and {MAX_SECOND_PLACES}"
        )));
    };
    Ok(match fields.unwrap_or(I::Second) {
        I::Year => IntervalField::Year,
        I::Month | I::YearToMonth => IntervalField::Month,
        I::Day => IntervalField::Day,
        I::Hour | I::DayToHour => IntervalField::Hour,
        I::Minute | I::DayToMinute | I::HourToMinute => IntervalField::Minute,
        I::Second | I::DayToSecond | I::HourToSecond | I::MinuteToSecond => {
            IntervalField::Second(places)
        }
    })
}

fn char_type(length: Length, default: u32) -> Result<SqlType> {
    length
        .bytes("char", default, MAX_CHAR_BYTES)
        .map(SqlType::Char)
}

fn varbyte(length: Length) -> Result<SqlType> {
    length
        .bytes("varbyte", DEFAULT_VARBYTE_BYTES, MAX_VARBYTE_BYTES)
        .map(SqlType::Varbyte)
}

fn decimal(digits: &ExactNumberInfo) -> Result<SqlType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => (18, 0),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    let Ok(precision @ 1..=MAX_DECIMAL_PRECISION) = u8::try_from(precision) else {
        return Err(invalid(format!(
            "DECIMAL precision {precision} must be between 1 and {MAX_DECIMAL_PRECISION}"
        )));
    };
    let most = precision.min(MAX_DECIMAL_SCALE);
    match u8::try_from(scale) {
        Ok(scale) if scale <= most => Ok(SqlType::Decimal { precision, scale }),
        _ => Err(invalid(format!(
            "DECIMAL scale {scale} must be between 0 and {most}"
        ))),
    }
}

impl Length {
    fn bytes(self, type_name: &str, default: u32, max: u32) -> Result<u32> {
        match self {
            Self::Absent => Ok(default),
            Self::Max => Ok(max),
            Self::Bytes(bytes) if (1..=max.into()).contains(&bytes) => Ok(bytes as u32),
            Self::Bytes(_) => Err(invalid(format!(
                "length for type {type_name} must be between 1 and {max}"
            ))),
        }
    }
}

impl From<&Option<CharacterLength>> for Length {
    fn from(length: &Option<CharacterLength>) -> Self {
        match length {
            None => Self::Absent,
            Some(CharacterLength::Max) => Self::Max,
            Some(CharacterLength::IntegerLength { length, .. }) => Self::Bytes(*length),
        }
    }
}

fn invalid(message: String) -> SqlError {
    SqlError::new(SqlState::InvalidParameterValue, message)
}
