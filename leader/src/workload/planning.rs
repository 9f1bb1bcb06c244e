//! Keeps a statement's parsing and planning within the leader's memory, and within reach of a stop.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use slipher_common::Result;
use slipher_common::allocator::Mark;
use slipher_common::checkpoint::{Supervisor, supervised};
use slipher_memory::{Budget, PlanningMemory};
use slipher_protocol::Control;

/// Long enough for a new thread to start.
const HANDOVER: Duration = Duration::from_millis(1);

/// Whatever keeps a syntax tree or a plan keeps this too, so that its memory stays counted.
pub struct Planning {
    control: Control,
    state: Mutex<State>,
}

struct State {
    memory: PlanningMemory,
    next_handover: Duration,
}

impl Planning {
    pub fn new(budget: Arc<Budget>, control: Control) -> Arc<Self> {
        let state = Mutex::new(State {
            memory: PlanningMemory::new(budget),
            next_handover: Duration::ZERO,
        });
        Arc::new(Self { control, state })
    }

    pub fn run<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> Result<T> {
        let mut state = self.state.lock();
        state.next_handover = Duration::from_millis(10);
        let (held, start) = (state.memory.bytes(), Mark::now());
        drop(state);
        let outcome = supervised(Arc::clone(self) as _, work);
        // Its largest stretch counts and not their sum, as a recursion plans each round anew.
        self.state.lock().memory.shrink_to(held.max(start.growth()));
        outcome
    }

    /// For work that plans between its pauses.
    pub async fn follow<T>(self: Arc<Self>, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        poll_fn(|waker| -> Poll<Result<T>> { self.run(|| work.as_mut().poll(waker))? }).await
    }
}

impl Supervisor for Planning {
    fn allow(&self, bytes: usize, time: Duration) -> Result<()> {
        let mut state = self.state.lock();
        if time >= state.next_handover {
            state.next_handover = time * 2;
            // Another thread takes over this one's tasks, such as logins and heartbeats. Unless it
            // is too slow to start, it keeps them.
            tokio::task::block_in_place(|| std::thread::sleep(HANDOVER));
        }
        self.control.check()?;
        (state.memory.grow_to(bytes)).map_err(|error| self.control.interrupt(error))
    }
}
