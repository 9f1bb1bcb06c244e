//! Connects `datafusion-distributed` to [`NodeApi`].
//!
//! Its own transport has no authentication, turns typed errors into strings, and multiplexes a
//! node's partitions behind one gate, where a slow one starves the rest.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, MaybeEncoded, ProducerHead, SetPlanRequest, TaskKey, WorkerChannel,
    WorkerToCoordinatorMsg,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use slipher_common::SqlError;
use slipher_common::ids::NodeId;
use slipher_memory::value_bytes;
use slipher_proto as proto;
use slipher_proto::fetch_request::Deal;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::WatchStream;
use tonic::codegen::http::HeaderMap;
use url::Url;
use uuid::Uuid;

use crate::membership::Member;
use crate::peers::Peers;
use crate::plan::{Spec, SpecExec};
use crate::profile::Profiler;
use crate::{NodeApi, TaskInput, codec, malformed};

/// The name by which a plan refers to a node.
pub fn url_of(node: NodeId) -> Result<Url> {
    Ok(Url::parse(&format!("node:{node}")).map_err(SqlError::internal)?)
}

pub fn query_uuid(query: u64) -> Uuid {
    Uuid::from_u64_pair(0, query)
}

fn wire_key(key: TaskKey) -> proto::TaskKey {
    proto::TaskKey {
        query: key.query_id.as_u64_pair().1,
        stage: key.stage_id as u32,
        task: key.task_number as u32,
    }
}

/// How one query reaches its nodes, from the leader or from one of its tasks.
#[derive(Clone)]
pub struct QueryLinks {
    pub peers: Arc<Peers>,
    pub nodes: Arc<[Member]>,
    pub profiler: Arc<Profiler>,
    /// The node that runs the task. Rows from there do not count as moved.
    pub own_node: Option<NodeId>,
    /// Only the leader starts tasks.
    pub dispatch: Option<Arc<Dispatch>>,
}

pub struct Dispatch {
    pub admission: proto::Admission,
    pub paused: watch::Receiver<bool>,
    /// Hears at once of a task that fails or whose node is lost. The library would report that
    /// only after the query's last row, which may then never come.
    pub failures: mpsc::UnboundedSender<SqlError>,
    /// For a COPY FROM STDIN, each node's share of the client's records.
    pub stdin: Mutex<HashMap<NodeId, BoxStream<'static, TaskInput>>>,
}

#[async_trait]
impl ChannelResolver for QueryLinks {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let id = url.path().parse().map(NodeId).ok();
        let member = self.nodes.iter().find(|member| Some(member.id) == id);
        let member = member.ok_or_else(|| malformed("node name"))?;
        Ok(Box::new(Link {
            node_id: member.id,
            node: self.peers.get(member)?,
            query: self.clone(),
        }))
    }
}

struct Link {
    node_id: NodeId,
    node: Arc<dyn NodeApi>,
    query: QueryLinks,
}

impl Link {
    async fn run_task(
        &self,
        dispatch: &Dispatch,
        request: SetPlanRequest,
        until_query_ends: BoxStream<'static, CoordinatorToWorkerMsg>,
    ) -> Result<proto::Profile, SqlError> {
        let MaybeEncoded::Decoded(plan) = request.plan else {
            return Err(SqlError::internal("the plan is already encoded"));
        };
        let loads = plan.exists(|node| {
            let ours = node.downcast_ref::<SpecExec>();
            Ok(ours.is_some_and(|ours| matches!(*ours.spec, Spec::Load(_))))
        })?;
        let chunks = loads.then(|| dispatch.stdin.lock().remove(&self.node_id));
        let input = stream::iter(chunks.flatten())
            .flatten()
            .chain(WatchStream::from_changes(dispatch.paused.clone()).map(TaskInput::Paused))
            .chain(stream::pending())
            .take_until(until_query_ends.count());
        let task = proto::Task {
            key: Some(wire_key(request.task_key)),
            task_count: request.task_count as u32,
            plan: codec::encode(plan)?,
            nodes: self.query.nodes.iter().map(Into::into).collect(),
            admission: Some(dispatch.admission),
        };
        self.node.run_task(task, input.boxed()).await
    }
}

#[async_trait]
impl WorkerChannel for Link {
    async fn coordinator_channel(
        &mut self,
        _headers: HeaderMap,
        request: SetPlanRequest,
        until_query_ends: BoxStream<'static, CoordinatorToWorkerMsg>,
        _metrics: ExecutionPlanMetricsSet,
        _context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let dispatch = (self.query.dispatch.as_ref())
            .ok_or_else(|| internal_datafusion_err!("only the leader starts tasks"))?;
        match self.run_task(dispatch, request, until_query_ends).await {
            Ok(profile) => self.query.profiler.merge(profile),
            Err(error) => {
                // Nobody listens once the query has already failed.
                let _ = dispatch.failures.send(error.clone());
                return Err(error.into());
            }
        }
        Ok(stream::empty().boxed())
    }

    async fn execute_task(
        &mut self,
        _headers: HeaderMap,
        request: ExecuteTaskRequest,
        _metrics: ExecutionPlanMetricsSet,
        _context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let key = wire_key(request.task_key);
        let deal = match request.producer_head {
            ProducerHead::None => None,
            ProducerHead::BroadcastExec { output_partitions } => {
                Some(Deal::BroadcastPartitions(output_partitions as u32))
            }
            ProducerHead::RepartitionExec { partitioning } => {
                let MaybeEncoded::Decoded(partitioning) = partitioning else {
                    return Err(internal_datafusion_err!("the shuffle is already encoded"));
                };
                Some(Deal::ShufflePartitions(
                    partitioning.partition_count() as u32
                ))
            }
        };
        let moves = self.query.own_node != Some(self.node_id);
        let partitions = request.target_partition_start..request.target_partition_end;
        let streams = partitions.map(|partition| {
            let request = proto::FetchRequest {
                key: Some(key),
                partition: partition as u32,
                deal,
            };
            let node = Arc::clone(&self.node);
            let profiler = Arc::clone(&self.query.profiler);
            async move { node.fetch(request).await }
                .try_flatten_stream()
                .inspect_ok(move |batch| {
                    if moves {
                        profiler.add_moved(key.stage, value_bytes(batch));
                    }
                })
                .map_err(DataFusionError::from)
                .boxed()
        });
        Ok(streams.collect())
    }

    async fn get_worker_info(&mut self, _: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        not_impl_err!("releases are compared when a node joins")
    }
}
