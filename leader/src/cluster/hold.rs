//! Has every node keep rows that were computed ahead for as long as their statement runs.

use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::ids::QueryId;
use slipher_common::{Result, SqlError};
use slipher_proto as proto;
use slipher_transport::codec;
use slipher_transport::plan::{Spec, SpecExec};
use tokio::task::JoinSet;

use super::{Cluster, SliceMap};

/// One open task on each node. Dropping it ends them, and the nodes free the rows.
pub struct Hold {
    _tasks: JoinSet<Result<proto::Profile>>,
}

impl Cluster {
    /// Returns once every node is ready to save rows under `id`, which no query has.
    pub async fn hold(
        &self,
        id: QueryId,
        map: &SliceMap,
        admission: proto::Admission,
    ) -> Result<Hold> {
        let plan = SpecExec::leaf(Spec::HoldRounds(id), Arc::new(Schema::empty()), 1);
        let plan = codec::encode(Arc::new(plan))?;
        let (mut tasks, mut started) = (JoinSet::new(), Vec::new());
        for (task, member) in (0..).zip(map.nodes.iter()) {
            let key = Some(proto::TaskKey {
                query: id.0,
                stage: 0,
                task,
            });
            let task = proto::Task {
                key,
                task_count: map.nodes.len() as u32,
                plan: plan.clone(),
                nodes: map.nodes.iter().map(Into::into).collect(),
                admission: Some(admission),
            };
            let node = self.peers.get(member)?;
            let holder = Arc::clone(&node);
            tasks.spawn(async move { holder.run_task(task, stream::pending().boxed()).await });
            // A fetch waits for its task.
            started.push(async move {
                let request = proto::FetchRequest {
                    key,
                    partition: 0,
                    deal: None,
                };
                node.fetch(request).await?.try_collect::<Vec<_>>().await
            });
        }
        tokio::select! {
            started = futures::future::try_join_all(started) => started.map(drop)?,
            Some(ended) = tasks.join_next() => {
                ended.map_err(SqlError::internal)??;
                return Err(SqlError::internal("a task ended before its query"));
            }
        }
        Ok(Hold { _tasks: tasks })
    }
}
