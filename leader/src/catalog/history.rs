//! What a table was before its recent commits, for as long as its database's retention.

use std::sync::Arc;

use imbl::Vector;
use serde::{Deserialize, Serialize};
use slipher_common::Result;
use slipher_common::ids::FileId;

use super::definition::TableDefinition;
use super::segment::{Segment, SegmentKey};
use super::table::{Table, TableStats};
use super::{Catalog, Change, Snapshot, now_micros};

/// Each list is in the order of the commits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// The earliest time at which the table can be read.
    pub begins_micros: i64,
    pub formers: Vector<Former>,
    pub retired: Vector<Retired>,
}

/// A table's definition and statistics until a commit replaced either. In between, statistics only
/// widen, so these hold for all of the time before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Former {
    pub until_micros: i64,
    pub definition: TableDefinition,
    pub stats: TableStats,
}

/// A reference until a commit removed it, or deleted more of its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retired {
    pub until_micros: i64,
    pub key: SegmentKey,
    pub segment: Segment,
}

impl History {
    pub(super) fn retire(&mut self, key: SegmentKey, segment: Segment, now: i64) {
        // Nobody saw what a commit both made and replaced.
        if segment.since_micros < now {
            self.retired.push_back(Retired {
                until_micros: now,
                key,
                segment,
            });
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = FileId> {
        self.retired.iter().flat_map(|old| old.segment.files())
    }

    fn holds_any_before(&self, horizon_micros: i64) -> bool {
        let former = self.formers.front().map(|old| old.until_micros);
        let retired = self.retired.front().map(|old| old.until_micros);
        former
            .into_iter()
            .chain(retired)
            .any(|until| until <= horizon_micros)
    }

    /// Keeps only what reading the table at `horizon_micros` or later needs.
    pub(super) fn forget(&mut self, horizon_micros: i64) {
        self.begins_micros = self.begins_micros.max(horizon_micros);
        while (self.formers.front()).is_some_and(|old| old.until_micros <= horizon_micros) {
            self.formers.pop_front();
        }
        while (self.retired.front()).is_some_and(|old| old.until_micros <= horizon_micros) {
            self.retired.pop_front();
        }
    }
}

impl Table {
    /// As the last commit up to that time left it. The time must not be before the history begins.
    pub fn as_of(&self, micros: i64) -> Self {
        let History {
            formers, retired, ..
        } = &self.history;
        let former = formers.iter().find(|former| former.until_micros > micros);
        let current = self.segments.iter().map(|(key, segment)| (*key, segment));
        let retired = retired.iter().filter(|old| old.until_micros > micros);
        let segments = current.chain(retired.map(|old| (old.key, &old.segment)));
        let segments = segments.filter(|(_, segment)| segment.since_micros <= micros);
        Self {
            definition: former
                .map_or(&self.definition, |former| &former.definition)
                .clone(),
            segments: segments
                .map(|(key, segment)| (key, segment.clone()))
                .collect(),
            stats: former.map_or(&self.stats, |former| &former.stats).clone(),
            ..self.part(|_| false)
        }
    }
}

impl Snapshot {
    /// The earliest time for which `table` is kept, whenever it was made.
    pub fn horizon_micros(&self, table: &Table, now: i64) -> i64 {
        let database = self.database_of(table.definition.schema);
        now.saturating_sub(database.map_or(0, |database| database.retention_micros))
    }
}

impl Catalog {
    /// Gives up the versions that have outlived their retention, so that their files can go.
    pub async fn forget_expired(self: &Arc<Self>) -> Result<()> {
        let (latest, now) = (self.latest(), now_micros());
        let expired = latest.tables.values().filter_map(|table| {
            let horizon_micros = latest.horizon_micros(table, now);
            (table.history.holds_any_before(horizon_micros)).then_some(Change::Forget {
                table: table.definition.id,
                horizon_micros,
            })
        });
        let changes: Vec<_> = expired.collect();
        match changes.is_empty() || !self.feed.has_keepers() {
            true => Ok(()),
            false => self.commit(changes).await,
        }
    }
}
