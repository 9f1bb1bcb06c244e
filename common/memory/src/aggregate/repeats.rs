//! Finds the rows of a batch that repeat one another, if nearly all do.
//!
//! Rows are compared by their fixed-width form, so a long string counts as a repeat only where it
//! shares its bytes, as those from a dictionary or a join do. Two kinds may thus be equal after all.
//! Values that differ in only a few neighbouring bits, such as flags and years, need no hashing.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};

const MAX_KINDS: usize = 1024;
/// A sparse table has few collisions, and so few mispredicted branches.
const SLOTS: usize = 8 * MAX_KINDS;

pub struct Repeats {
    /// For each kind of row, the first of that kind.
    pub first_rows: Vec<u32>,
    /// For each row, its kind.
    pub kinds: Vec<u16>,
    /// While columns are being added, the kinds are codes below this, which may have gaps.
    codes: usize,
}

impl Repeats {
    /// `None` if there are too many kinds, or a column has no fixed-width form.
    pub fn among<'a>(columns: impl Iterator<Item = &'a ArrayRef>, rows: usize) -> Option<Self> {
        let mut repeats = Self {
            first_rows: Vec::new(),
            kinds: vec![0; rows],
            codes: 1,
        };
        for column in columns {
            if let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) {
                repeats.split_by_bits(nulls.inner())?;
            }
            match (column.data_type(), column.data_type().primitive_width()) {
                (DataType::Boolean, _) => repeats.split_by_bits(column.as_boolean().values()),
                (DataType::Utf8View | DataType::BinaryView, _) | (_, Some(16)) => {
                    repeats.split_by_words::<u128>(column)
                }
                (_, Some(8)) => repeats.split_by_words::<u64>(column),
                (_, Some(4)) => repeats.split_by_words::<u32>(column),
                (_, Some(2)) => repeats.split_by_words::<u16>(column),
                _ => None,
            }?;
        }
        if repeats.first_rows.len() != repeats.codes {
            repeats.close_gaps()?;
        }
        Some(repeats)
    }

    fn close_gaps(&mut self) -> Option<()> {
        let mut kinds = [u16::MAX; SLOTS];
        self.first_rows.clear();
        for (row, code) in self.kinds.iter_mut().enumerate() {
            let kind = &mut kinds[usize::from(*code) % SLOTS];
            if *kind == u16::MAX {
                *kind = self.first_rows.len() as u16;
                self.first_rows.push(row as u32);
            }
            *code = *kind;
        }
        (self.first_rows.len() <= MAX_KINDS).then_some(())
    }

    fn split_by_bits(&mut self, bits: &BooleanBuffer) -> Option<()> {
        self.split(bits.iter().map(u8::from))
    }

    fn split_by_words<T: ArrowNativeType + Into<u128>>(&mut self, column: &ArrayRef) -> Option<()> {
        let data = column.to_data();
        let bytes = data.buffers().first()?;
        // An interval is less aligned than the word of its size.
        bytes.as_ptr().cast::<T>().is_aligned().then_some(())?;
        let values = &data.buffer::<T>(0)[..data.len()];
        self.append_bits(values)
            .or_else(|| self.split(values.iter().copied()))
    }

    /// Adds to each code the bits in which the values differ, if there is room for them.
    fn append_bits<T: Copy + Into<u128>>(&mut self, values: &[T]) -> Option<()> {
        let first: u128 = (*values.first()?).into();
        let varying = (values.iter()).fold(0, |bits, &value| bits | (value.into() ^ first));
        let varying = u64::try_from(varying).ok()?;
        let shift = varying.trailing_zeros() % u64::BITS;
        let width = u64::BITS - (varying >> shift).leading_zeros();
        if width > SLOTS.ilog2() || self.codes << width > SLOTS {
            return None;
        }
        for (code, &value) in self.kinds.iter_mut().zip(values) {
            *code = *code << width | ((value.into() as u64 & varying) >> shift) as u16;
        }
        self.codes <<= width;
        Some(())
    }

    /// Divides each kind by its rows' values.
    fn split<T: Copy + PartialEq + Into<u128>>(
        &mut self,
        values: impl Iterator<Item = T>,
    ) -> Option<()> {
        let mut slots = [u16::MAX; SLOTS];
        let mut known: Vec<(T, u16)> = Vec::new();
        self.first_rows.clear();
        for (row, (kind, value)) in self.kinds.iter_mut().zip(values).enumerate() {
            let mut slot = home(value.into(), *kind);
            loop {
                match known.get(usize::from(slots[slot])) {
                    Some(entry) if *entry == (value, *kind) => break,
                    Some(_) => slot = (slot + 1) % SLOTS,
                    None if known.len() == MAX_KINDS => return None,
                    None => {
                        slots[slot] = known.len() as u16;
                        known.push((value, *kind));
                        self.first_rows.push(row as u32);
                        break;
                    }
                }
            }
            *kind = slots[slot];
        }
        self.codes = known.len();
        Some(())
    }
}

#[inline]
fn home(value: u128, kind: u16) -> usize {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let folded = value as u64 ^ ((value >> 64) as u64).wrapping_mul(ODD).rotate_left(32);
    let mixed = (folded ^ (u64::from(kind) << 22)).wrapping_mul(ODD);
    (mixed >> (u64::BITS - SLOTS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{BooleanArray, Int32Array, Int64Array, StringViewArray};

    use super::*;

    #[test]
    fn tells_rows_apart_by_every_column_and_by_null() {
        let columns: [ArrayRef; 3] = [
            Arc::new(Int32Array::from(vec![
                Some(9),
                Some(0),
                None,
                Some(0),
                Some(0),
                Some(0),
            ])),
            Arc::new(StringViewArray::from(vec!["z", "a", "a", "b", "a", "a"])),
            Arc::new(BooleanArray::from(vec![
                true, true, true, true, false, true,
            ])),
        ];
        let columns = columns.map(|column| column.slice(1, 5));
        let repeats = Repeats::among(columns.iter(), 5).unwrap();
        assert_eq!(repeats.kinds, [0, 1, 2, 3, 0]);
        assert_eq!(repeats.first_rows, [0, 1, 2, 3]);
    }

    #[test]
    fn columns_of_near_and_of_far_values_mix_in_any_order() {
        let column = |period: i64, step: i64| -> ArrayRef {
            let values = (0..420).map(|n| 1000 + n % period * step);
            Arc::new(Int64Array::from_iter_values(values))
        };
        let mut columns = [
            column(2, 8),
            column(3, -777_777),
            column(1, 0),
            column(5, 300),
            column(7, 1),
        ];
        for _ in 0..columns.len() {
            columns.rotate_left(1);
            let repeats = Repeats::among(columns.iter(), 420).unwrap();
            assert_eq!(repeats.kinds, Vec::from_iter((0..420).map(|n| n % 210)));
            assert_eq!(repeats.first_rows, Vec::from_iter(0..210));
        }
    }

    #[test]
    fn gives_up_on_many_kinds() {
        let among = |kinds: i64| {
            let column: ArrayRef = Arc::new(Int64Array::from_iter((0..4096).map(|n| n % kinds)));
            Repeats::among([&column].into_iter(), 4096).map(|repeats| repeats.first_rows.len())
        };
        assert_eq!([among(1024), among(1025)], [Some(1024), None]);
    }
}
