//! Lets work that never pauses be measured and stopped.
//!
//! Such work calls [`checkpoint`] often: planning does for each token, expression and operator.
//! Many calls are in comparisons, or in hooks of `sqlparser` and DataFusion, which cannot fail or
//! whose errors are taken as a reason to try something else. So a stop unwinds the stack, up to
//! [`supervised`]. Nothing that passes a checkpoint may leave shared state half changed, or be the
//! initialiser of a static.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::allocator::Mark;
use crate::{Result, SqlError};

/// The supervisor is asked again once the work has taken this much more memory, or time.
const STEP_BYTES: usize = 1 << 20;
const STEP_TIME: Duration = Duration::from_millis(20);
const CHECKPOINTS_PER_CLOCK_READING: usize = 16;
const COMPARISONS_PER_CHECKPOINT: usize = 4096;
const ROWS_PER_CHECKPOINT: usize = 1 << 16;

pub trait Supervisor {
    /// Whether work that has come to hold `bytes`, after running for `time`, may go on.
    fn allow(&self, bytes: usize, time: Duration) -> Result<()>;
}

struct Supervision {
    supervisor: Arc<dyn Supervisor>,
    memory: Mark,
    start: Instant,
    checkpoints: usize,
    next_bytes: usize,
    next_time: Duration,
}

thread_local! {
    static CURRENT: RefCell<Option<Supervision>> = const { RefCell::new(None) };
}

/// What the stack unwinds with.
struct Stopped(SqlError);

/// Runs `work` until it ends or `supervisor` objects at one of its checkpoints.
pub fn supervised<T>(supervisor: Arc<dyn Supervisor>, work: impl FnOnce() -> T) -> Result<T> {
    let outer = CURRENT.replace(Some(Supervision {
        supervisor,
        memory: Mark::now(),
        start: Instant::now(),
        checkpoints: 0,
        next_bytes: STEP_BYTES,
        next_time: STEP_TIME,
    }));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    CURRENT.set(outer);
    outcome.map_err(|payload| match payload.downcast::<Stopped>() {
        Ok(stopped) => stopped.0,
        Err(panic) => resume_unwind(panic),
    })
}

/// Does nothing outside [`supervised`].
pub fn checkpoint() {
    if let Some(Err(error)) = CURRENT.with_borrow_mut(|it| it.as_mut().map(Supervision::check)) {
        resume_unwind(Box::new(Stopped(error)));
    }
}

/// `compare`, with a checkpoint now and then, for a sort that may be long.
pub fn stoppable<T>(compare: impl Fn(&T, &T) -> Ordering) -> impl FnMut(&T, &T) -> Ordering {
    let mut comparisons = 0_usize;
    move |a, b| {
        comparisons += 1;
        if comparisons.is_multiple_of(COMPARISONS_PER_CHECKPOINT) {
            checkpoint();
        }
        compare(a, b)
    }
}

/// `rows`, with a checkpoint now and then, for a pass that may be long.
pub fn stoppable_rows<T>(rows: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    rows.enumerate().map(|(before, row)| {
        if (before + 1).is_multiple_of(ROWS_PER_CHECKPOINT) {
            checkpoint();
        }
        row
    })
}

impl Supervision {
    fn check(&mut self) -> Result<()> {
        self.checkpoints += 1;
        let bytes = self.memory.growth();
        let is_due = bytes >= self.next_bytes
            || (self
                .checkpoints
                .is_multiple_of(CHECKPOINTS_PER_CLOCK_READING)
                && self.start.elapsed() >= self.next_time);
        if !is_due {
            return Ok(());
        }
        let time = self.start.elapsed();
        (self.next_bytes, self.next_time) = (bytes + STEP_BYTES, time + STEP_TIME);
        self.supervisor.allow(bytes, time)
    }
}
