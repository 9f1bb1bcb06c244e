//! Ships a plan's stages to their nodes and streams its result.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedExec, DistributedExt, NetworkBoundary, NetworkBoundaryExt, NetworkCoalesceExec,
    RouteTasksEvent, RouteTasksEventResponse, Stage,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use slipher_common::ids::NodeId;
use slipher_common::stream::{StreamExec, task_context};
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

/// Task `i` runs on the `i`th of `nodes`, unless it is the only one and its rows are on another.
fn nodes_of(stage: &Arc<dyn ExecutionPlan>, tasks: usize, nodes: &[Member]) -> Vec<NodeId> {
    let sole = (tasks == 1)
        .then(|| stages::sole_node(stage, nodes))
        .flatten();
    Vec::from_iter(nodes.iter().take(tasks).map(|node| sole.unwrap_or(node.id)))
}

fn route(stage: RouteTasksEvent) -> Option<datafusion::common::Result<RouteTasksEventResponse>> {
    let nodes = (stage.task_ctx.session_config()).get_extension::<Arc<[Member]>>()?;
    let urls = nodes_of(stage.plan, stage.task_count, &nodes)
        .into_iter()
        .map(channel::url_of);
    Some(
        urls.collect::<Result<_, _>>()
            .map(RouteTasksEventResponse::new),
    )
}

pub fn runs_on_nodes(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    Ok(plan.exists(|node| Ok(node.is_network_boundary()))?)
}

/// The same plan with one call for each task, if it has one stage, whose tasks have one partition
/// each and are read to their end. That takes half the round trips, which for a small query are
/// most of its time.
fn as_solo(
    plan: &Arc<dyn ExecutionPlan>,
    links: &QueryLinks,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let Some(whole @ Stage::Local(stage)) =
        plan.downcast_ref().map(NetworkCoalesceExec::input_stage)
    else {
        let may_stop_early = plan.fetch().is_some();
        return Ok(match plan.children()[..] {
            [input]
                if !may_stop_early
                    && !plan.is_network_boundary()
                    && let Some(input) = as_solo(input, links)? =>
            {
                let replace = |_| Ok(Transformed::yes(Arc::clone(&input)));
                Some(Arc::clone(plan).map_children(replace)?.data)
            }
            _ => None,
        });
    };
    if plan.properties().partitioning.partition_count() > stage.tasks || runs_on_nodes(&stage.plan)?
    {
        return Ok(None);
    }
    let nodes = nodes_of(&stage.plan, stage.tasks, &links.nodes);
    let (links, stage) = (links.clone(), whole.clone());
    Ok(Some(StreamExec::leaf(
        "Solo",
        Arc::clone(plan.properties()),
        move |task| {
            Ok(links
                .run_solo(nodes[task], &stage, task)?
                .err_into()
                .boxed())
        },
    )))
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
        let root = match as_solo(&plan, &links)? {
            Some(solo) => solo,
            None if runs_on_nodes(&plan)? => Arc::new(DistributedExec::new(plan)),
            None => plan,
        };
        let config = (share.apply_to(CONFIG.clone()))
            .with_extension(Arc::clone(&profiler))
            .with_extension(Arc::new(Arc::clone(&map.nodes)))
            .with_distributed_channel_resolver(links);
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
