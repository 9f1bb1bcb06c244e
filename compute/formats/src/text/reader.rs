//! Feeds a parser, and reports the rows that it rejects by their lines in the input.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use slipher_common::Result;
use slipher_common::load::records::Preamble;
use slipher_common::load::{FileRead, TextFormat, failed_at};

use super::charset::to_utf8;
use super::parser::{Parsed, Parser};
use crate::{Batches, LoadLog, Projection, avro};

pub struct Reader {
    pub blocks: BoxStream<'static, Result<Bytes>>,
    /// If not, a row that the blocks leave unfinished is another slice's.
    pub ends_input: bool,
    pub first_line: FirstLine,
    pub parser: Parser,
    pub record: FileRead,
    pub log: Arc<LoadLog>,
}

/// The line that the blocks begin on.
pub enum FirstLine {
    Known(u64),
    /// It takes a pass over all that comes before, so it waits for a bad row.
    Counted(BoxFuture<'static, Result<u64>>),
}

impl Reader {
    /// For all of an input, as it is stored.
    pub fn whole(
        mut blocks: BoxStream<'static, Result<Bytes>>,
        format: &TextFormat,
        columns: Projection,
        record: FileRead,
        log: Arc<LoadLog>,
    ) -> Self {
        if let Some(compression) = format.compression {
            blocks = compression.decode(&record.name, blocks);
        }
        let transcoded;
        let format = if format.is_avro {
            (blocks, transcoded) = avro::to_json(&record.name, blocks, format, &columns);
            &transcoded
        } else {
            format
        };
        let (mut preamble, name) = (Preamble::new(format), record.name.clone());
        let rows = to_utf8(format.charset, &name, blocks).map(move |block| {
            let block = block?;
            let skipped = if block.is_empty() {
                Ok(0)
            } else {
                preamble.skip(&block)
            };
            Ok(block.slice(skipped.map_err(|error| failed_at(&name, error))?..))
        });
        Self {
            blocks: rows.boxed(),
            ends_input: true,
            first_line: FirstLine::Known(format.header_lines.saturating_add(1)),
            parser: Parser::new(format, columns),
            record,
            log,
        }
    }

    pub fn batches(self) -> Batches {
        let batches = stream::try_unfold(self, |mut reader| async move {
            let Some(batch) = reader.next_batch().await? else {
                reader.log.end(FileRead {
                    lines: reader.parser.lines(),
                    ..reader.record
                });
                return Ok(None);
            };
            Ok(Some((batch, reader)))
        });
        batches.boxed()
    }

    /// It is empty after some bad rows, so that a file of nothing else can be cancelled.
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        const BAD_ROWS_PER_TURN: u64 = 1000;
        while !self.log.is_full() {
            match self.parser.next()? {
                Parsed::Batch(batch) => return Ok(Some(batch)),
                Parsed::Bad(bad) if bad.is_kept() && !self.log.count_replacement() => {}
                Parsed::Bad(bad) => {
                    let first = match &mut self.first_line {
                        FirstLine::Known(line) => *line,
                        FirstLine::Counted(counting) => counting.await?,
                    };
                    self.first_line = FirstLine::Known(first);
                    let (is_fatal, is_kept) = (bad.is_fatal(), bad.is_kept());
                    let error = self.parser.explain(*bad, &self.record.name, first);
                    if is_fatal {
                        return Err(self.log.fatal(error));
                    } else if is_kept {
                        self.log
                            .list_replacement(*error.rejection.unwrap_or_default());
                        continue;
                    }
                    self.log.reject(error)?;
                    self.record.errors += 1;
                    if self.record.errors.is_multiple_of(BAD_ROWS_PER_TURN) {
                        return Ok(Some(self.parser.empty_batch()));
                    }
                }
                Parsed::Nothing if self.parser.has_ended() => break,
                Parsed::Nothing => match self.blocks.try_next().await? {
                    Some(block) => {
                        self.log.count_text(block.len());
                        self.parser.push(&block);
                    }
                    None if self.ends_input => self.parser.end_last_row(),
                    None => self.parser.end_before_unfinished_row(),
                },
            }
        }
        Ok(None)
    }
}
