//! Walks the zones of one segment, and fetches a column's block only when it is asked for.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use slipher_common::row_id::RowId;
use slipher_common::spec::{ScanSpec, SegmentRead};
use slipher_common::table::{Column, ColumnSource};
use slipher_common::{Result, SqlError};
use slipher_segment::{Block, Bounds, ColumnIndex, RowSet, Segment};

use super::selection::Selection;
use crate::slice::Slice;

/// Columns go by their position in [`ScanSpec::columns`].
pub struct Cursor {
    slice: Arc<Slice>,
    segment: Arc<Segment>,
    deleted: Arc<RowSet>,
    columns: Vec<Values>,
    zone: usize,
    zones_left: Range<usize>,
}

enum Values {
    Stored {
        index: ColumnIndex,
        /// The block last used, and its number.
        block: Option<(usize, Arc<Block>)>,
    },
    Constant(ScalarValue),
    RowIds {
        first: RowId,
    },
}

impl Cursor {
    /// The cursor starts before its first zone.
    pub fn open(slice: &Arc<Slice>, spec: &ScanSpec, read: &SegmentRead) -> Result<Self> {
        let (part, parts) = (usize::from(read.part), usize::from(read.parts));
        let sources = (spec.sources.get(read.sources as usize)).filter(|_| part < parts);
        let sources = sources.ok_or_else(|| SqlError::internal("a scan's read is malformed"))?;
        let segment = slice.segment(read.file)?;
        let values = |(column, source): (&Column, &ColumnSource)| {
            Ok(match source {
                ColumnSource::Stored(RowId::COLUMN) => Values::RowIds {
                    first: RowId::first(read.file.id.slice, read.position, read.file.rows)?,
                },
                ColumnSource::Stored(id) => Values::Stored {
                    index: segment.column(&Column {
                        id: *id,
                        ..column.clone()
                    })?,
                    block: None,
                },
                ColumnSource::Constant(value) => {
                    Values::Constant(value.to_scalar(column.sql_type)?)
                }
            })
        };
        let mut deleted = slice.deleted_rows(&read.deletes)?;
        if read.is_inverted {
            let mut others = RowSet::new();
            others.insert_range(0..read.file.rows as u32);
            deleted = Arc::new(others - &*deleted);
        }
        Ok(Self {
            slice: Arc::clone(slice),
            deleted,
            columns: (spec.columns.iter().zip(sources).map(values)).collect::<Result<_>>()?,
            zone: 0,
            zones_left: segment.zones() * part / parts..segment.zones() * (part + 1) / parts,
            segment,
        })
    }

    /// Moves to the next zone, if there is one.
    pub fn advance(&mut self) -> bool {
        self.zones_left
            .next()
            .map(|zone| self.zone = zone)
            .is_some()
    }

    /// Selects the zone's rows that have not been deleted.
    pub fn select_live(&self, selection: &mut Selection) {
        let rows = self.segment.zone_rows(self.zone);
        selection.reset(rows.len());
        if !self.deleted.is_empty() {
            let deleted = self.deleted.range(rows.start as u32..rows.end as u32);
            selection.drop_rows(deleted.map(|row| row as usize - rows.start));
        }
    }

    /// `None` if the segment does not store the column.
    pub fn bounds(&self, column: usize) -> Option<&Bounds> {
        match &self.columns[column] {
            Values::Stored { index, .. } => Some(index.bounds(self.zone)),
            Values::Constant(_) | Values::RowIds { .. } => None,
        }
    }

    /// The column's block for this zone and the zone's rows in it, if the segment stores it.
    pub fn block(&mut self, column: usize) -> Result<Option<(&Arc<Block>, Range<usize>)>> {
        let Values::Stored { index, block: held } = &mut self.columns[column] else {
            return Ok(None);
        };
        let (number, rows) = index.locate(self.zone);
        let block = match held.take() {
            Some((held, block)) if held == number => block,
            _ => self.slice.block(index, number)?,
        };
        Ok(Some((&held.insert((number, block)).1, rows)))
    }

    /// Decodes `columns`, whose schema is `schema`, for the selected rows.
    pub fn read(
        &mut self,
        columns: &[usize],
        schema: SchemaRef,
        selection: &Selection,
    ) -> Result<RecordBatch> {
        let arrays =
            (columns.iter().map(|&column| self.array(column, selection))).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(selection.count()));
        Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
    }

    fn array(&mut self, column: usize, selection: &Selection) -> Result<ArrayRef> {
        match &self.columns[column] {
            Values::Constant(value) => Ok(value.to_array_of_size(selection.count())?),
            Values::RowIds { first } => {
                let first = first.0 + self.segment.zone_rows(self.zone).start as i64;
                let ids = (0..selection.count()).map(|at| first + selection.row(at) as i64);
                Ok(Arc::new(Int64Array::from_iter_values(ids)))
            }
            Values::Stored { .. } => {
                let (block, zone) = (self.block(column)?)
                    .ok_or_else(|| SqlError::internal("a stored column has no block"))?;
                block.read(selection.rows(zone))
            }
        }
    }
}
