//! How a process's memory is divided, and who holds how much of it.
//!
//! A quarter is for the cache and half for the operators. The rest is left for what nobody
//! counts: batches between operators, network buffers, and the allocator's slack.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::human_readable_size;
use parking_lot::Mutex;
use slipher_common::{Result, SqlError, SqlState};

const MIN_FLOOR_BYTES: usize = 256 << 10;
const MAX_FLOOR_BYTES: usize = 16 << 20;
/// What statements may take to be planned, between them, before they draw on the operators' half.
const ASSURED_PLANNING_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Budget {
    bytes: usize,
    /// One for each slice.
    spill_dirs: Vec<PathBuf>,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Debug, Default)]
struct Ledger {
    by_slice: Vec<usize>,
    /// Held for all slices at once, each of which bears an equal part.
    for_all: usize,
    by_queue: HashMap<u32, usize>,
    planning: usize,
}

/// Memory for one statement's syntax tree and plans.
#[derive(Debug)]
pub struct PlanningMemory {
    budget: Arc<Budget>,
    bytes: usize,
}

/// The part of a budget that the queries of one queue have between them.
#[derive(Clone, Debug)]
pub struct Share {
    pub budget: Arc<Budget>,
    pub queue: u32,
    pub percent: u32,
}

impl Budget {
    /// Divides `bytes` among as many slices as there are `spill_dirs`, and empties those.
    pub fn open(bytes: usize, spill_dirs: Vec<PathBuf>) -> Result<Arc<Self>> {
        // Only a process that was killed leaves anything there.
        for dir in spill_dirs.iter().filter(|dir| dir.exists()) {
            std::fs::remove_dir_all(dir).map_err(|cause| {
                SqlError::io(format_args!("clear \"{}\"", dir.display()), cause)
            })?;
        }
        let undivided = Self {
            bytes,
            spill_dirs: Vec::new(),
            ledger: Arc::default(),
        };
        Ok(undivided.divided(spill_dirs))
    }

    /// The same memory, among other slices. What is held under either counts against both.
    pub fn divided(&self, spill_dirs: Vec<PathBuf>) -> Arc<Self> {
        let by_slice = &mut self.ledger.lock().by_slice;
        by_slice.resize(by_slice.len().max(spill_dirs.len()), 0);
        Arc::new(Self {
            bytes: self.bytes,
            spill_dirs,
            ledger: Arc::clone(&self.ledger),
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// By operators.
    pub fn held_bytes(&self) -> usize {
        self.ledger.lock().by_queue.values().sum()
    }

    pub fn cache_bytes_per_slice(&self) -> usize {
        self.bytes / 4 / self.slices()
    }

    /// What any operator may hold however busy its slice is, so that all of them make progress.
    pub(crate) fn floor_bytes(&self) -> usize {
        (self.working_bytes() / self.slices() / 64).clamp(MIN_FLOOR_BYTES, MAX_FLOOR_BYTES)
    }

    pub(crate) fn slices(&self) -> usize {
        self.spill_dirs.len()
    }

    pub(crate) fn spill_dir(&self, slice: usize) -> &Path {
        &self.spill_dirs[slice]
    }

    fn working_bytes(&self) -> usize {
        self.bytes / 2
    }
}

impl Share {
    pub(crate) fn bytes(&self) -> usize {
        self.budget.working_bytes() / 100 * self.percent as usize
    }

    /// Takes `bytes` from a slice, or from all, if `is_fair` agrees, given how much is free.
    /// With `overdraft` a quarter more counts as free, which is kept for what cannot spill.
    pub(crate) fn take(
        &self,
        slice: Option<usize>,
        bytes: usize,
        overdraft: bool,
        is_fair: impl FnOnce(usize) -> bool,
    ) -> bool {
        let limit = |bytes: usize| if overdraft { bytes + bytes / 4 } else { bytes };
        let slices = self.budget.slices();
        let ledger = &mut *self.budget.ledger.lock();
        let for_all = ledger.for_all + ledger.planning.saturating_sub(ASSURED_PLANNING_BYTES);
        let per_slice = limit(self.budget.working_bytes()).saturating_sub(for_all) / slices;
        let on_slices = match slice {
            Some(slice) => per_slice.saturating_sub(ledger.by_slice[slice]),
            None => (per_slice * slices).saturating_sub(ledger.by_slice.iter().sum()),
        };
        let in_queue = ledger.by_queue.entry(self.queue).or_default();
        let granted = is_fair(on_slices.min(limit(self.bytes()).saturating_sub(*in_queue)));
        if granted {
            *in_queue += bytes;
            *ledger.account(slice) += bytes;
        }
        granted
    }

    pub(crate) fn give_back(&self, slice: Option<usize>, bytes: usize) {
        let mut ledger = self.budget.ledger.lock();
        *ledger.account(slice) -= bytes;
        *ledger.by_queue.entry(self.queue).or_default() -= bytes;
    }
}

impl PlanningMemory {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Holds at least `bytes` from now on, or fails with 53200.
    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        let more = bytes.saturating_sub(self.bytes);
        let mut ledger = self.budget.ledger.lock();
        let operators = ledger.by_queue.values().sum();
        let limit = ASSURED_PLANNING_BYTES + self.budget.working_bytes().saturating_sub(operators);
        if more > 0 && ledger.planning + more > limit {
            return Err(too_large_to_plan(limit, ledger.planning - self.bytes));
        }
        ledger.planning += more;
        self.bytes += more;
        Ok(())
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.budget.ledger.lock().planning -= self.bytes - bytes;
            self.bytes = bytes;
        }
    }
}

fn too_large_to_plan(limit: usize, held_by_others: usize) -> SqlError {
    let [limit, held] = [limit, held_by_others].map(human_readable_size);
    SqlError::new(SqlState::OutOfMemory, "out of memory")
        .detail(format!(
            "The leader has {limit} for parsing and planning, of which other statements, running or prepared, hold {held}."
        ))
        .hint("Send less SQL at a time, load values with COPY, or raise the leader's --memory.")
}

impl Drop for PlanningMemory {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Ledger {
    fn account(&mut self, slice: Option<usize>) -> &mut usize {
        slice.map_or(&mut self.for_all, |slice| &mut self.by_slice[slice])
    }
}
