//! Lists the blocks of tables, from the indexes of their segments.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use slipher_common::Result;
use slipher_common::spec::{BLOCK_COLUMNS, BlocksSpec, SegmentRead};
use slipher_common::stream::{StreamExec, unordered};
use slipher_common::table::{Column, ColumnSource};
use slipher_common::types::SqlType;
use slipher_segment::OrderKey;

use crate::slice::Slice;

/// A batch lists the blocks of up to this many segments.
const SEGMENTS_PER_BATCH: usize = 64;

type Row = [Option<i64>; BLOCK_COLUMNS.len()];

/// Partition `i` lists those of `slices[i]`.
pub fn blocks(
    tables: Vec<BlocksSpec>,
    slices: Vec<Arc<Slice>>,
    schema: SchemaRef,
    partitions: usize,
) -> Arc<dyn ExecutionPlan> {
    let tables = Vec::from_iter(tables.into_iter().map(Arc::new));
    let properties = unordered(Arc::clone(&schema), partitions);
    StreamExec::leaf("Blocks", properties, move |partition| {
        let Some(slice) = slices.get(partition).cloned() else {
            return Ok(stream::empty().boxed());
        };
        let rows =
            (tables.clone().into_iter()).flat_map(move |table| rows_of(table, Arc::clone(&slice)));
        let schema = Arc::clone(&schema);
        let batches = stream::iter(rows)
            .chunks(SEGMENTS_PER_BATCH)
            .then(move |segments| {
                let schema = Arc::clone(&schema);
                async move {
                    tokio::task::yield_now().await;
                    let rows = segments.into_iter().collect::<Result<Vec<_>>>()?.concat();
                    let column = |at| {
                        Arc::new(Int64Array::from_iter(rows.iter().map(|row| row[at]))) as ArrayRef
                    };
                    Ok(RecordBatch::try_new(
                        schema,
                        (0..BLOCK_COLUMNS.len()).map(column).collect(),
                    )?)
                }
            });
        Ok(batches.boxed())
    })
}

/// An item for each of the table's segments on the slice.
fn rows_of(table: Arc<BlocksSpec>, slice: Arc<Slice>) -> impl Iterator<Item = Result<Vec<Row>>> {
    let mine = table
        .scan
        .reads
        .iter()
        .filter(|(reader, _)| *reader == slice.id());
    let reads = mine
        .flat_map(|(_, reads)| reads)
        .filter(|read| read.part == 0);
    let reads = Vec::from_iter(reads.cloned());
    let mut counts = vec![0; table.scan.columns.len()];
    (reads.into_iter()).map(move |read| segment_rows(&table, &slice, &read, &mut counts))
}

/// `counts` has the number of each column's next block.
fn segment_rows(
    table: &BlocksSpec,
    slice: &Slice,
    read: &SegmentRead,
    counts: &mut [i64],
) -> Result<Vec<Row>> {
    let (segment, mut rows) = (slice.segment(read.file)?, Vec::new());
    let sources = table
        .scan
        .sources
        .get(read.sources as usize)
        .into_iter()
        .flatten();
    let is_unsorted = table.unsorted.get(read.position as usize) == Some(&true);
    for (position, (column, source)) in table.scan.columns.iter().zip(sources).enumerate() {
        let ColumnSource::Stored(id) = *source else {
            continue;
        };
        let index = segment.column(&Column {
            id,
            ..column.clone()
        })?;
        for (block, entry) in index.blocks().iter().enumerate() {
            let range = index.block_range(block);
            rows.push([
                Some(slice.id().0.into()),
                Some(table.table.0.into()),
                Some(position as i64),
                Some(counts[position]),
                Some(index.block_rows(block).len() as i64),
                range.map(|(min, _)| shown(min, column.sql_type)),
                range.map(|(_, max)| shown(max, column.sql_type)),
                Some(entry.offset as i64),
                Some(is_unsorted.into()),
                Some(read.file.id.slice.is_none().into()),
                Some(entry.raw_bytes as i64),
                Some(entry.stored_bytes.into()),
            ]);
            counts[position] += 1;
        }
    }
    Ok(rows)
}

/// A bound as a BIGINT. Dates and timestamps count from 2000, as Redshift's do.
fn shown(key: OrderKey, sql_type: SqlType) -> i64 {
    const DAYS_TO_2000: i128 = 10_957;
    let number = match sql_type {
        SqlType::Char(_) | SqlType::Varchar(_) | SqlType::Varbyte(_) | SqlType::Super => {
            return key.first_bytes();
        }
        SqlType::Date => key.0 - DAYS_TO_2000,
        SqlType::Timestamp | SqlType::TimestampTz => key.0 - DAYS_TO_2000 * 86_400_000_000,
        _ => key.0,
    };
    number.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
