//! Deletes rows, for DELETE, UPDATE and MERGE alike.
//!
//! The statement's query yields a *change* for each row: the id of the row to delete, or NULL;
//! whether to store a row; and that row's columns. A change goes to the slice that owns its row,
//! which marks the row and passes the new one on to the writers. Once a slice's writer has seen the
//! end of its input, all marking is over, and it stores the slice's marks as bitmaps.

mod bitmaps;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use slipher_common::ids::SliceId;
use slipher_common::row_id::RowId;
use slipher_common::spec::{MarkSpec, Repeats};
use slipher_common::stream::{StreamExec, unordered};
use slipher_common::{Result, SqlError, SqlState};
use slipher_segment::RowSet;

pub use self::bitmaps::store;
use crate::slice::Slice;

/// The rows that one slice has marked.
#[derive(Debug, Default)]
pub struct Marked {
    /// By their segment's place in the table.
    pub rows: BTreeMap<u32, RowSet>,
    /// How many of them it has passed on a new version of.
    pub updated_rows: u64,
}

/// The marks of one query on one node, from the end of a slice's marking until its writer's.
#[derive(Debug, Default)]
pub struct Marks(Mutex<HashMap<SliceId, Marked>>);

impl Marks {
    pub fn take(&self, slice: SliceId) -> Result<Marked> {
        let marked = self.0.lock().remove(&slice);
        marked.ok_or_else(|| SqlError::internal("a write ended before its rows were marked"))
    }
}

/// Partition `i` of `changes` must have the changes that `slices[i]` owns.
pub fn mark(
    changes: Arc<dyn ExecutionPlan>,
    spec: MarkSpec,
    slices: Vec<Arc<Slice>>,
    marks: Arc<Marks>,
    schema: SchemaRef,
) -> Arc<dyn ExecutionPlan> {
    let properties = unordered(schema, changes.output_partitioning().partition_count());
    StreamExec::over("Mark", changes, properties, move |partition, changes| {
        let marker = Marker {
            spec,
            slice: slices.get(partition).map(|slice| slice.id()),
            marked: Marked::default(),
        };
        let state = (changes, marker, Arc::clone(&marks));
        let rows = stream::try_unfold(state, |(mut changes, mut marker, marks)| async move {
            let Some(batch) = changes.try_next().await? else {
                marks.0.lock().extend(marker.slice.zip(Some(marker.marked)));
                return Ok(None);
            };
            Ok(Some((marker.apply(&batch)?, (changes, marker, marks))))
        });
        rows.boxed()
    })
}

struct Marker {
    spec: MarkSpec,
    /// `None` for a partition that only pads the node.
    slice: Option<SliceId>,
    marked: Marked,
}

impl Marker {
    /// Returns the rows to store.
    fn apply(&mut self, changes: &RecordBatch) -> Result<RecordBatch> {
        let ids = changes.column(0).as_primitive::<Int64Type>();
        let stores = changes.column(1).as_boolean();
        let mut repeated = false;
        let passed = BooleanBuffer::collect_bool(ids.len(), |at| {
            let is_mine = ids.is_null(at) || {
                let id = RowId(ids.value(at));
                let is_first = self
                    .marked
                    .rows
                    .entry(id.segment())
                    .or_default()
                    .insert(id.row());
                repeated |= !is_first;
                // Every node marks its copy of a replicated row, but one new row is enough.
                let owner = id.slice().unwrap_or(self.spec.first_slice);
                is_first && Some(owner.among(self.spec.slice_count)) == self.slice
            };
            let passes = is_mine && stores.value(at);
            self.marked.updated_rows += u64::from(passes && ids.is_valid(at));
            passes
        });
        if repeated && self.spec.repeats == Repeats::Refuse {
            let message = "Found multiple matches to update the same tuple.";
            return Err(SqlError::new(SqlState::CardinalityViolation, message)
                .hint("Let at most one source row match each row of the target."));
        }
        let columns: Vec<_> = (2..changes.num_columns()).collect();
        let passed = BooleanArray::new(passed, None);
        Ok(filter_record_batch(&changes.project(&columns)?, &passed)?)
    }
}
