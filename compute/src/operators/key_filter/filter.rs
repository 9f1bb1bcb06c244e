//! A set of integer keys that is quick to probe: a byte for each value of a short span, a bit for
//! each of a dense one, or else a Bloom filter.

use std::fmt;

/// Up to this span, bytes stay in the nearer caches, and are a fifth quicker to probe than bits.
const MAX_FLAGS: u64 = 1 << 16;
/// A bitmap of up to this many bits stays in cache however few are set.
const SMALL_BITMAP_BITS: u64 = 1 << 23;
const MAX_BITMAP_BITS: u64 = 1 << 26;
const MAX_BITMAP_BITS_PER_KEY: u64 = 1024;
const BLOOM_BITS_PER_KEY: usize = 16;

pub struct KeyFilter {
    /// With no keys, `min` is above `max`.
    min: i64,
    max: i64,
    pub keys: KeySet,
}

pub enum KeySet {
    Flags(Flags),
    Bitmap(Bitmap),
    Bloom(Bloom),
}

/// With no keys, the least is above the greatest.
pub(super) fn range_of(parts: &[Vec<i64>]) -> (i64, i64) {
    (parts.iter().flatten()).fold((i64::MAX, i64::MIN), |(min, max), &key| {
        (min.min(key), max.max(key))
    })
}

impl KeyFilter {
    pub fn new(parts: &[Vec<i64>]) -> Self {
        let keys = || parts.iter().flatten().copied();
        let count: usize = parts.iter().map(Vec::len).sum();
        let (min, max) = range_of(parts);
        let span = if count == 0 { 0 } else { max.abs_diff(min) };
        let dense_bits =
            (count as u64 * MAX_BITMAP_BITS_PER_KEY).clamp(SMALL_BITMAP_BITS, MAX_BITMAP_BITS);
        let keys = if span < MAX_FLAGS {
            let mut flags = vec![0; span as usize + 2];
            keys().for_each(|key| flags[key.abs_diff(min) as usize] = 1);
            KeySet::Flags(Flags { min, flags })
        } else if span < dense_bits {
            let mut words = vec![0; span as usize / 64 + 2];
            keys()
                .map(|key| key.abs_diff(min))
                .for_each(|bit| words[bit as usize / 64] |= 1 << (bit % 64));
            KeySet::Bitmap(Bitmap { min, words })
        } else {
            let mut words = vec![0; (count * BLOOM_BITS_PER_KEY / 64).next_power_of_two()];
            keys().for_each(|key| {
                let (word, bits) = Bloom::place(key, words.len());
                words[word] |= bits;
            });
            KeySet::Bloom(Bloom { words })
        };
        Self { min, max, keys }
    }

    /// False only if no key is in `min..=max`.
    pub fn overlaps(&self, min: i64, max: i64) -> bool {
        let (min, max) = (min.max(self.min), max.min(self.max));
        min <= max
            && match &self.keys {
                KeySet::Flags(flags) => flags.any_between(min, max),
                KeySet::Bitmap(bitmap) => bitmap.any_between(min, max),
                KeySet::Bloom(_) => true,
            }
    }
}

impl fmt::Debug for KeyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyFilter({}..={})", self.min, self.max)
    }
}

pub struct Flags {
    min: i64,
    /// Ends in a zero, which stands for every key out of range.
    flags: Vec<u8>,
}

impl Flags {
    #[inline]
    pub fn contains(&self, key: i64) -> bool {
        let at = (key.wrapping_sub(self.min) as u64).min(self.flags.len() as u64 - 1);
        self.flags[at as usize] != 0
    }

    fn any_between(&self, min: i64, max: i64) -> bool {
        self.flags[min.abs_diff(self.min) as usize..=max.abs_diff(self.min) as usize].contains(&1)
    }
}

pub struct Bitmap {
    min: i64,
    /// Ends in an empty word, which stands for every key out of range, so a probe has no branch.
    words: Vec<u64>,
}

impl Bitmap {
    #[inline]
    pub fn contains(&self, key: i64) -> bool {
        let bit = key.wrapping_sub(self.min) as u64;
        let word = (bit / 64).min(self.words.len() as u64 - 1);
        self.words[word as usize] >> (bit % 64) & 1 == 1
    }

    fn any_between(&self, min: i64, max: i64) -> bool {
        let (first, last) = (
            min.abs_diff(self.min) as usize,
            max.abs_diff(self.min) as usize,
        );
        let (from_first, up_to_last) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
        match &self.words[first / 64..=last / 64] {
            [head, middle @ .., tail] => {
                head & from_first != 0
                    || tail & up_to_last != 0
                    || middle.iter().any(|&word| word != 0)
            }
            one => one.iter().any(|word| word & from_first & up_to_last != 0),
        }
    }
}

/// A key's four bits are all in one word, so a probe is one load.
pub struct Bloom {
    /// A power of two of them.
    words: Vec<u64>,
}

impl Bloom {
    #[inline]
    fn place(key: i64, words: usize) -> (usize, u64) {
        let product = u128::from(key as u64) * 0x9E37_79B9_7F4A_7C15;
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xD6E8_FEB8_6659_FD93);
        let bit = |shift: u32| 1 << (hash >> shift & 63);
        (
            (hash >> 20) as usize & (words - 1),
            bit(40) | bit(46) | bit(52) | bit(58),
        )
    }

    #[inline]
    pub fn may_contain(&self, key: i64) -> bool {
        let (word, bits) = Self::place(key, self.words.len());
        self.words[word] & bits == bits
    }
}
