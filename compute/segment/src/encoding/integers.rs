//! A stream of 64-bit integers, in whichever encoding suits it.
//!
//! Packing is the default, because it decodes fastest and reads single rows. Run length, delta,
//! dictionary and patches must each beat it by a margin that pays for their slower decoding.

use super::dictionary::{Dictionary, mix};
use super::input::{Input, Parsed, ensure};
use super::packed::{self, Frame, Packed, bits};
use super::patches::Patches;
use super::rows::{CHUNK, Rows};
use super::{Encoding, MISPLACED, write_count};

/// Shorter runs cost more in mispredicted branches than they save.
const MIN_MEAN_RUN: usize = 16;
/// The entries stay in the processor's nearest cache.
const MAX_DICTIONARY_ENTRIES: usize = 4096;
/// Delta encoding is judged on one chunk in this many.
const DELTA_SAMPLE_STEP: usize = 8;
/// Outliers are looked for in about this many values, of which at most one in this many may be one.
const OUTLIER_SAMPLE: usize = 256;
const MIN_ROWS_PER_OUTLIER: usize = 16;

/// Returns a shorter list that has every distinct value, if encoding came upon one.
pub fn encode(values: &[i64], out: &mut Vec<u8>) -> Option<Vec<i64>> {
    let frames = Frame::of_chunks(values);
    let packed_bytes = packed_bytes(&frames);
    if size_of_val(values) <= packed_bytes && values.len() < CHUNK {
        encode_plain(values, out);
        return None;
    }
    let changes = values
        .iter()
        .zip(values.iter().skip(1))
        .filter(|(a, b)| a != b);
    let runs = changes.count() + 1;
    if runs * MIN_MEAN_RUN <= values.len() && runs * 8 < packed_bytes {
        return Some(encode_runs(values, out));
    }
    if try_deltas(values, &frames, out) {
        return None;
    }
    let patched = paying_patches(values, packed_bytes);
    let bytes_to_beat = patched.as_ref().map_or(packed_bytes, Vec::len);
    if let Some(Dictionary { first_rows, codes }) = paying_dictionary(values, bytes_to_beat) {
        let entries: Vec<i64> = first_rows.iter().map(|&row| values[row]).collect();
        Encoding::Dictionary.write(out);
        write_count(entries.len(), out);
        encode_simply(&entries, out);
        packed::encode(&codes, &Frame::of_chunks(&codes), out);
        return Some(entries);
    }
    match patched {
        Some(patched) => out.extend(patched),
        None => pack_or_copy(values, &frames, out),
    }
    None
}

/// AZ64: bit-packed, either as offsets within a frame or as deltas.
pub fn encode_packed(values: &[i64], out: &mut Vec<u8>) {
    let frames = Frame::of_chunks(values);
    if !try_deltas(values, &frames, out) {
        pack_or_copy(values, &frames, out);
    }
}

/// Writes nothing, and returns false, unless they beat packing.
fn try_deltas(values: &[i64], frames: &[Frame], out: &mut Vec<u8>) -> bool {
    if !deltas_pay(values, frames) {
        return false;
    }
    let start = out.len();
    encode_deltas(values, out);
    let pays = out.len() - start < packed_bytes(frames).min(size_of_val(values));
    if !pays {
        out.truncate(start);
    }
    pays
}

fn packed_bytes(frames: &[Frame]) -> usize {
    frames.iter().map(|frame| frame.stored_bytes()).sum()
}

/// For the streams inside other encodings, which nest no further.
pub fn encode_simply(values: &[i64], out: &mut Vec<u8>) {
    pack_or_copy(values, &Frame::of_chunks(values), out);
}

fn pack_or_copy(values: &[i64], frames: &[Frame], out: &mut Vec<u8>) {
    if packed_bytes(frames) < size_of_val(values) {
        packed::encode(values, frames, out);
    } else {
        encode_plain(values, out);
    }
}

fn encode_plain(values: &[i64], out: &mut Vec<u8>) {
    Encoding::Plain.write(out);
    out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
}

fn encode_runs(values: &[i64], out: &mut Vec<u8>) -> Vec<i64> {
    let runs = values.chunk_by(|a, b| a == b);
    let (heads, lengths): (Vec<i64>, Vec<i64>) = runs.map(|run| (run[0], run.len() as i64)).unzip();
    Encoding::RunLength.write(out);
    write_count(heads.len(), out);
    encode_simply(&heads, out);
    encode_simply(&lengths, out);
    heads
}

fn deltas(chunk: &[i64]) -> impl Iterator<Item = i64> {
    chunk
        .iter()
        .zip(&chunk[1..])
        .map(|(before, after)| after.wrapping_sub(*before))
}

fn deltas_pay(values: &[i64], frames: &[Frame]) -> bool {
    let (mut packed_bits, mut delta_bits) = (0, 0);
    for (chunk, frame) in values.chunks(CHUNK).zip(frames).step_by(DELTA_SAMPLE_STEP) {
        packed_bits += frame.width();
        // The two bits stand for the cost of decoding.
        delta_bits += Frame::of(deltas(chunk)).width() + 2;
    }
    4 * delta_bits < 3 * packed_bits
}

/// Each chunk restarts from a stored value, so that it decodes alone.
fn encode_deltas(values: &[i64], out: &mut Vec<u8>) {
    Encoding::Delta.write(out);
    let mut steps = Vec::with_capacity(values.len());
    for chunk in values.chunks(CHUNK) {
        // A first step like the second does not widen the frame.
        let first_step = deltas(chunk).next().unwrap_or(0);
        out.extend(chunk[0].wrapping_sub(first_step).to_le_bytes());
        steps.push(first_step);
        steps.extend(deltas(chunk));
    }
    packed::encode(&steps, &Frame::of_chunks(&steps), out);
}

/// The values packed without their outliers, if that saves at least a fifth of `packed_bytes`.
fn paying_patches(values: &[i64], packed_bytes: usize) -> Option<Vec<u8>> {
    let budget_bytes = packed_bytes.min(size_of_val(values)) * 4 / 5;
    // An odd step does not fall in with the rows' own rhythm so easily.
    let mut sample = Vec::from_iter(
        values
            .iter()
            .copied()
            .step_by((values.len() / OUTLIER_SAMPLE) | 1),
    );
    sample.sort_unstable();
    let most = (sample.len() - sample.len() / MIN_ROWS_PER_OUTLIER).max(1);
    let spans = sample
        .windows(most)
        .map(|near| (near[most - 1].abs_diff(near[0]), near[0]));
    let (span, low) = spans.min()?;
    if values.len() * bits(span) / 8 >= budget_bytes {
        return None;
    }
    // The width that the span needs may have room for more on either side.
    let reach = u64::MAX.checked_shr(64 - bits(span) as u32).unwrap_or(0);
    let least = values.iter().copied().min()?;
    let low = least.max(low.saturating_sub_unsigned((reach - span) / 2));
    let range = low..=low.saturating_add_unsigned(reach);
    let mut outliers = Vec::new();
    let usual = Vec::from_iter((0..).zip(values).map(|(row, &value)| {
        if range.contains(&value) {
            return value;
        }
        outliers.push(row);
        low
    }));
    let mut out = vec![Encoding::Patched as u8];
    packed::encode(&usual, &Frame::of_chunks(&usual), &mut out);
    Patches::encode(&outliers, values, &mut out);
    (out.len() <= budget_bytes).then_some(out)
}

/// A dictionary that saves at least a third of `packed_bytes`.
fn paying_dictionary(values: &[i64], packed_bytes: usize) -> Option<Dictionary> {
    let budget_bytes = packed_bytes.min(size_of_val(values)) * 2 / 3;
    let padded_rows = values.len().next_multiple_of(CHUNK);
    let code_bits = (budget_bytes * 8)
        .checked_div(padded_rows)
        .filter(|&bits| bits > 0)?;
    let max_entries = 1 << code_bits.min(MAX_DICTIONARY_ENTRIES.ilog2() as usize);
    let hash = |row: usize| mix(values[row] as u64);
    let dictionary = Dictionary::build(values.len(), max_entries, hash, |a, b| {
        values[a] == values[b]
    })?;
    let entries = dictionary.first_rows.len();
    let bytes = entries * size_of::<i64>() + padded_rows * bits(entries as u64 - 1) / 8;
    (bytes <= budget_bytes).then_some(dictionary)
}

pub enum Integers {
    Plain(Vec<i64>),
    Packed(Packed),
    Patched(Packed, Patches),
    Delta { starts: Vec<i64>, steps: Packed },
    Dictionary { entries: Vec<i64>, codes: Packed },
    RunLength { heads: Vec<i64>, ends: Vec<u32> },
}

impl Integers {
    pub fn parse(input: &mut Input, rows: usize) -> Parsed<Self> {
        let encoding = Encoding::peek(input)?;
        if !matches!(encoding, Encoding::BitPacked | Encoding::FrameOfReference) {
            input.u8()?;
        }
        match encoding {
            Encoding::Plain => Ok(Self::Plain(input.values(rows, i64::from_le_bytes)?)),
            Encoding::BitPacked | Encoding::FrameOfReference => {
                Ok(Self::Packed(Packed::parse(input, rows)?))
            }
            Encoding::Patched => Ok(Self::Patched(
                Packed::parse(input, rows)?,
                Patches::parse(input, rows)?,
            )),
            Encoding::Delta => Ok(Self::Delta {
                starts: input.values(rows.div_ceil(CHUNK), i64::from_le_bytes)?,
                steps: Packed::parse(input, rows)?,
            }),
            Encoding::Dictionary => {
                let count = input.count(rows)?;
                let entries = parse_simple(input, count)?;
                let codes = Packed::parse(input, rows)?;
                let mut all = Vec::new();
                codes.read(Rows::all(0..rows), &mut all, |code| code);
                check_codes(&all, count)?;
                Ok(Self::Dictionary { entries, codes })
            }
            Encoding::RunLength => {
                let count = input.count(rows)?;
                let heads = parse_simple(input, count)?;
                let mut ends = parse_offsets(input, count)?;
                ensure(ends[count] as usize == rows, "runs do not add up")?;
                ends.remove(0);
                Ok(Self::RunLength { heads, ends })
            }
            _ => Err(MISPLACED),
        }
    }

    /// Values that were stored in another way, in a form that is small and can be read in parts.
    pub fn repacked(values: &[i64]) -> Parsed<Self> {
        let mut packed = Vec::new();
        encode_simply(values, &mut packed);
        Self::parse(&mut Input(&packed), values.len())
    }

    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Plain(values) => size_of_val(&values[..]),
            Self::Packed(packed) => packed.memory_bytes(),
            Self::Patched(packed, patches) => packed.memory_bytes() + patches.memory_bytes(),
            Self::Delta {
                starts: values,
                steps: packed,
            }
            | Self::Dictionary {
                entries: values,
                codes: packed,
            } => size_of_val(&values[..]) + packed.memory_bytes(),
            Self::RunLength { heads, ends } => size_of_val(&heads[..]) + size_of_val(&ends[..]),
        }
    }

    pub fn collect<T: Clone>(&self, rows: Rows, map: impl Fn(i64) -> T) -> Vec<T> {
        let mut out = Vec::with_capacity(rows.count());
        self.read(rows, &mut out, map);
        out
    }

    /// Appends the values of `rows` to `out`.
    pub fn read<T: Clone>(&self, rows: Rows, out: &mut Vec<T>, map: impl Fn(i64) -> T) {
        match self {
            Self::Plain(values) => rows.gather(values, out, map),
            Self::Packed(packed) => packed.read(rows, out, map),
            Self::Patched(packed, patches) => {
                let start = out.len();
                packed.read(rows, out, &map);
                patches.apply(rows, &mut out[start..], map);
            }
            Self::Dictionary { entries, codes } => {
                codes.read(rows, out, |code| map(entries[code as usize]));
            }
            Self::Delta { starts, steps } => {
                let mut values = [0; CHUNK];
                for (chunk, rows) in rows.by_chunk() {
                    steps.read_chunk(chunk, &mut values);
                    let mut sum = starts[chunk];
                    for value in &mut values {
                        sum = sum.wrapping_add(*value);
                        *value = sum;
                    }
                    rows.gather_chunk(&values, out, &map);
                }
            }
            Self::RunLength { heads, ends } => read_runs(heads, ends, rows, out, map),
        }
    }
}

fn read_runs<T: Clone>(
    heads: &[i64],
    ends: &[u32],
    rows: Rows,
    out: &mut Vec<T>,
    map: impl Fn(i64) -> T,
) {
    let mut run = ends.partition_point(|&end| end as usize <= rows.start);
    if let Some(picked) = rows.picked {
        out.extend(picked.iter().map(|&row| {
            while ends[run] as usize <= rows.start + row as usize {
                run += 1;
            }
            map(heads[run])
        }));
    } else {
        let mut row = rows.start;
        while row < rows.end {
            let end = rows.end.min(ends[run] as usize);
            out.resize(out.len() + end - row, map(heads[run]));
            (row, run) = (end, run + 1);
        }
    }
}

/// Reads all of a stream that [`encode_simply`] wrote.
pub fn parse_simple(input: &mut Input, count: usize) -> Parsed<Vec<i64>> {
    match Encoding::peek(input)? {
        Encoding::Plain | Encoding::BitPacked | Encoding::FrameOfReference => {
            Ok(Integers::parse(input, count)?.collect(Rows::all(0..count), |value| value))
        }
        _ => Err(MISPLACED),
    }
}

/// Reads `count` lengths as `count + 1` offsets from zero, all of which fit an `i32`.
pub fn parse_offsets(input: &mut Input, count: usize) -> Parsed<Vec<u32>> {
    let mut offsets = Vec::with_capacity(count + 1);
    let mut end = 0;
    offsets.push(0);
    for length in parse_simple(input, count)? {
        ensure(
            (0..=i64::from(i32::MAX) - end).contains(&length),
            "a length is out of range",
        )?;
        end += length;
        offsets.push(end as u32);
    }
    Ok(offsets)
}

pub fn check_codes(codes: &[i64], entries: usize) -> Parsed<()> {
    let known = codes.iter().all(|&code| (code as u64) < entries as u64);
    ensure(known, "a code is not in its dictionary")
}
