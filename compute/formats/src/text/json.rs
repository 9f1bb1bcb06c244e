//! JSON: a row for each object or array, with only white space between them.
//!
//! A field is a string's characters, or else a value's JSON text, so numbers keep every digit.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use slipher_common::load::{JsonMapping, JsonPath, JsonStep};
use slipher_common::table::Column;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};

use super::diagnosis::Problem;
use super::fields::{Stop, Strip};
use crate::is_same_name;
use crate::utf8::{invalid_utf8, mend};

pub fn split(
    strip: &mut Strip,
    text: &[u8],
    mapping: &JsonMapping,
    columns: &[Column],
    replacement: Option<u8>,
    is_last_text: bool,
) -> Stop {
    let mut end = 0;
    loop {
        let rest = text[end..].trim_ascii_start();
        let start = text.len() - rest.len();
        strip.skip_row(start, None);
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        let outcome = match values.next() {
            Some(Ok(_)) if matches!(rest[0], b'{' | b'[') => {
                end = start + values.byte_offset();
                match (str::from_utf8(&text[start..end]), replacement) {
                    (Ok(row), _) => add_fields(strip, row, mapping, columns),
                    (Err(_), Some(_)) => add_fields(
                        strip,
                        &mend(&text[start..end], replacement),
                        mapping,
                        columns,
                    )
                    .inspect(|()| strip.note(Problem::Mended)),
                    (Err(_), None) => Err(invalid_utf8()),
                }
            }
            None => return Stop::OutOfText { in_quotes: false },
            Some(Err(cause)) if cause.is_eof() => return Stop::OutOfText { in_quotes: false },
            Some(other) => {
                let cause = other.err();
                let to_the_end = is_last_text.then_some(rest.len());
                let Some(length) = bad_row_bytes(rest, cause.as_ref()).or(to_the_end) else {
                    return Stop::OutOfText { in_quotes: false };
                };
                end = start + length;
                Err(not_a_row(rest[0], cause))
            }
        };
        if let Some(stop) = strip.settle_row(text, end, outcome.map_err(Problem::Row)) {
            return stop;
        }
    }
}

/// Where the row after the bad one at the start of `text` most likely begins: on the next line. But
/// a broken object or array goes on until a line begins one that cannot be nested in it, lest a
/// part of it be taken for a row.
#[cold]
fn bad_row_bytes(text: &[u8], cause: Option<&serde_json::Error>) -> Option<usize> {
    let opens = |text: &[u8]| matches!(text.first(), Some(b'{' | b'['));
    let mut starts = memchr::memchr_iter(b'\n', text).map(|newline| newline + 1);
    let Some(cause) = cause.filter(|_| opens(text)) else {
        return starts.next();
    };
    let begins_row = |&(line, start): &(usize, usize)| {
        let (before, after) = text.split_at(start);
        let indent = (after.iter().take_while(|&byte| b" \t".contains(byte))).count();
        opens(&after[indent..])
            && ((line, indent + 1) == (cause.line(), cause.column())
                || !matches!(before.trim_ascii_end().last(), Some(b'[' | b',' | b':')))
    };
    (2..).zip(starts).find(begins_row).map(|(_, start)| start)
}

fn add_fields(
    strip: &mut Strip,
    row: &str,
    mapping: &JsonMapping,
    columns: &[Column],
) -> Result<()> {
    let is_object = row.starts_with('{');
    let members = if is_object {
        members_of(row)?
    } else {
        Vec::new()
    };
    for (position, column) in columns.iter().enumerate() {
        let value = match mapping {
            JsonMapping::ByName { .. } if !is_object => {
                return Err(invalid("the row is an array, not an object")
                    .hint("Rows that are arrays need a jsonpaths file. An array around all the rows must go, with its commas."));
            }
            &JsonMapping::ByName { ignores_case } => {
                let is_near = |key: &str| ignores_case && is_same_name(key, &column.name);
                member(&members, |key| key == column.name).or_else(|| member(&members, is_near))
            }
            JsonMapping::Paths(paths) if let Some(JsonPath(steps)) = paths.get(position) => {
                match &steps[..] {
                    [JsonStep::Key(name), steps @ ..] => {
                        follow(member(&members, |key| key == name), steps)?
                    }
                    steps => follow(Some(row), steps)?,
                }
            }
            JsonMapping::Paths(_) | JsonMapping::File(_) => {
                return Err(SqlError::internal("a column has no JSONPath"));
            }
        };
        let value = value.filter(|&value| value != "null");
        let text = match value {
            Some(string) if string.starts_with('"') && column.sql_type != SqlType::Super => {
                serde_json::from_str::<Text>(string).map_err(malformed)?.0
            }
            other => other.unwrap_or_default().into(),
        };
        strip.copy_field(|field| field.extend_from_slice(text.as_bytes()));
        if value.is_none() {
            strip.make_last_field_null();
        }
    }
    Ok(())
}

/// A missing key gives nothing, and a missing element is an error.
fn follow<'a>(mut value: Option<&'a str>, steps: &[JsonStep]) -> Result<Option<&'a str>> {
    for step in steps {
        let Some(text) = value.filter(|&text| text != "null") else {
            return Ok(None);
        };
        value = match step {
            JsonStep::Key(name) if text.starts_with('{') => {
                member(&members_of(text)?, |key| key == name)
            }
            JsonStep::Key(_) => None,
            &JsonStep::Index(index) => {
                let elements: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
                let missing =
                    || invalid("Invalid JSONPath format: Not an array or index out of range.");
                Some(elements.get(index).ok_or_else(missing)?.get())
            }
        };
    }
    Ok(value)
}

/// It borrows from the input unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type Members<'a> = Vec<(Text<'a>, &'a RawValue)>;

/// Of a key that is repeated, the last.
fn member<'a>(members: &Members<'a>, is_wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
    members
        .iter()
        .rfind(|(key, _)| is_wanted(&key.0))
        .map(|(_, value)| value.get())
}

fn members_of(object: &str) -> Result<Members<'_>> {
    struct InOrder;

    impl<'a> Visitor<'a> for InOrder {
        type Value = Members<'a>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Members<'a>, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    serde::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_str(object), InOrder)
        .map_err(malformed)
}

fn invalid(message: &str) -> SqlError {
    SqlError::new(SqlState::BadCopyFileFormat, message)
}

fn malformed(cause: serde_json::Error) -> SqlError {
    invalid("invalid JSON").detail(format!("Counting from the row's start: {cause}."))
}

#[cold]
fn not_a_row(first: u8, cause: Option<serde_json::Error>) -> SqlError {
    match (first, cause) {
        (b',', _) => invalid("a comma stands between rows")
            .hint("Only white space may separate rows of JSON."),
        (_, Some(cause)) => malformed(cause),
        (_, None) => invalid("the row is neither an object nor an array"),
    }
}
