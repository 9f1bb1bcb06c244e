//! Writes the rows of a batch as DataRow messages, straight into the output buffer.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use bytes::BufMut;
use slipher_common::array::{self, Item};
use slipher_common::text::format::{Style, TextWriter, check_type};
use slipher_common::text::parse;
use slipher_common::types::{Guise, ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState};

use super::{Dialect, EPOCH_DAYS, EPOCH_MICROS, Format, Formats, MICROS_PER_DAY};
use super::{column_count, numeric};

const NULL_LENGTH: i32 = -1;

/// Appends the value at a row that is not NULL.
type ValueWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

pub struct RowWriter<'a> {
    count: i16,
    columns: Vec<(Option<&'a NullBuffer>, ValueWriter<'a>)>,
}

impl<'a> RowWriter<'a> {
    pub fn new(
        batch: &'a RecordBatch,
        columns: &[ResultColumn],
        formats: &Formats,
        dialect: Dialect,
        style: Style,
    ) -> Result<Self> {
        if batch.num_columns() != columns.len() {
            return Err(SqlError::internal(
                "a batch has other columns than its result",
            ));
        }
        let mut writers = Vec::with_capacity(columns.len());
        for (index, (array, column)) in batch.columns().iter().zip(columns).enumerate() {
            let writer = match formats.of(index) {
                Format::Text => text(array, column.sql_type, style)?,
                Format::Binary if let Some(Guise::Array(item)) = column.guise => {
                    binary_arrays(array, item)?
                }
                Format::Binary => binary(array, column.sql_type, dialect)?,
            };
            writers.push((array.nulls(), writer));
        }
        Ok(Self {
            count: column_count(columns.len())?,
            columns: writers,
        })
    }

    /// Appends a whole message or nothing.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.extend_from_slice(b"D\0\0\0\0");
        out.put_i16(self.count);
        for (nulls, writer) in &self.columns {
            let field = out.len();
            out.put_i32(NULL_LENGTH);
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                writer(row, out);
                let length = (out.len() - field - 4) as i32;
                out[field..field + 4].copy_from_slice(&length.to_be_bytes());
            }
        }
        let Ok(length) = i32::try_from(out.len() - start - 1) else {
            out.truncate(start);
            let message = "a result row is larger than 2 GB";
            return Err(SqlError::new(SqlState::ProgramLimitExceeded, message));
        };
        out[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }
}

fn text(array: &dyn Array, sql_type: SqlType, style: Style) -> Result<ValueWriter<'_>> {
    let writer = TextWriter::new(array, sql_type)?.styled(style);
    Ok(Box::new(move |row, out| writer.write(row, out)))
}

fn binary_arrays(texts: &dyn Array, item: Item) -> Result<ValueWriter<'_>> {
    let encode = |text: Option<&str>| {
        let (items, mut out) = (
            array::Array::parse(text.unwrap_or_default()).items,
            Vec::new(),
        );
        out.put_i32((!items.is_empty()).into());
        out.put_i32(items.contains(&None).into());
        out.put_u32(item.oids().0);
        if !items.is_empty() {
            out.put_i32(items.len() as i32);
            out.put_i32(1);
        }
        for text in items {
            let bytes = match (text, item) {
                (None, _) => None,
                (Some(text), Item::SmallInt) => {
                    Some(parse::smallint(text.as_bytes())?.to_be_bytes().into())
                }
                (Some(text), Item::Integer) => {
                    Some(parse::integer(text.as_bytes())?.to_be_bytes().into())
                }
                (Some(text), Item::Text) => Some(text.into_bytes()),
            };
            out.put_i32(
                bytes
                    .as_ref()
                    .map_or(NULL_LENGTH, |bytes| bytes.len() as i32),
            );
            out.extend(bytes.into_iter().flatten());
        }
        Ok(out)
    };
    check_type(texts, SqlType::Varchar(1))?;
    let encoded = texts
        .as_string_view()
        .iter()
        .map(encode)
        .collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        out.extend_from_slice(&encoded[row])
    }))
}

fn binary(array: &dyn Array, sql_type: SqlType, dialect: Dialect) -> Result<ValueWriter<'_>> {
    fn each<'a, T: ArrowPrimitiveType>(
        array: &'a dyn Array,
        put: impl Fn(&mut Vec<u8>, T::Native) + 'a,
    ) -> ValueWriter<'a> {
        let values = array.as_primitive::<T>().values();
        Box::new(move |row, out| put(out, values[row]))
    }

    check_type(array, sql_type)?;
    Ok(match sql_type {
        SqlType::Boolean => {
            let array = array.as_boolean();
            Box::new(move |row, out| out.push(array.value(row).into()))
        }
        SqlType::SmallInt => each::<Int16Type>(array, Vec::put_i16),
        SqlType::Integer => each::<Int32Type>(array, Vec::put_i32),
        SqlType::BigInt => each::<Int64Type>(array, Vec::put_i64),
        SqlType::Decimal { scale, .. } => each::<Decimal128Type>(array, move |out, value| {
            numeric::write_binary(value, scale, out)
        }),
        SqlType::Real => each::<Float32Type>(array, Vec::put_f32),
        SqlType::Double => each::<Float64Type>(array, Vec::put_f64),
        SqlType::Char(_) | SqlType::Varchar(_) | SqlType::Super => {
            text(array, sql_type, Style::DEFAULT)?
        }
        SqlType::Varbyte(_) => {
            let array = array.as_binary_view();
            Box::new(move |row, out| out.extend_from_slice(array.value(row)))
        }
        SqlType::Date => each::<Date32Type>(array, |out, days| {
            out.put_i32(days.saturating_sub(EPOCH_DAYS))
        }),
        SqlType::Time => each::<Time64MicrosecondType>(array, Vec::put_i64),
        SqlType::TimeTz => each::<Time64MicrosecondType>(array, |out, micros| {
            out.put_i64(micros);
            out.put_i32(0);
        }),
        SqlType::Timestamp | SqlType::TimestampTz => {
            each::<TimestampMicrosecondType>(array, |out, micros| {
                out.put_i64(micros.saturating_sub(EPOCH_MICROS));
            })
        }
        SqlType::Interval | SqlType::IntervalTo(_) => {
            each::<IntervalMonthDayNanoType>(array, move |out, interval| {
                let micros = interval.nanoseconds / 1000;
                match dialect {
                    Dialect::Postgres => {
                        out.put_i64(micros);
                        out.put_i32(interval.days);
                    }
                    Dialect::Redshift => {
                        let days = i64::from(interval.days).saturating_mul(MICROS_PER_DAY);
                        out.put_i64(days.saturating_add(micros));
                    }
                }
                out.put_i32(interval.months);
            })
        }
    })
}
