//! The scanner under the datetime and interval grammars.

use super::number::saturating_value;
use crate::types::{MICROS_PER_MINUTE, MICROS_PER_SECOND};

/// Why a datetime or an interval could not be read.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    Syntax,
    Range,
}

/// The text that is still to be read.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn peek(&self) -> Option<u8> {
        self.0.first().copied()
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let rest = self.0.strip_prefix(&[byte]);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    pub fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().take_while(|&byte| wanted(byte)).count();
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    pub fn digits(&mut self) -> &'a [u8] {
        self.take_while(u8::is_ascii_digit)
    }

    /// Skips blanks and commas, and says whether there were any.
    pub fn skip_gap(&mut self) -> bool {
        let gap = self.take_while(|&byte| byte.is_ascii_whitespace() || byte == b',');
        !gap.is_empty()
    }

    /// Reads an optional sign, as 1 or -1.
    pub fn sign(&mut self) -> i64 {
        if self.eat(b'-') {
            return -1;
        }
        self.eat(b'+');
        1
    }

    /// Reads one or two digits.
    pub fn small_number(&mut self) -> Result<i64, Fault> {
        match self.digits() {
            digits @ ([_] | [_, _]) => Ok(value(digits)),
            _ => Err(Fault::Syntax),
        }
    }

    /// Reads an optional point and digits, as that fraction of `unit`, rounded.
    pub fn fraction_of(&mut self, unit: i64) -> i64 {
        if !self.eat(b'.') {
            return 0;
        }
        let digits = self.digits();
        let digits = &digits[..digits.len().min(18)];
        let denominator = 10i128.pow(digits.len() as u32);
        ((i128::from(value(digits)) * i128::from(unit) + denominator / 2) / denominator) as i64
    }

    /// Reads the `MI[:SS[.f]]` after an hour and its colon, as microseconds.
    pub fn minutes_and_seconds(&mut self) -> Result<i64, Fault> {
        let minutes = self.small_number()?;
        if !self.eat(b':') {
            return within_hour(minutes, 0);
        }
        Ok(within_hour(minutes, self.small_number()?)? + self.fraction_of(MICROS_PER_SECOND))
    }
}

/// A leap second is taken as the first second of the next minute.
pub(super) fn within_hour(minutes: i64, seconds: i64) -> Result<i64, Fault> {
    if minutes > 59 || seconds > 60 {
        return Err(Fault::Range);
    }
    Ok(minutes * MICROS_PER_MINUTE + seconds * MICROS_PER_SECOND)
}

/// The value of a run of digits, or `i64::MAX` if that is less.
pub(super) fn value(digits: &[u8]) -> i64 {
    i64::try_from(saturating_value(digits)).unwrap_or(i64::MAX)
}

/// Whether `word` is one of the blank-separated `names`, in any case.
pub(super) fn is_one_of(word: &[u8], names: &str) -> bool {
    let mut names = names.split(' ');
    names.any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
}
