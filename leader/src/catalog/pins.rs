//! Knows which files must stay: those of any snapshot in use, and of any write that may commit.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use slipher_common::ids::{FileId, QueryId, TableId};
use tokio::sync::Notify;

use super::rewrite::Moves;
use super::snapshot::Snapshot;

pub struct Pins {
    state: Mutex<State>,
    garbage: Notify,
}

struct State {
    latest: Arc<Snapshot>,
    earlier: Vec<Weak<Snapshot>>,
    writes: HashSet<QueryId>,
    /// Each with the version that it led to.
    moves: Vec<(u64, Arc<Moves>)>,
}

impl State {
    fn forget_unused(&mut self) {
        self.earlier.retain(|earlier| earlier.strong_count() > 0);
        let oldest = self.earlier.iter().find_map(Weak::upgrade);
        let oldest = oldest.map_or(u64::MAX, |snapshot| snapshot.version);
        self.moves.retain(|(version, _)| oldest < *version);
    }
}

/// Keeps the files of one query until it has committed, or never can.
pub struct WritePin {
    pins: Arc<Pins>,
    query: QueryId,
    pub committed: bool,
}

impl Pins {
    pub fn new(latest: Snapshot) -> Arc<Self> {
        let state = State {
            latest: Arc::new(latest),
            earlier: Vec::new(),
            writes: HashSet::new(),
            moves: Vec::new(),
        };
        Arc::new(Self {
            state: Mutex::new(state),
            garbage: Notify::new(),
        })
    }

    pub fn latest(&self) -> Arc<Snapshot> {
        Arc::clone(&self.state.lock().latest)
    }

    pub fn publish(&self, snapshot: Snapshot, moves: impl IntoIterator<Item = Arc<Moves>>) {
        let mut state = self.state.lock();
        (state.moves).extend(moves.into_iter().map(|moves| (snapshot.version, moves)));
        let replaced = std::mem::replace(&mut state.latest, Arc::new(snapshot));
        state.earlier.push(Arc::downgrade(&replaced));
        state.forget_unused();
    }

    pub fn moves_of(&self, table: TableId) -> Vec<Arc<Moves>> {
        let state = self.state.lock();
        let all = state.moves.iter().map(|(_, moves)| moves);
        all.filter(|moves| moves.table == table).cloned().collect()
    }

    pub fn pin_write(self: &Arc<Self>, query: QueryId) -> WritePin {
        self.state.lock().writes.insert(query);
        WritePin {
            pins: Arc::clone(self),
            query,
            committed: false,
        }
    }

    pub fn unpinned(&self, mut files: Vec<FileId>) -> Vec<FileId> {
        let (snapshots, moves): (Vec<_>, _) = {
            let mut state = self.state.lock();
            state.forget_unused();
            // Files of an epoch that this catalog never had are not its to judge.
            files.retain(|file| file.epoch <= state.latest.epoch);
            files.retain(|file| !state.writes.contains(&file.query));
            let earlier = state.earlier.iter().filter_map(Weak::upgrade);
            (
                earlier.chain([Arc::clone(&state.latest)]).collect(),
                state.moves.clone(),
            )
        };
        let mut seen = HashSet::new();
        let named: HashSet<_> = (snapshots.iter())
            .flat_map(|snapshot| snapshot.tables.values())
            .filter(|table| seen.insert(Arc::as_ptr(table)))
            .flat_map(|table| table.files())
            .chain(moves.iter().flat_map(|(_, moves)| moves.files()))
            .collect();
        files.retain(|file| !named.contains(file));
        files
    }

    pub fn expect_garbage(&self) {
        self.garbage.notify_one();
    }

    pub async fn garbage_expected(&self) {
        self.garbage.notified().await;
    }
}

impl Drop for WritePin {
    fn drop(&mut self) {
        self.pins.state.lock().writes.remove(&self.query);
        if !self.committed {
            self.pins.expect_garbage();
        }
    }
}
