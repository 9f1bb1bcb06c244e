//! Gives a step that can work for seconds without a pause a thread of its own.
//!
//! It then holds up no other query, and stops at its next [checkpoint](crate::checkpoint) once
//! nobody waits for it.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::checkpoint::{Supervisor, supervised};
use crate::stream::Batches;
use crate::{Result, SqlError, SqlState};

impl Supervisor for CancellationToken {
    fn allow(&self, _: usize, _: Duration) -> Result<()> {
        match self.is_cancelled() {
            true => Err(given_up()),
            false => Ok(()),
        }
    }
}

fn given_up() -> SqlError {
    SqlError::new(SqlState::QueryCanceled, "the query has ended")
}

pub fn read_aside(batches: Batches) -> Batches {
    let read = |mut batches: Batches| async {
        let (next, rest) = run(async { (batches.next().await, batches) }).await?;
        next.map(|batch| Ok((batch?, rest))).transpose()
    };
    stream::try_unfold(batches, read).fuse().boxed()
}

async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let token = CancellationToken::new();
    let _cancel_when_dropped = token.clone().drop_guard();
    let work = token.clone().run_until_cancelled_owned(work);
    let thread =
        spawn_blocking(|| supervised(Arc::new(token), || Handle::current().block_on(work)));
    thread
        .await
        .map_err(SqlError::internal)??
        .ok_or_else(given_up)
}

#[cfg(test)]
mod tests {
    use std::task::Poll;

    use futures::channel::oneshot;

    use super::*;
    use crate::checkpoint::checkpoint;

    #[tokio::test]
    async fn work_stops_once_nobody_waits_for_it() {
        let (begin, begun) = oneshot::channel();
        let (held, freed) = oneshot::channel::<()>();
        let mut state = Some((begin, held));
        let endless = stream::poll_fn(move |_| -> Poll<Option<_>> {
            let (begin, _held) = state.take().unwrap();
            begin.send(()).unwrap();
            loop {
                checkpoint();
            }
        });
        let mut batches = read_aside(endless.boxed());
        assert!(futures::poll!(batches.next()).is_pending());
        begun.await.unwrap();
        drop(batches);
        assert!(freed.await.is_err());
    }
}
