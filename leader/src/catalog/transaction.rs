//! A snapshot, plus the changes that its owner alone sees until they commit.
//!
//! Until its snapshot is fixed, a transaction follows the latest commit. So a statement that has
//! waited for a lock sees the work of the transaction that it waited for. It always follows the
//! latest users and privileges.

use std::sync::Arc;

use parking_lot::Mutex;
use slipher_common::files::blocking;
use slipher_common::ids::{FileId, QueryId, TableId};
use slipher_common::{Result, SqlError, fault};

use super::locks::{LockMode, LockOwner};
use super::pins::WritePin;
use super::{Access, AccessChange, Catalog, Change, Snapshot};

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
    /// Once the view is fixed and has had to catch up: the last committed access that it took in,
    /// and what that came to without this transaction's changes.
    caught_up: Option<(Access, Access)>,
    /// Kept only to spare [`Transaction::as_if_committed`] from starting over.
    newest: Option<Overlay>,
    changes: Vec<Change>,
    writes: Vec<WritePin>,
}

/// Where a transaction stood as a statement began.
pub struct Mark {
    view: Overlay,
    caught_up: Option<(Access, Access)>,
    changes: usize,
    writes: usize,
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

impl State {
    fn catch_up(&mut self, latest: &Access) -> Result<()> {
        let first = &self.view.base.access;
        let (known, committed) = self
            .caught_up
            .as_ref()
            .map_or((first, first), |(known, committed)| (known, committed));
        if known.is_same_as(latest) {
            return Ok(());
        }
        let mut committed = committed.clone();
        committed.catch_up(known, latest);
        // Only a change to what existed before has to be made again.
        let is_about_access = |change: &Change| matches!(change, Change::Access(change) if !matches!(change, AccessChange::Begin { .. }));
        self.view.result = Arc::new(if self.changes.iter().any(is_about_access) {
            Snapshot {
                access: committed.clone(),
                ..Snapshot::clone(&self.view.base)
            }
            .with(&self.changes)?
        } else {
            let mut result = Snapshot::clone(&self.view.result);
            result.access.catch_up(known, latest);
            result
        });
        self.caught_up = Some((latest.clone(), committed));
        Ok(())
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
                caught_up: None,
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

    /// Moves the view to the latest commit, or only its access if it is fixed, and returns it.
    pub fn refresh(&self) -> Result<Arc<Snapshot>> {
        let mut state = self.state.lock();
        match state.fixed {
            true => state.catch_up(&self.catalog.latest().access)?,
            false => state.view = state.view.advanced(self.catalog.latest(), &state.changes)?,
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

    pub fn mark(&self) -> Mark {
        let state = self.state.lock();
        Mark {
            view: state.view.clone(),
            caught_up: state.caught_up.clone(),
            changes: state.changes.len(),
            writes: state.writes.len(),
        }
    }

    /// Undoes what has been done since `mark`, but keeps the locks.
    pub fn rewind(&self, mark: &Mark) {
        let mut state = self.state.lock();
        (state.view, state.caught_up) = (mark.view.clone(), mark.caught_up.clone());
        state.newest = None;
        state.changes.truncate(mark.changes);
        state.writes.truncate(mark.writes);
    }

    pub fn written_files(&self) -> Vec<FileId> {
        self.state
            .lock()
            .writes
            .iter()
            .flat_map(WritePin::files)
            .collect()
    }

    /// On `Ok`, the changes survive a crash and later snapshots see them.
    pub async fn commit(self: Arc<Self>) -> Result<()> {
        let changes = std::mem::take(&mut self.state.lock().changes);
        if changes.is_empty() {
            self.locks.release();
            return Ok(());
        }
        // The closure owns the transaction, so its pins and locks last until the outcome is known.
        blocking(move || {
            let outcome = fault::around("commit", || Ok(self.catalog.commit_blocking(changes)));
            self.locks.release();
            outcome.map_err(|cause| SqlError::io("commit", cause))??;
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
