//! The few rows of a block that its encoding cannot hold. They are put in after decoding.

use super::input::{Input, Parsed, ensure};
use super::{Rows, integers, write_count};

pub struct Patches {
    /// Ascending.
    rows: Vec<i64>,
    values: Vec<i64>,
}

impl Patches {
    /// Stores those of a block's `values` that are in `rows`.
    pub fn encode(rows: &[i64], values: &[i64], out: &mut Vec<u8>) {
        write_count(rows.len(), out);
        integers::encode_simply(rows, out);
        integers::encode_simply(
            &Vec::from_iter(rows.iter().map(|&row| values[row as usize])),
            out,
        );
    }

    pub fn parse(input: &mut Input, block_rows: usize) -> Parsed<Self> {
        let count = input.count(block_rows)?;
        let rows = integers::parse_simple(input, count)?;
        integers::check_codes(&rows, block_rows)?;
        ensure(rows.is_sorted(), "patches are out of order")?;
        let values = integers::parse_simple(input, count)?;
        Ok(Self { rows, values })
    }

    pub fn memory_bytes(&self) -> usize {
        2 * size_of_val(&self.values[..])
    }

    /// `decoded` has a value for each of `rows`.
    pub fn apply<T>(&self, rows: Rows, decoded: &mut [T], map: impl Fn(i64) -> T) {
        let first_from = |row| {
            self.rows
                .partition_point(|&patched| (patched as usize) < row)
        };
        for patch in first_from(rows.start)..first_from(rows.end) {
            let row = self.rows[patch] as usize - rows.start;
            let position = match rows.picked {
                None => Some(row),
                Some(picked) => picked.binary_search(&(row as u32)).ok(),
            };
            if let Some(position) = position {
                decoded[position] = map(self.values[patch]);
            }
        }
    }
}
