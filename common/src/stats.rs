//! Column statistics, gathered by the writers and merged on commit.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnStats {
    pub nulls: u64,
    /// The least and greatest finite value, roughly, for estimates only: a number as itself, a
    /// date in days, a time or timestamp in microseconds. `None` for other types.
    pub range: Option<(f64, f64)>,
    pub distinct: DistinctSketch,
    /// Whether any value ends in a blank. This one is exact: while it is false, the planner
    /// compares the column's strings as plain bytes.
    pub trailing_blanks: bool,
}

impl ColumnStats {
    pub fn merge(&mut self, other: &Self) {
        self.nulls += other.nulls;
        self.range = match (self.range, other.range) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
        self.distinct.merge(&other.distinct);
        self.trailing_blanks |= other.trailing_blanks;
    }
}

const SKETCH_BITS: u32 = 10;
const SKETCH_REGISTERS: usize = 1 << SKETCH_BITS;
/// Higher ones count as this, so that the registers' weights fit in 64 bits together.
const MAX_RANK: u8 = 63 - SKETCH_BITS as u8;

/// A HyperLogLog count of distinct values, with a standard error of about 3%.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DistinctSketch(Box<[u8; SKETCH_REGISTERS]>);

impl Default for DistinctSketch {
    fn default() -> Self {
        Self(Box::new([0; SKETCH_REGISTERS]))
    }
}

impl DistinctSketch {
    /// Sketches are stored and merged across releases, so `hash` must be a frozen function.
    #[inline]
    pub fn insert(&mut self, hash: u64) {
        let rank = (hash | 1 << SKETCH_BITS).leading_zeros() as u8 + 1;
        let register = &mut self.0[hash as usize % SKETCH_REGISTERS];
        *register = rank.max(*register);
    }

    pub fn merge(&mut self, other: &Self) {
        for (mine, theirs) in self.0.iter_mut().zip(other.0.iter()) {
            *mine = (*mine).max(*theirs);
        }
    }

    pub fn estimate(&self) -> f64 {
        let registers = SKETCH_REGISTERS as f64;
        // Every statement asks this of every column, and whole numbers add up in vectors.
        let weights = self
            .0
            .iter()
            .map(|&rank| 1_u64 << MAX_RANK.saturating_sub(rank));
        let harmonic = weights.sum::<u64>() as f64 / (1_u64 << MAX_RANK) as f64;
        let raw = 0.7213 / (1.0 + 1.079 / registers) * registers * registers / harmonic;
        let empty = self.0.iter().filter(|&&rank| rank == 0).count();
        if raw <= 2.5 * registers && empty > 0 {
            registers * (registers / empty as f64).ln()
        } else {
            raw
        }
    }
}

impl From<DistinctSketch> for String {
    fn from(sketch: DistinctSketch) -> Self {
        hex::encode(&sketch.0[..])
    }
}

impl TryFrom<String> for DistinctSketch {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut sketch = Self::default();
        hex::decode_to_slice(text, &mut sketch.0[..])?;
        Ok(sketch)
    }
}
