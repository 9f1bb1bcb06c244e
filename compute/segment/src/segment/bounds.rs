//! A zone's least and greatest value, in one form for every type.

use super::index::{ZoneEntry, join, split};

/// A number that orders as the value it stands for does.
///
/// Equal keys mean equal values, except for strings of more than 15 bytes, which share a key
/// with all others that start alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OrderKey(pub i128);

const PREFIX_BYTES: usize = 15;

impl OrderKey {
    /// NaN is greatest, and -0.0 is 0.0. The key fits 64 bits.
    #[inline]
    pub fn of_float(value: f64) -> Self {
        let bits = if value.is_nan() {
            i64::MAX
        } else {
            value.abs().to_bits() as i64
        };
        Self(if value < 0.0 { -bits } else { bits }.into())
    }

    /// The first bytes, then a length that tells a short string from its zero padding.
    #[inline]
    pub fn of_bytes(value: &[u8]) -> Self {
        let mut key = value.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; PREFIX_BYTES + 1];
            padded[..value.len()].copy_from_slice(value);
            padded
        });
        key[PREFIX_BYTES] = value.len().min(PREFIX_BYTES + 1) as u8;
        Self(i128::from_be_bytes(key) ^ i128::MIN)
    }

    /// The first eight bytes of the string that this is the key of, with the first one lowest.
    pub fn first_bytes(self) -> i64 {
        (((self.0 ^ i128::MIN) >> 64) as i64).swap_bytes()
    }

    /// Whether no other string has the key of `value`.
    pub fn is_exact_for(value: &[u8]) -> bool {
        value.len() <= PREFIX_BYTES
    }

    /// The greatest key of any string that starts with `prefix`.
    pub fn last_with_prefix(prefix: &[u8]) -> Self {
        Self::of_bytes(&[prefix, &[u8::MAX; PREFIX_BYTES + 1]].concat())
    }
}

/// What one zone of one column holds. Text is bounded without its trailing blanks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// `None` if every row is NULL.
    pub range: Option<(OrderKey, OrderKey)>,
    pub nulls: u32,
    /// Whether any text ends in a blank, so that its bytes may lie outside the range.
    pub trailing_blanks: bool,
}

impl From<Bounds> for ZoneEntry {
    fn from(
        Bounds {
            range,
            nulls,
            trailing_blanks,
        }: Bounds,
    ) -> Self {
        let (min, max) = range.unwrap_or((OrderKey(1), OrderKey(0)));
        let ((min_low, min_high), (max_low, max_high)) = (split(min.0), split(max.0));
        Self {
            min_low,
            min_high,
            max_low,
            max_high,
            nulls,
            trailing_blanks,
        }
    }
}

impl From<&ZoneEntry> for Bounds {
    fn from(zone: &ZoneEntry) -> Self {
        let min = OrderKey(join(zone.min_low, zone.min_high));
        let max = OrderKey(join(zone.max_low, zone.max_high));
        Self {
            range: (min <= max).then_some((min, max)),
            nulls: zone.nulls,
            trailing_blanks: zone.trailing_blanks,
        }
    }
}
