//! One client's socket: messages in, messages out, and waiting without going deaf.

mod inbox;
mod outbox;
mod request;
mod socket;

use std::pin::pin;
use std::time::Duration;

use slipher_common::{Result, SqlError};
use tokio::sync::mpsc::UnboundedReceiver;

pub use inbox::Inbox;
pub use outbox::Outbox;
pub use request::{Bind, Extended, Greeting, Parse, Proof, Request, Target, violation};
pub use socket::Socket;

use crate::Severity;
use crate::interrupt::{Control, Outcome, catch_panic};

/// How long a client that is being disconnected has to take its last messages.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Wire {
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub control: Control,
}

impl Wire {
    pub fn new(
        socket: Socket,
        control: Control,
        notices: UnboundedReceiver<(Severity, SqlError)>,
    ) -> Self {
        Self {
            inbox: Inbox::new(socket.reader),
            outbox: Outbox::new(socket.writer, notices),
            control,
        }
    }

    pub async fn greeting(&mut self) -> Outcome<Greeting> {
        self.control.until_terminated(self.inbox.greeting()).await
    }

    pub async fn proof(&mut self, tag: u8) -> Outcome<Proof> {
        self.flush().await?;
        self.control.until_terminated(self.inbox.proof(tag)).await
    }

    pub async fn request(&mut self) -> Outcome<Request> {
        // A client that never asks for its answers must not make them pile up.
        if self.outbox.is_full() {
            self.flush().await?;
        }
        let request = self.control.until_terminated(self.inbox.request()).await;
        self.control.forget_cancels();
        request
    }

    pub async fn flush(&mut self) -> Outcome {
        self.control.until_terminated(self.outbox.flush()).await
    }

    /// Flushes in mid-statement, when a cancel request must get past a client that is not reading.
    pub async fn flush_unless_cancelled(&mut self) -> Outcome {
        tokio::select! {
            biased;
            error = self.control.interrupted() => Err(error.into()),
            flushed = self.outbox.flush() => flushed,
        }
    }

    /// Runs `work`, passing notices on meanwhile. Drops it if the statement is cancelled, the
    /// client leaves or the server stops.
    pub async fn wait<T>(&mut self, work: impl Future<Output = Result<T>>) -> Outcome<T> {
        let work = pin!(catch_panic(work));
        tokio::select! {
            biased;
            error = self.control.interrupted() => Err(error.into()),
            result = work => Ok(result?),
            Err(stop) = self.outbox.relay_notices() => Err(stop),
            stop = self.inbox.closed() => Err(stop),
        }
    }

    pub async fn close_with(mut self, error: &SqlError) {
        // The connection ends whether or not the client hears why.
        if self.outbox.fatal(error).is_ok() {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.outbox.close()).await;
        }
    }
}
