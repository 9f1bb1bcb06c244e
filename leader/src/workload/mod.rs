//! Who is connected, which statements may run now, and what has run before.

mod config;
mod history;
mod job;
mod queues;
mod sessions;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use slipher_common::Result;
use slipher_common::ids::QueryId;

pub use self::config::WlmConfig;
use self::history::History;
pub use self::history::{Entry, Status, recorded_text};
pub use self::job::{Job, Recording};
use self::queues::Queues;
pub use self::sessions::{Presence, Sessions, check_signals};

pub struct Workload {
    pub sessions: Arc<Sessions>,
    queues: Queues,
    /// Taken before the history's own lock, so that a statement is always in exactly one of them.
    running: Mutex<BTreeMap<QueryId, Arc<Job>>>,
    history: History,
}

impl Workload {
    /// The history is kept in `dir`.
    pub fn open(dir: &Path, config: WlmConfig) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            sessions: Arc::default(),
            queues: Queues::new(config),
            running: Mutex::default(),
            history: History::open(dir)?,
        }))
    }

    /// Those that have ended, oldest first, and then the others as they stand.
    pub fn statements(&self) -> Vec<Arc<Entry>> {
        let running = self.running.lock();
        let mut entries = self.history.entries();
        entries.extend(running.values().map(|job| Arc::new(job.entry())));
        entries
    }
}
