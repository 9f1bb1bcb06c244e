//! Runs a task that has one partition, and exchanges no rows with another, in one call.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, future};
use slipher_common::SqlError;
use slipher_proto as proto;
use tokio::sync::oneshot;

use crate::profile::Profiler;
use crate::{Batches, NodeApi, TaskInput};

pub(crate) fn run<N: NodeApi + ?Sized>(
    node: Arc<N>,
    task: proto::Task,
    input: BoxStream<'static, TaskInput>,
    profiler: Arc<Profiler>,
) -> Batches {
    let batches = async move {
        let request = proto::FetchRequest {
            key: task.key,
            partition: 0,
            deal: None,
        };
        let (is_needed, no_longer) = oneshot::channel::<()>();
        let input = input.chain(stream::pending()).take_until(no_longer).boxed();
        // Apart, since it must hear of a pause just when its rows are not being read.
        let holder = Arc::clone(&node);
        let holding = SpawnedTask::spawn(async move { holder.run_task(task, input).await });
        let mut holding = holding.map_ok_or_else(|cause| Err(SqlError::internal(cause)), |it| it);
        let rows = tokio::select! {
            rows = node.fetch(request) => rows?,
            Err(error) = &mut holding => return Err(error),
        };
        let end = stream::once(async move {
            drop(is_needed);
            holding.await.map(|profile| profiler.merge(profile))
        });
        Ok(rows.chain(end.filter_map(|outcome| future::ready(outcome.err().map(Err)))))
    };
    batches.try_flatten_stream().boxed()
}
