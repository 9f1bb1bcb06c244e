//! Finds the fields of a strip of rows.
//!
//! Sixty-four bytes at a time become a bit mask of their delimiters, newlines and quotes, and
//! only those bytes are then looked at. The quoting rules are those of
//! [`slipher_common::load::records`].

use std::ops::Range;

use slipher_common::load::records::{MAX_ROW_BYTES, Malformed, is_padding};
use slipher_common::load::{RowShape, TextFormat};
use slipher_common::table::Column;
use slipher_common::types::SqlType;

use super::diagnosis::Problem;

/// A strip ends with the first row that ends past this.
const STRIP_BYTES: usize = 24 << 10;
const BLOCK_BYTES: usize = 64;

/// Where a field's value lies in its strip.
#[derive(Clone, Copy)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// Its range is in no text.
    const NULL: Self = Self { start: 1, end: 0 };

    #[inline]
    fn new(start: usize, end: usize) -> Self {
        let (start, end) = (start as u32, end as u32);
        Self { start, end }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Why a strip ended.
#[derive(Clone, Copy)]
pub enum Stop {
    Full,
    /// No whole row is left.
    OutOfText {
        in_quotes: bool,
    },
    /// The end of the next row cannot be found.
    Malformed(Malformed),
}

pub struct Strip {
    delimiter: u8,
    quote: Option<u8>,
    columns: usize,
    /// Row after row.
    spans: Vec<Span>,
    /// Where each row starts, and then where the next strip does.
    row_starts: Vec<usize>,
    /// Positions in `spans` of the fields that hold doubled quotes.
    escaped: Vec<usize>,
    /// The values, for a dialect that cannot leave them in place. The spans then lie in this.
    copied: Vec<u8>,
    /// By where their rows start.
    problems: Vec<(usize, Problem)>,
    shape: RowShape,
    /// What stands for each column's field if it may be missing, and is.
    fillings: Vec<Span>,
    max_rows: usize,
    /// Blank lines from here on are no rows.
    blanks_from: usize,
}

impl Strip {
    pub fn new(format: &TextFormat, columns: &[Column]) -> Self {
        let filling = |column: &Column| match column.sql_type {
            SqlType::Varchar(_) if format.shape == RowShape::Filled => Span::new(0, 0),
            _ => Span::NULL,
        };
        Self {
            delimiter: format.delimiter,
            quote: format.quote,
            columns: columns.len(),
            spans: Vec::new(),
            row_starts: Vec::new(),
            escaped: Vec::new(),
            copied: Vec::new(),
            problems: Vec::new(),
            shape: format.shape,
            fillings: columns.iter().map(filling).collect(),
            max_rows: 0,
            blanks_from: 0,
        }
    }

    pub fn begin(&mut self, max_rows: usize, blanks_from: usize) {
        self.spans.clear();
        self.escaped.clear();
        self.copied.clear();
        self.row_starts.clear();
        self.row_starts.push(0);
        (self.max_rows, self.blanks_from) = (max_rows, blanks_from);
    }

    pub fn copied(&self) -> &[u8] {
        &self.copied
    }

    pub fn take_problems(&mut self) -> Vec<(usize, Problem)> {
        std::mem::take(&mut self.problems)
    }

    /// Adds a field to the open row, with what `write` appends as its value.
    pub fn copy_field<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.copied.len();
        let result = write(&mut self.copied);
        self.spans.push(Span::new(start, self.copied.len()));
        // Two values must not make one character between them.
        self.copied.push(b'\n');
        result
    }

    pub fn make_last_field_null(&mut self) {
        self.spans
            .last_mut()
            .into_iter()
            .for_each(|span| *span = Span::NULL);
    }

    /// How many fields the open row has.
    pub fn open_fields(&self) -> usize {
        self.spans.len() - self.rows() * self.columns
    }

    pub fn has_all_fields(&self) -> bool {
        self.open_fields() == self.columns
    }

    /// Ends the open row, which is the text before `next`. Says why the strip ends, if it does.
    #[inline(always)]
    fn end_row(&mut self, text: &[u8], next: usize) -> Option<Stop> {
        let start = self.row_start(self.rows());
        if next - start > MAX_ROW_BYTES + 1 {
            return Some(Stop::Malformed(Malformed::RowTooLong));
        } else if start >= self.blanks_from && matches!(text[start..next], [b'\n'] | [b'\r', b'\n'])
        {
            self.skip_row(next, None);
        } else if self.has_all_fields() || self.fit_row() {
            self.row_starts.push(next);
        } else {
            self.skip_row(next, Some(Problem::FieldCount(self.open_fields())));
        }
        self.stop_at(next)
    }

    /// As [`Self::end_row`], but drops the row if adding its fields has failed.
    pub fn settle_row(
        &mut self,
        text: &[u8],
        next: usize,
        outcome: Result<(), Problem>,
    ) -> Option<Stop> {
        let Err(problem) = outcome else {
            return self.end_row(text, next);
        };
        self.skip_row(next, Some(problem));
        self.stop_at(next)
    }

    fn stop_at(&self, next: usize) -> Option<Stop> {
        (next >= STRIP_BYTES || self.rows() == self.max_rows).then_some(Stop::Full)
    }

    /// Returns whether the format lets the open row be given the right number of fields.
    #[cold]
    fn fit_row(&mut self) -> bool {
        match (self.shape, self.fillings.get(self.open_fields()..)) {
            (RowShape::Exact, _) | (RowShape::Filled, None) => return false,
            (RowShape::Filled | RowShape::Loose, Some(missing)) => self.spans.extend(missing),
            (RowShape::Loose, None) => self.keep_fields_of(self.rows() + 1),
        }
        true
    }

    fn keep_fields_of(&mut self, rows: usize) {
        let spans = rows * self.columns;
        self.spans.truncate(spans);
        (self.escaped).truncate(self.escaped.partition_point(|&index| index < spans));
    }

    /// Reports something about the open row.
    pub fn note(&mut self, problem: Problem) {
        self.problems.push((self.row_start(self.rows()), problem));
    }

    /// Drops the open row, which is the text before `next`.
    pub fn skip_row(&mut self, next: usize, problem: Option<Problem>) {
        let rows = self.rows();
        self.keep_fields_of(rows);
        problem.into_iter().for_each(|problem| self.note(problem));
        self.row_starts[rows] = next;
    }

    pub fn rows(&self) -> usize {
        self.row_starts.len() - 1
    }

    pub fn row_start(&self, row: usize) -> usize {
        self.row_starts[row]
    }

    pub fn span(&self, row: usize, column: usize) -> Span {
        self.spans[row * self.columns + column]
    }

    #[inline]
    pub fn column(&self, column: usize) -> impl Iterator<Item = Span> {
        let rows = self.spans[..self.rows() * self.columns].chunks_exact(self.columns);
        rows.map(move |row| row[column])
    }

    /// Takes whole rows of plain text or CSV from the start of `text`, and undoubles their quotes
    /// in place.
    pub fn split(&mut self, text: &mut [u8]) -> Stop {
        let stop = self.find_fields(text);
        self.spans.truncate(self.rows() * self.columns);
        if let Some(quote) = self.quote {
            for &index in &self.escaped {
                if let Some(span) = self.spans.get_mut(index) {
                    span.end = span.start + undouble(&mut text[span.range()], quote) as u32;
                }
            }
        }
        stop
    }

    fn find_fields(&mut self, text: &[u8]) -> Stop {
        let delimiter = self.delimiter;
        let mut marks = Marks::new(text, delimiter, self.quote.unwrap_or(b'\n'));
        let mut start = 0;
        while let Some(mut at) = marks.next() {
            if text[at] == delimiter {
                self.spans.push(Span::new(start, at));
                start = at + 1;
                continue;
            }
            if text[at] == b'\n' {
                let end = at - usize::from(at > start && text[at - 1] == b'\r');
                // A delimiter after the last field ends the row rather than adding a field.
                if end > start || !self.has_all_fields() {
                    self.spans.push(Span::new(start, end));
                }
            } else if text[start..at].iter().rev().all(|&byte| is_padding(byte)) {
                at = match self.quoted_field(text, at, &mut marks) {
                    Ok(end) => end,
                    Err(stop) => return stop,
                };
            } else {
                continue;
            }
            start = at + 1;
            if text[at] == b'\n'
                && let Some(stop) = self.end_row(text, start)
            {
                return stop;
            }
        }
        Stop::OutOfText { in_quotes: false }
    }

    /// Takes the field whose opening quote is at `open`, and returns the position of the
    /// delimiter or newline after it.
    #[inline(always)]
    fn quoted_field(&mut self, text: &[u8], open: usize, marks: &mut Marks) -> Result<usize, Stop> {
        let quote = text[open];
        let mut escaped = false;
        loop {
            let close = marks.find(|&at| text[at] == quote);
            let close = close.ok_or(Stop::OutOfText { in_quotes: true })?;
            let next = marks.next().ok_or(Stop::OutOfText { in_quotes: false })?;
            let gap = &text[close + 1..next];
            if text[next] == quote && gap.is_empty() {
                escaped = true;
            } else if text[next] == quote || !gap.iter().all(|&byte| is_padding(byte)) {
                return Err(Stop::Malformed(Malformed::TextAfterQuote));
            } else {
                if escaped {
                    self.escaped.push(self.spans.len());
                }
                self.spans.push(Span::new(open + 1, close));
                return Ok(next);
            }
        }
    }
}

/// Returns the field's new length. The bytes that it no longer needs become blanks, so that
/// the strip stays valid UTF-8.
fn undouble(field: &mut [u8], quote: u8) -> usize {
    let (mut read, mut written) = (0, 0);
    while let Some(&byte) = field.get(read) {
        field[written] = byte;
        written += 1;
        read += 1 + usize::from(byte == quote);
    }
    field[written..].fill(b' ');
    written
}

/// The positions of a text's delimiters, newlines and quotes.
struct Marks<'a> {
    text: &'a [u8],
    delimiter: u8,
    quote: u8,
    block_start: usize,
    /// The marks of the current block that have not been returned yet.
    mask: u64,
}

impl<'a> Marks<'a> {
    #[inline(always)]
    fn new(text: &'a [u8], delimiter: u8, quote: u8) -> Self {
        Self {
            text,
            delimiter,
            quote,
            block_start: 0,
            mask: mask_of(text, delimiter, quote),
        }
    }
}

impl Iterator for Marks<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask == 0 {
            self.block_start += BLOCK_BYTES;
            let rest = self.text.get(self.block_start..)?;
            self.mask = mask_of(rest, self.delimiter, self.quote);
        }
        let position = self.block_start + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(position)
    }
}

/// A bit for each of the first 64 bytes of `text`, set if the byte is a mark.
#[inline(always)]
fn mask_of(text: &[u8], delimiter: u8, quote: u8) -> u64 {
    /// Multiplying by this gathers the low bits of eight bytes into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let is_mark = |byte: u8| (byte == delimiter) | (byte == b'\n') | (byte == quote);
    let Some(block) = text.first_chunk::<BLOCK_BYTES>() else {
        let bytes = text.iter();
        return bytes.rfold(0, |mask, &byte| mask << 1 | u64::from(is_mark(byte)));
    };
    let mut flags = [0; BLOCK_BYTES];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(is_mark(byte));
    }
    let words = flags.as_chunks().0.iter();
    words.rfold(0, |mask, &word| {
        mask << 8 | u64::from_le_bytes(word).wrapping_mul(GATHER) >> 56
    })
}
