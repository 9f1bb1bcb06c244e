//! Knows which files must stay: those of any snapshot in use, and of any write that may commit.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use slipher_common::ids::{FileId, QueryId, TableId};
use tokio::sync::Notify;

use super::rewrite::Moves;
use super::segment::{Segment, SegmentKey};
use super::snapshot::Snapshot;

pub struct Pins {
    state: Mutex<State>,
    garbage: Notify,
}

struct State {
    latest: Arc<Snapshot>,
    earlier: Vec<Weak<Snapshot>>,
    /// With the files that each has reported.
    writes: HashMap<QueryId, Vec<FileId>>,
    /// In the order of their commits.
    moves: Vec<Arc<Moves>>,
}

impl State {
    /// Those in use, of which the last is the latest.
    fn snapshots(&self) -> Vec<Arc<Snapshot>> {
        let earlier = self.earlier.iter().filter_map(Weak::upgrade);
        earlier.chain([Arc::clone(&self.latest)]).collect()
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
            writes: HashMap::new(),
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
        state.moves.extend(moves);
        let replaced = std::mem::replace(&mut state.latest, Arc::new(snapshot));
        state.earlier.retain(|earlier| earlier.strong_count() > 0);
        state.earlier.push(Arc::downgrade(&replaced));
    }

    pub fn moves_of(&self, table: TableId) -> Vec<Arc<Moves>> {
        let state = self.state.lock();
        let all = state.moves.iter();
        all.filter(|moves| moves.table == table).cloned().collect()
    }

    pub fn pin_write(self: &Arc<Self>, query: QueryId) -> WritePin {
        self.state.lock().writes.entry(query).or_default();
        WritePin {
            pins: Arc::clone(self),
            query,
            committed: false,
        }
    }

    pub fn note_written(&self, files: &[FileId]) {
        let writes = &mut self.state.lock().writes;
        for file in files {
            (writes.entry(file.query)).and_modify(|written| written.push(*file));
        }
    }

    pub fn unpinned(&self, mut files: Vec<FileId>) -> Vec<FileId> {
        {
            let state = self.state.lock();
            // Files of an epoch that this catalog never had are not its to judge.
            files.retain(|file| file.epoch <= state.latest.epoch);
            files.retain(|file| !state.writes.contains_key(&file.query));
        }
        let needed = self.needed();
        files.retain(|file| !needed.contains(file));
        files
    }

    pub fn needed(&self) -> HashSet<FileId> {
        let (snapshots, moves, written): (_, _, Vec<_>) = {
            let state = self.state.lock();
            (
                state.snapshots(),
                state.moves.clone(),
                state.writes.values().flatten().copied().collect(),
            )
        };
        let moves = self.keep_followable(moves, &snapshots);
        let mut needed = HashSet::from_iter(written);
        needed.extend(moves.iter().flat_map(|moves| moves.files()));
        let mut later_versions = HashMap::new();
        for (id, table) in snapshots.iter().rev().flat_map(|it| &it.tables) {
            match later_versions.insert(id, table) {
                None => needed.extend(table.files()),
                Some(later) if Arc::ptr_eq(later, table) => {}
                Some(later) => needed.extend(table.files_beside(later)),
            }
        }
        needed
    }

    pub fn dormant(&self) -> HashSet<FileId> {
        let snapshots = self.state.lock().snapshots();
        let latest = snapshots
            .last()
            .into_iter()
            .flat_map(|it| it.tables.values());
        let mut dormant = HashSet::from_iter(latest.flat_map(|table| table.history.files()));
        let mut seen = HashSet::new();
        let tables = snapshots.iter().flat_map(|it| it.tables.values());
        for table in tables.filter(|table| seen.insert(Arc::as_ptr(table))) {
            for file in table.segments.values().flat_map(Segment::files) {
                dormant.remove(&file);
            }
        }
        dormant
    }

    /// Returns those of `all` that lead on from a segment of one of `snapshots`, of which the last
    /// is the latest, and forgets the others.
    fn keep_followable(
        &self,
        all: Vec<Arc<Moves>>,
        snapshots: &[Arc<Snapshot>],
    ) -> Vec<Arc<Moves>> {
        let mut reached = HashSet::new();
        let (kept, unused): (Vec<_>, Vec<_>) = all.into_iter().partition(|moves| {
            let mut tables = snapshots
                .iter()
                .map(|snapshot| snapshot.tables.get(&moves.table));
            let exists = tables.next_back().flatten().is_some();
            let is_known = |key: &SegmentKey| {
                reached.contains(&(moves.table, *key))
                    || (tables.clone().flatten()).any(|table| table.segments.contains_key(key))
            };
            let is_followable = exists && moves.inputs.keys().any(is_known);
            if is_followable {
                reached.extend(moves.origins.keys().map(|&key| (moves.table, key)));
            }
            is_followable
        });
        let unused = HashSet::<_>::from_iter(unused.iter().map(Arc::as_ptr));
        (self.state.lock().moves).retain(|moves| !unused.contains(&Arc::as_ptr(moves)));
        kept
    }

    pub fn expect_garbage(&self) {
        self.garbage.notify_one();
    }

    pub async fn garbage_expected(&self) {
        self.garbage.notified().await;
    }
}

impl WritePin {
    pub fn files(&self) -> Vec<FileId> {
        let state = self.pins.state.lock();
        state.writes.get(&self.query).cloned().unwrap_or_default()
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
