//! Makes the writers of a table take turns. Readers take no lock.
//!
//! Each table has a queue of claims, granted in order. A transaction that would close a cycle of
//! waiters is refused instead, so a deadlock is found as it forms.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use slipher_common::ids::{Epoch, TableId};
use slipher_common::{Result, SqlError, SqlState};
use tokio::sync::Notify;

use super::now_micros;

/// Each includes the ones before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockMode {
    /// To add rows. Waits only for `Exclusive`.
    Append,
    /// To delete rows, or to add them under an enforced key. One transaction at a time.
    Update,
    /// To change the table itself.
    Exclusive,
}

impl LockMode {
    fn excludes(self, other: Self) -> bool {
        match (self, other) {
            (Self::Exclusive, _) | (_, Self::Exclusive) | (Self::Update, Self::Update) => true,
            (Self::Append, _) | (_, Self::Append) => false,
        }
    }
}

pub struct Locks {
    queues: Mutex<Queues>,
    released: Notify,
    next_owner: AtomicU64,
}

#[derive(Default)]
struct Queues(HashMap<TableId, Vec<Claim>>);

/// An owner waits for at most one at a time.
#[derive(Clone, Copy)]
pub struct Claim {
    pub owner: u64,
    pub process_id: i32,
    pub mode: LockMode,
    pub granted: bool,
    pub asked_micros: i64,
}

/// One transaction's locks. Dropping it releases them.
pub struct LockOwner {
    locks: Arc<Locks>,
    /// No other transaction of the cluster has had it.
    pub id: u64,
    process_id: i32,
}

impl Locks {
    pub fn new(epoch: Epoch) -> Arc<Self> {
        Arc::new(Self {
            queues: Mutex::default(),
            released: Notify::new(),
            next_owner: AtomicU64::new(u64::from(epoch.0) << 32),
        })
    }

    pub fn new_owner(self: &Arc<Self>, process_id: i32) -> LockOwner {
        LockOwner {
            locks: Arc::clone(self),
            id: self.next_owner.fetch_add(1, Ordering::Relaxed),
            process_id,
        }
    }

    pub fn claims(&self) -> Vec<(TableId, Claim)> {
        let queues = self.queues.lock();
        let queues = queues.0.iter();
        (queues.flat_map(|(&table, queue)| queue.iter().map(move |&claim| (table, claim))))
            .collect()
    }
}

impl LockOwner {
    /// If this fails or is abandoned, the transaction must end, as its claim stays in the queue.
    pub async fn lock(&self, table: TableId, mode: LockMode) -> Result<()> {
        {
            let mut queues = self.locks.queues.lock();
            let queue = queues.0.entry(table).or_default();
            if (queue.iter()).any(|held| held.owner == self.id && held.granted && held.mode >= mode)
            {
                return Ok(());
            }
            queue.push(Claim {
                owner: self.id,
                process_id: self.process_id,
                mode,
                granted: false,
                asked_micros: now_micros(),
            });
            if queues.waits_for_itself(self.id) {
                queues.remove(|claim| claim.owner == self.id && !claim.granted);
                return Err(SqlError::new(SqlState::DeadlockDetected, "deadlock detected")
                    .detail("This transaction needs a table that is locked by one that waits for it.")
                    .hint("Run it again. Transactions that LOCK their tables first, in one order, never deadlock."));
            }
        }
        loop {
            let released = self.locks.released.notified();
            if self.locks.queues.lock().grant(table, self.id) {
                return Ok(());
            }
            released.await;
        }
    }

    pub fn release(&self) {
        if (self.locks.queues.lock()).remove(|claim| claim.owner == self.id) {
            self.locks.released.notify_waiters();
        }
    }
}

impl Drop for LockOwner {
    fn drop(&mut self) {
        self.release();
    }
}

impl Queues {
    fn grant(&mut self, table: TableId, owner: u64) -> bool {
        let Some(queue) = self.0.get_mut(&table) else {
            return true;
        };
        if blockers(queue, owner).next().is_some() {
            return false;
        }
        let mine = queue.iter_mut().filter(|claim| claim.owner == owner);
        mine.for_each(|claim| claim.granted = true);
        true
    }

    fn waits_for_itself(&self, start: u64) -> bool {
        let (mut seen, mut waiters) = (HashSet::new(), vec![start]);
        while let Some(waiter) = waiters.pop() {
            let awaited = self.0.values().flat_map(|queue| blockers(queue, waiter));
            waiters.extend(awaited.filter(|&owner| seen.insert(owner)));
        }
        seen.contains(&start)
    }

    /// Returns whether there was any such claim.
    fn remove(&mut self, is_doomed: impl Fn(&Claim) -> bool) -> bool {
        let mut removed = 0;
        self.0.retain(|_, queue| {
            removed += queue.extract_if(.., |claim| is_doomed(claim)).count();
            !queue.is_empty()
        });
        removed > 0
    }
}

/// Who keeps `owner` waiting in `queue`: those that hold a lock, and those that asked earlier. A
/// holder passes the latter, since they may be waiting for it.
fn blockers(queue: &[Claim], owner: u64) -> impl Iterator<Item = u64> {
    let place = (queue.iter()).position(|claim| claim.owner == owner && !claim.granted);
    let holds = (queue.iter()).any(|claim| claim.owner == owner && claim.granted);
    place.into_iter().flat_map(move |place| {
        let is_ahead =
            move |(at, other): &(usize, &Claim)| other.granted || (*at < place && !holds);
        let ahead = queue
            .iter()
            .enumerate()
            .filter(is_ahead)
            .map(|(_, other)| other);
        ahead
            .filter(move |other| other.owner != owner && other.mode.excludes(queue[place].mode))
            .map(|other| other.owner)
    })
}
