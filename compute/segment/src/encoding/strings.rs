//! Strings and binary values. Left to choose: a dictionary when they repeat, else FSST, else plain.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BinaryViewArray, StringArray, StringViewArray, UInt32Array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use slipher_common::encoding::ColumnEncoding;
use xxhash_rust::xxh3::xxh3_64;

use super::classic::{BYTE_CODES, byte_dictionary};
use super::dictionary::{Dictionary, mix};
use super::fsst::{Fsst, FsstEncoder};
use super::input::{Damaged, Input, Parsed, ensure};
use super::integers::{self, Integers};
use super::{Encoding, MISPLACED, Rows, words, write_count};

/// An Arrow view holds a value of up to this many bytes in itself.
const INLINE_BYTES: u32 = 12;

/// Returns the dictionary if it used one. NULL is then one of the entries; otherwise it is stored
/// as an empty string.
pub fn encode(
    array: &BinaryViewArray,
    fsst: &mut FsstEncoder,
    out: &mut Vec<u8>,
) -> Option<Dictionary> {
    let value = |row| value_or_empty(array, row);
    if let Some(dictionary) = find_dictionary(array) {
        let rows = &dictionary.first_rows;
        Encoding::Dictionary.write(out);
        write_count(rows.len(), out);
        write_count(
            rows.iter()
                .position(|&row| array.is_null(row))
                .unwrap_or(rows.len()),
            out,
        );
        write_plain(&rows.iter().map(|&row| value(row)).collect::<Vec<_>>(), out);
        integers::encode(&dictionary.codes, out);
        return Some(dictionary);
    }
    let values: Vec<&[u8]> = (0..array.len()).map(value).collect();
    if !fsst.encode(&values, values.iter().map(|value| value.len()).sum(), out) {
        Encoding::Plain.write(out);
        write_plain(&values, out);
    }
    None
}

fn value_or_empty(array: &BinaryViewArray, row: usize) -> &[u8] {
    if array.is_null(row) {
        &[]
    } else {
        array.value(row)
    }
}

/// A NULL is stored as an empty string. Text that a named encoding would swell is left plain, so
/// that its block keeps within the limit.
pub fn encode_as(array: &BinaryViewArray, encoding: ColumnEncoding, out: &mut Vec<u8>) {
    let values = Vec::from_iter((0..array.len()).map(|row| value_or_empty(array, row)));
    let start = out.len();
    match encoding {
        ColumnEncoding::ByteDict => {
            let (mut entries, codes) = byte_dictionary(&values);
            let coded = entries.len();
            let rows = values.iter().zip(&codes);
            let uncoded = rows.filter(|(_, code)| usize::from(**code) == coded);
            entries.extend(uncoded.map(|(value, _)| value));
            Encoding::ByteDictionary.write(out);
            write_count(coded, out);
            out.extend(codes);
            return write_plain(&entries, out);
        }
        ColumnEncoding::RunLength => {
            let runs = values.chunk_by(|a, b| a == b);
            let (heads, lengths): (Vec<_>, Vec<_>) =
                runs.map(|run| (run[0], run.len() as i64)).unzip();
            Encoding::Repeats.write(out);
            write_count(heads.len(), out);
            integers::encode_simply(&lengths, out);
            return write_plain(&heads, out);
        }
        ColumnEncoding::Text255 | ColumnEncoding::Text32k => {
            Encoding::Words.write(out);
            write_lengths(&values, out);
            let before_words = out.len();
            let code_bytes = if encoding == ColumnEncoding::Text255 {
                1
            } else {
                2
            };
            words::encode(&values, code_bytes, out);
            if out.len() - before_words <= values.iter().map(|value| value.len()).sum() {
                return;
            }
            out.truncate(start);
        }
        _ => {}
    }
    Encoding::Plain.write(out);
    write_plain(&values, out);
}

fn find_dictionary(array: &BinaryViewArray) -> Option<Dictionary> {
    /// No value has this view: its length is zero, yet its padding is not.
    const NULL: u128 = 1 << 127;
    let marked: Vec<u128>;
    let mut views = &array.views()[..];
    if let Some(nulls) = array.nulls() {
        let mark = |(&view, valid)| if valid { view } else { NULL };
        marked = views.iter().zip(nulls).map(mark).collect();
        views = &marked;
    }
    let hash = |row: usize| match views[row] {
        view if view as u32 <= INLINE_BYTES => mix(view as u64 ^ mix((view >> 64) as u64)),
        _ => xxh3_64(array.value(row)),
    };
    let same = |a: usize, b: usize| {
        let long = |row: usize| views[row] as u32 > INLINE_BYTES;
        views[a] == views[b] || (long(a) && long(b) && array.value(a) == array.value(b))
    };
    Dictionary::build(array.len(), array.len() / 3, hash, same)
}

fn write_lengths(values: &[&[u8]], out: &mut Vec<u8>) {
    let lengths: Vec<i64> = values.iter().map(|value| value.len() as i64).collect();
    integers::encode_simply(&lengths, out);
}

fn write_plain(values: &[&[u8]], out: &mut Vec<u8>) {
    write_lengths(values, out);
    for value in values {
        out.extend_from_slice(value);
    }
}

#[derive(Clone, Copy)]
pub enum Content {
    Utf8,
    Binary,
    LargeBinary,
}

impl Content {
    /// Goes by way of an offset array, which checks all its UTF-8 in one pass.
    fn views(
        self,
        offsets: Vec<i32>,
        text: Vec<u8>,
        nulls: Option<NullBuffer>,
    ) -> Parsed<ArrayRef> {
        let (offsets, text) = (OffsetBuffer::new(offsets.into()), Buffer::from_vec(text));
        let views = match self {
            Self::Utf8 => StringArray::try_new(offsets, text, nulls)
                .map(|array| Arc::new(StringViewArray::from(&array)) as ArrayRef),
            Self::Binary => BinaryArray::try_new(offsets, text, nulls)
                .map(|array| Arc::new(BinaryViewArray::from(&array)) as ArrayRef),
            Self::LargeBinary => BinaryArray::try_new(offsets, text, nulls)
                .and_then(|array| cast(&array, &DataType::LargeBinary)),
        };
        views.map_err(|_| Damaged("a string is not valid"))
    }

    fn parse_plain(
        self,
        input: &mut Input,
        rows: usize,
        nulls: Option<NullBuffer>,
    ) -> Parsed<ArrayRef> {
        let offsets = integers::parse_offsets(input, rows)?;
        let text = input.bytes(offsets[rows] as usize)?.to_vec();
        self.views(signed(offsets), text, nulls)
    }

    /// Reads `count` plain strings and adds a NULL, which is the entry of each row that is one.
    fn parse_entries(
        self,
        input: &mut Input,
        count: usize,
        mut codes: Vec<i64>,
        nulls: Option<NullBuffer>,
    ) -> Parsed<Strings> {
        let mut offsets = integers::parse_offsets(input, count)?;
        let text = input.bytes(offsets[count] as usize)?.to_vec();
        let null_entry = nulls.map(|nulls| {
            let rows = codes.iter_mut().zip(&nulls);
            rows.filter(|(_, valid)| !valid)
                .for_each(|(code, _)| *code = count as i64);
            offsets.push(offsets[count]);
            (0..=count).map(|code| code < count).collect()
        });
        Ok(Strings::Dictionary {
            entries: self.views(signed(offsets), text, null_entry)?,
            codes: Integers::repacked(&codes)?,
        })
    }
}

fn signed(offsets: Vec<u32>) -> Vec<i32> {
    offsets.into_iter().map(u32::cast_signed).collect()
}

pub enum Strings {
    Plain(ArrayRef),
    Dictionary { entries: ArrayRef, codes: Integers },
    Fsst(Box<Fsst>, Content),
}

impl Strings {
    pub fn parse(
        input: &mut Input,
        rows: usize,
        content: Content,
        nulls: Option<NullBuffer>,
    ) -> Parsed<Self> {
        match Encoding::parse(input)? {
            Encoding::Plain => Ok(Self::Plain(content.parse_plain(input, rows, nulls)?)),
            Encoding::Fsst => Ok(Self::Fsst(Box::new(Fsst::parse(input, rows)?), content)),
            Encoding::Dictionary => {
                let count = input.count(rows)?;
                let null_code = input.count(count)?;
                let nulls =
                    (null_code < count).then(|| (0..count).map(|code| code != null_code).collect());
                let entries = content.parse_plain(input, count, nulls)?;
                let codes = Integers::parse(input, rows)?;
                integers::check_codes(&codes.collect(Rows::all(0..rows), |code| code), count)?;
                Ok(Self::Dictionary { entries, codes })
            }
            Encoding::ByteDictionary => {
                let coded = input.count(BYTE_CODES)?;
                let mut count = coded;
                let entry = |&code: &u8| {
                    let is_coded = usize::from(code) < coded;
                    count += usize::from(!is_coded);
                    if is_coded {
                        code.into()
                    } else {
                        count as i64 - 1
                    }
                };
                let codes = input.bytes(rows)?.iter().map(entry).collect();
                content.parse_entries(input, count, codes, nulls)
            }
            Encoding::Repeats => {
                let count = input.count(rows)?;
                let ends = integers::parse_offsets(input, count)?;
                ensure(ends[count] as usize == rows, "runs do not add up")?;
                let runs = (0..).zip(ends.windows(2));
                let codes = runs.flat_map(|(run, ends)| (ends[0]..ends[1]).map(move |_| run));
                content.parse_entries(input, count, codes.collect(), nulls)
            }
            Encoding::Words => {
                let offsets = integers::parse_offsets(input, rows)?;
                let text = words::parse(input, offsets[rows] as usize)?;
                Ok(Self::Plain(content.views(signed(offsets), text, nulls)?))
            }
            _ => Err(MISPLACED),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Plain(values) => values.get_array_memory_size(),
            Self::Dictionary { entries, codes } => {
                entries.get_array_memory_size() + codes.memory_bytes()
            }
            Self::Fsst(fsst, _) => fsst.memory_bytes(),
        }
    }

    /// `nulls` gives those of `rows`; only FSST does not know its own.
    pub fn read(&self, rows: Rows, nulls: impl FnOnce() -> Option<NullBuffer>) -> Parsed<ArrayRef> {
        let pick = |values: &dyn Array, positions: Vec<u32>| {
            take(values, &UInt32Array::from(positions), None)
                .map_err(|_| Damaged("a row is missing"))
        };
        match self {
            Self::Plain(values) => {
                let values = values.slice(rows.start, rows.end - rows.start);
                match rows.picked {
                    None => Ok(values),
                    Some(picked) => pick(&values, picked.to_vec()),
                }
            }
            Self::Dictionary { entries, codes } => {
                pick(entries, codes.collect(rows, |code| code as u32))
            }
            Self::Fsst(fsst, content) => {
                let (offsets, text) = fsst.read(rows);
                content.views(offsets, text, nulls())
            }
        }
    }
}
