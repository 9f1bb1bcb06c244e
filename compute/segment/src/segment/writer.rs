//! Writes a segment, a column at a time. The same rows in the same order give the same bytes.

use std::io::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::DataType;
use prost::Message;
use slipher_common::encoding::ColumnEncoding;
use slipher_common::ids::FileId;
use slipher_common::stats::ColumnStats;
use slipher_common::table::{Column, SegmentFile};
use slipher_common::{Result, SqlError};
use xxhash_rust::xxh3::xxh3_64;

use super::column::{ColumnEncoder, string_lengths};
use super::compressor::Compressor;
use super::index::{BlockEntry, ColumnEntry, FORMAT_VERSION, Index, Kind, MAGIC};
use super::{MAX_ZONE_ROWS, RAW_BLOCK_BYTES, STRING_OVERHEAD_BYTES};

pub struct SegmentWriter<'a, W> {
    out: W,
    id: FileId,
    bytes_written: u64,
    batches: &'a [RecordBatch],
    order: Option<UInt32Array>,
    zones: Vec<Range<usize>>,
    columns: Vec<ColumnEntry>,
    compressor: Compressor,
}

impl<'a, W: Write> SegmentWriter<'a, W> {
    /// `order` lists the rows of `batches`, counted end to end, as the segment is to hold them.
    /// Without it they stay as they are. `zone_rows` is at most [`MAX_ZONE_ROWS`].
    pub fn new(
        out: W,
        id: FileId,
        batches: &'a [RecordBatch],
        order: Option<Vec<u32>>,
        zone_rows: usize,
    ) -> Result<Self> {
        Ok(Self {
            out,
            id,
            bytes_written: 0,
            batches,
            zones: cut_zones(batches, order.as_deref(), zone_rows),
            order: order.map(UInt32Array::from),
            columns: Vec::new(),
            compressor: Compressor::new()?,
        })
    }

    /// Stores the batches' column at `position` as `column`. With no `encoding`, each block gets
    /// the one that suits it.
    pub fn write_column(
        &mut self,
        position: usize,
        column: &Column,
        encoding: Option<ColumnEncoding>,
    ) -> Result<ColumnStats> {
        let arrays: Vec<&ArrayRef> = self
            .batches
            .iter()
            .map(|batch| batch.column(position))
            .collect();
        let expected = column.sql_type.arrow_type();
        if let Some(array) = arrays.iter().find(|array| *array.data_type() != expected) {
            let (name, found) = (&column.name, array.data_type());
            return Err(SqlError::internal(format!(
                "column \"{name}\" got {found}, not {expected}"
            )));
        }
        let (order, all_zones) = (self.order.clone(), self.zones.clone());
        let mut encoder = ColumnEncoder::new(column.sql_type, encoding, &arrays, order.as_ref())?;
        let (mut blocks, mut encoded) = (Vec::new(), Vec::new());
        let mut zones = &all_zones[..];
        while !zones.is_empty() {
            let (count, raw_bytes) = encoder.next_block(zones);
            encoded.clear();
            encoder.encode_block(&zones[..count], &mut encoded);
            let deflated =
                (self.compressor).deflate(&encoded, Kind::of(column.sql_type), encoding)?;
            let stored = deflated.as_ref().unwrap_or(&encoded);
            blocks.push(BlockEntry {
                offset: self.bytes_written,
                stored_bytes: stored.len() as u32,
                checksum: xxh3_64(stored),
                zones: count as u32,
                inflated_bytes: deflated.is_some().then_some(encoded.len() as u32),
                raw_bytes: raw_bytes as u64,
                is_lzo: encoding == Some(ColumnEncoding::Lzo),
            });
            self.write(stored)?;
            zones = &zones[count..];
        }
        self.columns.push(ColumnEntry {
            id: column.id.0,
            kind: Kind::of(column.sql_type) as u32,
            blocks,
            zones: encoder.bounds.into_iter().map(Into::into).collect(),
        });
        Ok(encoder.stats)
    }

    /// Writes the index. Syncing is the caller's.
    pub fn finish(mut self) -> Result<SegmentFile> {
        let blocks = self
            .columns
            .iter()
            .map(|column| column.blocks.len() as u32)
            .sum();
        let index = Index {
            zone_rows: self.zones.iter().map(|zone| zone.len() as u32).collect(),
            columns: std::mem::take(&mut self.columns),
        };
        let mut tail = index.encode_to_vec();
        let checksum = xxh3_64(&tail);
        tail.extend((tail.len() as u32).to_le_bytes());
        tail.extend(FORMAT_VERSION.to_le_bytes());
        tail.extend(checksum.to_le_bytes());
        tail.extend(MAGIC);
        self.write(&tail)?;
        let rows = self.zones.last().map_or(0, |zone| zone.end as u64);
        Ok(SegmentFile {
            id: self.id,
            rows,
            bytes: self.bytes_written,
            blocks,
            checksum,
        })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes_written += bytes.len() as u64;
        let failed =
            |cause| SqlError::io(format_args!("write segment file \"{}\"", self.id), cause);
        self.out.write_all(bytes).map_err(failed)
    }
}

/// Zones are full, except where some column's strings would overflow a block.
pub fn cut_zones(
    batches: &[RecordBatch],
    order: Option<&[u32]>,
    zone_rows: usize,
) -> Vec<Range<usize>> {
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    let columns = 0..batches.first().map_or(0, RecordBatch::num_columns);
    let long_columns: Vec<_> = columns
        .filter_map(|column| long_string_lengths(batches, column))
        .collect();
    let (mut zones, mut start) = (Vec::new(), 0);
    while start < rows {
        let mut end = usize::min(rows, start + zone_rows);
        for lengths in &long_columns {
            let mut bytes = 0;
            let overflow = (start..end).find(|&row| {
                bytes +=
                    lengths[order.map_or(row, |order| order[row] as usize)] + STRING_OVERHEAD_BYTES;
                bytes > RAW_BLOCK_BYTES
            });
            end = overflow.map_or(end, |row| row.max(start + 1));
        }
        zones.push(start..end);
        start = end;
    }
    zones
}

/// The lengths of a column's strings, if a full zone of the longest would overflow a block.
fn long_string_lengths(batches: &[RecordBatch], column: usize) -> Option<Vec<usize>> {
    let strings = |batch: &RecordBatch| match batch.column(column) {
        array if *array.data_type() == DataType::Utf8View => {
            Some(array.as_string_view().clone().to_binary_view())
        }
        array if *array.data_type() == DataType::LargeBinary => {
            Some(array.as_binary::<i64>().into())
        }
        array => array.as_binary_view_opt().cloned(),
    };
    let arrays: Vec<_> = batches.iter().map(strings).collect::<Option<_>>()?;
    let longest = arrays
        .iter()
        .filter_map(|array| array.lengths().max())
        .max()? as usize;
    let overflows = (longest + STRING_OVERHEAD_BYTES) * MAX_ZONE_ROWS > RAW_BLOCK_BYTES;
    overflows.then(|| arrays.iter().flat_map(string_lengths).collect())
}
