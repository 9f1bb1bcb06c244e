//! Converts one column of a strip at a time, by Redshift's rules.
//!
//! A field equal to the null text is NULL. So is an empty or blank one, except in a string column.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryViewBuilder, BooleanBuilder, LargeBinaryBuilder,
    NullBufferBuilder, PrimitiveArray, StringViewBuilder,
};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use slipher_common::load::{DateFormat, ValueRules};
use slipher_common::table::Column;
use slipher_common::text::parse::{self, Rounding};
use slipher_common::types::{SqlType, without_trailing_blanks};
use slipher_common::{Result, SqlError, SqlState, json};

use super::fields::Strip;
use super::{dates, fast};
use crate::{nul_in_string, null_violation};

/// Long strings are copied into buffers of this size, so a batch never pins its input.
const STRING_BUFFER_BYTES: u32 = 32 << 10;

/// One column's fields in a strip.
pub struct Fields<'a> {
    pub text: &'a str,
    pub strip: &'a Strip,
    /// Whether the strip has a NUL byte anywhere. One search spares a search of each string.
    pub has_nul: bool,
    pub position: usize,
    pub column: &'a Column,
    pub null_text: &'a [u8],
}

/// The row in its strip, and what is wrong with the value.
pub type BadValue = (usize, SqlError);

pub trait Converter: Send {
    /// A bad value is appended as NULL.
    fn append(&mut self, fields: &Fields) -> Vec<BadValue>;
    fn finish(self: Box<Self>) -> ArrayRef;
}

/// A converter for one batch of about `rows` rows.
pub fn converter(sql_type: SqlType, rules: &ValueRules, rows: usize) -> Box<dyn Converter> {
    let (shape, zone, rules) = ((sql_type, rows), rules.zone, rules.clone());
    // The fast paths read year, month and day in that order.
    let is_iso = |format: &DateFormat| matches!(format, DateFormat::YearFirst | DateFormat::Auto);
    let (has_iso_dates, has_iso_times) = (is_iso(&rules.dates), is_iso(&rules.timestamps));
    match sql_type {
        SqlType::SmallInt => primitive::<Int16Type>(shape, fast::integer, parse::smallint),
        SqlType::Integer => primitive::<Int32Type>(shape, fast::integer, parse::integer),
        SqlType::BigInt => primitive::<Int64Type>(shape, fast::integer, parse::bigint),
        SqlType::Decimal { precision, scale } => {
            let decimal = fast::Decimal::new(precision, scale);
            let rounding = if rules.rounds_decimals {
                Rounding::HalfUp
            } else {
                Rounding::Truncate
            };
            primitive::<Decimal128Type>(
                shape,
                move |text, field| decimal.read(text, field),
                move |field| parse::decimal(field, precision, scale, rounding),
            )
        }
        SqlType::Real => primitive::<Float32Type>(shape, |_, _| None, parse::real),
        SqlType::Double => primitive::<Float64Type>(shape, |_, _| None, parse::double),
        SqlType::Date => nullable::<Date32Type>(
            shape,
            move |text, field| fast::date(&text[field]).filter(|_| has_iso_dates),
            move |field| dates::date(field, &rules),
        ),
        SqlType::Time => primitive::<Time64MicrosecondType>(
            shape,
            |text, field| fast::time(&text[field]),
            parse::time,
        ),
        SqlType::TimeTz => {
            let offset = zone.offset_now();
            primitive::<Time64MicrosecondType>(
                shape,
                move |text, field| fast::time(&text[field]).filter(|_| offset == 0),
                move |field| parse::timetz(field, offset),
            )
        }
        SqlType::Timestamp => nullable::<TimestampMicrosecondType>(
            shape,
            move |text, field| fast::timestamp(&text[field]).filter(|_| has_iso_times),
            move |field| dates::timestamp(field, &rules),
        ),
        SqlType::TimestampTz => nullable::<TimestampMicrosecondType>(
            shape,
            move |text, field| fast::instant(&text[field], zone).filter(|_| has_iso_times),
            move |field| dates::instant(field, &rules),
        ),
        SqlType::Interval => {
            primitive::<IntervalMonthDayNanoType>(shape, |_, _| None, parse::interval)
        }
        SqlType::IntervalTo(last) => primitive::<IntervalMonthDayNanoType>(
            shape,
            |_, _| None,
            move |field| parse::interval_to(field, last),
        ),
        SqlType::Boolean => booleans(rows),
        SqlType::Char(limit) => strings(rows, limit, rules, fit_char),
        SqlType::Varchar(limit) => strings(rows, limit, rules, fit_varchar),
        SqlType::Varbyte(limit) => varbytes(rows, limit),
        SqlType::Super => documents(),
    }
}

impl Fields<'_> {
    #[inline(always)]
    fn each<B>(
        &self,
        builder: &mut B,
        append_null: impl Fn(&mut B),
        append: impl Fn(&mut B, Range<usize>) -> Result<()>,
    ) -> Vec<BadValue> {
        let (text, null_text) = (self.text.as_bytes(), self.null_text);
        let mut bad = Vec::new();
        for (row, span) in self.strip.column(self.position).enumerate() {
            let outcome = match text.get(span.range()) {
                // Lengths vary, so comparing them first would often be mispredicted.
                Some(value) if value.first() != null_text.first() || value != null_text => {
                    append(builder, span.range())
                }
                _ => self.null().map(|()| append_null(builder)),
            };
            if let Err(error) = outcome {
                append_null(builder);
                bad.push((row, error));
            }
        }
        bad
    }

    /// Fails if the column takes no NULL.
    fn null(&self) -> Result<()> {
        match self.column.not_null {
            true => Err(null_violation(self.column)),
            false => Ok(()),
        }
    }

    /// Out of line, to keep the fast paths' loops small.
    #[inline(never)]
    fn unless_blank<T>(
        &self,
        field: Range<usize>,
        parse: impl FnOnce(&[u8]) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let value = match &self.text.as_bytes()[field] {
            text if text.trim_ascii_start().is_empty() => None,
            text => parse(text)?,
        };
        value.map_or_else(|| self.null().map(|()| None), |value| Ok(Some(value)))
    }
}

/// Pairs a builder with the loop that fills it, so that each type's loop is compiled apart.
fn building<B: Send + 'static>(
    builder: B,
    finish: fn(B) -> ArrayRef,
    fill: impl Fn(&mut B, &Fields) -> Vec<BadValue> + Send + 'static,
) -> Box<dyn Converter> {
    struct Building<B, F>(B, fn(B) -> ArrayRef, F);

    impl<B, F> Converter for Building<B, F>
    where
        B: Send,
        F: Fn(&mut B, &Fields) -> Vec<BadValue> + Send,
    {
        fn append(&mut self, fields: &Fields) -> Vec<BadValue> {
            let Self(builder, _, fill) = self;
            fill(builder, fields)
        }

        fn finish(self: Box<Self>) -> ArrayRef {
            let Self(builder, finish, _) = *self;
            finish(builder)
        }
    }

    Box::new(Building(builder, finish, fill))
}

fn finish(mut builder: impl ArrayBuilder) -> ArrayRef {
    builder.finish()
}

/// Unlike Arrow's builder, this touches the null bitmap only at a NULL.
struct Values<T: ArrowPrimitiveType> {
    sql_type: SqlType,
    values: Vec<T::Native>,
    nulls: NullBufferBuilder,
}

impl<T: ArrowPrimitiveType> Values<T> {
    fn append_null(&mut self) {
        self.mark_valid();
        self.nulls.append_null();
        self.values.push(T::Native::default());
    }

    fn mark_valid(&mut self) {
        let unmarked = self.values.len() - self.nulls.len();
        self.nulls.append_n_non_nulls(unmarked);
    }

    fn finish(mut self) -> ArrayRef {
        self.mark_valid();
        let array = PrimitiveArray::<T>::new(self.values.into(), self.nulls.finish());
        Arc::new(array.with_data_type(self.sql_type.arrow_type()))
    }
}

fn primitive<T: ArrowPrimitiveType>(
    shape: (SqlType, usize),
    fast: impl Fn(&[u8], Range<usize>) -> Option<T::Native> + Send + 'static,
    general: impl Fn(&[u8]) -> Result<T::Native> + Send + 'static,
) -> Box<dyn Converter> {
    nullable::<T>(shape, fast, move |field| general(field).map(Some))
}

fn nullable<T: ArrowPrimitiveType>(
    (sql_type, rows): (SqlType, usize),
    fast: impl Fn(&[u8], Range<usize>) -> Option<T::Native> + Send + 'static,
    general: impl Fn(&[u8]) -> Result<Option<T::Native>> + Send + 'static,
) -> Box<dyn Converter> {
    let builder = Values::<T> {
        sql_type,
        values: Vec::with_capacity(rows),
        nulls: NullBufferBuilder::new(rows),
    };
    building(builder, Values::finish, move |builder, fields| {
        let text = fields.text.as_bytes();
        fields.each(builder, Values::append_null, |builder, field| {
            match fast(text, field.clone()) {
                Some(value) => builder.values.push(value),
                None => match fields.unless_blank(field, &general)? {
                    Some(value) => builder.values.push(value),
                    None => builder.append_null(),
                },
            }
            Ok(())
        })
    })
}

fn booleans(rows: usize) -> Box<dyn Converter> {
    let builder = BooleanBuilder::with_capacity(rows);
    building(builder, finish, |builder, fields| {
        fields.each(builder, BooleanBuilder::append_null, |builder, field| {
            builder
                .append_option(fields.unless_blank(field, |text| parse::boolean(text).map(Some))?);
            Ok(())
        })
    })
}

fn strings(
    rows: usize,
    limit: u32,
    rules: ValueRules,
    fit: impl Fn(&str, u32) -> Result<&str> + Send + 'static,
) -> Box<dyn Converter> {
    let is_plain =
        !(rules.empty_as_null || rules.blanks_as_null || rules.trims_blanks || rules.truncates);
    let builder = StringViewBuilder::with_capacity(rows).with_fixed_block_size(STRING_BUFFER_BYTES);
    building(builder, finish, move |builder, fields| {
        fields.each(builder, StringViewBuilder::append_null, |builder, field| {
            let value = &fields.text[field];
            if fields.has_nul && value.contains('\0') {
                return Err(nul_in_string());
            }
            match if is_plain {
                Some(value)
            } else {
                adjusted(value, limit, &rules)
            } {
                Some(value) => builder.append_value(fit(value, limit)?),
                None => fields.null().map(|()| builder.append_null())?,
            }
            Ok(())
        })
    })
}

/// `None` for NULL.
fn adjusted<'a>(value: &'a str, limit: u32, rules: &ValueRules) -> Option<&'a str> {
    let trimmed = value.trim_ascii_end();
    match value {
        "" if rules.empty_as_null => return None,
        _ if rules.blanks_as_null && trimmed.is_empty() && !value.is_empty() => return None,
        _ => {}
    }
    let value = if rules.trims_blanks { trimmed } else { value };
    Some(if rules.truncates {
        &value[..value.floor_char_boundary(limit as usize)]
    } else {
        value
    })
}

fn documents() -> Box<dyn Converter> {
    building(LargeBinaryBuilder::new(), finish, |builder, fields| {
        fields.each(
            builder,
            LargeBinaryBuilder::append_null,
            |builder, field| {
                builder.append_option(fields.unless_blank(field, json::parse_super)?);
                Ok(())
            },
        )
    })
}

fn varbytes(rows: usize, limit: u32) -> Box<dyn Converter> {
    let builder = BinaryViewBuilder::with_capacity(rows);
    building(builder, finish, move |builder, fields| {
        fields.each(builder, BinaryViewBuilder::append_null, |builder, field| {
            match fields.unless_blank(field, |text| parse::varbyte_hex(text).map(Some))? {
                Some(bytes) if bytes.len() > limit as usize => {
                    return Err(too_long(SqlType::Varbyte(limit), bytes.len()));
                }
                bytes => builder.append_option(bytes),
            }
            Ok(())
        })
    })
}

#[inline(always)]
fn fit_char(value: &str, limit: u32) -> Result<&str> {
    if !value.is_ascii() {
        let message = "multibyte character not supported for CHAR";
        let error = SqlError::new(SqlState::CharacterNotInRepertoire, message);
        return Err(error.hint("CHAR holds only ASCII; use VARCHAR."));
    }
    match without_trailing_blanks(value.as_bytes()).len() {
        length if length <= limit as usize => Ok(&value[..length]),
        length => Err(too_long(SqlType::Char(limit), length)),
    }
}

/// Blanks past the limit are cut.
#[inline(always)]
fn fit_varchar(value: &str, limit: u32) -> Result<&str> {
    if value.len() <= limit as usize {
        return Ok(value);
    }
    match without_trailing_blanks(value.as_bytes()).len() {
        length if length <= limit as usize => Ok(&value[..limit as usize]),
        length => Err(too_long(SqlType::Varchar(limit), length)),
    }
}

#[cold]
fn too_long(sql_type: SqlType, bytes: usize) -> SqlError {
    let message = format!("value too long for type {sql_type}");
    SqlError::new(SqlState::StringDataRightTruncation, message).hint(format!(
        "Lengths count bytes, and this value has {bytes}. TRUNCATECOLUMNS cuts a string to fit."
    ))
}
