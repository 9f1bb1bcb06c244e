//! What the entries of the catalog's log mean: a snapshot, and the commit records after it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use slipher_common::ids::Epoch;
use slipher_common::{Result, stored};
use slipher_log::{Addition, Entry, damaged};

use super::change::Change;
use super::snapshot::Snapshot;

/// Records are folded into the checkpoint once they outweigh both it and this, so that writing
/// checkpoints costs no more than writing records.
const MIN_BYTES_BETWEEN_CHECKPOINTS: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// Of the snapshot that it was made for.
    pub epoch: Epoch,
    pub committed_micros: i64,
    pub changes: Vec<Change>,
}

impl Record {
    /// The snapshot that comes after `before`.
    pub fn apply(&self, before: &Snapshot) -> Result<Snapshot> {
        let next = Snapshot {
            version: before.version + 1,
            committed_micros: self.committed_micros,
            ..before.clone()
        };
        next.with(&self.changes)
    }
}

impl Snapshot {
    pub fn replay(entries: &[Entry]) -> Result<Self> {
        let (checkpoint, records) =
            (entries.split_first()).ok_or_else(|| damaged("it has no checkpoint"))?;
        let mut snapshot: Self = stored::decode(&checkpoint.bytes, "the catalog")?;
        for Entry { position, bytes } in records {
            let expected = snapshot.version + 1;
            if position.version != expected {
                return Err(damaged(&format!("commit {expected} is missing")));
            }
            snapshot = stored::decode::<Record>(bytes, "the catalog")?.apply(&snapshot)?;
        }
        Ok(snapshot)
    }

    pub fn checkpoint(&self) -> Result<Entry> {
        Ok(Entry {
            position: self.position(),
            bytes: stored::encode(self)?,
        })
    }
}

pub struct Log {
    stored: slipher_log::Log,
    checkpoint_bytes: usize,
    record_bytes: usize,
}

impl Log {
    /// Opens the log and replays it.
    pub fn open(path: &Path) -> Result<(Self, Snapshot)> {
        let stored = slipher_log::Log::open(path)?;
        let entries = stored.entries()?;
        let mut sizes = entries.iter().map(|entry| entry.bytes.len());
        let log = Self {
            stored,
            checkpoint_bytes: sizes.next().unwrap_or(0),
            record_bytes: sizes.sum(),
        };
        Ok((log, Snapshot::replay(&entries)?))
    }

    /// Stores the commit that leads to `result`, and returns its record unless it went into a
    /// checkpoint. On `Ok` it survives a crash. On `Err` it may or may not have been stored, and
    /// the log must be opened again.
    pub fn append(&mut self, record: &Record, result: &Snapshot) -> Result<Option<Entry>> {
        if self.record_bytes > self.checkpoint_bytes.max(MIN_BYTES_BETWEEN_CHECKPOINTS) {
            let checkpoint = result.checkpoint()?;
            (self.checkpoint_bytes, self.record_bytes) = (checkpoint.bytes.len(), 0);
            return self
                .stored
                .add(&Addition::Checkpoint(checkpoint))
                .map(|()| None);
        }
        let entry = Entry {
            position: result.position(),
            bytes: stored::encode(record)?,
        };
        self.record_bytes += entry.bytes.len();
        self.stored.add(&Addition::Records(vec![entry.clone()]))?;
        Ok(Some(entry))
    }
}
