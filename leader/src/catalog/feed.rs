//! The end of the log on its way to the keepers, and how far each has synced it.
//!
//! The leader syncs a commit before any keeper hears of it, so within a reign every keeper's log is
//! a beginning of the leader's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use slipher_common::Result;
use slipher_common::files::blocking;
use slipher_log::{Addition, Entry};
use tokio::sync::watch;
use uuid::Uuid;

use super::snapshot::Snapshot;

/// How long a commit waits for enough keepers.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Feed {
    state: Mutex<State>,
    heard: Condvar,
    grown: watch::Sender<()>,
}

struct State {
    head: Arc<Snapshot>,
    /// The last records that lead to `head`. A keeper that lacks more than these gets a checkpoint.
    tail: Vec<Entry>,
    /// The last version that a recovery must not miss.
    owed: u64,
    synced: HashMap<Uuid, u64>,
    present: HashSet<Uuid>,
}

impl State {
    fn is_settled(&self) -> bool {
        let has_synced = |holder: &Uuid| self.synced.get(holder) >= Some(&self.owed);
        self.head.topology.has_quorum(has_synced)
    }

    fn has_keepers(&self) -> bool {
        (self.head.topology).has_quorum(|holder| self.present.contains(holder))
    }

    /// Absent keepers do not count, as each term begins with a checkpoint.
    fn trim_tail(&mut self) {
        let keepers = (self.present.iter()).filter(|&&it| self.head.topology.is_keeper(it));
        let slowest = keepers.map(|it| self.synced.get(it)).min().flatten();
        (self.tail).retain(|record| Some(&record.position.version) > slowest);
    }
}

impl Feed {
    pub(super) fn new(head: Snapshot) -> Self {
        Self {
            state: Mutex::new(State {
                owed: head.version,
                head: Arc::new(head),
                tail: Vec::new(),
                synced: HashMap::new(),
                present: HashSet::new(),
            }),
            heard: Condvar::new(),
            grown: watch::Sender::new(()),
        }
    }

    /// With no `record`, the keepers start again from a checkpoint.
    pub(super) fn push(&self, head: Snapshot, record: Option<Entry>, is_owed: bool) {
        let mut state = self.state.lock();
        match record.filter(|_| !head.topology.keepers.is_empty()) {
            Some(record) => state.tail.push(record),
            None => state.tail.clear(),
        }
        if is_owed {
            state.owed = head.version;
        }
        state.head = Arc::new(head);
        self.grown.send_replace(());
        self.heard.notify_all();
    }

    /// After the last commit that the leader has synced, which may not be published yet.
    pub fn head(&self) -> Arc<Snapshot> {
        Arc::clone(&self.state.lock().head)
    }

    /// Whether a recovered leader would have every commit that matters.
    pub fn is_settled(&self) -> bool {
        self.state.lock().is_settled()
    }

    pub fn has_keepers(&self) -> bool {
        self.state.lock().has_keepers()
    }

    /// Blocks for a while at most, and returns [`Self::is_settled`].
    pub(super) fn wait_until_settled(&self) -> bool {
        self.wait_until(State::is_settled)
    }

    /// Likewise for [`Self::has_keepers`].
    pub(super) fn wait_for_keepers(&self) -> bool {
        self.wait_until(State::has_keepers)
    }

    fn wait_until(&self, holds: fn(&State) -> bool) -> bool {
        let mut state = self.state.lock();
        (self.heard).wait_while_for(&mut state, |state| !holds(state), PATIENCE);
        holds(&state)
    }

    pub fn set_present(&self, holders: HashSet<Uuid>) {
        self.state.lock().present = holders;
        self.heard.notify_all();
    }

    /// Waits until `holder` is a keeper and is behind. Returns what it lacks, and the version that
    /// this leads to. `has` is the version that it is known to have.
    pub async fn next_for(&self, holder: Uuid, has: Option<u64>) -> Result<(Addition, u64)> {
        let mut grown = self.grown.subscribe();
        let head = loop {
            {
                let State { head, tail, .. } = &*self.state.lock();
                if head.topology.is_keeper(holder) && has < Some(head.version) {
                    let lacking =
                        has.and_then(|has| tail.len().checked_sub((head.version - has) as usize));
                    match lacking {
                        Some(first) => {
                            return Ok((Addition::Records(tail[first..].to_vec()), head.version));
                        }
                        None => break Arc::clone(head),
                    }
                }
            }
            // The sender is ours, so the wait cannot fail.
            let _ = grown.changed().await;
        };
        blocking(move || Ok((Addition::Checkpoint(head.checkpoint()?), head.version))).await
    }

    pub fn note_synced(&self, holder: Uuid, version: u64) {
        let mut state = self.state.lock();
        state.synced.insert(holder, version);
        state.trim_tail();
        self.heard.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Topology;

    #[tokio::test]
    async fn a_record_is_kept_until_each_present_keeper_has_it() {
        let [quick, slow, absent] = [1, 2, 3].map(Uuid::from_u128);
        let mut head = Snapshot::new_cluster(3);
        head.topology = Arc::new(Topology {
            keepers: vec![quick, slow, absent],
            ..Topology::default()
        });
        let feed = Feed::new(head.clone());
        feed.set_present([quick, slow].into());
        for version in 1..=5 {
            head.version = version;
            let (position, bytes) = (head.position(), Vec::new());
            feed.push(head.clone(), Some(Entry { position, bytes }), true);
        }
        let records_after = async |holder, has| match feed.next_for(holder, Some(has)).await {
            Ok((Addition::Records(records), 5)) => {
                Some(Vec::from_iter(records.iter().map(|it| it.position.version)))
            }
            Ok((Addition::Checkpoint(_), 5)) => None,
            other => panic!("{other:?}"),
        };
        feed.note_synced(quick, 5);
        assert_eq!(records_after(slow, 0).await, Some(vec![1, 2, 3, 4, 5]));
        feed.note_synced(slow, 3);
        assert_eq!(records_after(slow, 3).await, Some(vec![4, 5]));
        assert_eq!(records_after(absent, 2).await, None);
    }
}
