//! Gives a step that can work for seconds without a pause a thread of its own.
//!
//! It then holds up no other query, and stops at its next [checkpoint](crate::checkpoint) once
//! nobody waits for it. It has the thread only while it works: if steps kept theirs while they
//! waited for input, the steps below them could find none left.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::checkpoint::{Supervisor, supervised};
use crate::stream::Batches;
use crate::{Result, SqlError, SqlState};

impl Supervisor for CancellationToken {
    fn allow(&self, _: usize, _: Duration) -> Result<()> {
        match self.is_cancelled() {
            true => Err(SqlError::new(
                SqlState::QueryCanceled,
                "the query has ended",
            )),
            false => Ok(()),
        }
    }
}

#[derive(Default)]
struct Alarm(Notify);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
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
    let (mut work, alarm) = (Box::pin(work), Arc::new(Alarm::default()));
    loop {
        let (token, waker) = (Arc::new(token.clone()), Waker::from(Arc::clone(&alarm)));
        let stretch = spawn_blocking(move || {
            let once =
                poll_fn(|_| Poll::Ready(work.as_mut().poll(&mut Context::from_waker(&waker))));
            // This gives it a task's budget, so it pauses even if its input is always ready.
            let progress = supervised(token, || Handle::current().block_on(once));
            progress.map(|progress| (progress, work))
        });
        match stretch.await.map_err(SqlError::internal)?? {
            (Poll::Ready(outcome), _) => return Ok(outcome),
            (Poll::Pending, rest) => work = rest,
        }
        alarm.0.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::RecordBatch;
    use arrow::datatypes::Schema;
    use futures::TryStreamExt;
    use futures::channel::oneshot;
    use tokio::runtime::Builder;
    use tokio::task::{consume_budget, yield_now};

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

    #[tokio::test]
    async fn so_does_work_whose_input_is_always_ready() {
        let (begin, begun) = oneshot::channel();
        let (held, freed) = oneshot::channel::<()>();
        let mut endless = Box::pin(run(async move {
            let _held = held;
            begin.send(()).unwrap();
            loop {
                consume_budget().await;
            }
        }));
        assert!(futures::poll!(&mut endless).is_pending());
        begun.await.unwrap();
        drop(endless);
        assert!(freed.await.is_err());
    }

    #[test]
    fn steps_that_feed_each_other_need_only_one_thread() {
        let runtime = Builder::new_multi_thread()
            .max_blocking_threads(1)
            .enable_time()
            .build()
            .unwrap();
        let source = stream::iter(0..50).then(|_| async {
            yield_now().await;
            Ok(RecordBatch::new_empty(Arc::new(Schema::empty())))
        });
        let nested = (0..4).fold(source.boxed(), |input, _| read_aside(input));
        let read =
            async { tokio::time::timeout(Duration::from_secs(60), nested.try_collect()).await };
        let batches: Vec<_> = runtime
            .block_on(read)
            .expect("they have deadlocked")
            .unwrap();
        assert_eq!(batches.len(), 50);
    }
}
