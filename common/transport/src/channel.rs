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
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, MaybeEncoded, ProducerHead, SetPlanRequest, Stage, TaskKey,
    WorkerChannel, WorkerToCoordinatorMsg,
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
use crate::{Batches, NodeApi, TaskInput, codec, malformed};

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

impl QueryLinks {
    fn link(&self, id: NodeId) -> Result<Link, SqlError> {
        let member = self.nodes.iter().find(|member| member.id == id);
        let node = self
            .peers
            .get(member.ok_or_else(|| malformed("node name"))?)?;
        Ok(Link {
            node_id: id,
            node,
            query: self.clone(),
        })
    }

    fn dispatch(&self) -> Result<&Dispatch, SqlError> {
        self.dispatch
            .as_deref()
            .ok_or_else(|| SqlError::internal("only the leader starts tasks"))
    }

    /// Runs a task of a query's only stage, and its one partition, without the library.
    pub fn run_solo(
        &self,
        node: NodeId,
        stage: &Stage,
        task_number: usize,
    ) -> Result<Batches, SqlError> {
        let Stage::Local(stage) = stage else {
            return Err(SqlError::internal("the stage has been sent already"));
        };
        let key = TaskKey {
            query_id: stage.query_id,
            stage_id: stage.num,
            task_number,
        };
        let link = self.link(node)?;
        let (task, input) = link.task(key, stage.tasks, Arc::clone(&stage.plan))?;
        let (profiler, number) = (Arc::clone(&self.profiler), stage.num as u32);
        let batches = link.node.run_solo(task, input, Arc::clone(&profiler));
        Ok(batches
            .inspect_ok(move |batch| profiler.add_moved(number, value_bytes(batch)))
            .boxed())
    }
}

#[async_trait]
impl ChannelResolver for QueryLinks {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let id = url.path().parse().map_err(|_| malformed("node name"))?;
        Ok(Box::new(self.link(NodeId(id))?))
    }
}

struct Link {
    node_id: NodeId,
    node: Arc<dyn NodeApi>,
    query: QueryLinks,
}

impl Link {
    /// A task, and what it must hear of while it runs.
    fn task(
        &self,
        key: TaskKey,
        task_count: usize,
        plan: Arc<dyn ExecutionPlan>,
    ) -> Result<(proto::Task, BoxStream<'static, TaskInput>), SqlError> {
        let dispatch = self.query.dispatch()?;
        let has = |is_wanted: fn(&Spec) -> bool| {
            plan.exists(|node| {
                Ok(node
                    .downcast_ref()
                    .is_some_and(|ours: &SpecExec| is_wanted(&ours.spec)))
            })
        };
        let loads = has(|spec| matches!(spec, Spec::Load(_)))?;
        let chunks = loads.then(|| dispatch.stdin.lock().remove(&self.node_id));
        let shuffles = has(|spec| matches!(spec, Spec::Route { .. }))?;
        let pauses = shuffles.then(|| WatchStream::from_changes(dispatch.paused.clone()));
        let input = stream::iter(chunks.flatten())
            .flatten()
            .chain(stream::iter(pauses).flatten().map(TaskInput::Paused));
        let task = proto::Task {
            key: Some(wire_key(key)),
            task_count: task_count as u32,
            plan: codec::encode(plan)?,
            nodes: self.query.nodes.iter().map(Into::into).collect(),
            admission: Some(dispatch.admission),
        };
        Ok((task, input.boxed()))
    }

    async fn run_task(
        &self,
        request: SetPlanRequest,
        until_query_ends: BoxStream<'static, CoordinatorToWorkerMsg>,
    ) -> Result<proto::Profile, SqlError> {
        let MaybeEncoded::Decoded(plan) = request.plan else {
            return Err(SqlError::internal("the plan is already encoded"));
        };
        let (task, input) = self.task(request.task_key, request.task_count, plan)?;
        let input = input
            .chain(stream::pending())
            .take_until(until_query_ends.count());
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
        match self.run_task(request, until_query_ends).await {
            Ok(profile) => self.query.profiler.merge(profile),
            Err(error) => {
                // Nobody listens once the query has already failed.
                let _ = self.query.dispatch()?.failures.send(error.clone());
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
