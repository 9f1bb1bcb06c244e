//! Who is connected, which statements may run now, and what has run before.

mod config;
mod history;
mod job;
mod planning;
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
pub use self::planning::Planning;
pub use self::queues::MAX_SHORT_TIME;
use self::queues::Queues;
pub use self::sessions::{Attendee, Presence, Sessions, check_signals, signal_of};

pub struct Workload {
    pub sessions: Arc<Sessions>,
    queues: Queues,
    /// Under one lock, so that a statement is always either running or in the history.
    statements: Mutex<Statements>,
}

struct Statements {
    running: BTreeMap<QueryId, Arc<Job>>,
    history: History,
    totals: Totals,
}

/// Of the statements that have ended since the leader started.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub succeeded: u64,
    pub failed: u64,
    pub canceled: u64,
    /// Planning, queued and running.
    pub phase_micros: [i64; 3],
}

impl Totals {
    fn add(&mut self, entry: &Entry) {
        *match entry.status {
            Status::Success => &mut self.succeeded,
            Status::Canceled => &mut self.canceled,
            _ => &mut self.failed,
        } += 1;
        (self.phase_micros.iter_mut().zip(entry.phase_micros)).for_each(|(all, more)| *all += more);
    }
}

impl Workload {
    /// The history is kept in `dir`.
    pub fn new(dir: &Path, config: WlmConfig) -> Arc<Self> {
        Arc::new(Self {
            sessions: Arc::default(),
            queues: Queues::new(config),
            statements: Mutex::new(Statements {
                running: BTreeMap::new(),
                history: History::in_dir(dir),
                totals: Totals::default(),
            }),
        })
    }

    pub fn totals(&self) -> Totals {
        self.statements.lock().totals
    }

    /// As they stand.
    pub fn running(&self) -> Vec<Entry> {
        self.statements.lock().running_entries()
    }

    /// The last `ended` of those that have ended, oldest first, and then the running ones.
    pub fn statements(&self, ended: usize) -> Result<Vec<Entry>> {
        let (past, running) = {
            let statements = self.statements.lock();
            (statements.history.past()?, statements.running_entries())
        };
        let mut entries = past.last(ended)?;
        entries.extend(running);
        Ok(entries)
    }
}

impl Statements {
    fn running_entries(&self) -> Vec<Entry> {
        self.running.values().map(|job| job.entry()).collect()
    }
}
