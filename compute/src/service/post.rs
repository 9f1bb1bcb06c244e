//! The term that a node is in, and the slices that its tasks have it serve.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use slipher_common::ids::{FileId, SliceId, Term};
use slipher_common::{Result, SqlError};
use slipher_memory::Budget;
use slipher_transport::Upstream;
use slipher_transport::errand::Vitals;
use slipher_transport::membership::lost;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::build::Resources;
use crate::operators::progress::Loads;
use crate::slice::{Disk, Mend, Slice};

/// A call can overtake the assignment that begins its term.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Tenure {
    pub term: Term,
    pub leader: Arc<dyn Upstream>,
}

pub struct Post {
    /// `None` between terms.
    pub tenure: watch::Sender<Option<Tenure>>,
    disk: Arc<Disk>,
    loads: Arc<Loads>,
    /// Those of the latest task.
    serving: Mutex<(Vec<Arc<Slice>>, Arc<Budget>)>,
}

impl Post {
    pub fn new(disk: Arc<Disk>, memory_bytes: usize) -> Result<Self> {
        Ok(Self {
            tenure: watch::Sender::new(None),
            disk,
            loads: Arc::default(),
            serving: Mutex::new((Vec::new(), Budget::open(memory_bytes, Vec::new())?)),
        })
    }

    /// Waits for the node to be in a term, if it is about to be.
    pub async fn wait_for_term(&self) {
        let mut tenure = self.tenure.subscribe();
        let _ = tokio::time::timeout(PATIENCE, tenure.wait_for(Option::is_some)).await;
    }

    /// Fails unless the node is in `term`.
    pub fn check(&self, term: Term) -> Result<Tenure> {
        let tenure = self.tenure.borrow().clone().filter(|it| it.term == term);
        tenure.ok_or_else(|| out_of(term))
    }

    /// The node's memory is divided among the slices `ids` from now on.
    pub fn resources(&self, ids: &[SliceId], leader: Arc<dyn Upstream>) -> Resources {
        let (slices, budget) = &mut *self.serving.lock();
        if !slices
            .iter()
            .map(|slice| slice.id())
            .eq(ids.iter().copied())
        {
            *budget = budget.divided(ids.iter().map(|&id| self.disk.spill_dir(id)).collect());
            let mut before = std::mem::take(slices);
            for &id in ids {
                let known = before.extract_if(.., |slice| slice.id() == id).next();
                let slice =
                    known.unwrap_or_else(|| Slice::new(id, Arc::clone(&self.disk), self.mend()));
                slice.resize_cache(budget.cache_bytes_per_slice());
                slices.push(slice);
            }
            before.iter().for_each(|slice| slice.resize_cache(0));
        }
        Resources {
            slices: slices.clone(),
            leader,
            budget: Arc::clone(budget),
            loads: Arc::clone(&self.loads),
        }
    }

    pub fn vitals(&self) -> Result<Vitals> {
        let ((disk_size, disk_free), (slices, budget)) =
            (self.disk.space()?, self.serving.lock().clone());
        let cached: usize = slices.iter().map(|slice| slice.cached_bytes()).sum();
        Ok(Vitals {
            memory_budget: budget.bytes() as u64,
            memory_used: (budget.held_bytes() + cached) as u64,
            disk_size,
            disk_free,
        })
    }

    /// Drops what is cached of `files`.
    pub fn forget(&self, files: &[FileId]) {
        let (files, slices) = (
            HashSet::from_iter(files.iter().copied()),
            self.serving.lock().0.clone(),
        );
        slices.iter().for_each(|slice| slice.forget(&files));
    }

    fn mend(&self) -> Mend {
        let (tenure, runtime) = (self.tenure.subscribe(), Handle::current());
        Arc::new(move |file| {
            let Tenure { term, leader } =
                (tenure.borrow().clone()).ok_or_else(|| out_of(Term::default()))?;
            // A scan waits for its disk on its own thread, and so for this too.
            tokio::task::block_in_place(|| runtime.block_on(leader.mend(term, file)))
        })
    }
}

fn out_of(term: Term) -> SqlError {
    lost(term, "a compute node has lost its leader".to_owned())
}
