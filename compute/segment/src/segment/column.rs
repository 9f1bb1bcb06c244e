//! Encodes one column, a block at a time, and gathers its bounds and statistics on the way.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, NullBufferBuilder, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use slipher_common::encoding::ColumnEncoding;
use slipher_common::stats::ColumnStats;
use slipher_common::types::{SqlType, without_trailing_blanks};
use slipher_common::{Result, interval};
use xxhash_rust::xxh3::xxh3_64;

use super::block::write_validity;
use super::index::{Kind, split};
use super::shape::BlockShape;
use super::{Bounds, OrderKey, RAW_BLOCK_BYTES, STRING_OVERHEAD_BYTES};
use crate::encoding::dictionary::mix;
use crate::encoding::floats::{self, Float};
use crate::encoding::fsst::FsstEncoder;
use crate::encoding::{Encoding, classic, integers, strings};

/// A column's values in one piece. Numbers are still in the input's order: they are put in the
/// segment's a block at a time, so that the block stays in cache while it is encoded.
enum Values {
    /// Half the size of `Long`, which halves the cache misses of reordering.
    Short(Vec<i32>),
    Long(Vec<i64>),
    Wide(Vec<i128>),
    /// In the segment's order.
    Strings(BinaryViewArray),
}

pub struct ColumnEncoder<'a> {
    sql_type: SqlType,
    kind: Kind,
    /// `None` leaves the choice to each block.
    encoding: Option<ColumnEncoding>,
    values: Values,
    order: Option<&'a UInt32Array>,
    /// In the segment's order.
    nulls: Option<NullBuffer>,
    fsst: FsstEncoder,
    /// For each zone encoded so far.
    pub bounds: Vec<Bounds>,
    pub stats: ColumnStats,
}

impl<'a> ColumnEncoder<'a> {
    /// `arrays` must have the Arrow type of `sql_type`.
    pub fn new(
        sql_type: SqlType,
        encoding: Option<ColumnEncoding>,
        arrays: &[&ArrayRef],
        order: Option<&'a UInt32Array>,
    ) -> Result<Self> {
        let kind = Kind::of(sql_type);
        let values = match kind {
            Kind::Boolean => {
                let bits = arrays.iter().flat_map(|array| array.as_boolean().values());
                Values::Short(bits.map(i32::from).collect())
            }
            Kind::Int16 => Values::Short(flatten(arrays, |value: i16| value.into())),
            Kind::Int32 => Values::Short(flatten(arrays, |value: i32| value)),
            Kind::Int64 => Values::Long(flatten(arrays, |value: i64| value)),
            // Arrow orders a NaN by its sign, so only the positive one is stored.
            Kind::Float32 => Values::Short(flatten(arrays, |value: f32| {
                if value.is_nan() { f32::NAN } else { value }.to_bits() as i32
            })),
            Kind::Float64 => Values::Long(flatten(arrays, |value: f64| {
                if value.is_nan() { f64::NAN } else { value }.to_bits() as i64
            })),
            Kind::Decimal => flatten_decimals(arrays),
            Kind::Interval => Values::Wide(flatten(arrays, interval::packed)),
            Kind::Text | Kind::Binary => {
                let mut array = concat(
                    &arrays
                        .iter()
                        .map(|array| array.as_ref())
                        .collect::<Vec<_>>(),
                )?;
                if let Some(order) = order {
                    array = take(&array, order, None)?;
                }
                Values::Strings(match array.as_string_view_opt() {
                    Some(text) => text.clone().to_binary_view(),
                    None => (cast(&array, &DataType::BinaryView)?.as_binary_view()).clone(),
                })
            }
        };
        Ok(Self {
            sql_type,
            kind,
            encoding,
            values,
            order,
            nulls: ordered_nulls(arrays, order),
            fsst: FsstEncoder::default(),
            bounds: Vec::new(),
            stats: ColumnStats::default(),
        })
    }

    /// Of a number with no encoding.
    fn value_bytes(&self) -> usize {
        match self.sql_type {
            SqlType::Decimal {
                precision: ..=18, ..
            } => size_of::<i64>(),
            other => other.arrow_type().primitive_width().unwrap_or(1),
        }
    }

    fn classic(&self) -> Option<ColumnEncoding> {
        self.encoding.filter(|&named| named != ColumnEncoding::Az64)
    }

    /// Writes nothing, and returns false, unless the column has a classic encoding.
    fn write_classic<T: Copy + Into<i128>>(&self, values: &[T], out: &mut Vec<u8>) -> bool {
        let Some(encoding) = self.classic() else {
            return false;
        };
        let values = Vec::from_iter(values.iter().map(|&value| value.into()));
        classic::encode(&values, self.value_bytes(), encoding, out);
        true
    }

    /// Returns a shorter list that has every distinct value, if encoding came upon one.
    fn write_integers(&self, values: &[i64], out: &mut Vec<u8>) -> Option<Vec<i64>> {
        if self.encoding.is_none() {
            return integers::encode(values, out);
        }
        if !self.write_classic(values, out) {
            integers::encode_packed(values, out);
        }
        None
    }

    /// How many of `zones`, from the first, the next block takes; and their size with no encoding.
    pub fn next_block(&self, zones: &[Range<usize>]) -> (usize, usize) {
        let value_bytes = self.value_bytes();
        let (mut count, mut raw_bytes, mut worst_bytes) = (0, 0, 0);
        for zone in zones {
            let at_worst = |bytes| (zone.len() * value_bytes, zone.len() * bytes);
            let (raw, worst) = match &self.values {
                Values::Strings(array) => {
                    let text: usize = string_lengths(&array.slice(zone.start, zone.len())).sum();
                    (text, text + zone.len() * STRING_OVERHEAD_BYTES)
                }
                _ if self.classic().is_some() => {
                    at_worst(value_bytes.max(8) + classic::MAX_OVERHEAD_BYTES)
                }
                Values::Short(_) | Values::Long(_) => at_worst(9),
                Values::Wide(_) => at_worst(17),
            };
            worst_bytes += worst;
            if count > 0 && worst_bytes > RAW_BLOCK_BYTES {
                break;
            }
            (count, raw_bytes) = (count + 1, raw_bytes + raw);
        }
        (count, raw_bytes)
    }

    /// Appends the block that holds `zones`, which are adjacent, to `out`.
    pub fn encode_block(&mut self, zones: &[Range<usize>], out: &mut Vec<u8>) {
        let rows = zones[0].start..zones[zones.len() - 1].end;
        let nulls = self
            .nulls
            .as_ref()
            .map(|nulls| nulls.slice(rows.start, rows.len()));
        let block = BlockShape {
            nulls: nulls.filter(|nulls| nulls.null_count() > 0),
            zones: zones
                .iter()
                .map(|zone| zone.start - rows.start..zone.end - rows.start)
                .collect(),
            order: self.order.map(|order| &order.values()[rows.clone()]),
            rows,
        };
        write_validity(block.nulls.as_ref(), out);
        self.stats.nulls += block.null_count() as u64;
        match &self.values {
            Values::Short(values) => self.encode_numbers(&block, &block.gather(values), out),
            Values::Long(values) => self.encode_numbers(&block, &block.gather(values), out),
            Values::Wide(values) => self.encode_wide(&block, &block.gather(values), out),
            Values::Strings(array) => {
                self.encode_strings(
                    &block,
                    &array.slice(block.rows.start, block.rows.len()),
                    out,
                );
            }
        }
    }

    fn encode_numbers(&mut self, block: &BlockShape, values: &[i64], out: &mut Vec<u8>) {
        match self.kind {
            Kind::Float32 => return self.encode_floats::<f32>(block, values, out),
            Kind::Float64 => return self.encode_floats::<f64>(block, values, out),
            _ => self.note_integer_bounds(block, values),
        }
        let distinct = self.write_integers(values, out);
        let values = distinct.as_deref().unwrap_or(values);
        self.note_hashes(block, values.iter().map(|&value| mix(value as u64)));
    }

    fn encode_wide(&mut self, block: &BlockShape, values: &[i128], out: &mut Vec<u8>) {
        if values.iter().all(|&value| i64::try_from(value).is_ok()) {
            let values: Vec<i64> = values.iter().map(|&value| value as i64).collect();
            return self.encode_numbers(block, &values, out);
        }
        self.note_integer_bounds(block, values);
        let (low, high): (Vec<i64>, Vec<i64>) = values.iter().map(|&value| split(value)).unzip();
        if !self.write_classic(values, out) {
            Encoding::Halves.write(out);
            self.write_integers(&low, out);
            self.write_integers(&high, out);
        }
        // A value that fits 64 bits hashes as it does in a narrow block.
        let hash = |(&low, &high): (&i64, &i64)| {
            mix(low as u64 ^ mix(0) ^ mix((high ^ (low >> 63)) as u64))
        };
        self.note_hashes(block, low.iter().zip(&high).map(hash));
    }

    fn encode_floats<F: Float + Into<f64>>(
        &mut self,
        block: &BlockShape,
        bits: &[i64],
        out: &mut Vec<u8>,
    ) {
        if !self.write_classic(bits, out) {
            floats::encode::<F>(bits, out);
        }
        let values = || bits.iter().map(|&bits| F::from_stored_bits(bits).into());
        let keys: Vec<i64> = values()
            .map(|value| OrderKey::of_float(value).0 as i64)
            .collect();
        self.bounds.extend(block.bounds(&keys));
        self.note_hashes(block, keys.iter().map(|&key| mix(key as u64)));
        if block.has_values() {
            values()
                .filter(|value: &f64| value.is_finite())
                .for_each(|value| self.note_number(value));
        }
    }

    fn encode_strings(&mut self, block: &BlockShape, array: &BinaryViewArray, out: &mut Vec<u8>) {
        let dictionary = match self.encoding {
            None => strings::encode(array, &mut self.fsst, out),
            Some(named) => {
                strings::encode_as(array, named, out);
                None
            }
        };
        let is_text = self.kind == Kind::Text;
        let distinct = &mut self.stats.distinct;
        // A value's key, and whether it ends in a blank.
        let mut describe = |row: usize| {
            let whole = array.is_valid(row).then(|| array.value(row))?;
            let value = if is_text {
                without_trailing_blanks(whole)
            } else {
                whole
            };
            distinct.insert(xxh3_64(value));
            Some((OrderKey::of_bytes(value), value.len() < whole.len()))
        };
        let entries: Vec<_> = dictionary
            .iter()
            .flat_map(|found| &found.first_rows)
            .map(|&row| describe(row))
            .collect();
        for zone in &block.zones {
            let nulls = block.nulls_in(zone);
            let bounds = match &dictionary {
                None => string_bounds(zone.clone().filter_map(&mut describe), nulls),
                Some(dictionary) => {
                    let mut used = vec![false; entries.len()];
                    dictionary.codes[zone.clone()]
                        .iter()
                        .for_each(|&code| used[code as usize] = true);
                    let used = entries
                        .iter()
                        .zip(used)
                        .filter_map(|(entry, used)| entry.filter(|_| used));
                    string_bounds(used, nulls)
                }
            };
            self.stats.trailing_blanks |= bounds.trailing_blanks;
            self.bounds.push(bounds);
        }
    }

    fn note_integer_bounds<T: Copy + Ord + Into<i128>>(
        &mut self,
        block: &BlockShape,
        values: &[T],
    ) {
        let unit = match self.sql_type {
            SqlType::Decimal { scale, .. } => 10f64.powi(scale.into()),
            _ => 1.0,
        };
        for bounds in block.bounds(values) {
            if let Some((min, max)) = bounds.range.filter(|_| self.kind != Kind::Boolean) {
                self.note_number(min.0 as f64 / unit);
                self.note_number(max.0 as f64 / unit);
            }
            self.bounds.push(bounds);
        }
    }

    fn note_number(&mut self, value: f64) {
        let (min, max) = self.stats.range.unwrap_or((value, value));
        self.stats.range = Some((min.min(value), max.max(value)));
    }

    fn note_hashes(&mut self, block: &BlockShape, hashes: impl Iterator<Item = u64>) {
        if block.has_values() {
            hashes.for_each(|hash| self.stats.distinct.insert(hash));
        }
    }
}

fn string_bounds(values: impl Iterator<Item = (OrderKey, bool)>, nulls: u32) -> Bounds {
    let (mut min, mut max, mut trailing_blanks) = (OrderKey(i128::MAX), OrderKey(i128::MIN), false);
    for (key, blank) in values {
        (min, max) = (min.min(key), max.max(key));
        trailing_blanks |= blank;
    }
    Bounds {
        range: (min <= max).then_some((min, max)),
        nulls,
        trailing_blanks,
    }
}

/// A NULL's is zero, whatever its view says.
pub fn string_lengths(array: &BinaryViewArray) -> impl Iterator<Item = usize> {
    let length = |(row, length): (usize, u32)| {
        if array.is_null(row) {
            0
        } else {
            length as usize
        }
    };
    array.lengths().enumerate().map(length)
}

fn flatten<S: ArrowNativeType, T>(arrays: &[&ArrayRef], mut map: impl FnMut(S) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
    for array in arrays {
        let data = array.to_data();
        values.extend(
            data.buffer::<S>(0)[..data.len()]
                .iter()
                .map(|&value| map(value)),
        );
    }
    values
}

fn flatten_decimals(arrays: &[&ArrayRef]) -> Values {
    let mut lost_bits = 0;
    let narrow = flatten(arrays, |value: i128| {
        let (low, high) = split(value);
        lost_bits |= high ^ (low >> 63);
        low
    });
    match lost_bits {
        0 => Values::Long(narrow),
        _ => Values::Wide(flatten(arrays, |value: i128| value)),
    }
}

fn ordered_nulls(arrays: &[&ArrayRef], order: Option<&UInt32Array>) -> Option<NullBuffer> {
    arrays.iter().find(|array| array.null_count() > 0)?;
    let mut builder = NullBufferBuilder::new(0);
    for array in arrays {
        match array.nulls() {
            Some(nulls) => builder.append_buffer(nulls),
            None => builder.append_n_non_nulls(array.len()),
        }
    }
    let nulls = builder.finish()?;
    let Some(order) = order else {
        return Some(nulls);
    };
    let is_valid = |row| nulls.is_valid(order.value(row) as usize);
    Some(BooleanBuffer::collect_bool(order.len(), is_valid).into())
}
