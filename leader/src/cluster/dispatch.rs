//! Ships a plan's stages to their nodes and streams its result.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedExec, DistributedExt, NetworkBoundaryExt, RouteTasksEvent, RouteTasksEventResponse,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use slipher_common::ids::NodeId;
use slipher_common::stream::task_context;
use slipher_common::{Result, SqlError};
use slipher_memory::{Holder, Share};
use slipher_proto::Admission;
use slipher_transport::channel::{self, Dispatch, QueryLinks};
use slipher_transport::membership::Member;
use slipher_transport::profile::Profiler;
use slipher_transport::{Batches, TaskInput};
use tokio::sync::{mpsc, watch};

use super::{Cluster, SliceMap, stages};

/// For a COPY FROM STDIN, each node's share of the client's records.
pub type StdinFeeds = HashMap<NodeId, BoxStream<'static, TaskInput>>;

/// A running query. Dropping its batches stops the work on every node.
pub struct Execution {
    pub batches: Batches,
    /// Complete once the batches have ended.
    pub profiler: Arc<Profiler>,
    /// For while the batches are not being read.
    pub paused: watch::Sender<bool>,
}

static CONFIG: LazyLock<SessionConfig> =
    LazyLock::new(|| SessionConfig::new().with_distributed_route_tasks_handler(route));

/// Task `i` runs on node `i`, unless it is the only one and its rows are on another.
fn route(stage: RouteTasksEvent) -> Option<datafusion::common::Result<RouteTasksEventResponse>> {
    let nodes = (stage.task_ctx.session_config()).get_extension::<Arc<[Member]>>()?;
    let sole = (stage.task_count == 1).then(|| stages::sole_node(stage.plan, &nodes));
    let urls = (0..stage.task_count)
        .map(|task| channel::url_of(sole.flatten().unwrap_or(NodeId(task as u16))));
    Some(
        urls.collect::<Result<_, _>>()
            .map(RouteTasksEventResponse::new),
    )
}

pub fn runs_on_nodes(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    Ok(plan.exists(|node| Ok(node.is_network_boundary()))?)
}

impl Cluster {
    /// Runs `plan`, which has one partition and was placed for `map`.
    pub fn execute(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        map: &SliceMap,
        stdin: StdinFeeds,
        admission: Admission,
    ) -> Result<Execution> {
        let (failures, mut failed) = mpsc::unbounded_channel();
        let profiler = Arc::new(Profiler::default());
        let paused = watch::Sender::new(false);
        let links = QueryLinks {
            peers: Arc::clone(&self.peers),
            nodes: Arc::clone(&map.nodes),
            profiler: Arc::clone(&profiler),
            own_node: None,
            dispatch: Some(Arc::new(Dispatch {
                admission,
                paused: paused.subscribe(),
                failures,
                stdin: stdin.into(),
            })),
        };
        let share = Share {
            budget: Arc::clone(&self.budget),
            queue: admission.queue,
            percent: admission.memory_percent,
        };
        let runtime = share.workspace(Holder::Node, 0, Arc::default())?;
        let config = (share.apply_to(CONFIG.clone()))
            .with_extension(Arc::clone(&profiler))
            .with_extension(Arc::new(Arc::clone(&map.nodes)))
            .with_distributed_channel_resolver(links);
        let root = if runs_on_nodes(&plan)? {
            Arc::new(DistributedExec::new(plan))
        } else {
            plan
        };
        let context = task_context(config, runtime);
        let mut rows = root.execute(0, context)?.map_err(SqlError::from);
        let batches = stream::poll_fn(move |waker| match failed.poll_recv(waker) {
            std::task::Poll::Ready(Some(failure)) => Some(Err(failure)).into(),
            _ => rows.poll_next_unpin(waker),
        });
        Ok(Execution {
            batches: batches.boxed(),
            profiler,
            paused,
        })
    }
}
