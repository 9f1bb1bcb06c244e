//! Finds where the rows of a text input start, without parsing their fields.
//!
//! In plain text every newline ends a row. In CSV, only one outside quotes does, and a quote
//! opens a quoted field only at the start of a field: elsewhere it is data.

use memchr::{memchr, memchr_iter, memrchr};

use super::TextFormat;
use crate::{Result, SqlError, SqlState};

pub const MAX_ROW_BYTES: usize = 4 << 20;

/// What may stand between a quoted field and the delimiters around it.
#[inline]
pub fn is_padding(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

/// Why the end of a row cannot be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    RowTooLong,
    UnclosedQuote,
    TextAfterQuote,
    Unfinished,
}

impl From<Malformed> for SqlError {
    fn from(malformed: Malformed) -> Self {
        match malformed {
            Malformed::RowTooLong => {
                Self::new(SqlState::ProgramLimitExceeded, "row is longer than 4 MB")
                    .hint("Each row must end with a line feed.")
            }
            Malformed::UnclosedQuote => {
                Self::new(SqlState::BadCopyFileFormat, "unterminated CSV quoted field")
                    .hint("If quotes are data here, use DELIMITER without CSV, or another QUOTE.")
            }
            Malformed::TextAfterQuote => Self::new(
                SqlState::BadCopyFileFormat,
                "text follows the closing quote of a CSV field",
            )
            .hint("Check the DELIMITER. A quote inside a quoted field must be doubled."),
            Malformed::Unfinished => Self::new(
                SqlState::BadCopyFileFormat,
                "the input ends in the middle of a row",
            ),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Nothing but padding has come since the last delimiter or row.
    FieldStart,
    Unquoted,
    Quoted,
    /// Just after a quote that closes its field, unless another follows.
    Closing,
    /// In the padding after a closing quote.
    Closed,
}

/// Follows the input's quoting from block to block.
#[derive(Clone)]
pub struct RowScanner {
    delimiter: u8,
    quote: Option<u8>,
    state: State,
    position: u64,
    row_start: u64,
}

impl RowScanner {
    /// A scanner for input in which a row starts at `position`.
    pub fn new(format: &TextFormat, position: u64) -> Self {
        Self {
            delimiter: format.delimiter,
            quote: format.quote,
            state: State::FieldStart,
            position,
            row_start: position,
        }
    }

    /// One scanner for each state that the input may be in at `position`.
    pub fn in_every_state(format: &TextFormat, position: u64) -> Vec<Self> {
        use State::{Closed, Closing, FieldStart, Quoted, Unquoted};
        let states = match format.quote {
            Some(_) => &[FieldStart, Unquoted, Quoted, Closing, Closed][..],
            None => &[FieldStart],
        };
        let scanner = Self::new(format, position);
        let in_state = |&state| Self { state, ..scanner };
        states.iter().map(in_state).collect()
    }

    /// How far the input has been scanned.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Where the row that has not ended yet starts; after an error, the malformed row.
    pub fn row_start(&self) -> u64 {
        self.row_start
    }

    pub fn scan(&mut self, mut bytes: &[u8]) -> Result<(), Malformed> {
        while !bytes.is_empty() {
            let taken = self.step(bytes)?;
            self.position += taken as u64;
            bytes = &bytes[taken..];
        }
        match (self.position - self.row_start, self.state) {
            (length, _) if length <= MAX_ROW_BYTES as u64 => Ok(()),
            (_, State::Quoted) => Err(Malformed::UnclosedQuote),
            _ => Err(Malformed::RowTooLong),
        }
    }

    /// Moves to the next state, and returns how many bytes that took.
    fn step(&mut self, bytes: &[u8]) -> Result<usize, Malformed> {
        let next_quote = || self.quote.and_then(|quote| memchr(quote, bytes));
        match self.state {
            State::FieldStart | State::Unquoted => {
                let quote_at = next_quote();
                self.pass_unquoted(&bytes[..quote_at.unwrap_or(bytes.len())]);
                let Some(quote_at) = quote_at else {
                    return Ok(bytes.len());
                };
                if self.state == State::FieldStart {
                    self.state = State::Quoted;
                }
                Ok(quote_at + 1)
            }
            State::Quoted => Ok(next_quote().map_or(bytes.len(), |quote_at| {
                self.state = State::Closing;
                quote_at + 1
            })),
            State::Closing | State::Closed => {
                self.state = match bytes[0] {
                    b'\n' => {
                        self.row_start = self.position + 1;
                        State::FieldStart
                    }
                    byte if byte == self.delimiter => State::FieldStart,
                    byte if Some(byte) == self.quote && self.state == State::Closing => {
                        State::Quoted
                    }
                    byte if is_padding(byte) => State::Closed,
                    _ => return Err(Malformed::TextAfterQuote),
                };
                Ok(1)
            }
        }
    }

    fn pass_unquoted(&mut self, run: &[u8]) {
        if let Some(newline) = memrchr(b'\n', run) {
            self.row_start = self.position + newline as u64 + 1;
        }
        let significant = |&&byte: &&u8| byte == self.delimiter || !is_padding(byte);
        match run.iter().rfind(significant) {
            Some(&byte) if byte == self.delimiter || byte == b'\n' => {
                self.state = State::FieldStart;
            }
            Some(_) => self.state = State::Unquoted,
            None => {}
        }
    }
}

/// Passes over what comes before the first row: a byte-order mark and the header lines.
pub struct Preamble {
    at_top: bool,
    lines_left: u64,
}

impl Preamble {
    pub fn new(format: &TextFormat) -> Self {
        Self {
            at_top: true,
            lines_left: format.header_lines,
        }
    }

    pub fn is_over(&self) -> bool {
        !self.at_top && self.lines_left == 0
    }

    /// Returns how many bytes of the input's next block are preamble. The first block should
    /// be some kilobytes long, since it also shows whether the input is text at all.
    pub fn skip(&mut self, block: &[u8]) -> Result<usize> {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        let mut skipped = 0;
        if std::mem::take(&mut self.at_top) {
            self.check_is_text(block)?;
            if block.starts_with(BYTE_ORDER_MARK) {
                skipped = BYTE_ORDER_MARK.len();
            }
        }
        let mut newlines = memchr_iter(b'\n', block);
        while self.lines_left > 0 {
            let Some(newline) = newlines.next() else {
                return Ok(block.len());
            };
            self.lines_left -= 1;
            skipped = newline + 1;
        }
        Ok(skipped)
    }

    fn check_is_text(&self, top: &[u8]) -> Result<()> {
        let (content, hint) = match top {
            [0x1f, 0x8b, ..] => ("compressed with gzip", "Add GZIP."),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => ("compressed with zstd", "Add ZSTD."),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => {
                ("compressed with bzip2", "Add BZIP2.")
            }
            [b'P', b'K', 3, 4, ..] => ("a ZIP archive or a workbook", "Export it as text first."),
            [b'P', b'A', b'R', b'1', 0x15, ..] => ("a Parquet file", "Add FORMAT AS PARQUET."),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => ("UTF-16 text", "Add ENCODING UTF16."),
            [1..=0xff, 0, 1..=0xff, 0, 1..=0xff, 0, 1..=0xff, 0, ..] => {
                ("UTF-16 text", "Add ENCODING UTF16LE.")
            }
            [0, 1..=0xff, 0, 1..=0xff, 0, 1..=0xff, 0, 1..=0xff, ..] => {
                ("UTF-16 text", "Add ENCODING UTF16BE.")
            }
            // The whole input would pass for its header.
            [lines @ .., _]
                if self.lines_left > 0 && lines.contains(&b'\r') && !top.contains(&b'\n') =>
            {
                (
                    "text whose lines end in carriage returns",
                    "Convert the line endings to LF or CRLF.",
                )
            }
            _ => return Ok(()),
        };
        let message = format!("the input is {content}");
        Err(SqlError::new(SqlState::BadCopyFileFormat, message).hint(hint))
    }
}

pub fn count_newlines(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}
