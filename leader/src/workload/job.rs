//! One statement's way through its queue and into the history.
//!
//! A statement asks for a slot only when it first has work for the nodes, and so after it has its
//! locks. It gives the slot up if it has to wait for its client. Thus no holder of a slot waits for
//! another session, and the queues cannot deadlock.

use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use slipher_common::ids::{QueryId, TableId};
use slipher_common::load::LoadReport;
use slipher_common::{Result, SqlError, SqlState};
use slipher_memory::value_bytes;
use slipher_proto::{Admission, Lane};
use slipher_protocol::Control;
use slipher_transport::profile::Profiler;
use tokio::time::Instant;

use super::queues::{Permit, Queue};
use super::{Entry, Status, Workload, recorded_text};
use crate::catalog::{Rights, now_micros};
use crate::plan::explain::Step;

/// The history keeps no more of a statement's plans than this, as a recursion has one a round.
const MAX_RECORDED_PLANS: usize = 32;

pub struct Job {
    queue: Arc<Queue>,
    fast_lane: Option<Arc<Queue>>,
    state: Mutex<State>,
}

struct State {
    entry: Entry,
    /// When the status was last changed.
    since_micros: i64,
    slot: Option<Slot>,
    gives_way: bool,
    plans: Vec<(Arc<Step>, Arc<Profiler>)>,
}

struct Slot {
    admission: Admission,
    deadline: Option<Instant>,
    _permit: Permit,
}

/// Dropping it ends the statement and writes its history.
pub struct Recording {
    pub job: Arc<Job>,
    /// If so, it leaves no record unless it fails.
    pub is_trivial: bool,
    workload: Arc<Workload>,
    control: Control,
    outcome: Option<Result<()>>,
}

impl Workload {
    /// `entry` says who runs what.
    pub fn begin(self: &Arc<Self>, entry: Entry, rights: &Rights, control: Control) -> Recording {
        let query = entry.query;
        let queue = self.queues.of(rights, &entry.query_group);
        let job = Job::new(queue, self.queues.fast_lane.clone(), entry);
        self.statements
            .lock()
            .running
            .insert(query, Arc::clone(&job));
        Recording {
            job,
            is_trivial: false,
            workload: Arc::clone(self),
            control,
            outcome: None,
        }
    }

    /// For work that no client has asked for. It has a queue of its own, and stays out of the history.
    pub fn maintenance_job(&self) -> Arc<Job> {
        let entry = Entry {
            slot_count: 1,
            ..Entry::default()
        };
        Job::new(&self.queues.maintenance, None, entry)
    }
}

impl State {
    /// Puts the time since the last change down to the status that held until now.
    fn enter(&mut self, status: Status) {
        let phase = match self.entry.status {
            Status::Planning => 0,
            Status::Queued => 1,
            Status::Running | Status::Returning => 2,
            Status::Success | Status::Failed | Status::Canceled => return,
        };
        let now = now_micros().max(self.since_micros);
        self.entry.phase_micros[phase] += now - std::mem::replace(&mut self.since_micros, now);
        self.entry.status = status;
    }
}

impl Job {
    fn new(queue: &Arc<Queue>, fast_lane: Option<Arc<Queue>>, entry: Entry) -> Arc<Self> {
        Arc::new(Self {
            queue: Arc::clone(queue),
            fast_lane,
            state: Mutex::new(State {
                since_micros: entry.start_micros,
                entry,
                slot: None,
                gives_way: false,
                plans: Vec::new(),
            }),
        })
    }

    /// The id by which the history knows the statement, whatever its attempts run under.
    pub fn query(&self) -> QueryId {
        self.state.lock().entry.query
    }

    /// Leaves the slot, and forgets what an attempt has written.
    pub fn start_over(&self) {
        self.give_way(false);
        self.state.lock().entry.writes.clear();
    }

    /// Leaves the slot, and says whether the next plans are to run below all queries in priority.
    pub fn give_way(&self, gives_way: bool) {
        self.leave_slot();
        self.state.lock().gives_way = gives_way;
    }

    /// Waits for slots in the statement's queue, unless it holds one there or in the fast lane.
    pub async fn admit(&self, is_large: bool) -> Result<Admission> {
        let wanted = match &*self.state.lock() {
            State {
                slot: Some(held), ..
            } => return Ok(held.admission),
            state => state.entry.slot_count,
        };
        let slots = self.queue.config.slots;
        if wanted > slots {
            let message =
                format!("wlm_query_slot_count is {wanted}, and the queue has {slots} slots");
            return Err(SqlError::new(SqlState::InvalidParameterValue, message));
        }
        let permit = self.wait_in(&self.queue, wanted, is_large).await?;
        Ok(self.take_slot(permit, false))
    }

    /// Waits for a slot in the fast lane, and returns whether the statement can use that.
    pub async fn admit_as_short(&self) -> Result<bool> {
        let is_eligible = {
            let state = self.state.lock();
            state.slot.is_none() && state.entry.slot_count == 1
        };
        match self.fast_lane.as_ref().filter(|_| is_eligible) {
            Some(lane) => {
                self.take_slot(self.wait_in(lane, 1, false).await?, true);
                Ok(true)
            }
            None => Ok(false),
        }
    }

    /// For a plan that the leader runs alone, which needs no slot.
    pub fn admit_to_leader(&self) -> Admission {
        self.state.lock().enter(Status::Running);
        self.admission(false)
    }

    pub fn answer_from_cache(&self) {
        let mut state = self.state.lock();
        state.entry.is_from_cache = true;
        state.enter(Status::Running);
    }

    async fn wait_in(&self, queue: &Queue, slots: u32, is_large: bool) -> Result<Permit> {
        {
            let mut state = self.state.lock();
            state.enter(Status::Queued);
            state.entry.service_class = Some(queue.class);
            state.entry.queued_micros.get_or_insert_with(now_micros);
        }
        queue.enter(slots, is_large).await
    }

    fn take_slot(&self, permit: Permit, is_short: bool) -> Admission {
        let (admission, limit) = (
            self.admission(is_short),
            self.queue.config.max_execution_time,
        );
        let mut state = self.state.lock();
        state.enter(Status::Running);
        state.slot = Some(Slot {
            admission,
            deadline: limit.map(|limit| Instant::now() + limit),
            _permit: permit,
        });
        admission
    }

    /// In the fast lane too, the memory is that of the statement's own queue.
    fn admission(&self, is_short: bool) -> Admission {
        let lane = match (is_short, self.state.lock().gives_way) {
            (true, _) => Lane::Short,
            (false, true) => Lane::Background,
            (false, false) => Lane::Long,
        };
        Admission {
            queue: self.queue.class,
            memory_percent: self.queue.config.memory_percent,
            lane: lane.into(),
        }
    }

    pub fn leave_slot(&self) {
        let mut state = self.state.lock();
        if state.slot.take().is_some() {
            state.enter(Status::Returning);
        }
    }

    /// Returns only if the statement holds its slot for longer than its queue allows.
    pub async fn overrun(&self) -> SqlError {
        let deadline = || self.state.lock().slot.as_ref()?.deadline;
        while let Some(deadline) = deadline() {
            if deadline <= Instant::now() {
                let message = "canceling statement due to its queue's max_execution_time";
                return SqlError::new(SqlState::QueryCanceled, message);
            }
            tokio::time::sleep_until(deadline).await;
        }
        std::future::pending().await
    }

    pub fn note_load(&self, table: TableId, mut report: LoadReport) {
        report.first_error = None;
        self.state.lock().entry.load = Some((table, report));
    }

    pub fn note_write(&self, table: TableId, deleted: u64, added: u64) {
        self.state
            .lock()
            .entry
            .writes
            .push((table, [deleted, added]));
    }

    /// Notes a plan that has begun to run.
    pub fn observe(&self, steps: &Arc<Step>, profiler: &Arc<Profiler>) {
        let plans = &mut self.state.lock().plans;
        // The last one is the statement itself.
        plans.truncate(MAX_RECORDED_PLANS - 1);
        plans.push((Arc::clone(steps), Arc::clone(profiler)));
    }

    /// As it stands, without its steps.
    pub(super) fn entry(&self) -> Entry {
        let mut state = self.state.lock();
        let status = state.entry.status;
        state.enter(status);
        state.entry.clone()
    }
}

impl Recording {
    pub fn count_returned(&self, batch: &RecordBatch) {
        let entry = &mut self.job.state.lock().entry;
        entry.returned_rows += batch.num_rows() as u64;
        entry.returned_bytes += value_bytes(batch) as u64;
    }

    pub fn end<T>(mut self, outcome: &Result<T>) {
        self.outcome = Some(outcome.as_ref().map(drop).map_err(SqlError::clone));
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let mut state = self.job.state.lock();
        let outcome = (self.outcome.take()).or_else(|| self.control.interruption().map(Err));
        let status = match &outcome {
            Some(Ok(())) => Status::Success,
            // The client has had as many rows as it wanted.
            None if state.entry.returned_rows > 0 => Status::Success,
            None => Status::Canceled,
            Some(Err(error)) => match error.state {
                SqlState::QueryCanceled | SqlState::AdminShutdown => Status::Canceled,
                _ => Status::Failed,
            },
        };
        state.enter(status);
        state.slot = None;
        let plans = state.plans.iter();
        let entry = Entry {
            end_micros: Some(state.since_micros),
            error: (outcome.and_then(Result::err)).map(|it| recorded_text(&it.message).to_owned()),
            plans: Vec::from_iter(
                plans.map(|(steps, measured)| steps.summaries(&measured.profile())),
            ),
            ..state.entry.clone()
        };
        drop(state);
        let mut statements = self.workload.statements.lock();
        statements.running.remove(&entry.query);
        if self.is_trivial && status == Status::Success {
            return;
        }
        statements.totals.add(&entry);
        if let Err(error) = statements.history.add(&entry) {
            tracing::warn!(%error, "a statement is missing from the history");
        }
    }
}
