//! Runs the encoder without writing a file, for ANALYZE and ANALYZE COMPRESSION.

use std::ops::Range;

use arrow::array::RecordBatch;
use slipher_common::Result;
use slipher_common::encoding::ColumnEncoding;
use slipher_common::stats::ColumnStats;
use slipher_common::types::SqlType;

use super::MAX_ZONE_ROWS;
use super::column::ColumnEncoder;
use super::compressor::Compressor;
use super::index::Kind;
use super::writer::cut_zones;

/// The statistics that writing `batches`, whose columns have `types`, would gather. The encoder
/// finds them, so that they can be merged with those of writes.
pub fn statistics(batches: &[RecordBatch], types: &[SqlType]) -> Result<Vec<ColumnStats>> {
    let zones = cut_zones(batches, None, MAX_ZONE_ROWS);
    let of_column = |(position, &sql_type): (usize, &SqlType)| {
        let arrays = Vec::from_iter(batches.iter().map(|batch| batch.column(position)));
        let mut encoder = ColumnEncoder::new(sql_type, None, &arrays, None)?;
        encoded_blocks(&mut encoder, &zones).for_each(drop);
        Ok(encoder.stats)
    };
    types.iter().enumerate().map(of_column).collect()
}

/// For each column, the bytes that it would take under each encoding that suits its type.
pub fn trial_sizes(batches: &[RecordBatch], types: &[SqlType]) -> Result<Vec<Vec<u64>>> {
    let (zones, mut compressor) = (cut_zones(batches, None, MAX_ZONE_ROWS), Compressor::new()?);
    let of_column = |(position, &sql_type): (usize, &SqlType)| {
        let arrays = Vec::from_iter(batches.iter().map(|batch| batch.column(position)));
        let size_under = |encoding| {
            let mut encoder = ColumnEncoder::new(sql_type, Some(encoding), &arrays, None)?;
            let stored_bytes = |block: Vec<u8>| -> Result<u64> {
                let deflated = compressor.deflate(&block, Kind::of(sql_type), Some(encoding))?;
                Ok(deflated.unwrap_or(block).len() as u64)
            };
            encoded_blocks(&mut encoder, &zones).map(stored_bytes).sum()
        };
        ColumnEncoding::all_for(sql_type).map(size_under).collect()
    };
    types.iter().enumerate().map(of_column).collect()
}

fn encoded_blocks(
    encoder: &mut ColumnEncoder,
    mut zones: &[Range<usize>],
) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let count = encoder.next_block(zones).0;
        let block = zones.split_off(..count).filter(|block| !block.is_empty())?;
        let mut encoded = Vec::new();
        encoder.encode_block(block, &mut encoded);
        Some(encoded)
    })
}
