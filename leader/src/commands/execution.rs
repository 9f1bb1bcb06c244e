//! Runs a statement's plans, under the rules of its queue.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use slipher_common::Result;
use slipher_protocol::Severity;

use super::Command;
use super::external::warning_of;
use crate::cluster::{Execution, StdinFeeds, runs_on_nodes};
use crate::plan::Plan;

/// A statement whose client keeps it waiting this long gives up its slot.
const PATIENCE: Duration = Duration::from_millis(500);

impl Command {
    /// Waits for a slot first, if the nodes have a part in `plan`.
    pub(super) async fn start(&self, plan: &Plan, stdin: StdinFeeds) -> Result<Execution> {
        let admission = match runs_on_nodes(&plan.exec)? {
            true => self.job.admit(plan.is_large()).await?,
            false => self.job.admit_to_leader(),
        };
        let (cluster, map) = (&self.warehouse.cluster, &self.scope.names.map);
        let execution = cluster.execute(Arc::clone(&plan.exec), map, stdin, admission)?;
        self.job.observe(&plan.steps, &execution.profiler);
        let mut batches = execution.batches;
        let job = Arc::clone(&self.job);
        let mut overrun = async move { job.overrun().await }.boxed().fuse();
        let batches = stream::poll_fn(move |waker| match overrun.poll_unpin(waker) {
            Poll::Ready(error) => Some(Err(error)).into(),
            Poll::Pending => batches.poll_next_unpin(waker),
        });
        let (profiler, notices) = (Arc::clone(&execution.profiler), self.notices.clone());
        let warning = stream::iter(plan.reads_external.then_some(())).filter_map(move |()| {
            let warning = profiler.take_load().map(|report| warning_of(&report));
            let sent = warning.map(|it| it.map(|warning| notices.send(Severity::Warning, warning)));
            std::future::ready(sent.err().map(Err))
        });
        let batches = batches.chain(warning).boxed();
        Ok(Execution {
            batches,
            ..execution
        })
    }

    /// Waits for something that only the client can bring about.
    pub(super) async fn wait_for_client<T>(&self, event: impl Future<Output = T>) -> T {
        let mut event = std::pin::pin!(event);
        loop {
            match tokio::time::timeout(PATIENCE, &mut event).await {
                Ok(outcome) => return outcome,
                Err(_) => self.job.leave_slot(),
            }
        }
    }
}
