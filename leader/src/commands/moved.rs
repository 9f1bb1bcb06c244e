//! Deletes rows where a rewrite has put them, given where they were.
//!
//! It is a DELETE like any other, on the files in which the rewrite noted each row's origin. They
//! have the new segments' rows in the same order, so their bitmaps serve those segments.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::logical_expr::TableSource;
use slipher_common::Result;
use slipher_common::ids::TableId;
use slipher_common::row_id::RowId;
use slipher_common::source::Relation;
use slipher_common::spec::{DeleteTarget, Repeats, concurrent_update};
use slipher_common::table::{Column, DeleteBitmap};
use slipher_optimizer::optimize;
use slipher_sql::bind_over;

use super::Command;
use super::write::deletions;
use crate::catalog::{
    Deletion, Distribution, Layout, Moves, SchemaId, Segment, SegmentKey, Segments, Table,
    TableColumn, TableDefinition,
};
use crate::cluster::StdinFeeds;
use crate::plan::{Deletes, Storage, Target, relation_as};

/// A count of a segment's rows and the bitmaps that have them, or no bitmap if they are all its rows.
type Marks = (u64, Vec<DeleteBitmap>);
type Lost = BTreeMap<SegmentKey, Marks>;

fn entry(column: Column) -> TableColumn {
    let entry = TableColumn::new(&column.name, column.sql_type);
    TableColumn { column, ..entry }
}

/// What [`Moves::origins`] are segments of. The name is for errors.
pub(super) fn origins_table(name: &str) -> TableDefinition {
    let column = RowId::origin_column();
    let mut table = TableDefinition::new(TableId(0), SchemaId(0), name);
    table.distribution = Distribution::Even;
    table.next_column.0 = column.id.0 + 1;
    table.columns.push(entry(column));
    table
}

impl Command {
    /// Takes the deletes that a statement has made in its snapshot, under the table's update lock.
    /// To those in segments that are gone, it adds the same in the segments that have the rows now.
    /// Fails with 40001 if any of the rows is in none.
    pub(super) async fn with_moved(
        &self,
        table: TableId,
        mut deleted: Vec<Deletion>,
    ) -> Result<Vec<Deletion>> {
        if deleted.is_empty() || !self.transaction.is_fixed() {
            return Ok(deleted);
        }
        let now = self.newest(table)?;
        let as_lost =
            |deletion: &Deletion| (deletion.segment, (deletion.rows, vec![deletion.bitmap]));
        let (mut pending, mut missing_rows) = (Lost::new(), 0);
        for deletion in deleted
            .iter_mut()
            .filter(|it| !now.segments.contains_key(&it.segment))
        {
            deletion.is_moved = true;
            missing_rows += deletion.rows;
            pending.extend([as_lost(deletion)]);
        }
        let mut found_rows = 0;
        for moves in self.warehouse.catalog.moves_of(table) {
            let lost = pending
                .extract_if(.., |key, _| moves.inputs.contains_key(key))
                .collect();
            for deletion in self.follow(&moves, lost, &now).await? {
                if now.segments.contains_key(&deletion.segment) {
                    found_rows += deletion.rows;
                    deleted.push(Deletion {
                        is_moved: true,
                        ..deletion
                    });
                } else {
                    pending.extend([as_lost(&deletion)]);
                }
            }
        }
        match found_rows == missing_rows {
            true => Ok(deleted),
            false => Err(concurrent_update(&now.definition.name)),
        }
    }

    /// Marks the `lost` rows of a rewrite's inputs in its new segments, unless `now` has them marked.
    pub(super) async fn follow(
        &self,
        moves: &Moves,
        lost: Lost,
        now: &Table,
    ) -> Result<Vec<Deletion>> {
        if lost.is_empty() {
            return Ok(Vec::new());
        }
        let table_of = |segments: &Segments, marks: &dyn Fn(&SegmentKey) -> Option<Marks>| {
            let marked = |(key, segment): (&SegmentKey, &Segment)| {
                let (deleted_rows, deletes) = marks(key).unwrap_or_default();
                (
                    *key,
                    Segment {
                        deleted_rows,
                        deletes,
                        ..segment.clone()
                    },
                )
            };
            Arc::new(Table {
                segments: segments.iter().map(marked).collect(),
                ..Table::empty(origins_table(&now.definition.name), 0)
            })
        };
        let old = table_of(&moves.inputs, &|key| lost.get(key).cloned());
        let new = table_of(&moves.origins, &|key| {
            (now.segments.get(key)).map(|segment| (segment.deleted_rows, segment.deletes.clone()))
        });
        let id = entry(Column {
            name: "id".to_owned(),
            ..RowId::column()
        });
        let old = Relation {
            rows: lost.values().map(|(rows, _)| rows).sum(),
            storage: Arc::new(Storage::Deleted(Arc::clone(&old))),
            ..relation_as(&old, std::slice::from_ref(&id))
        };
        let origins = relation_as(&new, &[id, entry(RowId::origin_column())]);
        let tables = [("lost", old), ("moved", origins)].map(|(name, mut relation)| {
            (relation.columns.iter_mut()).for_each(|column| column.distinct = relation.rows as f64);
            (name, Arc::new(relation) as Arc<dyn TableSource>)
        });
        let sql = "SELECT id, false FROM moved WHERE origin IN (SELECT id FROM lost)";
        let changes = optimize(bind_over(&self.scope.plain_binder(), sql, &tables)?.plan)?;

        let query = self.warehouse.catalog.new_query_id().await?;
        self.transaction.begin_write(query);
        let layout = Layout::Even {
            slices: self.scope.names.map.slice_count(),
        };
        let target = Target {
            table: &new.definition,
            layout,
            epoch: self.scope.names.snapshot.epoch,
            generated: &[],
        };
        let segments = new.segments.values().map(|segment| DeleteTarget {
            replicated: segment.file.id.slice.is_none(),
            seen: segment.deletes.clone(),
            unseen: Vec::new(),
        });
        let deletes = Deletes {
            segments: segments.collect(),
            repeats: Repeats::Skip,
        };
        let plan = self.planner_as(query).modify(&changes, &target, deletes)?;
        let reports = self.start(&plan, StdinFeeds::new()).await?.batches;
        deletions(&new, &self.complete(reports, layout).await?)
    }
}
