//! Puts new segments in the place of others that hold the same rows.
//!
//! A transaction with an earlier snapshot still knows those rows by their old places. So while any
//! such snapshot is in use, the leader keeps the [`Moves`] that lead to the new ones.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slipher_common::Result;
use slipher_common::ids::{FileId, TableId};

use super::segment::{SegmentKey, Segments};
use super::table::{Table, TableStats};

/// It must be made under the table's update lock, with the deletes of that time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewrite {
    pub table: TableId,
    pub replaced: Replaced,
    pub added: Segments,
    /// Not stored, as no transaction outlives its leader.
    #[serde(skip)]
    pub moves: Vec<Arc<Moves>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Replaced {
    Segments(Vec<SegmentKey>),
    /// Under the exclusive lock, all of the latest commit's rows. The writer's own snapshot may
    /// lack some, so their statistics come along.
    Table(TableStats),
}

/// Where one write of a rewrite has put each row.
#[derive(Debug)]
pub struct Moves {
    pub table: TableId,
    /// As they were read. A row id counts among these.
    pub inputs: Segments,
    /// By the key of each new segment, the file with the id that each of its rows had.
    pub origins: Segments,
}

impl Moves {
    pub fn files(&self) -> impl Iterator<Item = FileId> {
        let segments = self.inputs.values().chain(self.origins.values());
        segments.map(|segment| segment.file.id)
    }
}

impl Table {
    pub(super) fn rewrite(&mut self, rewrite: &Rewrite, now: i64) -> Result<()> {
        self.check_layouts(rewrite.added.values())?;
        let keys = match &rewrite.replaced {
            Replaced::Segments(keys) => keys.clone(),
            Replaced::Table(stats) => {
                self.stats.clone_from(stats);
                self.segments.keys().copied().collect()
            }
        };
        for key in keys {
            let segment = self.segments.remove(&key).ok_or_else(|| self.conflict())?;
            self.history.retire(key, segment, now);
        }
        for (&key, segment) in &rewrite.added {
            self.insert(key, segment.clone(), now);
        }
        Ok(())
    }
}
