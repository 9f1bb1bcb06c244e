//! The dialects that are read a line at a time: ESCAPE, REMOVEQUOTES and FIXEDWIDTH.

use slipher_common::load::TextFormat;
use slipher_common::{SqlError, SqlState};

use super::diagnosis::Problem;
use super::fields::{Stop, Strip};

/// Gives `add_fields` each row, without its line ending.
fn split_rows(
    strip: &mut Strip,
    text: &[u8],
    escapes: bool,
    mut add_fields: impl FnMut(&mut Strip, &[u8]) -> Result<(), Problem>,
) -> Stop {
    let is_escaped = |at: usize| {
        escapes
            && text[..at]
                .iter()
                .rev()
                .take_while(|&&byte| byte == b'\\')
                .count()
                % 2
                == 1
    };
    let mut start = 0;
    for newline in memchr::memchr_iter(b'\n', text).filter(|&at| !is_escaped(at)) {
        let has_return = newline > start && text[newline - 1] == b'\r' && !is_escaped(newline - 1);
        let row = &text[start..newline - usize::from(has_return)];
        start = newline + 1;
        let outcome = add_fields(strip, row);
        if let Some(stop) = strip.settle_row(text, start, outcome) {
            return stop;
        }
    }
    Stop::OutOfText { in_quotes: false }
}

pub fn split_marked(
    strip: &mut Strip,
    text: &[u8],
    format: &TextFormat,
    escapes: bool,
    removes_quotes: bool,
) -> Stop {
    let delimiter = format.delimiter;
    split_rows(strip, text, escapes, |strip, mut rest| {
        loop {
            let quote = rest
                .first()
                .copied()
                .filter(|first| removes_quotes && b"\"'".contains(first));
            let field = &rest[usize::from(quote.is_some())..];
            // The length of the value as written, if the field ends as it should.
            let length = strip.copy_field(|value| {
                let mut at = 0;
                loop {
                    match (&field[at..], quote) {
                        ([b'\\', byte, ..], _) if escapes => {
                            value.push(*byte);
                            at += 2;
                        }
                        ([], _) => return quote.is_none().then_some(at),
                        ([byte, ..], None) if *byte == delimiter => return Some(at),
                        ([byte, after @ ..], Some(quote))
                            if *byte == quote
                                && after.first().is_none_or(|next| *next == delimiter) =>
                        {
                            return Some(at);
                        }
                        ([byte, ..], _) => {
                            value.push(*byte);
                            at += 1;
                        }
                    }
                }
            });
            let length = length.ok_or_else(unclosed_quote)?;
            if field[..length] == *format.null_text.as_bytes() {
                strip.make_last_field_null();
            }
            match &field[length + usize::from(quote.is_some())..] {
                [] => return Ok(()),
                // A delimiter after the last field ends the row rather than adding a field.
                [_] if strip.has_all_fields() => return Ok(()),
                [_, after @ ..] => rest = after,
            }
        }
    })
}

#[cold]
fn unclosed_quote() -> Problem {
    Problem::Row(
        SqlError::new(SqlState::BadCopyFileFormat, "a quoted field has no closing quote")
            .hint("Under REMOVEQUOTES, a line break in a value needs a backslash and ESCAPE. CSV needs neither."),
    )
}

/// The last field that a line has may be short, as editors drop the blanks that pad it.
pub fn split_fixed(strip: &mut Strip, text: &[u8], format: &TextFormat, widths: &[u32]) -> Stop {
    split_rows(strip, text, false, |strip, mut rest| {
        for (position, &width) in widths.iter().enumerate() {
            if rest.is_empty() && position > 0 {
                break;
            }
            let is_continuation = |at: &usize| rest[*at] & 0xc0 == 0x80;
            let end = (0..rest.len())
                .filter(|at| !is_continuation(at))
                .nth(width as usize);
            let field;
            (field, rest) = rest.split_at(end.unwrap_or(rest.len()));
            strip.copy_field(|value| value.extend_from_slice(field));
            if field.trim_ascii_end() == format.null_text.as_bytes() {
                strip.make_last_field_null();
            }
        }
        match rest.trim_ascii() {
            [] => Ok(()),
            _ => Err(Problem::FieldCount(widths.len() + 1)),
        }
    })
}
