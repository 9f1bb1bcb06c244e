//! The maintenance that a table gets unasked: merging, purging, and fresh statistics.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use slipher_common::Result;
use slipher_common::ids::TableId;

use super::Command;
use crate::catalog::{LockMode, Run, SegmentKey, Table, now_micros};

/// A run is merged with the smaller ones once it is at most this many times their size. So a row is
/// rewritten only a few times for each doubling of its table.
const MERGE_RATIO: u64 = 4;
/// A run of up to this many rows is merged with any that is smaller.
const TINY_RUN_ROWS: u64 = 8192;
/// Bounds the time and the disk that one round takes.
const MAX_ROWS_PER_SLICE: u64 = 4 << 20;
/// Deleted rows leave a segment, and the statistics, once they are one in this many.
const STALE_RATIO: u64 = 10;
/// A table is passed over while a transaction has kept its update lock for this long.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// And while an earlier snapshot keeps this many of its rewrites, each of which takes disk and slows
/// that snapshot's deletes.
const MAX_KEPT_REWRITES: usize = 32;

pub fn needs_upkeep(table: &Table, slices: u16) -> bool {
    has_stale_statistics(table) || !choose(table, slices).is_empty()
}

fn has_stale_statistics(table: &Table) -> bool {
    table.stale_rows > 0 && table.stale_rows * STALE_RATIO >= table.rows() + table.stale_rows
}

/// The first of a slice's runs that are worth merging, if there are at least two.
fn mergeable(runs: &[Run]) -> &[Run] {
    let (mut rows, mut count) = (0, 0);
    for (place, run) in runs.iter().enumerate() {
        let is_near = run.rows <= TINY_RUN_ROWS.max(MERGE_RATIO * rows);
        rows += run.rows;
        if place > 0 && is_near && rows <= MAX_ROWS_PER_SLICE {
            count = place + 1;
        }
    }
    &runs[..count]
}

fn choose(table: &Table, slices: u16) -> BTreeSet<SegmentKey> {
    let arrangement = table.arrangement();
    let merged = arrangement.runs.iter().flat_map(|runs| mergeable(runs));
    let purged =
        (table.segments.iter()).filter(|(_, it)| it.deleted_rows * STALE_RATIO >= it.file.rows);
    let wanted = (merged.flat_map(|run| &run.keys))
        .chain(&arrangement.outdated)
        .chain(table.misfits(slices))
        .chain(purged.map(|(key, _)| key));
    let (mut chosen, mut taken) = (BTreeSet::new(), HashMap::new());
    for key in wanted {
        let segment = &table.segments[key];
        let rows = taken.entry(segment.file.id.slice).or_insert(0);
        if *rows < MAX_ROWS_PER_SLICE && chosen.insert(*key) {
            *rows += segment.live_rows();
        }
    }
    chosen
}

impl Command {
    /// One round. It gives up rather than wait long for a lock.
    pub async fn keep_up(mut self, id: TableId) -> Result<()> {
        if let Some(table) = self.begin_on(id)?.filter(|_| !self.is_in_use(id))
            && let chosen = choose(&table, self.scope.names.map.slice_count())
            && !chosen.is_empty()
        {
            self.job.give_way(true);
            let draft = self.draft_of(&table, &chosen, false).await?;
            // Deletes wait for what follows.
            self.job.give_way(false);
            let locking = self.transaction.lock(id, LockMode::Update);
            if let Ok(locked) = tokio::time::timeout(LOCK_PATIENCE, locking).await
                && !self.warehouse.rewriters.has(id)
            {
                locked?;
                self.install(draft).await?;
            }
        }
        if let Some(table) = self
            .begin_on(id)?
            .filter(|table| has_stale_statistics(table))
        {
            self.job.give_way(true);
            self.refresh_statistics(&table, &table.definition.column_ids())
                .await?;
            self.transaction.commit().await?;
        }
        Ok(())
    }

    fn is_in_use(&self, table: TableId) -> bool {
        let long_ago = now_micros() - LOCK_PATIENCE.as_micros() as i64;
        let mut claims = self.warehouse.catalog.locks.claims().into_iter();
        self.warehouse.rewriters.has(table)
            || self.warehouse.catalog.moves_of(table).len() >= MAX_KEPT_REWRITES
            || claims.any(|(id, claim)| {
                id == table && claim.mode >= LockMode::Update && claim.asked_micros < long_ago
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_leaves_few_runs_and_rewrites_each_row_few_times() {
        const WRITES: u64 = 20_000;
        const ROWS: u64 = 1000;
        let (mut runs, mut rewritten, mut most_runs) = (Vec::new(), 0, 0);
        let run = |rows| Run {
            keys: Vec::new(),
            rows,
        };
        for _ in 0..WRITES {
            runs.push(run(ROWS));
            runs.sort_by_key(|run| run.rows);
            let count = mergeable(&runs).len();
            let rows: u64 = runs.drain(..count).map(|run| run.rows).sum();
            runs.extend((count > 0).then(|| run(rows)));
            (rewritten, most_runs) = (rewritten + rows, most_runs.max(runs.len()));
        }
        assert!(most_runs <= 12, "{most_runs}");
        assert!(rewritten <= 25 * WRITES * ROWS, "{rewritten}");
    }
}
