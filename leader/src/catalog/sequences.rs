//! The counters behind IDENTITY columns.
//!
//! They belong to no transaction, so a rollback never rewinds one. Numbers are reserved in a commit
//! of their own before any is handed out, and a restart skips those that were left.

use std::collections::HashSet;
use std::sync::Arc;

use slipher_common::Result;
use slipher_common::ids::SequenceId;

use super::{Catalog, Change, Snapshot};

/// A reservation is ahead by an eighth of what has been drawn, within these bounds.
const MIN_SPARE_NUMBERS: u64 = 100;
const MAX_SPARE_NUMBERS: u64 = 1 << 20;

impl Catalog {
    /// The first of `count` consecutive numbers, counting from 0, that nobody else gets.
    pub async fn draw(self: &Arc<Self>, sequence: SequenceId, count: u64) -> Result<u64> {
        let mut drawn = self.drawn.lock().await;
        let reserved = self.latest().sequences.get(&sequence).copied().unwrap_or(0);
        let first = *drawn.entry(sequence).or_insert(reserved);
        let end = first + count;
        if end > reserved {
            let below = end + (end / 8).clamp(MIN_SPARE_NUMBERS, MAX_SPARE_NUMBERS);
            self.commit(vec![Change::ReserveNumbers { sequence, below }])
                .await?;
        }
        drawn.insert(sequence, end);
        Ok(first)
    }

    /// A new sequence, whose first numbers count as `drawn`.
    pub async fn sequence_after(self: &Arc<Self>, drawn: u64) -> Result<SequenceId> {
        let sequence = SequenceId(self.new_oid());
        self.draw(sequence, drawn).await.map(|_| sequence)
    }
}

impl Snapshot {
    pub(super) fn reserve_numbers(&mut self, sequence: SequenceId, below: u64) {
        self.note_oid(sequence.0);
        let reserved = self.sequences.entry(sequence).or_default();
        *reserved = below.max(*reserved);
    }

    /// Right only while no transaction is open, as one may have a table that nobody else sees.
    pub(super) fn drop_unused_sequences(&mut self) {
        let definitions = self.tables.values().flat_map(|table| {
            let formers = table
                .history
                .formers
                .iter()
                .map(|former| &former.definition);
            formers.chain([&table.definition])
        });
        let used: HashSet<_> = (definitions.flat_map(|definition| &definition.columns))
            .filter_map(|entry| Some(entry.identity?.sequence))
            .collect();
        let all = std::mem::take(&mut self.sequences).into_iter();
        self.sequences = all.filter(|(id, _)| used.contains(id)).collect();
    }
}
