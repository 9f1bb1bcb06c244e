//! A snapshot, plus the changes that its owner alone sees until they commit.
//!
//! Until its snapshot is fixed, a transaction follows the latest commit. So a statement that has
//! waited for a lock sees the work of the transaction that it waited for.

use std::sync::Arc;

use parking_lot::Mutex;
use slipher_common::Result;
use slipher_common::ids::{QueryId, TableId};

use super::locks::{LockMode, LockOwner};
use super::pins::WritePin;
use super::{Catalog, Change, Snapshot, off_runtime};

/// Dropping it rolls back.
pub struct Transaction {
    catalog: Arc<Catalog>,
    locks: LockOwner,
    state: Mutex<State>,
}

struct State {
    /// What statements read.
    view: Overlay,
    fixed: bool,
    /// Kept only to spare [`Transaction::as_if_committed`] from starting over.
    newest: Option<Overlay>,
    changes: Vec<Change>,
    writes: Vec<WritePin>,
}

/// A published snapshot, and the same with the first of a transaction's changes.
#[derive(Clone)]
struct Overlay {
    /// Pins the files that `result` names.
    base: Arc<Snapshot>,
    applied: usize,
    result: Arc<Snapshot>,
}

impl Overlay {
    fn over(base: Arc<Snapshot>) -> Self {
        Self {
            result: Arc::clone(&base),
            applied: 0,
            base,
        }
    }

    fn advanced(&self, base: Arc<Snapshot>, changes: &[Change]) -> Result<Self> {
        let mut next = match Arc::ptr_eq(&base, &self.base) {
            true => self.clone(),
            false => Self::over(base),
        };
        if next.applied < changes.len() {
            next.result = Arc::new(next.result.with(&changes[next.applied..])?);
            next.applied = changes.len();
        }
        Ok(next)
    }
}

impl Transaction {
    pub fn begin(catalog: &Arc<Catalog>, process_id: i32) -> Arc<Self> {
        Arc::new(Self {
            catalog: Arc::clone(catalog),
            locks: catalog.locks.new_owner(process_id),
            state: Mutex::new(State {
                view: Overlay::over(catalog.latest()),
                fixed: false,
                newest: None,
                changes: Vec::new(),
                writes: Vec::new(),
            }),
        })
    }

    pub fn id(&self) -> u64 {
        self.locks.id
    }

    pub fn view(&self) -> Arc<Snapshot> {
        Arc::clone(&self.state.lock().view.result)
    }

    /// The view without this transaction's changes.
    pub fn base(&self) -> Arc<Snapshot> {
        Arc::clone(&self.state.lock().view.base)
    }

    /// From now on, other transactions' commits stay out of the view.
    pub fn fix_snapshot(&self) {
        self.state.lock().fixed = true;
    }

    pub fn is_fixed(&self) -> bool {
        self.state.lock().fixed
    }

    /// Moves the view to the latest commit, unless it is fixed, and returns it.
    pub fn refresh(&self) -> Result<Arc<Snapshot>> {
        let mut state = self.state.lock();
        if !state.fixed {
            state.view = state.view.advanced(self.catalog.latest(), &state.changes)?;
        }
        Ok(Arc::clone(&state.view.result))
    }

    /// What a commit would lead to now: the place to check a rule that must hold for all rows. Its
    /// files stay until the next call.
    pub fn as_if_committed(&self) -> Result<Arc<Snapshot>> {
        let mut state = self.state.lock();
        let known = state.newest.as_ref().unwrap_or(&state.view);
        let newest = known.advanced(self.catalog.latest(), &state.changes)?;
        Ok(Arc::clone(&state.newest.insert(newest).result))
    }

    /// Holding this keeps the files of the last [`Self::as_if_committed`] beyond the next.
    pub fn newest_base(&self) -> Arc<Snapshot> {
        let state = self.state.lock();
        Arc::clone(&state.newest.as_ref().unwrap_or(&state.view).base)
    }

    /// Holds the lock until the transaction ends. Fails with 40P01 rather than deadlock.
    pub async fn lock(&self, table: TableId, mode: LockMode) -> Result<()> {
        self.locks.lock(table, mode).await
    }

    /// Must be called before `query` makes any file.
    pub fn begin_write(&self, query: QueryId) {
        let pin = self.catalog.pins.pin_write(query);
        self.state.lock().writes.push(pin);
    }

    pub fn apply(&self, change: Change) -> Result<()> {
        let mut state = self.state.lock();
        state.view.result = Arc::new(state.view.result.with([&change])?);
        state.view.applied += 1;
        state.changes.push(change);
        Ok(())
    }

    /// On `Ok`, the changes survive a crash and later snapshots see them.
    pub async fn commit(self: Arc<Self>) -> Result<()> {
        let changes = std::mem::take(&mut self.state.lock().changes);
        if changes.is_empty() {
            self.locks.release();
            return Ok(());
        }
        // The closure owns the transaction, so its pins and locks last until the outcome is known.
        off_runtime(move || {
            fail::fail_point!("before-commit");
            let outcome = self.catalog.commit_blocking(changes);
            self.locks.release();
            outcome?;
            fail::fail_point!("after-commit");
            for write in &mut self.state.lock().writes {
                write.committed = true;
            }
            Ok(())
        })
        .await
    }

    /// Frees the locks now, though a result that is still being read may keep the files.
    pub fn roll_back(&self) {
        self.locks.release();
    }
}
