//! The rows of a zone that are still standing.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, NullBuffer};
use slipher_segment::{MAX_ZONE_ROWS, Rows};

pub struct Selection {
    count: usize,
    /// Whether any row has been dropped. Until then `picked` means nothing.
    narrowed: bool,
    /// The first `count` are the selected rows.
    picked: Box<[u32; MAX_ZONE_ROWS]>,
    /// Scratch space: a bit for each selected row.
    mask: Vec<u64>,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            count: 0,
            narrowed: false,
            picked: Box::new([0; MAX_ZONE_ROWS]),
            mask: Vec::new(),
        }
    }
}

impl Selection {
    /// Selects all of a new zone.
    pub fn reset(&mut self, zone_rows: usize) {
        (self.count, self.narrowed) = (zone_rows, false);
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The place in the zone of the `at`th selected row.
    pub fn row(&self, at: usize) -> usize {
        if self.narrowed {
            self.picked[at] as usize
        } else {
            at
        }
    }

    /// The selected rows of a block that has the zone at `zone`.
    pub fn rows(&self, zone: Range<usize>) -> Rows<'_> {
        Rows::new(zone, self.narrowed.then_some(&self.picked[..self.count]))
    }

    pub fn clear(&mut self) {
        self.narrow_to(0);
    }

    /// Keeps the rows whose value is not NULL and passes. `values` has one for each selected row.
    #[inline]
    pub fn keep_values(
        &mut self,
        values: &[i64],
        nulls: Option<NullBuffer>,
        passes: impl Fn(i64) -> bool,
    ) {
        let verdicts = values.iter().map(|&value| passes(value));
        match nulls {
            None => self.keep(verdicts),
            Some(nulls) => self.keep(verdicts.zip(&nulls).map(|(passes, valid)| passes & valid)),
        }
    }

    /// Every row is written, and the next overwrites it if it has failed, so the loops have no
    /// branch. The remainders spare them their bounds checks.
    #[inline]
    fn keep(&mut self, verdicts: impl Iterator<Item = bool>) {
        let (picked, mut kept) = (&mut *self.picked, 0);
        if self.narrowed {
            for (at, passes) in verdicts.enumerate() {
                picked[kept % MAX_ZONE_ROWS] = picked[at % MAX_ZONE_ROWS];
                kept += usize::from(passes);
            }
        } else {
            for (row, passes) in verdicts.enumerate() {
                picked[kept % MAX_ZONE_ROWS] = row as u32;
                kept += usize::from(passes);
            }
        }
        self.narrow_to(kept);
    }

    /// `dropped` counts among the selected rows.
    pub fn drop_rows(&mut self, dropped: impl Iterator<Item = usize>) {
        self.mask.clear();
        self.mask.resize(self.count / 64, u64::MAX);
        self.mask.push((1 << (self.count % 64)) - 1);
        dropped.for_each(|row| self.mask[row / 64] &= !(1 << (row % 64)));
        self.apply_mask();
    }

    /// `keep` has a bit for each selected row.
    pub fn keep_bits(&mut self, keep: &BooleanBuffer) {
        self.mask.clear();
        self.mask.extend(keep.bit_chunks().iter_padded());
        self.apply_mask();
    }

    fn apply_mask(&mut self) {
        let kept = self.mask.iter().map(|word| word.count_ones() as usize);
        if kept.sum::<usize>() == self.count {
            return;
        }
        let (picked, mut kept) = (&mut *self.picked, 0);
        for (index, mut word) in self.mask.iter().copied().enumerate() {
            while word != 0 {
                let position = index * 64 + word.trailing_zeros() as usize;
                picked[kept] = if self.narrowed {
                    picked[position]
                } else {
                    position as u32
                };
                kept += 1;
                word &= word - 1;
            }
        }
        self.narrow_to(kept);
    }

    fn narrow_to(&mut self, kept: usize) {
        self.narrowed |= kept < self.count;
        self.count = kept;
    }
}
