//! Cuts the stream of a COPY FROM STDIN into chunks of whole rows, for slices to parse.
//!
//! If its format hides where rows end, the chunks end anywhere, and one slice must have them all.

use bytes::{Buf, Bytes, BytesMut};

use super::records::{MAX_ROW_BYTES, Preamble, RowScanner, count_newlines};
use super::{STDIN_NAME, TextFormat, failed_at};
use crate::Result;

const CHUNK_BYTES: usize = 1 << 20;

/// The line with which psql ends data that stands in a script.
const END_MARKER: &[u8] = b"\\.";

/// Whole rows. Only the last chunk of a stream ends in blank lines, or without a newline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// The line of the client's stream that the chunk starts on, from 1.
    pub first_line: u64,
    pub bytes: Bytes,
}

pub struct StdinSplitter {
    can_split: bool,
    is_bare: bool,
    preamble: Preamble,
    scanner: RowScanner,
    pending: BytesMut,
    /// Where `pending` starts: in bytes after the preamble, and in lines of the stream.
    position: u64,
    line: u64,
}

impl StdinSplitter {
    pub fn new(format: &TextFormat) -> Self {
        Self {
            can_split: format.can_split(),
            is_bare: format.is_bare(),
            preamble: Preamble::new(format),
            scanner: RowScanner::new(format, 0),
            pending: BytesMut::new(),
            position: 0,
            line: 1,
        }
    }

    /// Takes the client's next bytes, and returns a chunk about every megabyte.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Option<Chunk>> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() < CHUNK_BYTES {
            return Ok(None);
        }
        if !self.can_split {
            // The marker may be among the last bytes.
            return Ok(self.cut(self.pending.len() - "\n\\.\r\n".len()));
        }
        let scanned_rows = self.scanner.row_start();
        let whole_rows = self.scan()?;
        if self.scanner.row_start() == scanned_rows {
            return Ok(None);
        }
        // What a blank line or the marker means depends on whether anything follows it.
        let (_, last_line) = split_last_line(&self.pending[..whole_rows]);
        let undecided = last_line.is_empty() || last_line == END_MARKER;
        if undecided && whole_rows < 2 * MAX_ROW_BYTES {
            return Ok(None);
        }
        Ok(self.cut(whole_rows))
    }

    /// Returns the rest, once the client has sent everything.
    pub fn finish(mut self) -> Result<Option<Chunk>> {
        if self.can_split {
            self.scan()?;
        }
        Ok(match split_last_line(&self.pending) {
            (start, END_MARKER) if self.is_bare => self.cut(start),
            _ => self.cut(self.pending.len()),
        })
    }

    /// Returns how many bytes of `pending` are whole rows.
    fn scan(&mut self) -> Result<usize> {
        if !self.preamble.is_over() {
            let skipped = self.preamble.skip(&self.pending);
            let skipped = skipped.map_err(|error| failed_at(STDIN_NAME, error))?;
            self.line += count_newlines(&self.pending[..skipped]);
            self.pending.advance(skipped);
        }
        let scanned = (self.scanner.position() - self.position) as usize;
        let outcome = self.scanner.scan(&self.pending[scanned..]);
        let whole_rows = (self.scanner.row_start() - self.position) as usize;
        outcome.map(|()| whole_rows).map_err(|malformed| {
            let line = self.line + count_newlines(&self.pending[..whole_rows]);
            failed_at(format_args!("{STDIN_NAME}, line {line}"), malformed.into())
        })
    }

    fn cut(&mut self, length: usize) -> Option<Chunk> {
        let first_line = self.line;
        let bytes = self.pending.split_to(length).freeze();
        self.position += length as u64;
        self.line += count_newlines(&bytes);
        (length > 0).then_some(Chunk { first_line, bytes })
    }
}

/// Where the last line starts, and its text without the line ending.
fn split_last_line(text: &[u8]) -> (usize, &[u8]) {
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    let start = memchr::memrchr(b'\n', text).map_or(0, |newline| newline + 1);
    (start, &text[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(header_lines: u64, stream: &[u8]) -> Result<Vec<Chunk>> {
        let mut splitter = StdinSplitter::new(&TextFormat {
            delimiter: b',',
            quote: Some(b'"'),
            header_lines,
            ..TextFormat::default()
        });
        let mut chunks = Vec::new();
        for message in stream.chunks(8191) {
            chunks.extend(splitter.push(message)?);
        }
        chunks.extend(splitter.finish()?);
        Ok(chunks)
    }

    #[test]
    fn chunks_hold_whole_rows_and_know_their_lines() {
        let row = format!("5\" disk,\"{}\"\n", "line\n".repeat(200));
        let rows = row.repeat(3000);
        let chunks = split(1, format!("\u{feff}a,b\n{rows}\\.\n").as_bytes()).unwrap();
        assert_eq!(chunks.len(), 3);
        let mut rows_before = 0;
        for chunk in &chunks {
            assert_eq!(chunk.first_line, 2 + 201 * rows_before as u64);
            assert_eq!(chunk.bytes, row.repeat(chunk.bytes.len() / row.len()));
            rows_before += chunk.bytes.len() / row.len();
        }
        assert_eq!(rows_before, 3000);
    }

    #[test]
    fn an_unclosed_quote_is_refused_before_the_stream_ends() {
        let stream = format!("1,a\n2,\"b\n{}", "3,c\n".repeat(1 << 21));
        let error = split(0, stream.as_bytes()).unwrap_err();
        let expected = "could not load STDIN, line 2: unterminated CSV quoted field";
        assert_eq!(error.message, expected);
    }

    #[test]
    fn a_header_and_a_marker_alone_are_no_rows() {
        assert_eq!(split(1, b"a,b\r\n\\.\r\n"), Ok(vec![]));
        assert_eq!(split(0, b""), Ok(vec![]));
    }
}
