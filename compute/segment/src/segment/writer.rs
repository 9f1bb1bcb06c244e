//! Writes a segment, a column at a time. The same rows in the same order give the same bytes.

use std::io::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::DataType;
use prost::Message;
use slipher_common::ids::FileId;
use slipher_common::stats::ColumnStats;
use slipher_common::table::{Column, SegmentFile};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError};
use xxhash_rust::xxh3::xxh3_64;

use super::column::{ColumnEncoder, string_lengths};
use super::index::{BlockEntry, ColumnEntry, FORMAT_VERSION, Index, Kind, MAGIC};
use super::{MAX_ZONE_ROWS, RAW_BLOCK_BYTES, STRING_OVERHEAD_BYTES};

const ZSTD_LEVEL: i32 = 3;
const ZSTD_SAMPLE_BYTES: usize = 8192;
/// A smaller block has too little to gain.
const ZSTD_MIN_BYTES: usize = 2048;

pub struct SegmentWriter<'a, W> {
    out: W,
    id: FileId,
    bytes_written: u64,
    batches: &'a [RecordBatch],
    order: Option<UInt32Array>,
    zones: Vec<Range<usize>>,
    columns: Vec<ColumnEntry>,
    zstd: zstd::bulk::Compressor<'static>,
}

impl<'a, W: Write> SegmentWriter<'a, W> {
    /// `order` lists the rows of `batches`, counted end to end, as the segment is to hold them.
    /// Without it they stay as they are.
    pub fn new(
        out: W,
        id: FileId,
        batches: &'a [RecordBatch],
        order: Option<Vec<u32>>,
    ) -> Result<Self> {
        Ok(Self {
            out,
            id,
            bytes_written: 0,
            batches,
            zones: cut_zones(batches, order.as_deref()),
            order: order.map(UInt32Array::from),
            columns: Vec::new(),
            zstd: zstd::bulk::Compressor::new(ZSTD_LEVEL).map_err(SqlError::internal)?,
        })
    }

    /// Stores the batches' column at `position` as `column`.
    pub fn write_column(&mut self, position: usize, column: &Column) -> Result<ColumnStats> {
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
        let mut encoder = ColumnEncoder::new(column.sql_type, &arrays, order.as_ref())?;
        let (mut blocks, mut encoded) = (Vec::new(), Vec::new());
        let mut zones = &all_zones[..];
        while !zones.is_empty() {
            let (count, raw_bytes) = encoder.next_block(zones);
            encoded.clear();
            encoder.encode_block(&zones[..count], &mut encoded);
            let deflated = self.deflate(&encoded, Kind::of(column.sql_type))?;
            let stored = deflated.as_ref().unwrap_or(&encoded);
            blocks.push(BlockEntry {
                offset: self.bytes_written,
                stored_bytes: stored.len() as u32,
                checksum: xxh3_64(stored),
                zones: count as u32,
                inflated_bytes: deflated.is_some().then_some(encoded.len() as u32),
                raw_bytes: raw_bytes as u64,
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

    /// ZSTD goes on top of a block's encoding, and is undone before the block is cached. It slows
    /// loads and cold reads, so it must save two fifths, or one fifth of strings, which are slow to
    /// read anyway. A sample, which has less to repeat, must first save half as much.
    fn deflate(&mut self, encoded: &[u8], kind: Kind) -> Result<Option<Vec<u8>>> {
        let percent = match kind {
            Kind::Text | Kind::Binary => 20,
            _ => 40,
        };
        let mut attempt = |bytes: &[u8], percent: usize| -> Result<_> {
            let deflated = self.zstd.compress(bytes).map_err(SqlError::internal)?;
            Ok((deflated.len() * 100 < bytes.len() * (100 - percent)).then_some(deflated))
        };
        let middle = encoded.len() / 2;
        let sample = encoded.get(middle..middle + ZSTD_SAMPLE_BYTES);
        match sample {
            _ if encoded.len() < ZSTD_MIN_BYTES => Ok(None),
            Some(sample) if attempt(sample, percent / 2)?.is_none() => Ok(None),
            _ => attempt(encoded, percent),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes_written += bytes.len() as u64;
        let failed =
            |cause| SqlError::io(format_args!("write segment file \"{}\"", self.id), cause);
        self.out.write_all(bytes).map_err(failed)
    }
}

/// Zones are full, except where some column's strings would overflow a block.
fn cut_zones(batches: &[RecordBatch], order: Option<&[u32]>) -> Vec<Range<usize>> {
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    let columns = 0..batches.first().map_or(0, RecordBatch::num_columns);
    let long_columns: Vec<_> = columns
        .filter_map(|column| long_string_lengths(batches, column))
        .collect();
    let (mut zones, mut start) = (Vec::new(), 0);
    while start < rows {
        let mut end = usize::min(rows, start + MAX_ZONE_ROWS);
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

/// The statistics that writing `batches`, whose columns have `types`, would gather. The encoder
/// finds them, so that they can be merged with those of writes.
pub fn statistics(batches: &[RecordBatch], types: &[SqlType]) -> Result<Vec<ColumnStats>> {
    let (all_zones, mut unused) = (cut_zones(batches, None), Vec::new());
    let of_column = |(position, &sql_type): (usize, &SqlType)| {
        let arrays = Vec::from_iter(batches.iter().map(|batch| batch.column(position)));
        let mut encoder = ColumnEncoder::new(sql_type, &arrays, None)?;
        let mut zones = &all_zones[..];
        while !zones.is_empty() {
            let block;
            (block, zones) = zones.split_at(encoder.next_block(zones).0);
            unused.clear();
            encoder.encode_block(block, &mut unused);
        }
        Ok(encoder.stats)
    };
    types.iter().enumerate().map(of_column).collect()
}
