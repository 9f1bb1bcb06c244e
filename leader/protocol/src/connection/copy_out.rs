//! COPY TO STDOUT: one message for each row, in PostgreSQL's text or CSV.

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use pgwire::messages::copy::{CopyData, CopyDone, CopyOutResponse};
use slipher_common::Result;
use slipher_common::text::format::{Style, TextWriter};
use slipher_common::types::ResultColumn;
use slipher_common::unload::StdoutLayout;

use crate::interrupt::Outcome;
use crate::values::{Format, column_count};
use crate::wire::{Outbox, Wire};

/// Returns the command tag.
pub async fn copy_out(
    wire: &mut Wire,
    columns: &[ResultColumn],
    mut batches: BoxStream<'static, Result<RecordBatch>>,
    layout: &StdoutLayout,
    style: Style,
) -> Outcome<String> {
    let formats = vec![Format::Text as i16; columns.len()];
    wire.outbox.send(CopyOutResponse::new(
        Format::Text as i8,
        column_count(columns.len())?,
        formats,
    ))?;
    let mut line = Line {
        layout,
        bytes: Vec::new(),
    };
    if layout.has_header {
        columns
            .iter()
            .for_each(|column| line.push(Some(column.name.as_bytes())));
        line.send(&mut wire.outbox)?;
    }
    let mut rows = 0;
    while let Some(mut batch) = wire.wait(batches.try_next()).await? {
        rows += batch.num_rows();
        while batch.num_rows() > 0 {
            batch = line.fill(&mut wire.outbox, &batch, columns, style)?;
            if wire.outbox.is_full() {
                wire.flush_unless_cancelled().await?;
            }
        }
    }
    wire.outbox.send(CopyDone::new())?;
    Ok(format!("COPY {rows}"))
}

struct Line<'a> {
    layout: &'a StdoutLayout,
    /// Each field so far, with a delimiter after it.
    bytes: Vec<u8>,
}

impl Line<'_> {
    /// Queues rows until the outbox is full, and returns the others.
    fn fill(
        &mut self,
        outbox: &mut Outbox,
        batch: &RecordBatch,
        columns: &[ResultColumn],
        style: Style,
    ) -> Result<RecordBatch> {
        let writers = batch.columns().iter().zip(columns).map(|(array, column)| {
            Ok((
                TextWriter::new(array, column.sql_type)?.styled(style),
                array.logical_nulls(),
            ))
        });
        let (writers, mut text, mut row) = (writers.collect::<Result<Vec<_>>>()?, Vec::new(), 0);
        while row < batch.num_rows() && !outbox.is_full() {
            for (writer, nulls) in &writers {
                text.clear();
                self.push(
                    nulls
                        .as_ref()
                        .is_none_or(|nulls| nulls.is_valid(row))
                        .then(|| {
                            writer.write(row, &mut text);
                            &text[..]
                        }),
                );
            }
            self.send(outbox)?;
            row += 1;
        }
        Ok(batch.slice(row, batch.num_rows() - row))
    }

    fn push(&mut self, field: Option<&[u8]>) {
        let (
            StdoutLayout {
                delimiter,
                quote,
                null_text,
                ..
            },
            out,
        ) = (self.layout, &mut self.bytes);
        match (field, *quote) {
            (None, _) => out.extend_from_slice(null_text.as_bytes()),
            (Some(text), None) => text.iter().for_each(|&byte| match byte {
                0x08..=0x0d => out.extend([b'\\', b"btnvfr"[usize::from(byte) - 0x08]]),
                _ if byte == b'\\' || byte == *delimiter => out.extend([b'\\', byte]),
                _ => out.push(byte),
            }),
            (Some(text), Some(quote)) => {
                // On a line of its own, `\.` would end the data when it is read back.
                let is_quoted = text == null_text.as_bytes()
                    || text == b"\\."
                    || text
                        .iter()
                        .any(|byte| [*delimiter, quote, b'\n', b'\r'].contains(byte));
                out.extend(is_quoted.then_some(quote));
                for &byte in text {
                    out.extend((byte == quote).then_some(quote));
                    out.push(byte);
                }
                out.extend(is_quoted.then_some(quote));
            }
        }
        out.push(*delimiter);
    }

    fn send(&mut self, outbox: &mut Outbox) -> Result<()> {
        self.bytes.pop();
        self.bytes.push(b'\n');
        outbox.send(CopyData::new(Bytes::copy_from_slice(&self.bytes)))?;
        self.bytes.clear();
        Ok(())
    }
}
