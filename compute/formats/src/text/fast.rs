//! Fast paths for the commonest shapes of values.
//!
//! `None` means only that the value has another shape: the general parser then decides. The
//! numeric paths take the whole strip, so that they can load eight bytes whatever the length.

use slipher_common::types::MICROS_PER_DAY;
use slipher_common::zone::Zone;
use std::ops::Range;

use slipher_common::text::parse::days_from_civil;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const MAX_DIGITS: usize = 16;

/// The value of one to eight digits, without a branch on their number.
#[inline(always)]
fn eight_digits(text: &[u8], start: usize, length: usize) -> Option<u64> {
    let word = u64::from_le_bytes(*text.get(start..)?.first_chunk()?);
    // The shift drops the bytes after the digits, and brings in leading zeros.
    let digits = (word ^ ZEROS) << (64 - 8 * length);
    if (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let twos = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours * 10_000 + (fours >> 32)) & 0xffff_ffff)
}

#[inline(always)]
fn digits(text: &[u8], field: Range<usize>) -> Option<u64> {
    match field.end.wrapping_sub(field.start) {
        length @ 1..=8 => eight_digits(text, field.start, length),
        length @ 9..=MAX_DIGITS => {
            let high = eight_digits(text, field.start, length - 8)?;
            Some(high * 100_000_000 + eight_digits(text, field.end - 8, 8)?)
        }
        _ => None,
    }
}

/// Whether the field starts with a minus, and where the rest of it starts.
#[inline(always)]
fn sign(text: &[u8], start: usize) -> (bool, usize) {
    let negative = text.get(start) == Some(&b'-');
    (negative, start + usize::from(negative))
}

#[inline(always)]
pub fn integer<T: TryFrom<i64>>(text: &[u8], field: Range<usize>) -> Option<T> {
    let (negative, start) = sign(text, field.start);
    let magnitude = digits(text, start..field.end)? as i64;
    T::try_from(if negative { -magnitude } else { magnitude }).ok()
}

/// Reads decimals that have as many places as their column, or no point.
#[derive(Clone, Copy)]
pub struct Decimal {
    scale: usize,
    /// Ten to the scale, if that fits.
    one: Option<u64>,
    limit: u128,
}

impl Decimal {
    pub fn new(precision: u8, scale: u8) -> Self {
        Self {
            scale: scale.into(),
            one: 10u64.checked_pow(scale.into()),
            limit: match precision {
                // Held in 64 bits. The general parser reads the least value.
                19 => 1 << 63,
                _ => 10u128.pow(precision.into()),
            },
        }
    }

    #[inline(always)]
    pub fn read(self, text: &[u8], field: Range<usize>) -> Option<i128> {
        let (negative, start) = sign(text, field.start);
        let point = field.end.wrapping_sub(self.scale + 1);
        let (whole, fraction) = if point > start && text.get(point) == Some(&b'.') {
            (start..point, digits(text, point + 1..field.end)?)
        } else {
            (start..field.end, 0)
        };
        let units = u128::from(digits(text, whole)?) * u128::from(self.one?) + u128::from(fraction);
        let signed = units as i128;
        (units < self.limit).then_some(if negative { -signed } else { signed })
    }
}

#[inline(always)]
fn number<const N: usize>(digits: [u8; N]) -> Option<u32> {
    let digits = digits.map(|digit| digit.wrapping_sub(b'0'));
    let valid = digits.iter().fold(true, |all, &digit| all & (digit < 10));
    valid.then(|| {
        digits
            .iter()
            .fold(0, |sum, &digit| sum * 10 + u32::from(digit))
    })
}

/// `YYYY-MM-DD`
#[inline(always)]
pub fn date(field: &[u8]) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = field else {
        return None;
    };
    let year = number([y1, y2, y3, y4]).filter(|&year| year > 0)?;
    days_from_civil(year as i32, number([m1, m2])?, number([d1, d2])?)
}

/// `HH:MI:SS`, with up to six places.
#[inline(always)]
pub fn time(field: &[u8]) -> Option<i64> {
    let (&[h1, h2, b':', m1, m2, b':', s1, s2], rest) = field.split_first_chunk()? else {
        return None;
    };
    let micros = match rest {
        [] => 0,
        [b'.', places @ ..] if places.len() <= 6 => {
            number(std::array::from_fn::<_, 6, _>(|place| {
                places.get(place).copied().unwrap_or(b'0')
            }))?
        }
        _ => return None,
    };
    let (hours, minutes, seconds) = (number([h1, h2])?, number([m1, m2])?, number([s1, s2])?);
    (hours < 24 && minutes < 60 && seconds < 60)
        .then(|| i64::from((hours * 60 + minutes) * 60 + seconds) * 1_000_000 + i64::from(micros))
}

/// A date and a time in the shapes above, perhaps marked as UTC.
#[inline(always)]
pub fn timestamp(field: &[u8]) -> Option<i64> {
    let (day, [b' ' | b'T', rest @ ..]) = field.split_at_checked(10)? else {
        return None;
    };
    let clock = match rest {
        [clock @ .., b'Z'] | [clock @ .., b'+', b'0', b'0'] => clock,
        clock => clock,
    };
    Some(i64::from(date(day)?) * MICROS_PER_DAY + time(clock)?)
}

/// As [`timestamp`], where a time that names no zone is in `zone`.
pub fn instant(field: &[u8], zone: Zone) -> Option<i64> {
    let micros = timestamp(field)?;
    match field {
        [.., b'Z'] | [.., b'+', b'0', b'0'] => Some(micros),
        _ => zone.to_instant(micros),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use slipher_common::text::parse::{self, Rounding};

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn numbers_agree_with_the_general_parser(
            field in "[-+ ]?[0-9]{0,18}[./:é]?[0-9]{0,3}",
            scale in 0..4u8,
        ) {
            let text = format!(".|{field}|-1234567");
            let (text, range) = (text.as_bytes(), 2..2 + field.len());
            let unsigned = field.strip_prefix('-').unwrap_or(&field);
            let plain = unsigned.len() <= MAX_DIGITS && unsigned.starts_with(char::is_numeric);
            let expected = field.parse::<i64>().ok().filter(|_| plain);
            prop_assert_eq!(integer(text, range.clone()), expected);
            if let Some(units) = Decimal::new(12, scale).read(text, range) {
                let general = parse::decimal(field.as_bytes(), 12, scale, Rounding::Truncate);
                prop_assert_eq!(Ok(units), general);
            }
        }

        #[test]
        fn timestamps_agree_with_the_general_parser(
            field in "[0-9]{4}-[01][0-9]-[0-3][0-9][ T][0-2][0-9](:[0-6][0-9:]){2}(\\.[0-9]{0,7})?Z?",
        ) {
            if let Some(micros) = timestamp(field.as_bytes()) {
                prop_assert_eq!(Ok(micros), parse::timestamptz(field.as_bytes(), Zone::UTC));
            }
        }
    }
}
