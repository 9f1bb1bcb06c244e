//! A table's reference to a segment.
//!
//! Deletes and column ids belong to the reference and not to the file, so tables can share a file
//! and pass it on.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use slipher_common::ids::{ColumnId, FileId, QueryId};
use slipher_common::table::{ColumnSource, DeleteBitmap, SegmentFile};

use super::definition::{TableColumn, TableDefinition};

/// Names a reference within its table: the query that added it, and its place among that query's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "u128", from = "u128")]
pub struct SegmentKey(pub QueryId, pub u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub file: SegmentFile,
    pub layout: Layout,
    /// The [`TableDefinition::design`] that it follows, if it follows one of this table's.
    pub design: Option<u32>,
    pub columns: StoredColumns,
    /// A row that is in any of these is gone.
    pub deletes: Vec<DeleteBitmap>,
    pub deleted_rows: u64,
    /// The time of the commit that made the reference what it is.
    pub since_micros: i64,
}

pub type Segments = OrdMap<SegmentKey, Segment>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deletion {
    pub segment: SegmentKey,
    /// How many rows no other bitmap has.
    pub rows: u64,
    pub bitmap: DeleteBitmap,
    /// The bitmaps whose rows it repeats.
    pub replaces: Vec<DeleteBitmap>,
    /// If a rewrite has moved the rows since the deleter's snapshot, they are deleted both where
    /// they were and where they are. Any version of the table has just one of those places.
    pub is_moved: bool,
}

/// How the write that made a segment spread its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    Even { slices: u16 },
    Key { column: ColumnId, slices: u16 },
    All,
}

impl Layout {
    /// Whether it is right for a cluster of `count` slices.
    pub fn fits(self, count: u16) -> bool {
        match self {
            Self::Even { slices } | Self::Key { slices, .. } => slices == count,
            Self::All => true,
        }
    }
}

/// Which of a table's columns a segment has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredColumns {
    /// Columns from this id on were added after the segment.
    pub next_column: ColumnId,
    /// For a segment that was written for another table, each column before that.
    pub moved: Option<Arc<BTreeMap<ColumnId, ColumnSource>>>,
}

impl StoredColumns {
    pub fn source(&self, entry: &TableColumn) -> ColumnSource {
        let id = entry.column.id;
        if id >= self.next_column {
            return ColumnSource::Constant(entry.backfill.clone());
        }
        let moved = self.moved.as_ref().and_then(|moved| moved.get(&id));
        moved.cloned().unwrap_or(ColumnSource::Stored(id))
    }
}

impl Segment {
    /// For a file that was just written for `table`.
    pub fn new(file: SegmentFile, layout: Layout, table: &TableDefinition) -> Self {
        Self {
            file,
            layout,
            design: Some(table.design),
            columns: StoredColumns {
                next_column: table.next_column,
                moved: None,
            },
            deletes: Vec::new(),
            deleted_rows: 0,
            since_micros: 0,
        }
    }

    pub fn live_rows(&self) -> u64 {
        self.file.rows - self.deleted_rows
    }

    /// The reference after `deletion`, unless no row is left.
    pub fn less(&self, deletion: &Deletion) -> Option<Self> {
        let mut after = self.clone();
        after.deleted_rows += deletion.rows;
        (after.deletes).retain(|bitmap| !deletion.replaces.contains(bitmap));
        after.deletes.push(deletion.bitmap);
        after.deletes.shrink_to_fit();
        (after.deleted_rows < after.file.rows).then_some(after)
    }

    pub fn files(&self) -> impl Iterator<Item = FileId> {
        (self.deletes.iter().map(|bitmap| bitmap.file)).chain([self.file.id])
    }
}

// A key of a JSON object must be one number.

impl From<SegmentKey> for u128 {
    fn from(SegmentKey(query, place): SegmentKey) -> Self {
        Self::from(query.0) << 32 | Self::from(place)
    }
}

impl From<u128> for SegmentKey {
    fn from(key: u128) -> Self {
        Self(QueryId((key >> 32) as u64), key as u32)
    }
}
