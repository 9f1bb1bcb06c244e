//! Writes rows as delimited text, CSV, fixed-width text or JSON.

use arrow::array::{Array, RecordBatch};
use slipher_common::text::format::{Style, TextWriter};
use slipher_common::text::parse::excerpt;
use slipher_common::types::SqlType;
use slipher_common::unload::{TextLayout, TextStyle, UnloadFormat, UnloadSpec};
use slipher_common::{Result, SqlError, SqlState, json};

/// A CHAR goes without its padding.
pub fn text_of<'a>(
    spec: &UnloadSpec,
    batch: &'a RecordBatch,
    position: usize,
) -> Result<TextWriter<'a>> {
    let sql_type = match spec.columns[position].1 {
        SqlType::Char(bytes) => SqlType::Varchar(bytes),
        other => other,
    };
    let style = Style {
        zone: spec.zone,
        ..Style::DEFAULT
    };
    Ok(TextWriter::new(batch.column(position), sql_type)?.styled(style))
}

pub fn write_header(spec: &UnloadSpec, layout: &TextLayout) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for (place, &position) in spec.written.iter().enumerate() {
        write_field(
            layout,
            place,
            Some(spec.columns[position].0.as_bytes()),
            &mut out,
        )?;
    }
    out.push(b'\n');
    Ok(out)
}

pub fn write_rows(spec: &UnloadSpec, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    let columns = spec.written.iter().map(|&at| {
        Ok((
            text_of(spec, batch, at)?,
            batch.column(at).logical_nulls(),
            &spec.columns[at],
        ))
    });
    let (columns, mut text) = (columns.collect::<Result<Vec<_>>>()?, Vec::new());
    for row in 0..batch.num_rows() {
        for (place, (writer, nulls, (name, sql_type))) in columns.iter().enumerate() {
            text.clear();
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            let value = is_valid.then(|| {
                writer.write(row, &mut text);
                &text[..]
            });
            match &spec.layout.format {
                UnloadFormat::Text(layout) => write_field(layout, place, value, out)
                    .map_err(|error| error.detail(format!("The column is \"{name}\".")))?,
                _ => {
                    out.push(if place == 0 { b'{' } else { b',' });
                    write_member(name, *sql_type, value, out);
                }
            }
        }
        if spec.layout.format == UnloadFormat::Json {
            out.push(b'}');
        }
        out.push(b'\n');
    }
    Ok(())
}

fn write_field(
    layout: &TextLayout,
    place: usize,
    value: Option<&[u8]>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (delimiter, text) = (
        layout.delimiter,
        value.unwrap_or(layout.null_text.as_bytes()),
    );
    if place > 0 && !matches!(layout.style, TextStyle::FixedWidth(_)) {
        out.push(delimiter);
    }
    let breaks = |byte: u8| byte == delimiter || matches!(byte, b'\n' | b'\r');
    match layout.style {
        TextStyle::Csv if text.iter().any(|&byte| breaks(byte) || byte == b'"') => {
            out.push(b'"');
            write_marked(text, |byte| (byte == b'"').then_some(b'"'), out);
            out.push(b'"');
        }
        TextStyle::Csv => out.extend_from_slice(text),
        TextStyle::Delimited {
            adds_quotes,
            escapes,
        } => {
            out.extend(adds_quotes.then_some(b'"'));
            let is_special = |byte| {
                breaks(byte) || byte == b'\\' || (adds_quotes && matches!(byte, b'"' | b'\''))
            };
            match escapes && value.is_some() {
                true => write_marked(text, |byte| is_special(byte).then_some(b'\\'), out),
                false => out.extend_from_slice(text),
            }
            out.extend(adds_quotes.then_some(b'"'));
        }
        TextStyle::FixedWidth(ref widths) => {
            let width = widths.get(place).map_or(0, |&width| width as usize);
            let padding = width
                .checked_sub(String::from_utf8_lossy(text).chars().count())
                .ok_or_else(|| {
                    let message = format!(
                        "value is wider than its {width} characters: \"{}\"",
                        excerpt(text)
                    );
                    SqlError::new(SqlState::StringDataRightTruncation, message)
                })?;
            out.extend_from_slice(text);
            out.resize(out.len() + padding, b' ');
        }
    }
    Ok(())
}

/// Each byte, after its mark if it has one.
fn write_marked(text: &[u8], mark: impl Fn(u8) -> Option<u8>, out: &mut Vec<u8>) {
    for &byte in text {
        out.extend(mark(byte));
        out.push(byte);
    }
}

fn write_member(name: &str, sql_type: SqlType, value: Option<&[u8]>, out: &mut Vec<u8>) {
    json::write_string(name, out);
    out.push(b':');
    // NaN and the infinities are no numbers in JSON.
    let is_number = |text: &[u8]| {
        sql_type.arrow_type().is_numeric() && text.last().is_some_and(u8::is_ascii_digit)
    };
    match value {
        None => out.extend(b"null"),
        Some(text) if sql_type == SqlType::Super || is_number(text) => out.extend_from_slice(text),
        Some(text) => json::write_string(&String::from_utf8_lossy(text), out),
    }
}
