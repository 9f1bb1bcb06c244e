//! The specs of the plan nodes that only a compute node can run.
//!
//! The leader plans with a spec; a compute node turns it into the operator that runs.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::encoding::ColumnEncoding;
use crate::ids::{Epoch, KeyFilterId, QueryId, SequenceId, SliceId, TableId};
use crate::stats::ColumnStats;
use crate::table::{Column, ColumnSource, DeleteBitmap, Progression, SegmentFile};
use crate::{Result, SqlError, SqlState};

/// Reads a table. Its filters travel beside it, as expressions over `columns`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanSpec {
    pub table_name: String,
    /// Every column that the output or a filter needs.
    pub columns: Vec<Column>,
    /// The positions in `columns` of the output. Empty when only the row count matters.
    pub output: Vec<usize>,
    /// Joins above this scan that will discard a row unless their build side has its key.
    pub key_filters: Vec<KeyFilterUse>,
    /// Each of the ways in which the segments supply `columns`.
    pub sources: Vec<Vec<ColumnSource>>,
    /// Every file to read, by the slice that reads it.
    pub reads: Vec<(SliceId, Vec<SegmentRead>)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyFilterUse {
    pub id: KeyFilterId,
    /// A position in [`ScanSpec::columns`].
    pub column: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyFilterSource {
    pub id: KeyFilterId,
    /// A position in the join's build side.
    pub column: usize,
    /// Whether the scans need the keys of all the join's tasks, and not just their own node's.
    pub is_shared: bool,
}

/// One slice's share of a segment: the zones in the `part`th of `parts` equal runs. Slices share
/// only the segments that every node holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentRead {
    pub file: SegmentFile,
    /// A row that is in any of these is gone.
    pub deletes: Vec<DeleteBitmap>,
    /// Read the rows that are gone, and not the others.
    pub is_inverted: bool,
    /// The segment's place in the table, for row ids.
    pub position: u32,
    /// A position in [`ScanSpec::sources`].
    pub sources: u32,
    pub part: u16,
    pub parts: u16,
}

/// Lists the blocks of one table, as rows of [`BLOCK_COLUMNS`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlocksSpec {
    pub table: TableId,
    /// Of all the table's columns. Each slice lists the segments of which it has the first part.
    pub scan: ScanSpec,
    /// By position, whether a segment is outside the table's sorted region.
    pub unsorted: Vec<bool>,
}

/// All are BIGINTs. `shared` is 1 for a block that every node holds.
pub const BLOCK_COLUMNS: [&str; 12] = [
    "slice",
    "tbl",
    "col",
    "blocknum",
    "num_values",
    "minvalue",
    "maxvalue",
    "file_offset",
    "unsorted",
    "shared",
    "raw_bytes",
    "stored_bytes",
];

/// Sorts each slice's input into new segments. Each slice's only output is a [`WriteReport`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteSpec {
    pub table_name: String,
    pub epoch: Epoch,
    pub query: QueryId,
    /// The table's columns, in the input's order.
    pub columns: Vec<Column>,
    /// For each of `columns`. `None` asks for a choice for each block.
    pub encodings: Vec<Option<ColumnEncoding>>,
    /// Positions in `columns`.
    pub sort_key: Vec<usize>,
    pub is_interleaved: bool,
    /// Whether the input has one more column, with the id that each row has had until now.
    pub has_origins: bool,
    /// Every node gets the same batches, in one partition, and must write the same bytes.
    pub replicated: bool,
    /// If the input has been through a [`MarkSpec`], the table's segments by position.
    pub deletes: Option<Vec<DeleteTarget>>,
}

/// Puts a new value in the place of each NULL of an IDENTITY column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdentitySpec {
    pub position: usize,
    pub column_name: String,
    pub sequence: SequenceId,
    pub values: Progression,
}

/// Marks rows as deleted, and passes on the rows to store.
///
/// Its input has a row id or NULL, whether to store a row, and then that row's columns.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MarkSpec {
    pub repeats: Repeats,
    /// The one slice that passes on the new versions of rows that every node holds.
    pub first_slice: SliceId,
    pub slice_count: u16,
}

/// What to do when a statement changes one row twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Repeats {
    Skip,
    Refuse,
}

/// A segment whose rows a statement may delete.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeleteTarget {
    /// Whether every node holds it.
    pub replicated: bool,
    /// Its bitmaps in the statement's snapshot.
    pub seen: Vec<DeleteBitmap>,
    /// Those that other transactions have committed since.
    pub unseen: Vec<DeleteBitmap>,
}

pub fn concurrent_update(table_name: &str) -> SqlError {
    let message = "could not serialize access due to concurrent update";
    SqlError::new(SqlState::SerializationFailure, message)
        .detail(format!(
            "Another transaction changed a row of \"{table_name}\" after this one took its snapshot."
        ))
        .hint("Run the transaction again.")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeleteReport {
    /// The segment's position.
    pub segment: u32,
    /// How many rows the statement deleted from it.
    pub rows: u64,
    /// Those rows, and the ones in [`DeleteTarget::seen`].
    pub bitmap: DeleteBitmap,
}

/// A writer's completion record. The files that it names are durable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteReport {
    pub slice: SliceId,
    pub files: Vec<SegmentFile>,
    /// Under [`WriteSpec::has_origins`], a file for each of `files` with the same rows in the same
    /// order, whose one column is [`crate::row_id::RowId::origin_column`].
    pub origins: Vec<SegmentFile>,
    /// For each of [`WriteSpec::columns`]; empty if no row was written.
    pub stats: Vec<ColumnStats>,
    pub deletes: Vec<DeleteReport>,
    /// How many deleted rows this slice passed on a new version of.
    pub updated_rows: u64,
}

impl Report for WriteReport {}

/// What ANALYZE has found in some rows, by column.
impl Report for Vec<ColumnStats> {}

/// By column, the bytes that some rows take under each of [`ColumnEncoding::all_for`] its type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialReport(pub Vec<Vec<u64>>);

impl Report for TrialReport {}

/// What an operator yields in the place of a table's rows: one row for each report.
pub trait Report: Serialize + DeserializeOwned {
    fn schema() -> SchemaRef {
        Schema::new(vec![Field::new("report", DataType::Binary, false)]).into()
    }

    fn to_batch(&self) -> Result<RecordBatch> {
        let bytes = postcard::to_stdvec(self).map_err(SqlError::internal)?;
        let reports = BinaryArray::from_iter_values([bytes]);
        let columns = vec![Arc::new(reports) as _];
        Ok(RecordBatch::try_new(Self::schema(), columns)?)
    }

    fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>> {
        let reports = (batch.columns().first())
            .and_then(|column| column.as_binary_opt::<i32>())
            .ok_or_else(|| SqlError::internal("an operator's output is not a report"))?;
        let decode = |bytes| postcard::from_bytes(bytes).map_err(SqlError::internal);
        reports.iter().flatten().map(decode).collect()
    }
}

/// The names of the counters that EXPLAIN ANALYZE shows for a scan.
pub mod metric {
    pub const ZONES_READ: &str = "zones_read";
    pub const ZONES_SKIPPED: &str = "zones_skipped";
}
