//! Turns text, pushed in blocks that may end anywhere, into batches and bad rows.

use std::collections::VecDeque;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter;
use slipher_common::load::records::{MAX_ROW_BYTES, Malformed, count_newlines};
use slipher_common::load::{Dialect, TextFormat};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError};

use super::columns::{BadValue, Converter, Fields, converter};
use super::diagnosis::{BadRow, Problem};
use super::fields::{Stop, Strip};
use super::{final_line_endings, json, lines};
use crate::utf8::{invalid_utf8, may_have_noncharacter, mend};
use crate::{Projection, batch_of, batch_rows};

/// A batch of long rows ends early, at about this much text.
const BATCH_TEXT_BYTES: usize = 4 << 20;

pub struct Parser {
    format: TextFormat,
    projection: Projection,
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
    pub fn new(format: &TextFormat, projection: Projection) -> Self {
        Self {
            format: format.clone(),
            strip: Strip::new(format, &projection.columns),
            projection,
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
        self.projection.columns.len() > 1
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
        RecordBatch::new_empty(self.projection.schema.clone())
    }

    /// It must not be called again after a fatal row.
    pub fn next(&mut self) -> Result<Parsed> {
        let max_rows = batch_rows(self.projection.columns.len());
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
        bad.explain(&self.format, &self.projection.columns, file, first_line)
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
                &self.projection.columns,
                format.values.replacement,
                self.input == Input::Whole,
            ),
        };
        let length = self.strip.row_start(self.strip.rows());
        let mut problems = self.strip.take_problems();
        for Fault {
            row,
            position,
            is_kept,
            error,
        } in self.convert(&mut batch, length)
        {
            let value = self.value_at(length, row, position).to_vec();
            let start = self.strip.row_start(row);
            let span = self.strip.span(row, position).range();
            let offset = if self.strip.copied().is_empty() {
                span.start.saturating_sub(start)
            } else {
                0
            };
            batch
                .rejected
                .extend((!is_kept).then_some(batch.rows + row));
            problems.push((
                start,
                Problem::Value {
                    is_kept,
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
        let rows = max_rows.min((self.buffer.len() + 1) / self.projection.columns.len().max(1));
        OpenBatch {
            converters: (self.projection.wanted())
                .map(|(_, column)| converter(column.sql_type, &self.format.values, rows))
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
        batch_of(
            &self.projection.schema,
            arrays,
            batch.rows - batch.rejected.len(),
        )
    }

    /// The text in which the strip's values lie, if its rows take `length` bytes of the input.
    fn strip_text(&self, length: usize) -> &[u8] {
        match self.strip.copied() {
            [] => &self.buffer[self.parsed..][..length],
            copied => copied,
        }
    }

    fn value_at(&self, length: usize, row: usize, position: usize) -> &[u8] {
        let span = self.strip.span(row, position).range();
        self.strip_text(length).get(span).unwrap_or_default()
    }

    /// Appends the strip's rows to the batch. Returns the worst fault of each row that has any.
    fn convert(&self, batch: &mut OpenBatch, length: usize) -> Vec<Fault> {
        let (strip, bytes, rules) = (&self.strip, self.strip_text(length), &self.format.values);
        let (mut faults, mended) = (Vec::new(), self.mended(bytes));
        let text = match &mended {
            Ok(text) => text,
            Err(mended) => {
                faults = self.find_mended(length, mended.as_bytes());
                mended.as_str()
            }
        };
        let has_nul = memchr::memchr(0, bytes).is_some();
        let null_text = match self.format.dialect {
            // No text is equal to this one, which is not UTF-8.
            Dialect::Json(_) => b"\xff",
            _ => self.format.null_text.as_bytes(),
        };
        for ((position, column), converter) in self.projection.wanted().zip(&mut batch.converters) {
            let fields = Fields {
                text,
                strip,
                has_nul,
                position,
                column,
                null_text,
            };
            let is_kept = rules.accepts_any_value;
            let fault = |(row, error): BadValue| Fault {
                row,
                position,
                is_kept,
                error,
            };
            faults.extend(converter.append(&fields).into_iter().map(fault));
        }
        faults.sort_by_key(|fault| (fault.row, fault.is_kept));
        faults.dedup_by_key(|fault| fault.row);
        faults
    }

    /// The text as it is, or else with replacements.
    fn mended<'a>(&self, bytes: &'a [u8]) -> Result<&'a str, String> {
        let replacement = self.format.values.replacement;
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) if replacement.is_none() || !may_have_noncharacter(text) => Ok(text),
            _ => Err(mend(bytes, replacement)),
        }
    }

    #[cold]
    fn find_mended(&self, length: usize, mended: &[u8]) -> Vec<Fault> {
        let (mut faults, rules) = (Vec::new(), &self.format.values);
        for (position, column) in self.projection.wanted() {
            let is_kept = rules.accepts_any_value
                || (rules.replacement.is_some() && matches!(column.sql_type, SqlType::Varchar(_)));
            let rows = (0..self.strip.rows()).filter(|&row| {
                let now = mended.get(self.strip.span(row, position).range());
                now.unwrap_or_default() != self.value_at(length, row, position)
            });
            faults.extend(rows.map(|row| Fault {
                row,
                position,
                is_kept,
                error: invalid_utf8(),
            }));
        }
        faults
    }
}

/// A bad value in a strip.
struct Fault {
    row: usize,
    position: usize,
    /// Whether its row is kept, with something else in its place.
    is_kept: bool,
    error: SqlError,
}
