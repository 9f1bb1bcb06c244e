//! Stores some of a table's rows again, while others go on reading and writing it.
//!
//! A draft is written from a snapshot, under no lock. Under the table's update lock, it then gets
//! the deletes that have landed since, and takes the place of its inputs.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use datafusion::logical_expr::LogicalPlanBuilder;
use parking_lot::Mutex;
use slipher_common::Result;
use slipher_common::ids::TableId;
use slipher_common::table::SegmentFile;

use super::Command;
use super::moved::origins_table;
use crate::catalog::{
    Change, Layout, LockMode, Moves, Replaced, Rewrite, Segment, SegmentKey, Segments, Table,
    TableDefinition, Transaction,
};
use crate::cluster::StdinFeeds;
use crate::plan::{Target, relation_with_row_ids};

/// The tables that statements are rewriting. Upkeep leaves them alone, as whichever of two
/// rewrites comes second is wasted.
#[derive(Default)]
pub struct Rewriters(Mutex<HashMap<TableId, Weak<()>>>);

impl Rewriters {
    /// Lasts until the result is dropped.
    pub(super) fn enter(&self, table: TableId) -> Arc<()> {
        let mut tables = self.0.lock();
        tables.retain(|_, entered| entered.strong_count() > 0);
        let entered = tables
            .get(&table)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        tables.insert(table, Arc::downgrade(&entered));
        entered
    }

    pub(super) fn has(&self, table: TableId) -> bool {
        (self.0.lock().get(&table)).is_some_and(|entered| entered.strong_count() > 0)
    }
}

/// New segments that no commit names yet.
pub(super) struct Draft {
    pub layout: Layout,
    pub segments: Segments,
    pub moves: Arc<Moves>,
}

impl Command {
    /// Goes on in a new transaction, and returns the table as it is now, unless it has been dropped.
    pub(super) fn begin_on(&mut self, table: TableId) -> Result<Option<Arc<Table>>> {
        self.transaction = Transaction::begin(&self.warehouse.catalog, self.scope.process_id);
        self.refresh()?;
        Ok(self.scope.names.snapshot.tables.get(&table).cloned())
    }

    /// Rewrites the segments that `choose` picks, in a transaction of its own.
    pub(super) async fn rewrite_some(
        &mut self,
        id: TableId,
        choose: impl FnOnce(&Table) -> BTreeSet<SegmentKey>,
        sorts: bool,
        gives_way: bool,
    ) -> Result<()> {
        let _rewriting = self.warehouse.rewriters.enter(id);
        let Some(table) = self.begin_on(id)? else {
            return Ok(());
        };
        let chosen = choose(&table);
        if chosen.is_empty() {
            return Ok(());
        }
        self.job.give_way(gives_way);
        let draft = self.draft_of(&table, &chosen, sorts).await?;
        self.job.give_way(false);
        self.transaction.lock(id, LockMode::Update).await?;
        self.install(draft).await
    }

    /// A draft of the `chosen` segments, in the design that their table has.
    pub(super) async fn draft_of(
        &self,
        table: &Table,
        chosen: &BTreeSet<SegmentKey>,
        sorts: bool,
    ) -> Result<Draft> {
        let layout = table.layout_for(0, self.scope.names.map.slice_count());
        let rows = Arc::new(table.part(|key| chosen.contains(key)));
        self.draft(&rows, &table.definition, layout, sorts).await
    }

    /// `design` has the columns of `rows`. With `sorts`, each slice's new segments do not overlap.
    pub(super) async fn draft(
        &self,
        rows: &Arc<Table>,
        design: &TableDefinition,
        layout: Layout,
        sorts: bool,
    ) -> Result<Draft> {
        let query = self.warehouse.catalog.new_query_id().await?;
        let mut reports = Vec::new();
        if !rows.segments.is_empty() {
            self.transaction.begin_write(query);
            let scan =
                LogicalPlanBuilder::scan("old", Arc::new(relation_with_row_ids(rows)), None)?;
            let stays =
                layout != Layout::All && rows.segments.values().all(|old| old.layout == layout);
            let target = Target {
                table: design,
                layout,
                epoch: self.scope.names.snapshot.epoch,
                generated: &[],
            };
            let plan = self
                .planner_as(query)
                .rewrite(scan.plan(), &target, stays, sorts)?;
            let batches = self.start(&plan, StdinFeeds::new()).await?.batches;
            reports = self.complete(batches, layout).await?;
        }
        let keyed = |files: Vec<SegmentFile>, table: &TableDefinition| -> Segments {
            let segments = files
                .into_iter()
                .map(|file| Segment::new(file, layout, table));
            (0..)
                .map(|place| SegmentKey(query, place))
                .zip(segments)
                .collect()
        };
        let (files, origins): (Vec<_>, Vec<_>) = reports
            .into_iter()
            .map(|report| (report.files, report.origins))
            .unzip();
        Ok(Draft {
            layout,
            segments: keyed(files.concat(), design),
            moves: Arc::new(Moves {
                table: design.id,
                inputs: rows.segments.clone(),
                origins: keyed(origins.concat(), &origins_table(&design.name)),
            }),
        })
    }

    /// The draft's segments, less the rows that their inputs have lost in `now`. An input that is
    /// gone has lost all: they were deleted, or else another rewrite has its own copy of them.
    pub(super) async fn catch_up(&self, draft: &Draft, now: &Table) -> Result<Segments> {
        let lost =
            draft
                .moves
                .inputs
                .iter()
                .filter_map(|(key, then)| match now.segments.get(key) {
                    Some(now) if now.deleted_rows == then.deleted_rows => None,
                    Some(now) => Some((*key, (now.deleted_rows, now.deletes.clone()))),
                    None => Some((*key, (then.file.rows, Vec::new()))),
                });
        let mut segments = draft.segments.clone();
        for deletion in self.follow(&draft.moves, lost.collect(), now).await? {
            let before = segments.remove(&deletion.segment);
            segments.extend(
                before.and_then(|before| Some((deletion.segment, before.less(&deletion)?))),
            );
        }
        Ok(segments)
    }

    /// Commits a draft that was made after [`Self::begin_on`], once the table's update lock is held.
    pub(super) async fn install(&mut self, draft: Draft) -> Result<()> {
        let _files_of_inputs = self.transaction.base();
        self.refresh()?;
        let table = draft.moves.table;
        let Some(now) = self.scope.names.snapshot.tables.get(&table).cloned() else {
            return Ok(());
        };
        let live = draft
            .moves
            .inputs
            .keys()
            .filter(|&key| now.segments.contains_key(key));
        let live = Vec::from_iter(live.copied());
        if live.is_empty() {
            return Ok(());
        }
        let added = self.catch_up(&draft, &now).await?;
        self.job.leave_slot();
        self.apply(Change::Rewrite(Rewrite {
            table,
            replaced: Replaced::Segments(live),
            added,
            moves: vec![draft.moves],
        }))?;
        self.warehouse
            .cluster
            .commit(Arc::clone(&self.transaction))
            .await
            .map(drop)
    }
}
