//! The course of every write: lock the table, run the writers, and check and record their reports.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use slipher_common::ids::SliceId;
use slipher_common::spec::{DeleteReport, DeleteTarget, Repeats, Report, WriteReport};
use slipher_common::{Result, SqlError};
use slipher_optimizer::{optimize, share_twins};
use slipher_sql::BoundWrite;
use slipher_sql::statement::TableName;
use slipher_transport::Batches;

use super::Command;
use super::names::expect_kind;
use super::unique::Candidates;
use crate::catalog::{
    Change, Deletion, Key, Kind, Layout, LockMode, Need, Segment, Snapshot, Table, TableDefinition,
    TableStats, TableWrite, changed_meanwhile,
};
use crate::cluster::StdinFeeds;
use crate::plan::{Deletes, Plan, Purpose, Target};

/// A write that has been planned.
pub(super) struct Write {
    pub table: Arc<Table>,
    layout: Layout,
    /// The positions of the IDENTITY columns in which a NULL asks for a new value.
    generated: Vec<usize>,
    /// The enforced keys that its rows could break.
    pub keys_to_check: Vec<Key>,
    /// For ON CONFLICT.
    pub candidates: Option<Candidates>,
    /// Pins the bitmaps that other transactions have committed since the snapshot.
    latest: Option<Arc<Snapshot>>,
}

/// Counts of rows. An updated row is in all three.
pub(super) struct Written {
    pub added: u64,
    pub deleted: u64,
    pub updated: u64,
}

/// The lock that adding rows to a table takes.
pub(super) fn append_lock(table: &TableDefinition) -> LockMode {
    table
        .enforced_keys()
        .next()
        .map_or(LockMode::Append, |_| LockMode::Update)
}

impl Command {
    /// Locks the relation that `name` means. Unless the snapshot is fixed, the statement then goes
    /// on from the latest commit, where the name may have come to mean another one.
    pub(super) async fn lock(
        &mut self,
        name: &TableName,
        need: Need,
        mode: fn(&TableDefinition) -> LockMode,
    ) -> Result<Arc<Table>> {
        let mut held = None;
        loop {
            let table = self.scope.names.relation(name, need)?;
            let needed = (table.definition.id, mode(&table.definition));
            if held.replace(needed) == Some(needed) {
                self.check_not_renamed(&table.definition)?;
                return Ok(Arc::clone(table));
            }
            self.transaction.lock(needed.0, needed.1).await?;
            self.refresh()?;
        }
    }

    /// After a swap, a write from an older snapshot would go to the table that was put aside.
    fn check_not_renamed(&self, table: &TableDefinition) -> Result<()> {
        if !self.transaction.is_fixed() {
            return Ok(());
        }
        let full_name = |snapshot: &Snapshot| {
            let table = &snapshot.tables.get(&table.id)?.definition;
            Some((
                snapshot.schemas.get(&table.schema)?.name.clone(),
                table.name.clone(),
            ))
        };
        match full_name(&*self.transaction.as_if_committed()?) {
            now @ Some(_) if now != full_name(&self.scope.names.snapshot) => {
                Err(changed_meanwhile(format_args!("\"{}\"", table.name)))
            }
            _ => Ok(()),
        }
    }

    /// [`Self::lock`] for a relation that must be a table.
    pub(super) async fn lock_table(
        &mut self,
        name: &TableName,
        need: Need,
        mode: fn(&TableDefinition) -> LockMode,
    ) -> Result<Arc<Table>> {
        let table = self.lock(name, need, mode).await?;
        expect_kind(&table, Kind::Table).map(|()| table)
    }

    /// A plan that will not run needs no lock.
    pub(super) async fn table_to_write(
        &mut self,
        name: &TableName,
        need: Need,
        mode: fn(&TableDefinition) -> LockMode,
        purpose: Purpose,
    ) -> Result<Arc<Table>> {
        match purpose {
            Purpose::Explain => self.scope.names.table(name, need).cloned(),
            Purpose::Run => self.lock_table(name, need, mode).await,
        }
    }

    /// `rows` is bound, and yields the table's columns.
    pub(super) async fn plan_append(
        &self,
        table: &Arc<Table>,
        rows: LogicalPlan,
        generated: Vec<usize>,
        purpose: Purpose,
    ) -> Result<(Plan, Write)> {
        let (mut planner, rows) = (self.planner(purpose), optimize(rows)?);
        let rows = share_twins(&rows)?.unwrap_or(rows);
        self.run_ahead(&mut planner, &rows).await?;
        let write = self.begin_write(table, planner.estimate_bytes(&rows), generated);
        Ok((planner.insert(&rows, &self.target(&write))?, write))
    }

    /// The transaction must hold the table's update lock, so that no delete can land between now
    /// and its commit.
    pub(super) async fn plan_changes(
        &self,
        table: &Arc<Table>,
        changes: BoundWrite,
        repeats: Repeats,
        purpose: Purpose,
    ) -> Result<(Plan, Write)> {
        let (mut planner, rows) = (self.planner(purpose), optimize(changes.query.plan)?);
        self.run_ahead(&mut planner, &rows).await?;
        let mut write = self.begin_write(table, planner.estimate_bytes(&rows), changes.generated);
        if rows.schema().fields().len() == 2 {
            // With no row to store, nothing need move after the marking.
            write.layout = Layout::Even {
                slices: self.scope.names.map.slice_count(),
            };
        }
        let latest = write.latest.insert(self.warehouse.catalog.latest());
        let deletes = Deletes {
            segments: delete_targets(table, &self.transaction.base(), latest),
            repeats,
        };
        Ok((planner.modify(&rows, &self.target(&write), deletes)?, write))
    }

    pub(super) fn begin_write(
        &self,
        table: &Arc<Table>,
        incoming_bytes: u64,
        generated: Vec<usize>,
    ) -> Write {
        self.transaction.begin_write(self.query);
        Write {
            table: Arc::clone(table),
            layout: table.layout_for(incoming_bytes, self.scope.names.map.slice_count()),
            generated,
            keys_to_check: table.definition.enforced_keys().cloned().collect(),
            candidates: None,
            latest: None,
        }
    }

    pub(super) fn target<'a>(&self, write: &'a Write) -> Target<'a> {
        Target {
            table: &write.table.definition,
            layout: write.layout,
            epoch: self.scope.names.snapshot.epoch,
            generated: &write.generated,
        }
    }

    pub(super) async fn run_write(&self, (plan, write): (Plan, Write)) -> Result<Written> {
        let reports = self.start(&plan, StdinFeeds::new()).await?.batches;
        self.finish_write(write, reports).await
    }

    /// Adds the written files to the transaction.
    pub(super) async fn finish_write(&self, write: Write, reports: Batches) -> Result<Written> {
        let reports = self.complete(reports, write.layout).await?;
        let updated = reports.iter().map(|report| report.updated_rows).sum();
        let deleted = deletions(&write.table, &reports)?;
        let deleted_rows = deleted.iter().map(|deletion| deletion.rows).sum();

        let definition = &write.table.definition;
        let mut stats = TableStats::new();
        for report in &reports {
            for (entry, part) in definition.columns.iter().zip(&report.stats) {
                stats.entry(entry.column.id).or_default().merge(part);
            }
        }
        let files = reports.iter().flat_map(|report| &report.files);
        let added = files
            .map(|&file| Segment::new(file, write.layout, definition))
            .collect();
        let change = TableWrite {
            table: definition.id,
            version: definition.version,
            query: self.query,
            deleted: self.with_moved(definition.id, deleted).await?,
            added,
            stats,
        };
        let written = Written {
            added: change.added.iter().map(Segment::live_rows).sum(),
            deleted: deleted_rows,
            updated,
        };
        if written.added + written.deleted > 0 {
            self.transaction.apply(Change::Write(change))?;
            self.job
                .note_write(definition.id, written.deleted, written.added);
        }
        if written.added > 0 {
            let avoided = write
                .candidates
                .as_ref()
                .map_or(&[][..], |candidates| &candidates.avoided);
            self.check_added_keys(definition, &write.keys_to_check, avoided)
                .await?;
        }
        Ok(written)
    }

    /// Checks that every writer has reported, and counts the nodes' copies of a file once. On `Ok`,
    /// the files have all their copies, so an open transaction outlives a node too.
    pub(super) async fn complete(
        &self,
        batches: Batches,
        layout: Layout,
    ) -> Result<Vec<WriteReport>> {
        let batches: Vec<_> = batches.try_collect().await?;
        let reports = batches.iter().map(WriteReport::from_batch);
        let mut reports = reports.collect::<Result<Vec<_>>>()?.concat();
        let map = &self.scope.names.map;
        let first_slices = map.first_slices();
        let mut writers: Vec<SliceId> = match layout {
            Layout::All => first_slices.clone(),
            Layout::Even { .. } | Layout::Key { .. } => map.slices(),
        };
        writers.sort();
        reports.sort_by_key(|report| report.slice);
        if !reports.iter().map(|report| report.slice).eq(writers) {
            return Err(SqlError::internal("not every slice reported on its write"));
        }
        let (cluster, mut written) = (&self.warehouse.cluster, BTreeSet::new());
        for (report, writer) in reports
            .iter()
            .filter_map(|it| Some((it, map.server_of(it.slice)?)))
        {
            let segments = report
                .files
                .iter()
                .chain(&report.origins)
                .map(|file| file.id);
            let files =
                Vec::from_iter(segments.chain(report.deletes.iter().map(|it| it.bitmap.file)));
            cluster.note_copies(writer.holder, &files);
            written.extend(files);
        }
        let mut copies = Vec::new();
        for report in reports
            .iter_mut()
            .filter(|report| first_slices.contains(&report.slice))
        {
            let files: Vec<_> =
                (report.files.extract_if(.., |file| file.id.slice.is_none())).collect();
            let is_copy = |delete: &mut DeleteReport| delete.bitmap.file.slice.is_none();
            let deletes: Vec<_> = report.deletes.extract_if(.., is_copy).collect();
            copies.push((files, deletes));
        }
        copies.dedup();
        let [(files, deletes)] = &copies[..] else {
            return Err(SqlError::internal("the nodes' copies of a table differ"));
        };
        if layout == Layout::All {
            let updated_rows = reports.iter().map(|report| report.updated_rows).sum();
            reports.truncate(1);
            reports[0].updated_rows = updated_rows;
        }
        reports[0].files.extend(files);
        reports[0].deletes.extend(deletes);
        cluster.secure(&Vec::from_iter(written)).await?;
        Ok(reports)
    }
}

fn delete_targets(table: &Table, base: &Snapshot, latest: &Snapshot) -> Vec<DeleteTarget> {
    let [base, latest] = [base, latest].map(|snapshot| snapshot.tables.get(&table.definition.id));
    let target = |(key, segment): (_, &Segment)| {
        let [then, now] =
            [base, latest].map(|table| table.and_then(|table| table.segments.get(key)));
        DeleteTarget {
            replicated: segment.file.id.slice.is_none(),
            seen: segment.deletes.clone(),
            // Of a segment that is gone, that is found out by following its rows.
            unseen: (then.zip(now).into_iter())
                .flat_map(|(then, now)| now.deletes.iter().filter(|it| !then.deletes.contains(it)))
                .copied()
                .collect(),
        }
    };
    table.segments.iter().map(target).collect()
}

pub(super) fn deletions(table: &Table, reports: &[WriteReport]) -> Result<Vec<Deletion>> {
    let mut deletes = reports.iter().flat_map(|report| &report.deletes).peekable();
    let segments: Vec<_> = deletes
        .peek()
        .iter()
        .flat_map(|_| &table.segments)
        .collect();
    let deletion = |report: &DeleteReport| {
        let (key, segment) = (segments.get(report.segment as usize))
            .ok_or_else(|| SqlError::internal("a delete is in no segment"))?;
        Ok(Deletion {
            segment: **key,
            rows: report.rows,
            bitmap: report.bitmap,
            replaces: segment.deletes.clone(),
            is_moved: false,
        })
    };
    deletes.map(deletion).collect()
}
