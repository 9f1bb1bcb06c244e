//! A block in memory: checked and parsed, but still encoded.
//!
//! Its bytes are a flag, a validity bitmap if the flag is set, and the values' stream.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type,
    Int32Type, Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use slipher_common::ids::FileId;
use slipher_common::{Result, SqlError, interval};

use super::index::{Kind, join, split};
use crate::encoding::classic;
use crate::encoding::floats::Floats;
use crate::encoding::input::{Damaged, Input, Parsed, ensure};
use crate::encoding::integers::Integers;
use crate::encoding::strings::{Content, Strings};
use crate::encoding::{Encoding, Rows};

enum Values {
    Integers(Integers),
    Halves { low: Integers, high: Integers },
    Float32(Floats),
    Float64(Floats),
    Strings(Strings),
}

impl Values {
    fn repacked(values: &[i128], kind: Kind) -> Parsed<Self> {
        let low = Integers::repacked(&Vec::from_iter(values.iter().map(|&value| split(value).0)))?;
        let is_narrow = values.iter().all(|&value| i64::try_from(value).is_ok());
        Ok(match kind {
            Kind::Decimal | Kind::Interval if !is_narrow => Self::Halves {
                low,
                high: Integers::repacked(&Vec::from_iter(
                    values.iter().map(|&value| split(value).1),
                ))?,
            },
            _ if !is_narrow => return Err(Damaged("a value is too wide for its type")),
            Kind::Float32 => Self::Float32(Floats::Bits(low)),
            Kind::Float64 => Self::Float64(Floats::Bits(low)),
            _ => Self::Integers(low),
        })
    }
}

pub struct Block {
    file: FileId,
    data_type: DataType,
    encoding: Encoding,
    nulls: Option<NullBuffer>,
    values: Values,
}

pub(super) fn write_validity(nulls: Option<&NullBuffer>, out: &mut Vec<u8>) {
    out.push(nulls.is_some().into());
    if let Some(nulls) = nulls {
        let words = nulls.inner().bit_chunks().iter_padded();
        out.extend(
            words
                .flat_map(u64::to_le_bytes)
                .take(nulls.len().div_ceil(8)),
        );
    }
}

impl Block {
    pub(crate) fn parse(
        bytes: &[u8],
        rows: usize,
        kind: Kind,
        data_type: DataType,
        file: FileId,
    ) -> Parsed<Self> {
        let input = &mut Input(bytes);
        let nulls = match input.u8()? {
            0 => None,
            _ => {
                let bitmap = Buffer::from(input.bytes(rows.div_ceil(8))?);
                Some(NullBuffer::new(BooleanBuffer::new(bitmap, 0, rows)))
            }
        };
        let encoding = Encoding::peek(input)?;
        let values = match kind {
            _ if encoding.is_classic() && !matches!(kind, Kind::Text | Kind::Binary) => {
                Values::repacked(&classic::parse(input, rows)?, kind)?
            }
            Kind::Decimal | Kind::Interval if encoding == Encoding::Halves => {
                input.u8()?;
                Values::Halves {
                    low: Integers::parse(input, rows)?,
                    high: Integers::parse(input, rows)?,
                }
            }
            Kind::Boolean
            | Kind::Int16
            | Kind::Int32
            | Kind::Int64
            | Kind::Decimal
            | Kind::Interval => Values::Integers(Integers::parse(input, rows)?),
            Kind::Float32 => Values::Float32(Floats::parse::<f32>(input, rows)?),
            Kind::Float64 => Values::Float64(Floats::parse::<f64>(input, rows)?),
            Kind::Text => {
                Values::Strings(Strings::parse(input, rows, Content::Utf8, nulls.clone())?)
            }
            Kind::Binary => {
                let content = match data_type {
                    DataType::LargeBinary => Content::LargeBinary,
                    _ => Content::Binary,
                };
                Values::Strings(Strings::parse(input, rows, content, nulls.clone())?)
            }
        };
        ensure(input.0.is_empty(), "a block has bytes left over")?;
        Ok(Self {
            file,
            data_type,
            encoding,
            nulls,
            values,
        })
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub fn memory_bytes(&self) -> usize {
        let values = match &self.values {
            Values::Integers(values) => values.memory_bytes(),
            Values::Halves { low, high } => low.memory_bytes() + high.memory_bytes(),
            Values::Float32(values) | Values::Float64(values) => values.memory_bytes(),
            Values::Strings(values) => values.memory_bytes(),
        };
        size_of::<Self>() + values + self.nulls.as_ref().map_or(0, |nulls| nulls.len() / 8)
    }

    /// Decodes `rows`, and no others, into an array of the column's Arrow type.
    pub fn read(&self, rows: Rows) -> Result<ArrayRef> {
        Ok(match &self.values {
            Values::Integers(values) => self.integer_array(values, rows)?,
            Values::Halves { low, high } => {
                let (low, high) = (
                    low.collect(rows, |low| low),
                    high.collect(rows, |high| high),
                );
                let values = low.into_iter().zip(high).map(|(low, high)| join(low, high));
                self.wide_array(values.collect(), rows)
            }
            Values::Float32(values) => self.array::<Float32Type>(values.collect(rows), rows),
            Values::Float64(values) => self.array::<Float64Type>(values.collect(rows), rows),
            Values::Strings(values) => values
                .read(rows, || self.nulls(rows))
                .map_err(|damage| damage.in_file(self.file))?,
        })
    }

    /// Which of `rows` are NULL, unless none is.
    pub fn nulls(&self, rows: Rows) -> Option<NullBuffer> {
        let nulls = self.nulls.as_ref()?;
        let nulls = match rows.picked {
            None => nulls.slice(rows.start, rows.count()),
            Some(picked) => {
                let is_valid = |index: usize| nulls.is_valid(rows.start + picked[index] as usize);
                BooleanBuffer::collect_bool(picked.len(), is_valid).into()
            }
        };
        (nulls.null_count() > 0).then_some(nulls)
    }

    /// Sets `out` to the values of `rows`, if the block holds integers of at most 64 bits, as it
    /// does for dates, times and most decimals. A NULL row gets an arbitrary value.
    #[must_use]
    pub fn read_integers(&self, rows: Rows, out: &mut Vec<i64>) -> bool {
        let Values::Integers(values) = &self.values else {
            return false;
        };
        out.clear();
        values.read(rows, out, |value| value);
        true
    }

    /// The distinct strings of a dictionary block, NULL among them.
    pub fn dictionary(&self) -> Option<&ArrayRef> {
        match &self.values {
            Values::Strings(Strings::Dictionary { entries, .. }) => Some(entries),
            _ => None,
        }
    }

    /// Sets `out` to the positions of `rows` in [`Self::dictionary`], if there is one.
    #[must_use]
    pub fn read_codes(&self, rows: Rows, out: &mut Vec<i64>) -> bool {
        let Values::Strings(Strings::Dictionary { codes, .. }) = &self.values else {
            return false;
        };
        out.clear();
        codes.read(rows, out, |code| code);
        true
    }

    fn integer_array(&self, values: &Integers, rows: Rows) -> Result<ArrayRef> {
        let narrow = || values.collect(rows, |value| value as i32);
        let wide = || values.collect(rows, |value| value);
        Ok(match &self.data_type {
            DataType::Boolean => {
                let values = narrow();
                let bits = BooleanBuffer::collect_bool(values.len(), |row| values[row] != 0);
                Arc::new(BooleanArray::new(bits, self.nulls(rows)))
            }
            DataType::Int16 => {
                self.array::<Int16Type>(values.collect(rows, |value| value as i16), rows)
            }
            DataType::Int32 => self.array::<Int32Type>(narrow(), rows),
            DataType::Date32 => self.array::<Date32Type>(narrow(), rows),
            DataType::Int64 => self.array::<Int64Type>(wide(), rows),
            DataType::Time64(_) => self.array::<Time64MicrosecondType>(wide(), rows),
            DataType::Timestamp(..) => self.array::<TimestampMicrosecondType>(wide(), rows),
            DataType::Decimal128(..) | DataType::Interval(_) => {
                self.wide_array(values.collect(rows, i128::from), rows)
            }
            other => {
                return Err(SqlError::internal(format!(
                    "{other} is not held as integers"
                )));
            }
        })
    }

    fn wide_array(&self, values: Vec<i128>, rows: Rows) -> ArrayRef {
        if !matches!(self.data_type, DataType::Interval(_)) {
            return self.array::<Decimal128Type>(values, rows);
        }
        let parts = values.into_iter().map(interval::unpacked);
        let spans = parts.map(|(months, micros)| interval::from_parts(months, micros));
        self.array::<IntervalMonthDayNanoType>(spans.map(Option::unwrap_or_default).collect(), rows)
    }

    fn array<T: ArrowPrimitiveType>(&self, values: Vec<T::Native>, rows: Rows) -> ArrayRef {
        let array = PrimitiveArray::<T>::new(values.into(), self.nulls(rows));
        Arc::new(array.with_data_type(self.data_type.clone()))
    }
}
