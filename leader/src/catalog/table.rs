//! A table: its definition, and the segments that hold its rows.

use std::collections::BTreeMap;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use slipher_common::ids::{ColumnId, FileId, QueryId, TableId};
use slipher_common::stats::ColumnStats;
use slipher_common::{Result, SqlError};

use super::change::changed_meanwhile;
use super::definition::{Distribution, TableDefinition};
use super::external::Partitions;
use super::history::{Former, History};
use super::job::{CopyJob, JobId};
use super::segment::{Deletion, Layout, Segment, SegmentKey, Segments};

/// A DISTSTYLE AUTO table is copied to every node until it would pass this size.
pub const AUTO_ALL_BYTES: u64 = 8 << 20;

/// They count deleted rows too, until an ANALYZE. A column that no write has had is missing.
pub type TableStats = BTreeMap<ColumnId, ColumnStats>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub definition: TableDefinition,
    /// Each has a row that is not deleted.
    pub segments: Segments,
    pub stats: TableStats,
    /// How many rows have been added or deleted since the first write or the last ANALYZE.
    pub changed_rows: u64,
    /// How many deleted rows the statistics still count.
    pub stale_rows: u64,
    pub created_micros: i64,
    /// Counts the statements that have changed its rows.
    pub writes: u64,
    pub history: History,
    pub partitions: Partitions,
    pub jobs: OrdMap<JobId, CopyJob>,
}

/// What one statement did to a table's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableWrite {
    pub table: TableId,
    /// Of the definition that the statement saw.
    pub version: u32,
    pub query: QueryId,
    pub deleted: Vec<Deletion>,
    pub added: Vec<Segment>,
    /// Of the added rows.
    pub stats: TableStats,
}

/// What an ANALYZE has found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Analysis {
    pub table: TableId,
    pub stats: TableStats,
    /// How many rows it read.
    pub rows: u64,
    /// How many of [`Table::changed_rows`] and of [`Table::stale_rows`] it accounts for.
    pub changed_rows: u64,
    pub stale_rows: u64,
}

impl Table {
    pub fn empty(definition: TableDefinition, now: i64) -> Self {
        Self {
            definition,
            segments: Segments::new(),
            stats: TableStats::new(),
            changed_rows: 0,
            stale_rows: 0,
            created_micros: now,
            writes: 0,
            partitions: Partitions::new(),
            jobs: OrdMap::new(),
            history: History {
                begins_micros: now,
                ..History::default()
            },
        }
    }

    pub fn rows(&self) -> u64 {
        self.segments.values().map(Segment::live_rows).sum()
    }

    /// Deleted ones too.
    pub fn stored_rows(&self) -> u64 {
        self.segments
            .values()
            .map(|segment| segment.file.rows)
            .sum()
    }

    /// Of one copy.
    pub fn stored_bytes(&self) -> u64 {
        self.segments
            .values()
            .map(|segment| segment.file.bytes)
            .sum()
    }

    /// The same table with only some of its segments, and no history.
    pub fn part(&self, is_wanted: impl Fn(&SegmentKey) -> bool) -> Self {
        let segments = self.segments.iter().filter(|(key, _)| is_wanted(key));
        Self {
            definition: self.definition.clone(),
            segments: segments
                .map(|(key, segment)| (*key, segment.clone()))
                .collect(),
            stats: self.stats.clone(),
            history: History::default(),
            partitions: Partitions::new(),
            jobs: OrdMap::new(),
            ..*self
        }
    }

    /// Those of its history too.
    pub fn files(&self) -> impl Iterator<Item = FileId> {
        let current = self.segments.values().flat_map(Segment::files);
        current.chain(self.history.files())
    }

    /// As [`Self::files`], but without the part of its history that a `later` version still has.
    pub fn files_beside(&self, later: &Self) -> impl Iterator<Item = FileId> {
        let kept_since = (later.history.retired.front()).map_or(i64::MAX, |old| old.until_micros);
        let retired = self.history.retired.iter();
        let forgotten = retired.take_while(move |old| old.until_micros < kept_since);
        (self.segments.values())
            .chain(forgotten.map(|old| &old.segment))
            .flat_map(Segment::files)
    }

    /// Whether every node holds every row.
    pub fn is_replicated(&self) -> bool {
        match self.definition.distribution {
            Distribution::All => true,
            Distribution::Auto => {
                (self.segments.values()).all(|segment| segment.layout == Layout::All)
            }
            Distribution::Even | Distribution::Key(_) => false,
        }
    }

    /// The segments that were spread over another number of slices than `slices`.
    pub fn misfits(&self, slices: u16) -> impl Iterator<Item = &SegmentKey> {
        let segments = self.segments.iter();
        segments
            .filter(move |(_, it)| !it.layout.fits(slices))
            .map(|(key, _)| key)
    }

    /// How to spread about `incoming_bytes` of new rows over a cluster of `slices`.
    ///
    /// An AUTO table that outgrows ALL keeps its earlier segments until they are rewritten. Scans
    /// read them once.
    pub fn layout_for(&self, incoming_bytes: u64, slices: u16) -> Layout {
        match self.definition.distribution {
            Distribution::All => Layout::All,
            Distribution::Even => Layout::Even { slices },
            Distribution::Key(column) => Layout::Key { column, slices },
            Distribution::Auto => {
                let bytes = self.stored_bytes().saturating_add(incoming_bytes);
                if self.is_replicated() && bytes <= AUTO_ALL_BYTES {
                    Layout::All
                } else {
                    Layout::Even { slices }
                }
            }
        }
    }

    pub(super) fn redefine(&mut self, definition: TableDefinition, now: i64) {
        self.remember(now);
        (self.stats).retain(|&column, _| definition.position(column).is_some());
        self.definition = definition;
    }

    pub(super) fn clear(&mut self, now: i64) {
        self.remember(now);
        self.stats.clear();
        (self.changed_rows, self.stale_rows) = (0, 0);
        for (key, segment) in std::mem::take(&mut self.segments) {
            self.history.retire(key, segment, now);
        }
    }

    pub(super) fn write(&mut self, write: &TableWrite, now: i64) -> Result<()> {
        if write.version < self.definition.oldest_writable && !write.added.is_empty() {
            return Err(self.conflict());
        }
        self.check_layouts(&write.added)?;
        for deletion in &write.deleted {
            let before = match self.segments.remove(&deletion.segment) {
                Some(before) => before,
                None if deletion.is_moved => continue,
                None => return Err(self.conflict()),
            };
            self.changed_rows += deletion.rows;
            self.stale_rows += deletion.rows;
            if let Some(after) = before.less(deletion) {
                self.insert(deletion.segment, after, now);
            }
            self.history.retire(deletion.segment, before, now);
        }
        if self.segments.is_empty() && !write.deleted.is_empty() {
            self.clear(now);
        }
        if !self.segments.is_empty() {
            self.changed_rows += write.added.iter().map(Segment::live_rows).sum::<u64>();
        }
        for (place, segment) in (0..).zip(&write.added) {
            self.insert(SegmentKey(write.query, place), segment.clone(), now);
        }
        for (&column, added) in &write.stats {
            self.stats.entry(column).or_default().merge(added);
        }
        Ok(())
    }

    pub(super) fn insert(&mut self, key: SegmentKey, mut segment: Segment, now: i64) {
        segment.since_micros = now;
        self.segments.insert(key, segment);
    }

    /// Plans trust the distribution, so rows that were spread for an earlier one are refused.
    pub(super) fn check_layouts<'a>(
        &self,
        added: impl IntoIterator<Item = &'a Segment>,
    ) -> Result<()> {
        let suits = |segment: &Segment| match (self.definition.distribution, segment.layout) {
            (Distribution::Key(wanted), Layout::Key { column, .. }) => wanted == column,
            (Distribution::Key(_), _) => false,
            (Distribution::All, layout) => layout == Layout::All,
            (Distribution::Auto | Distribution::Even, _) => true,
        };
        match added.into_iter().all(suits) {
            true => Ok(()),
            false => Err(self
                .conflict()
                .detail("Its distribution has changed since the rows were written.")),
        }
    }

    pub(super) fn conflict(&self) -> SqlError {
        changed_meanwhile(format_args!("table \"{}\"", self.definition.name))
    }

    pub(super) fn adopt(&mut self, analysis: &Analysis) {
        // After a load that it has missed, the statistics that there are tell more.
        if self.rows() > analysis.rows + analysis.rows / 10 {
            return;
        }
        self.changed_rows = self.changed_rows.saturating_sub(analysis.changed_rows);
        self.stale_rows = self.stale_rows.saturating_sub(analysis.stale_rows);
        for (&column, found) in &analysis.stats {
            if self.definition.position(column).is_some() {
                let stats = self.stats.entry(column).or_default();
                // This one must also hold for earlier versions, and for writes that were unseen.
                *stats = ColumnStats {
                    trailing_blanks: stats.trailing_blanks || found.trailing_blanks,
                    ..found.clone()
                };
            }
        }
    }

    fn remember(&mut self, now: i64) {
        let last = self.history.formers.back();
        if last.map_or(self.history.begins_micros, |last| last.until_micros) < now {
            self.history.formers.push_back(Former {
                until_micros: now,
                definition: self.definition.clone(),
                stats: self.stats.clone(),
            });
        }
    }
}
