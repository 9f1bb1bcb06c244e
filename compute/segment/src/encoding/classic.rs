//! Redshift's byte-aligned encodings of numbers: RAW, BYTEDICT, DELTA, MOSTLY and RUNLENGTH.
//!
//! A stream is its tag, the width in bytes of a whole value, and then each row in turn. A value that
//! its encoding cannot shorten is stored whole, after a code that says so. No row can be found
//! without those before it, so a block is decoded once, as it enters the cache.

use std::collections::HashMap;
use std::hash::Hash;

use slipher_common::encoding::ColumnEncoding;

use super::input::{Input, Parsed, ensure};
use super::{Encoding, MISPLACED, write_count, write_varint};

/// No row takes more than this beyond a whole value.
pub const MAX_OVERHEAD_BYTES: usize = 4;
pub const BYTE_CODES: usize = 256;

/// The general compressors work on RAW's stream.
pub fn encode(values: &[i128], width: usize, encoding: ColumnEncoding, out: &mut Vec<u8>) {
    let mut begin = |tag: Encoding| out.extend([tag as u8, width as u8]);
    let (tag, short_width) = match encoding {
        ColumnEncoding::Delta => (Encoding::Steps, 1),
        ColumnEncoding::Delta32k => (Encoding::Steps, 2),
        ColumnEncoding::Mostly8 => (Encoding::Mostly, 1),
        ColumnEncoding::Mostly16 => (Encoding::Mostly, 2),
        ColumnEncoding::Mostly32 => (Encoding::Mostly, 4),
        ColumnEncoding::ByteDict => {
            begin(Encoding::ByteDictionary);
            return encode_dictionary(values, width, out);
        }
        ColumnEncoding::RunLength => {
            begin(Encoding::Repeats);
            return encode_repeats(values, width, out);
        }
        _ => {
            begin(Encoding::Fixed);
            return values.iter().for_each(|&value| put(value, width, out));
        }
    };
    out.extend([tag as u8, width as u8, short_width as u8]);
    let (escape, mut base) = (escape(short_width), 0);
    for &value in values {
        match value.wrapping_sub(base) {
            short if escape < short && short < -escape => put(short, short_width, out),
            _ => {
                put(escape, short_width, out);
                put(value, width, out);
            }
        }
        if tag == Encoding::Steps {
            base = value;
        }
    }
}

/// The least short value, which stands for "a whole value follows".
fn escape(short_width: usize) -> i128 {
    -1 << (8 * short_width - 1)
}

fn put(value: i128, width: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&value.to_le_bytes()[..width]);
}

fn take(input: &mut Input, width: usize) -> Parsed<i128> {
    let mut bytes = [0; 16];
    bytes[..width].copy_from_slice(input.bytes(width)?);
    let unused_bits = 8 * (16 - width);
    Ok(i128::from_le_bytes(bytes) << unused_bits >> unused_bits)
}

/// The first distinct values, and a code for each row. If there are too many, the code that comes
/// after the last entry's means any value that has none.
pub fn byte_dictionary<T: Copy + Eq + Hash>(values: &[T]) -> (Vec<T>, Vec<u8>) {
    let (mut entries, mut known, mut overflows) = (Vec::new(), HashMap::new(), false);
    let code = |&value: &T| {
        if let Some(&code) = known.get(&value) {
            return code;
        }
        if entries.len() == BYTE_CODES {
            overflows = true;
            return u8::MAX;
        }
        let code = entries.len() as u8;
        known.insert(value, code);
        entries.push(value);
        code
    };
    let codes = values.iter().map(code).collect();
    if overflows {
        entries.pop();
    }
    (entries, codes)
}

fn encode_dictionary(values: &[i128], width: usize, out: &mut Vec<u8>) {
    let (entries, codes) = byte_dictionary(values);
    write_count(entries.len(), out);
    entries.iter().for_each(|&entry| put(entry, width, out));
    for (&value, code) in values.iter().zip(codes) {
        out.push(code);
        if usize::from(code) == entries.len() {
            put(value, width, out);
        }
    }
}

fn encode_repeats(values: &[i128], width: usize, out: &mut Vec<u8>) {
    for run in values.chunk_by(|a, b| a == b) {
        put(run[0], width, out);
        write_varint(run.len(), out);
    }
}

pub fn parse(input: &mut Input, rows: usize) -> Parsed<Vec<i128>> {
    let tag = Encoding::parse(input)?;
    let width = parse_width(input)?;
    let mut values = Vec::with_capacity(rows);
    match tag {
        Encoding::Fixed => {
            for _ in 0..rows {
                values.push(take(input, width)?);
            }
        }
        Encoding::Mostly | Encoding::Steps => {
            let (short_width, mut base) = (parse_width(input)?, 0);
            for _ in 0..rows {
                let value = match take(input, short_width)? {
                    short if short == escape(short_width) => take(input, width)?,
                    short => short.wrapping_add(base),
                };
                if tag == Encoding::Steps {
                    base = value;
                }
                values.push(value);
            }
        }
        Encoding::ByteDictionary => {
            let entries = (0..input.count(BYTE_CODES)?).map(|_| take(input, width));
            let entries = entries.collect::<Parsed<Vec<_>>>()?;
            for _ in 0..rows {
                values.push(match entries.get(usize::from(input.u8()?)) {
                    Some(&entry) => entry,
                    None => take(input, width)?,
                });
            }
        }
        Encoding::Repeats => {
            while values.len() < rows {
                let value = take(input, width)?;
                values.resize(values.len() + input.varint(rows - values.len())?, value);
            }
        }
        _ => return Err(MISPLACED),
    }
    Ok(values)
}

fn parse_width(input: &mut Input) -> Parsed<usize> {
    let width = input.u8()?;
    ensure((1..=16).contains(&width), "a width is out of range")?;
    Ok(width.into())
}
