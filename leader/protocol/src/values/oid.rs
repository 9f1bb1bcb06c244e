//! The numbers by which clients know types.

use pgwire::messages::data::{FieldDescription, RowDescription};
use slipher_common::types::oid::*;
use slipher_common::types::{Guise, MAX_VARCHAR_BYTES, ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState};

use super::Formats;

const UNSPECIFIED: u32 = 0;

pub fn type_oid(sql_type: SqlType) -> u32 {
    sql_type.identity().0
}

/// Whether a client that expects one type reads values of the other correctly.
pub fn is_encoded_alike(a: SqlType, b: SqlType) -> bool {
    let (a, b) = (type_oid(a), type_oid(b));
    a == b || matches!((a, b), (BPCHAR, VARCHAR) | (VARCHAR, BPCHAR))
}

/// The type of a parameter that the client declared as `oid`, or `None` if it is to be inferred.
/// An OID has no length or scale, so these stand in until the value gives its own.
pub fn declared_type(oid: u32) -> Result<Option<SqlType>> {
    Ok(Some(match oid {
        UNSPECIFIED | UNKNOWN => return Ok(None),
        BOOL => SqlType::Boolean,
        INT2 => SqlType::SmallInt,
        INT4 | OID => SqlType::Integer,
        INT8 => SqlType::BigInt,
        NUMERIC => SqlType::Decimal {
            precision: 18,
            scale: 0,
        },
        FLOAT4 => SqlType::Real,
        FLOAT8 => SqlType::Double,
        BPCHAR | LETTER | NAME | TEXT | VARCHAR => SqlType::Varchar(MAX_VARCHAR_BYTES),
        BYTEA | VARBYTE => SqlType::Varbyte(64_000),
        SUPER => SqlType::Super,
        DATE => SqlType::Date,
        TIME => SqlType::Time,
        TIMETZ => SqlType::TimeTz,
        TIMESTAMP => SqlType::Timestamp,
        TIMESTAMPTZ => SqlType::TimestampTz,
        INTERVAL => SqlType::Interval,
        _ => {
            return Err(SqlError::unsupported(format!(
                "a parameter of type OID {oid}"
            )));
        }
    }))
}

pub fn describe_columns(columns: &[ResultColumn], formats: &Formats) -> Result<RowDescription> {
    column_count(columns.len())?;
    let fields = columns.iter().enumerate().map(|(index, column)| {
        let (oid, size, modifier) = match column.guise {
            Some(Guise::Oid) => (OID, 4, -1),
            Some(Guise::Letter) => (LETTER, 1, -1),
            Some(Guise::Array(item)) => (item.oids().1, -1, -1),
            None => column.sql_type.identity(),
        };
        let format = formats.of(index) as i16;
        FieldDescription::new(column.name.clone(), 0, 0, oid, size, modifier, format)
    });
    Ok(RowDescription::new(fields.collect()))
}

pub fn column_count(columns: usize) -> Result<i16> {
    i16::try_from(columns).map_err(|_| {
        let message = format!("a result can have at most {} columns", i16::MAX);
        SqlError::new(SqlState::TooManyColumns, message)
    })
}
