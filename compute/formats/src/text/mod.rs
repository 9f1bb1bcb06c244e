//! Delimited text, CSV, fixed-width text and JSON.
//!
//! Text is parsed a strip at a time, small enough to stay in the processor's cache: `fields`
//! finds where each field lies, the strip's UTF-8 is checked once, and `columns` converts one
//! column after another. Plain text and CSV are read in place, with nothing allocated for a row.

mod charset;
mod columns;
mod dates;
mod diagnosis;
mod fast;
mod fields;
mod json;
mod lines;
mod parser;
mod piece;
mod reader;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use dates::TYPED_MARK;
pub use diagnosis::error_code;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use parser::Parser;
pub use piece::read_piece;
use reader::{FirstLine, Reader};
use slipher_common::Result;
use slipher_common::load::{Chunk, STDIN_NAME, TextFormat};

use crate::{Batches, LoadLog, Projection};

pub fn read_chunks(
    chunks: impl Stream<Item = Result<Chunk>> + Send + 'static,
    format: &TextFormat,
    columns: Projection,
    log: Arc<LoadLog>,
) -> Batches {
    let record = log.begin(STDIN_NAME, &(0..0), 0);
    if !format.can_split() {
        // Only one slice gets any, and a decoder would take none for an archive that is cut short.
        let format = format.clone();
        let mut chunks = Box::pin(chunks.map_ok(|chunk| chunk.bytes).peekable());
        let batches =
            async move {
                let has_input = chunks.as_mut().peek().await.is_some();
                stream::iter(has_input.then(|| {
                    Reader::whole(chunks.boxed(), &format, columns, record, log).batches()
                }))
            };
        return stream::once(batches).flatten().flatten().boxed();
    }
    let (format, watched) = (format.clone(), Arc::clone(&log));
    let chunks = chunks.take_while(move |_| future::ready(!watched.is_full()));
    let streams = chunks.map_ok(move |Chunk { first_line, bytes }| {
        let reader = Reader {
            blocks: stream::iter([Ok(bytes)]).boxed(),
            ends_input: true,
            first_line: FirstLine::Known(first_line),
            parser: Parser::new(&format, columns.clone()),
            record: record.clone(),
            log: Arc::clone(&log),
        };
        reader.batches()
    });
    streams.try_flatten().boxed()
}

/// How many bytes at the end of `text` are carriage returns and line feeds.
fn final_line_endings(text: &[u8]) -> usize {
    let is_ending = |byte: &&u8| matches!(byte, b'\r' | b'\n');
    text.iter().rev().take_while(is_ending).count()
}
