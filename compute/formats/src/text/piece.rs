//! Reads the rows that end in one byte range of a text file.
//!
//! A slice must first learn where the row that crosses into its range starts, and in CSV that
//! depends on every quote before it. Rather than guess, it scans a window of the bytes before
//! its range once for each state that the file could be in at the window's start. A scan that
//! meets malformed text is dropped. If the rest agree, then either they are right or the file is
//! malformed before this range, and an earlier slice fails the load. Otherwise the window grows,
//! at worst to the top of the file.

use std::ops::Range;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use slipher_common::files::FileReader;
use slipher_common::load::records::{Preamble, RowScanner, count_newlines};
use slipher_common::load::{TextFormat, failed_at};
use slipher_common::{Result, SqlError};

use super::final_line_endings;
use super::parser::Parser;
use super::reader::{FirstLine, Reader};
use crate::{Batches, LoadLog, Projection};

/// How much is read at a time to find where rows begin and end.
const PROBE_BYTES: u64 = 48 << 10;
/// The third window is then just longer than any row, which settles a file without quotes.
const WINDOW_GROWTH: u64 = 10;

pub async fn read_piece(
    file: FileReader,
    piece: Range<u64>,
    format: &TextFormat,
    columns: Projection,
    log: Arc<LoadLog>,
) -> Result<Batches> {
    let record = log.begin(file.name(), &piece, file.size());
    if !format.can_split() {
        return Ok(Reader::whole(file.blocks(piece), format, columns, record, log).batches());
    }
    let parser = Parser::new(format, columns);
    let text = TextFile::open(file, format).await?;
    let rows_end = match parser.ignores_final_blank_lines() {
        true => text.end_of_last_row().await?,
        false => text.file.size(),
    };
    let piece = piece.start.max(text.rows_start)..piece.end.min(rows_end);
    if piece.is_empty() {
        log.end(record);
        return Ok(stream::empty().boxed());
    }
    let start = text.start_of_row_at(piece.start).await?;
    let reader = Reader {
        blocks: text.file.blocks(start..piece.end),
        ends_input: piece.end == rows_end,
        first_line: FirstLine::Counted(
            async move { Ok(text.scan_from_top(start).await?.1) }.boxed(),
        ),
        parser,
        record,
        log,
    };
    Ok(reader.batches())
}

struct TextFile {
    file: FileReader,
    format: TextFormat,
    /// Where the first row starts.
    rows_start: u64,
}

impl TextFile {
    async fn open(file: FileReader, format: &TextFormat) -> Result<Self> {
        let mut preamble = Preamble::new(format);
        let mut rows_start = 0;
        while !preamble.is_over() && rows_start < file.size() {
            let end = file.size().min(rows_start + PROBE_BYTES);
            let skipped = preamble.skip(&file.read(rows_start..end).await?);
            rows_start += skipped.map_err(|error| failed_at(file.name(), error))? as u64;
        }
        let format = format.clone();
        Ok(Self {
            file,
            format,
            rows_start,
        })
    }

    /// Where the file ends, without its last line ending and the blank lines after it.
    async fn end_of_last_row(&self) -> Result<u64> {
        let mut end = self.file.size();
        loop {
            let start = end.saturating_sub(PROBE_BYTES).max(self.rows_start);
            end -= final_line_endings(&self.file.read(start..end).await?) as u64;
            if end > start || end == self.rows_start {
                return Ok(end);
            }
        }
    }

    /// Where the row that holds the byte at `position` starts.
    async fn start_of_row_at(&self, position: u64) -> Result<u64> {
        let mut window = PROBE_BYTES;
        while window < position - self.rows_start {
            let window_start = position - window;
            let mut scanners = RowScanner::in_every_state(&self.format, window_start);
            let mut blocks = self.file.blocks(window_start..position);
            while !scanners.is_empty()
                && let Some(block) = blocks.try_next().await?
            {
                scanners.retain_mut(|scanner| scanner.scan(&block).is_ok());
            }
            let mut starts = scanners.iter().map(RowScanner::row_start);
            if let Some(start) = starts.next()
                && start > window_start
                && starts.all(|other| other == start)
            {
                return Ok(start);
            }
            window = window.saturating_mul(WINDOW_GROWTH);
        }
        Ok(self.scan_from_top(position).await?.0)
    }

    /// Where the row that holds the byte at `position` starts, and the line of that byte.
    /// Fails if an earlier row is malformed.
    async fn scan_from_top(&self, position: u64) -> Result<(u64, u64)> {
        let mut scanner = RowScanner::new(&self.format, self.rows_start);
        let mut line = self.format.header_lines.saturating_add(1);
        let mut row_line = line;
        let mut blocks = self.file.blocks(self.rows_start..position);
        while let Some(block) = blocks.try_next().await? {
            let block_start = scanner.position();
            let outcome = scanner.scan(&block);
            if let Some(before_row) = scanner.row_start().checked_sub(block_start) {
                row_line = line + count_newlines(&block[..before_row as usize]);
            }
            if let Err(malformed) = outcome {
                let place = format!("{}, line {row_line}", self.file.name());
                return Err(failed_at(place, SqlError::from(malformed)));
            }
            line += count_newlines(&block);
        }
        Ok((scanner.row_start(), line))
    }
}
