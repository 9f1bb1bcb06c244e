//! Stores a typed file's values in a column, by the rules for the same values in a text file.
//!
//! An INSERT's cast does most of it. But that rounds, whereas COPY drops a DECIMAL's extra places
//! and refuses a fraction in an integer column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int64Array, LargeBinaryArray, StringViewArray,
};
use arrow::datatypes::{DataType, Decimal128Type, Field, Float32Type, Float64Type};
use arrow::json::writer::{EncoderOptions, make_encoder};
use slipher_common::table::Column;
use slipher_common::text::parse::{self, Rounding};
use slipher_common::types::{MAX_VARCHAR_BYTES, SqlType};
use slipher_common::{Result, SqlError, SqlState, json};
use slipher_functions::cast::{CastKind, cast_array};
use slipher_functions::sql_type;

use crate::{nul_in_string, null_violation};

pub fn assign(array: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    let to = column.sql_type;
    // A file's bytes are never a SUPER value in the stored form, whatever their Arrow type.
    let array = &match sql_type(array.data_type()) {
        Some(SqlType::Super) => arrow::compute::cast(array, &DataType::BinaryView)?,
        _ => Arc::clone(array),
    };
    let array = match (sql_type(array.data_type()), to) {
        (None, _) if !array.data_type().is_null() => return Err(no_sql_type(array.data_type())),
        (Some(from), SqlType::Decimal { precision, scale }) => {
            truncated(array, from, precision, scale)?
        }
        (Some(from), SqlType::SmallInt | SqlType::Integer | SqlType::BigInt) => {
            whole(array, from, to)?
        }
        (Some(SqlType::Char(_) | SqlType::Varchar(_)), SqlType::Super) => {
            let texts = arrow::compute::cast(array, &DataType::Utf8View)?;
            let document = |text: Option<&str>| {
                text.map_or(Ok(None), |text| json::parse_super(text.as_bytes()))
            };
            Arc::new(
                texts
                    .as_string_view()
                    .iter()
                    .map(document)
                    .collect::<Result<LargeBinaryArray>>()?,
            )
        }
        _ => Arc::clone(array),
    };
    let array = cast(&array, to)?;
    if column.not_null && array.null_count() > 0 {
        return Err(null_violation(column));
    }
    if let Some(strings) = array.as_string_view_opt()
        && strings.iter().flatten().any(|value| value.contains('\0'))
    {
        return Err(nul_in_string());
    }
    Ok(array)
}

fn cast(array: &ArrayRef, to: SqlType) -> Result<ArrayRef> {
    cast_array(array, to, CastKind::Assignment)
}

/// The values without their places past `scale`.
fn truncated(array: &ArrayRef, from: SqlType, precision: u8, scale: u8) -> Result<ArrayRef> {
    let read = |text: &str| parse::decimal(text.as_bytes(), precision, scale, Rounding::Truncate);
    let values: Decimal128Array = match from {
        SqlType::Decimal { scale: places, .. } if places > scale => {
            let unit = 10i128.pow((places - scale).into());
            cast(array, from)?
                .as_primitive::<Decimal128Type>()
                .unary(|value| value / unit)
        }
        // The decimal that a float prints as is the one meant: 0.29 is a little less in binary.
        SqlType::Real => cast(array, from)?
            .as_primitive::<Float32Type>()
            .try_unary(|x| read(&x.to_string()))?,
        SqlType::Double => cast(array, from)?
            .as_primitive::<Float64Type>()
            .try_unary(|x| read(&x.to_string()))?,
        SqlType::Char(_) | SqlType::Varchar(_) => parsed(array, read)?,
        _ => return Ok(Arc::clone(array)),
    };
    Ok(Arc::new(values.with_data_type(
        SqlType::Decimal { precision, scale }.arrow_type(),
    )))
}

/// The values, if none has a fraction.
fn whole(array: &ArrayRef, from: SqlType, to: SqlType) -> Result<ArrayRef> {
    let has_fraction = match from {
        SqlType::Decimal { scale, .. } if scale > 0 => {
            let (decimals, one) = (cast(array, from)?, 10i128.pow(scale.into()));
            decimals
                .as_primitive::<Decimal128Type>()
                .iter()
                .flatten()
                .any(|value| value % one != 0)
        }
        SqlType::Real | SqlType::Double => {
            let floats = cast(array, SqlType::Double)?;
            floats
                .as_primitive::<Float64Type>()
                .iter()
                .flatten()
                .any(|x| x.fract().abs() > 0.0)
        }
        SqlType::Char(_) | SqlType::Varchar(_) => {
            let integers: Int64Array = parsed(array, |text| parse::bigint(text.as_bytes()))?;
            return Ok(Arc::new(integers));
        }
        _ => false,
    };
    if has_fraction {
        let message = format!("type {to} cannot hold a fraction");
        let error = SqlError::new(SqlState::InvalidTextRepresentation, message);
        return Err(error.hint("Load it as DECIMAL or DOUBLE PRECISION."));
    }
    Ok(Arc::clone(array))
}

fn parsed<T, A: FromIterator<Option<T>>>(
    array: &ArrayRef,
    read: impl Fn(&str) -> Result<T>,
) -> Result<A> {
    let strings = cast(array, SqlType::Varchar(MAX_VARCHAR_BYTES))?;
    strings
        .as_string_view()
        .iter()
        .map(|text| text.map(&read).transpose())
        .collect()
}

fn no_sql_type(data_type: &DataType) -> SqlError {
    let values = match data_type {
        DataType::Struct(_) => "structs",
        DataType::Map(..) => "maps",
        nested if nested.is_nested() => "lists",
        _ => "values of this type",
    };
    SqlError::new(
        SqlState::CannotCoerce,
        format!("no column type holds {values}"),
    )
}

/// Lists, structs or maps, as the text of JSON.
pub fn serialized(array: &ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder =
        make_encoder(&field, array, &options).map_err(|_| no_sql_type(array.data_type()))?;
    let texts = (0..array.len()).map(|row| {
        let mut text = Vec::new();
        (!encoder.is_null(row)).then(|| {
            encoder.encode(row, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        })
    });
    Ok(Arc::new(StringViewArray::from_iter(texts)))
}
