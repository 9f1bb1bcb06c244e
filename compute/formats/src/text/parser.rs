//! Turns text, pushed in blocks that may end anywhere, into batches and bad rows.

use std::collections::VecDeque;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter;
use arrow::datatypes::SchemaRef;
use slipher_common::load::records::{MAX_ROW_BYTES, Malformed, count_newlines};
use slipher_common::load::{Dialect, TextFormat};
use slipher_common::table::{Column, schema_of};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};

use super::columns::{BadValue, Converter, Fields, converter};
use super::diagnosis::{BadRow, Problem};
use super::fields::{Stop, Strip};
use super::{final_line_endings, json, lines};
use crate::batch_rows;

/// A batch of long rows ends early, at about this much text.
const BATCH_TEXT_BYTES: usize = 4 << 20;

pub struct Parser {
    format: TextFormat,
    columns: Vec<Column>,
    schema: SchemaRef,
    strip: Strip,
    buffer: Vec<u8>,
    /// Where in `buffer` the first unparsed row starts, and how many lines came before it.
    parsed: usize,
    lines: u64,
    /// Where in `buffer` the blank lines at its end start.
    blank_tail: usize,
    input: Input,
    batch: Option<OpenBatch>,
    /// In the order of the input.
    bad_rows: VecDeque<BadRow>,
}

pub enum Parsed {
    Batch(RecordBatch),
    Bad(Box<BadRow>),
    /// More input is needed or, once that has ended, there is no more.
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Open,
    /// Ended; an unfinished row belongs to another slice.
    Cut,
    /// Ended with its last row.
    Whole,
}

struct OpenBatch {
    converters: Vec<Box<dyn Converter>>,
    rows: usize,
    /// Those of its rows that have a bad value.
    rejected: Vec<usize>,
    text_bytes: usize,
}

impl Parser {
    pub fn new(format: &TextFormat, columns: Vec<Column>) -> Self {
        Self {
            format: format.clone(),
            schema: schema_of(&columns).into(),
            strip: Strip::new(format, &columns),
            columns,
            buffer: Vec::new(),
            parsed: 0,
            lines: 0,
            blank_tail: 0,
            input: Input::Open,
            batch: None,
            bad_rows: VecDeque::new(),
        }
    }

    /// With a single column, a blank line is a row like any other.
    pub fn ignores_final_blank_lines(&self) -> bool {
        self.columns.len() > 1
    }

    pub fn push(&mut self, block: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.parsed));
        self.buffer.extend_from_slice(block);
        let endings = final_line_endings(&self.buffer);
        let tail = self.buffer.len() - endings;
        self.blank_tail = match memchr::memchr(b'\n', &self.buffer[tail..]) {
            _ if endings > MAX_ROW_BYTES / 2 || !self.ignores_final_blank_lines() => {
                self.buffer.len()
            }
            _ if tail == 0 => 0,
            newline => newline.map_or(self.buffer.len(), |newline| tail + newline + 1),
        };
    }

    /// Ends the input, whose last row need not have a newline.
    pub fn end_last_row(&mut self) {
        if self.buffer.last().is_some_and(|&last| last != b'\n') {
            self.buffer.push(b'\n');
        }
        self.input = Input::Whole;
    }

    /// Ends the input, dropping any row that is not whole.
    pub fn end_before_unfinished_row(&mut self) {
        self.input = Input::Cut;
    }

    pub fn has_ended(&self) -> bool {
        self.input != Input::Open
    }

    /// How many it has parsed.
    pub fn lines(&self) -> u64 {
        self.lines
    }

    pub fn empty_batch(&self) -> RecordBatch {
        RecordBatch::new_empty(self.schema.clone())
    }

    /// It must not be called again after a fatal row.
    pub fn next(&mut self) -> Result<Parsed> {
        let max_rows = batch_rows(self.columns.len());
        // What blank lines mean depends on whether anything follows them.
        let end = if self.has_ended() {
            self.buffer.len()
        } else {
            self.blank_tail
        };
        let mut has_rows = self.parsed < end;
        loop {
            if let Some(bad) = self.bad_rows.pop_front() {
                return Ok(Parsed::Bad(Box::new(bad)));
            }
            let is_due = |batch: &mut OpenBatch| {
                batch.rows == max_rows
                    || batch.text_bytes >= BATCH_TEXT_BYTES
                    || (!has_rows && self.input != Input::Open)
            };
            match self.batch.take_if(is_due) {
                Some(batch) if batch.rows > batch.rejected.len() => {
                    return self.close(batch).map(Parsed::Batch);
                }
                _ if !has_rows => return Ok(Parsed::Nothing),
                _ => has_rows = self.parse_strip(end, max_rows),
            }
        }
    }

    /// The error for a row of this parser's, whose input began on `first_line` of `file`.
    pub fn explain(&self, bad: BadRow, file: &str, first_line: u64) -> SqlError {
        bad.explain(&self.format, &self.columns, file, first_line)
    }

    /// Returns whether there may be more whole rows before `end`.
    fn parse_strip(&mut self, end: usize, max_rows: usize) -> bool {
        let mut batch = self
            .batch
            .take()
            .unwrap_or_else(|| self.open_batch(max_rows));
        let blanks_from = match self.input {
            _ if self.format.ignores_blank_lines => 0,
            Input::Whole if self.ignores_final_blank_lines() => {
                self.blank_tail.saturating_sub(self.parsed)
            }
            _ => usize::MAX,
        };
        let (strip, format, text) = (
            &mut self.strip,
            &self.format,
            &mut self.buffer[self.parsed..end],
        );
        strip.begin(max_rows - batch.rows, blanks_from);
        let stop = match &format.dialect {
            Dialect::Plain => strip.split(text),
            &Dialect::Marked {
                escapes,
                removes_quotes,
            } => lines::split_marked(strip, text, format, escapes, removes_quotes),
            Dialect::FixedWidth(widths) => lines::split_fixed(strip, text, format, widths),
            Dialect::Json(mapping) => json::split(
                strip,
                text,
                mapping,
                &self.columns,
                format.values.replacement,
            ),
        };
        let length = self.strip.row_start(self.strip.rows());
        let mut problems = self.strip.take_problems();
        for (row, position, value, error) in self.convert(&mut batch, length) {
            let start = self.strip.row_start(row);
            let span = self.strip.span(row, position).range();
            let offset = if self.strip.copied().is_empty() {
                span.start.saturating_sub(start)
            } else {
                0
            };
            batch.rejected.push(batch.rows + row);
            problems.push((
                start,
                Problem::Value {
                    position,
                    offset,
                    value,
                    error: Box::new(error),
                },
            ));
        }
        let is_too_long = end - self.parsed - length > MAX_ROW_BYTES;
        let is_cut_short = self.input == Input::Whole && self.parsed + length < end;
        let malformed = match stop {
            Stop::Malformed(malformed) => Some(malformed),
            Stop::OutOfText { in_quotes: true } if is_too_long || is_cut_short => {
                Some(Malformed::UnclosedQuote)
            }
            Stop::OutOfText { .. } if is_too_long => Some(Malformed::RowTooLong),
            Stop::OutOfText { .. } if is_cut_short => Some(Malformed::Unfinished),
            Stop::OutOfText { .. } | Stop::Full => None,
        };
        problems.extend(malformed.map(|malformed| (length, Problem::Malformed(malformed))));
        problems.sort_by_key(|(start, _)| *start);
        self.pass(length, problems);
        batch.rows += self.strip.rows();
        batch.text_bytes += length;
        self.batch = Some(batch);
        matches!(stop, Stop::Full) && self.parsed < end
    }

    /// Moves past a strip, and notes its bad rows.
    fn pass(&mut self, length: usize, problems: Vec<(usize, Problem)>) {
        let (text, mut counted) = (&self.buffer[self.parsed..], 0);
        for (start, problem) in problems {
            self.lines += count_newlines(&text[std::mem::replace(&mut counted, start)..start]);
            let rest = &text[start..];
            let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
            self.bad_rows.push_back(BadRow {
                lines_before: self.lines,
                text: line.strip_suffix(b"\r").unwrap_or(line).to_vec(),
                problem,
            });
        }
        self.lines += count_newlines(&text[counted..length]);
        self.parsed += length;
    }

    fn open_batch(&self, max_rows: usize) -> OpenBatch {
        // Each field takes at least a byte, so a small file needs only small arrays.
        let rows = max_rows.min((self.buffer.len() + 1) / self.columns.len().max(1));
        let converters = self.columns.iter();
        OpenBatch {
            converters: converters
                .map(|c| converter(c.sql_type, &self.format.values, rows))
                .collect(),
            rows: 0,
            rejected: Vec::new(),
            text_bytes: 0,
        }
    }

    fn close(&self, batch: OpenBatch) -> Result<RecordBatch> {
        let mut arrays = Vec::from_iter(batch.converters.into_iter().map(|c| c.finish()));
        if !batch.rejected.is_empty() {
            let mut kept = vec![true; batch.rows];
            batch.rejected.iter().for_each(|&row| kept[row] = false);
            let kept = BooleanArray::from(kept);
            arrays = arrays
                .iter()
                .map(|array| filter(array, &kept))
                .collect::<Result<_, _>>()?;
        }
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }

    /// Appends the strip's rows to the batch. Returns the first bad value of each row that has one:
    /// its row, its column, its text and its error.
    fn convert(
        &mut self,
        batch: &mut OpenBatch,
        length: usize,
    ) -> Vec<(usize, usize, Vec<u8>, SqlError)> {
        let strip = &self.strip;
        let bytes = match strip.copied() {
            [] => &self.buffer[self.parsed..][..length],
            copied => copied,
        };
        let value_at = |row, position| {
            bytes
                .get(strip.span(row, position).range())
                .unwrap_or_default()
        };
        let (mut bad, replacement) = (Vec::new(), self.format.values.replacement);
        let mended;
        let text = match simdutf8::basic::from_utf8(bytes) {
            Ok(text) if replacement.is_none() || text.is_ascii() => text,
            _ => {
                for (position, column) in self.columns.iter().enumerate() {
                    let accepts =
                        replacement.is_some() && matches!(column.sql_type, SqlType::Varchar(_));
                    let rows = (0..strip.rows()).filter(|&row| {
                        !accepts && str::from_utf8(value_at(row, position)).is_err()
                    });
                    bad.extend(rows.map(|row| (row, position, invalid_utf8())));
                }
                mended = mend(bytes, replacement);
                &mended
            }
        };
        let has_nul = memchr::memchr(0, bytes).is_some();
        let is_json = matches!(self.format.dialect, Dialect::Json(_));
        for (position, converter) in batch.converters.iter_mut().enumerate() {
            let fields = Fields {
                text,
                strip,
                has_nul,
                position,
                column: &self.columns[position],
                // No text is equal to this one, which is not UTF-8.
                null_text: if is_json {
                    b"\xff"
                } else {
                    self.format.null_text.as_bytes()
                },
            };
            let found: Vec<BadValue> = converter.append(&fields);
            bad.extend(found.into_iter().map(|(row, error)| (row, position, error)));
        }
        bad.sort_by_key(|(row, ..)| *row);
        bad.dedup_by_key(|(row, ..)| *row);
        Vec::from_iter(
            (bad.into_iter()).map(|(row, position, error)| {
                (row, position, value_at(row, position).to_vec(), error)
            }),
        )
    }
}

/// Text of the same length. With a `replacement`, that also stands for Unicode's noncharacters.
pub fn mend(bytes: &[u8], replacement: Option<u8>) -> String {
    let stand_in = |bytes| std::iter::repeat_n(char::from(replacement.unwrap_or(b'?')), bytes);
    let is_noncharacter =
        |c: char| matches!(c, '\u{fdd0}'..='\u{fdef}') || c as u32 & 0xfffe == 0xfffe;
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match replacement.is_some() && is_noncharacter(c) {
                true => text.extend(stand_in(c.len_utf8())),
                false => text.push(c),
            }
        }
        text.extend(stand_in(chunk.invalid().len()));
    }
    text
}

#[cold]
pub fn invalid_utf8() -> SqlError {
    let message = "invalid byte sequence for encoding \"UTF8\"";
    SqlError::new(SqlState::CharacterNotInRepertoire, message)
        .hint("If the file is in Latin-1 and not UTF-8, add ENCODING ISO88591. ACCEPTINVCHARS replaces such bytes in a VARCHAR.")
}
