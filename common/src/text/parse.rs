//! Reads values from text, for COPY, casts and wire parameters alike.
//!
//! Every function ignores outer blanks, and fails with PostgreSQL's SQLSTATE and wording.

mod cursor;
mod datetime;
mod interval;
mod number;
mod pattern;
#[cfg(test)]
mod tests;

use cursor::{Fault, is_one_of};
pub use datetime::{date, days_from_civil, time, timestamp, timestamptz, timetz};
pub use interval::{interval, interval_to};
pub use number::{Rounding, bigint, decimal, double, integer, real, smallint};
pub use pattern::DatePattern;

use crate::{Result, SqlError, SqlState};

const EXCERPT_BYTES: usize = 100;

pub fn boolean(text: &[u8]) -> Result<bool> {
    match text.trim_ascii() {
        [b't' | b'T' | b'y' | b'Y' | b'1'] => Ok(true),
        [b'f' | b'F' | b'n' | b'N' | b'0'] => Ok(false),
        word if is_one_of(word, "true yes on") => Ok(true),
        word if is_one_of(word, "false no off") => Ok(false),
        _ => Err(invalid_syntax("boolean", text)),
    }
}

/// Reads hexadecimal digits, after an optional `\x`. An odd count implies a leading zero.
pub fn varbyte_hex(text: &[u8]) -> Result<Vec<u8>> {
    let trimmed = text.trim_ascii();
    let digits = trimmed.strip_prefix(b"\\x").unwrap_or(trimmed);
    let bytes = match digits.len() % 2 {
        0 => hex::decode(digits),
        _ => hex::decode([b"0", digits].concat()),
    };
    bytes.map_err(|_| invalid_syntax("binary varying", text))
}

/// Input as an error may show it: short, valid UTF-8, and without control characters.
pub fn excerpt(text: &[u8]) -> String {
    let mut shown = String::new();
    for chunk in text.utf8_chunks() {
        let valid = chunk.valid().chars().map(|c| match c.is_control() {
            true => c.escape_debug().to_string(),
            false => c.to_string(),
        });
        let invalid = chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}"));
        for piece in valid.chain(invalid) {
            if shown.len() >= EXCERPT_BYTES {
                return shown + "...";
            }
            shown += &piece;
        }
    }
    shown
}

#[cold]
fn invalid_syntax(type_name: &str, text: &[u8]) -> SqlError {
    let text = excerpt(text);
    SqlError::new(
        SqlState::InvalidTextRepresentation,
        format!("invalid input syntax for type {type_name}: \"{text}\""),
    )
}

#[cold]
fn datetime_error(fault: Fault, type_name: &str, text: &[u8]) -> SqlError {
    match fault {
        Fault::Syntax => SqlError {
            state: SqlState::InvalidDatetimeFormat,
            ..invalid_syntax(type_name, text)
        },
        Fault::Range => SqlError::new(
            SqlState::DatetimeFieldOverflow,
            format!("date/time field value out of range: \"{}\"", excerpt(text)),
        ),
    }
}
