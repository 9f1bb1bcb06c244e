//! What can cut a statement short: an error, a panic, a cancel request, a timeout, another
//! session or a shutdown.
//!
//! A cancel request arrives on a connection of its own, and names its target by the key that the
//! target was given at login.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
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
            SqlState::TransactionResolutionUnknown | SqlState::AdminShutdown => Self::Fatal(error),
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
    request: watch::Sender<Request>,
    termination: CancellationToken,
    shutdown: CancellationToken,
}

/// What bears on the client's current request.
#[derive(Debug, Default)]
struct Request {
    deadline: Option<Instant>,
    cancel: Option<SqlError>,
    interruption: Option<SqlError>,
}

impl Control {
    /// Fails the running statement, if there is one.
    pub fn cancel(&self, message: Option<String>) {
        let error = canceled(message.as_deref().unwrap_or(BY_USER));
        self.request.send_modify(|it| it.cancel = Some(error));
    }

    pub fn terminate(&self) {
        self.termination.cancel();
    }

    /// Waits for a cancel, a timeout, a termination or a shutdown.
    pub async fn interrupted(&self) -> SqlError {
        let mut request = self.request.subscribe();
        loop {
            if let Err(error) = self.check() {
                return error;
            }
            let deadline = OptionFuture::from(request.borrow().deadline.map(sleep_until));
            tokio::select! {
                error = self.ended() => return self.interrupt(error),
                _ = request.changed() => {}
                Some(()) = deadline => return self.interrupt(canceled(BY_TIMEOUT)),
            }
        }
    }

    /// As [`Self::interrupted`], for work that cannot wait.
    pub fn check(&self) -> Result<()> {
        let error = match &*self.request.borrow() {
            _ if self.shutdown.is_cancelled() => terminated(BY_SHUTDOWN),
            _ if self.termination.is_cancelled() => terminated(BY_ADMINISTRATOR),
            Request {
                cancel: Some(error),
                ..
            } => error.clone(),
            Request {
                deadline: Some(deadline),
                ..
            } if *deadline <= Instant::now() => canceled(BY_TIMEOUT),
            _ => return Ok(()),
        };
        Err(self.interrupt(error))
    }

    /// Notes that `error` cuts the current statement short, before its work is dropped.
    pub fn interrupt(&self, error: SqlError) -> SqlError {
        self.request
            .send_modify(|it| it.interruption = Some(error.clone()));
        error
    }

    /// What has cut the current statement short.
    pub fn interruption(&self) -> Option<SqlError> {
        self.request.borrow().interruption.clone()
    }

    /// A cancel request that came between statements must not hit the next one.
    pub(crate) fn forget_cancels(&self) {
        self.request.send_replace(Request::default());
    }

    pub(crate) fn start_clock(&self, timeout: Option<Duration>) {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        self.request.send_modify(|it| it.deadline = deadline);
    }

    /// Runs `work`, which a cancel request does not disturb, until it or the connection ends.
    pub(crate) async fn until_terminated<T>(
        &self,
        work: impl Future<Output = Outcome<T>>,
    ) -> Outcome<T> {
        tokio::select! {
            biased;
            error = self.ended() => Err(error.into()),
            outcome = work => outcome,
        }
    }

    async fn ended(&self) -> SqlError {
        terminated(tokio::select! {
            biased;
            () = self.shutdown.cancelled() => BY_SHUTDOWN,
            () = self.termination.cancelled() => BY_ADMINISTRATOR,
        })
    }
}

const BY_USER: &str = "canceling statement due to user request";
const BY_TIMEOUT: &str = "canceling statement due to statement timeout";
const BY_ADMINISTRATOR: &str = "terminating connection due to administrator command";
const BY_SHUTDOWN: &str = "terminating connection because the server is shutting down";

fn canceled(message: &str) -> SqlError {
    SqlError::new(SqlState::QueryCanceled, message)
}

fn terminated(message: &str) -> SqlError {
    SqlError::new(SqlState::AdminShutdown, message)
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
    pub fn register(&self, shutdown: CancellationToken) -> (Registration<'_>, Control) {
        let control = Control {
            shutdown,
            ..Control::default()
        };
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
