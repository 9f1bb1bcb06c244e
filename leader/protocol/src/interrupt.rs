//! What can cut a statement short: an error, a panic, a cancel request, a timeout, another
//! session or a shutdown.
//!
//! A cancel request arrives on a connection of its own, and names its target by the key that the
//! target was given at login.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use slipher_common::{Result, SqlError, SqlState};
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub type Outcome<T = ()> = Result<T, Stop>;

#[derive(Debug)]
pub enum Stop {
    /// The statement failed, and the connection goes on.
    Error(SqlError),
    /// The connection ends, and the client is told why.
    Fatal(SqlError),
    /// The connection ends, and there is nothing to tell.
    Closed,
}

impl From<SqlError> for Stop {
    fn from(error: SqlError) -> Self {
        match error.state {
            // After an ordinary error, a client would take its transaction to be rolled back.
            SqlState::TransactionResolutionUnknown => Self::Fatal(error),
            _ => Self::Error(error),
        }
    }
}

/// Turns a panic in `work` into an error.
pub async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|payload| Err(SqlError::panicked(&*payload)))
}

/// The means to interrupt one connection from outside.
#[derive(Clone, Debug, Default)]
pub struct Control {
    /// Holds the message for the client, if it is not the usual one.
    cancels: watch::Sender<Option<String>>,
    termination: CancellationToken,
    interruption: Arc<Mutex<Option<SqlError>>>,
}

impl Control {
    /// Fails the running statement, if there is one.
    pub fn cancel(&self, message: Option<String>) {
        self.cancels.send_replace(message);
    }

    pub fn terminate(&self) {
        self.termination.cancel();
    }

    /// Waits for a signal, on behalf of work that has no connection to listen for one.
    pub async fn interrupted(&self) -> SqlError {
        match Interrupts::new(self.clone(), CancellationToken::new())
            .interruption()
            .await
        {
            Stop::Error(error) | Stop::Fatal(error) => error,
            Stop::Closed => SqlError::internal("there is no connection to close"),
        }
    }

    /// What has cut the current statement short. It is known before the work is dropped.
    pub fn interruption(&self) -> Option<SqlError> {
        self.interruption.lock().clone()
    }
}

/// The signals that one connection listens to.
pub struct Interrupts {
    pub control: Control,
    cancels: watch::Receiver<Option<String>>,
    shutdown: CancellationToken,
    deadline: Option<Instant>,
}

impl Interrupts {
    pub fn new(control: Control, shutdown: CancellationToken) -> Self {
        Self {
            cancels: control.cancels.subscribe(),
            control,
            shutdown,
            deadline: None,
        }
    }

    /// A cancel request that came between statements must not hit the next one.
    pub fn forget_cancels(&mut self) {
        self.cancels.mark_unchanged();
        *self.control.interruption.lock() = None;
        self.deadline = None;
    }

    pub fn start_clock(&mut self, timeout: Option<Duration>) {
        self.deadline = timeout.map(|timeout| Instant::now() + timeout);
    }

    /// Waits for anything that ends a statement from outside.
    pub async fn interruption(&mut self) -> Stop {
        let canceled = |message: &str| Stop::Error(SqlError::new(SqlState::QueryCanceled, message));
        let deadline = OptionFuture::from(self.deadline.map(sleep_until));
        let stop = tokio::select! {
            biased;
            stop = end(&self.shutdown, &self.control) => stop,
            Ok(()) = self.cancels.changed() => {
                let message = self.cancels.borrow();
                canceled(message.as_deref().unwrap_or("canceling statement due to user request"))
            }
            Some(()) = deadline => canceled("canceling statement due to statement timeout"),
        };
        if let Stop::Error(error) | Stop::Fatal(error) = &stop {
            *self.control.interruption.lock() = Some(error.clone());
        }
        stop
    }

    /// Runs `work`, which a cancel request does not disturb, until it or the connection ends.
    pub async fn until_terminated<T>(&self, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        tokio::select! {
            biased;
            stop = end(&self.shutdown, &self.control) => Err(stop),
            outcome = work => outcome,
        }
    }
}

async fn end(shutdown: &CancellationToken, control: &Control) -> Stop {
    let message = tokio::select! {
        () = shutdown.cancelled() => "terminating connection because the server is shutting down",
        () = control.termination.cancelled() => "terminating connection due to administrator command",
    };
    Stop::Fatal(SqlError::new(SqlState::AdminShutdown, message))
}

#[derive(Clone, Copy)]
pub struct CancelKey {
    pub process_id: i32,
    pub secret: i32,
}

/// The live connections, by process id.
#[derive(Default)]
pub struct Registry(Mutex<Targets>);

#[derive(Default)]
struct Targets {
    by_process_id: HashMap<i32, Target>,
    last_process_id: i32,
}

struct Target {
    secret: i32,
    control: Control,
}

/// Holds a process id until it is dropped.
pub struct Registration<'a> {
    registry: &'a Registry,
    pub key: CancelKey,
}

impl Registry {
    pub fn register(&self) -> (Registration<'_>, Control) {
        let control = Control::default();
        let secret = rand::random();
        let mut targets = self.0.lock();
        loop {
            let process_id = targets.last_process_id % i32::MAX + 1;
            targets.last_process_id = process_id;
            if let Entry::Vacant(entry) = targets.by_process_id.entry(process_id) {
                entry.insert(Target {
                    secret,
                    control: control.clone(),
                });
                let key = CancelKey { process_id, secret };
                return (
                    Registration {
                        registry: self,
                        key,
                    },
                    control,
                );
            }
        }
    }

    /// Does nothing if the key is wrong.
    pub fn cancel(&self, key: CancelKey) {
        if let Some(target) = self.0.lock().by_process_id.get(&key.process_id)
            && bool::from(target.secret.ct_eq(&key.secret))
        {
            target.control.cancel(None);
        }
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut targets = self.registry.0.lock();
        targets.by_process_id.remove(&self.key.process_id);
    }
}
