//! Orders a buffer's rows by a compound sort key, with NULLs last.
//!
//! It sorts by one column at a time, last to first, and each sort is stable. So a column of
//! integers can be radix sorted whatever the others are, a column that is already in order costs
//! one look, and ties keep the input's order, which makes the result deterministic.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat};
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
};
use slipher_common::checkpoint::{checkpoint, stoppable};
use slipher_common::types::without_trailing_blanks;
use slipher_common::{Result, interval};
use slipher_segment::OrderKey;

/// The counters of a radix pass stay in the processor's nearest cache.
const MAX_DIGIT_BITS: u32 = 12;

/// The rows of `batches`, counted end to end, in sorted order. `None` if they already are.
pub fn sorted_order(batches: &[RecordBatch], sort_key: &[usize]) -> Result<Option<Vec<u32>>> {
    let arrays = whole_columns(batches, sort_key)?;
    let columns = arrays
        .iter()
        .map(KeyColumn::new)
        .collect::<Result<Vec<_>>>()?;
    let rows = arrays.first().map_or(0, |array| array.len());
    let follows = |row: usize| {
        let mut orderings = columns.iter().map(|column| column.compare(row - 1, row));
        orderings.find(|ordering| ordering.is_ne()) != Some(Ordering::Greater)
    };
    if (1..rows).all(follows) {
        return Ok(None);
    }
    let mut order: Vec<u32> = (0..rows as u32).collect();
    columns
        .iter()
        .rev()
        .for_each(|column| column.sort(&mut order));
    Ok(Some(order))
}

pub fn whole_columns(batches: &[RecordBatch], positions: &[usize]) -> Result<Vec<ArrayRef>> {
    let whole_column = |&column: &usize| {
        let parts = batches.iter().map(|batch| batch.column(column).as_ref());
        Ok(concat(&Vec::from_iter(parts))?)
    };
    positions.iter().map(whole_column).collect()
}

/// For each row, how many rows have a lesser value.
pub fn ranks(array: &ArrayRef) -> Result<Vec<u32>> {
    let column = KeyColumn::new(array)?;
    let mut order = Vec::from_iter(0..array.len() as u32);
    column.sort(&mut order);
    let (mut ranks, mut rank) = (vec![0; order.len()], 0);
    for equal in order.chunk_by(|&a, &b| column.compare(a as usize, b as usize).is_eq()) {
        equal.iter().for_each(|&row| ranks[row as usize] = rank);
        rank += equal.len() as u32;
    }
    Ok(ranks)
}

struct KeyColumn<'a> {
    array: &'a ArrayRef,
    keys: Keys<'a>,
}

enum Keys<'a> {
    Narrow(Vec<i64>),
    Wide(Vec<i128>),
    Bytes(Vec<&'a [u8]>),
}

impl<'a> KeyColumn<'a> {
    fn new(array: &'a ArrayRef) -> Result<Self> {
        let keys = match array.data_type() {
            DataType::Utf8View => {
                let values = array.as_string_view().iter().map(Option::unwrap_or_default);
                Keys::Bytes(
                    values
                        .map(|text| without_trailing_blanks(text.as_bytes()))
                        .collect(),
                )
            }
            DataType::BinaryView => Keys::Bytes(
                array
                    .as_binary_view()
                    .iter()
                    .map(Option::unwrap_or_default)
                    .collect(),
            ),
            DataType::Decimal128(..) => {
                let values = || {
                    array
                        .as_primitive::<Decimal128Type>()
                        .iter()
                        .map(Option::unwrap_or_default)
                };
                match values().map(i64::try_from).collect() {
                    Ok(narrow) => Keys::Narrow(narrow),
                    Err(_) => Keys::Wide(values().collect()),
                }
            }
            DataType::Interval(_) => {
                let spans = array.as_primitive::<IntervalMonthDayNanoType>().values();
                Keys::Wide(spans.iter().copied().map(interval::length).collect())
            }
            DataType::Float32 | DataType::Float64 => {
                let floats = cast(array, &DataType::Float64)?;
                let values = floats
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(Option::unwrap_or_default);
                Keys::Narrow(
                    values
                        .map(|value| OrderKey::of_float(value).0 as i64)
                        .collect(),
                )
            }
            _ => {
                let integers = cast(array, &DataType::Int64)?;
                let values = integers.as_primitive::<Int64Type>().iter();
                Keys::Narrow(values.map(Option::unwrap_or_default).collect())
            }
        };
        Ok(Self { array, keys })
    }

    fn compare(&self, a: usize, b: usize) -> Ordering {
        let by_null = self.array.nulls().map_or(Ordering::Equal, |nulls| {
            nulls.is_null(a).cmp(&nulls.is_null(b))
        });
        by_null.then_with(|| match &self.keys {
            Keys::Narrow(keys) => keys[a].cmp(&keys[b]),
            Keys::Wide(keys) => keys[a].cmp(&keys[b]),
            Keys::Bytes(keys) => keys[a].cmp(keys[b]),
        })
    }

    fn sort(&self, order: &mut Vec<u32>) {
        checkpoint();
        let mut null_rows = Vec::new();
        if let Some(nulls) = self.array.nulls() {
            null_rows.extend(order.extract_if(.., |row| nulls.is_null(*row as usize)));
        }
        match &self.keys {
            Keys::Narrow(keys) => radix_sort(keys, order),
            Keys::Wide(keys) => comparison_sort(keys, order),
            Keys::Bytes(keys) => comparison_sort(keys, order),
        }
        order.extend(null_rows);
    }
}

fn comparison_sort(keys: &[impl Ord], order: &mut [u32]) {
    order.sort_by(stoppable(|&a, &b| keys[a as usize].cmp(&keys[b as usize])));
}

/// Makes only as many passes as the keys' range needs: one for a few years of dates.
fn radix_sort(keys: &[i64], order: &mut Vec<u32>) {
    let ordered: Vec<i64> = order.iter().map(|&row| keys[row as usize]).collect();
    if ordered.is_sorted() {
        return;
    }
    let (min, max) = ordered
        .iter()
        .fold((i64::MAX, i64::MIN), |(min, max), &key| {
            (min.min(key), max.max(key))
        });
    let bits = max.abs_diff(min).ilog2() + 1;
    let digit_bits = bits.div_ceil(bits.div_ceil(MAX_DIGIT_BITS));
    let mut sorted = vec![0; order.len()];
    for shift in (0..bits).step_by(digit_bits as usize) {
        let digit =
            |key: i64| (key.wrapping_sub(min) as u64 >> shift) as usize & ((1 << digit_bits) - 1);
        let mut next = vec![0u32; 1 << digit_bits];
        ordered.iter().for_each(|&key| next[digit(key)] += 1);
        let mut start = 0;
        for count in &mut next {
            start += std::mem::replace(count, start);
        }
        for &row in order.iter() {
            let place = &mut next[digit(keys[row as usize])];
            sorted[*place as usize] = row;
            *place += 1;
        }
        std::mem::swap(order, &mut sorted);
    }
}
