//! Runs this node's share of each stage.
//!
//! `datafusion-distributed` has a worker for this, but its broadcasts keep every row, its exchanges
//! know no budget, and it takes a panic for the end of a stream.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DistributedExt, DistributedTaskContext};
use futures::stream::BoxStream;
use parking_lot::Mutex;
use slipher_common::ids::{NodeId, QueryId};
use slipher_common::stream::task_context;
use slipher_common::{Result, SqlError};
use slipher_memory::{Holder, Share, Usage};
use slipher_proto as proto;
use slipher_transport::channel::QueryLinks;
use slipher_transport::membership::Member;
use slipher_transport::peers::Peers;
use slipher_transport::profile::Profiler;
use slipher_transport::{Batches, TaskInput, codec, malformed};
use tokio::sync::SetOnce;
use tracing::Instrument;

use super::build::{NodeOperators, Resources, Shared};
use super::lanes::Lanes;
use super::stage::Stage;
use crate::operators::key_filter::Courier;
use crate::operators::rounds::Recursions;

/// A join whose build keys span fewer values than this looks them up in an array.
const DIRECT_JOIN_SPAN: usize = 1 << 18;

pub struct Tasks {
    peers: Arc<Peers>,
    lanes: Lanes,
    config: SessionConfig,
    /// A task and its readers meet here, whichever comes first.
    stages: Meeting<proto::TaskKey, SetOnce<Arc<Stage>>>,
    shared: Meeting<QueryId, Shared>,
    recursions: Arc<Recursions>,
}

/// Gives all who ask for a key the same value, for as long as any of them holds it.
struct Meeting<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Eq + Hash, V: Default> Meeting<K, V> {
    fn at(&self, key: K) -> Arc<V> {
        let mut live = self.0.lock();
        live.retain(|_, value| value.strong_count() > 0);
        let value = live.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        live.insert(key, Arc::downgrade(&value));
        value
    }
}

impl Tasks {
    pub fn new(peers: Arc<Peers>, lanes: Lanes) -> Self {
        let mut config = SessionConfig::new();
        config
            .options_mut()
            .execution
            .perfect_hash_join_small_build_threshold = DIRECT_JOIN_SPAN;
        Self {
            peers,
            lanes,
            config,
            stages: Meeting(Mutex::default()),
            shared: Meeting(Mutex::default()),
            recursions: Arc::default(),
        }
    }

    pub async fn run(
        &self,
        task: proto::Task,
        me: NodeId,
        nodes: Arc<[Member]>,
        resources: Resources,
        input: BoxStream<'static, TaskInput>,
    ) -> Result<proto::Profile> {
        let key = task.key.ok_or_else(|| malformed("task"))?;
        let span = tracing::info_span!("task", query = key.query, stage = key.stage);
        let outcome = self
            .hold(key, task, me, nodes, resources, input)
            .instrument(span.clone())
            .await;
        if let Err(error) = &outcome {
            tracing::warn!(parent: &span, %error, "task failed");
        }
        outcome
    }

    async fn hold(
        &self,
        key: proto::TaskKey,
        task: proto::Task,
        me: NodeId,
        nodes: Arc<[Member]>,
        resources: Resources,
        input: BoxStream<'static, TaskInput>,
    ) -> Result<proto::Profile> {
        tracing::info!(node = %me, "task started");
        let profiler = Arc::new(Profiler::default());
        let courier = Courier {
            query: QueryId(key.query),
            tasks: task.task_count,
            peers: Arc::clone(&self.peers),
            nodes: Arc::clone(&nodes),
        };
        let links = QueryLinks {
            peers: Arc::clone(&self.peers),
            own_node: Some(me),
            nodes,
            profiler: Arc::clone(&profiler),
            dispatch: None,
        };
        let position = DistributedTaskContext {
            task_index: key.task as usize,
            task_count: task.task_count as usize,
        };
        let admission = task.admission.ok_or_else(|| malformed("task"))?;
        let share = Share {
            budget: Arc::clone(&resources.budget),
            queue: admission.queue,
            percent: admission.memory_percent,
        };
        let config = (share.clone().apply_to(self.config.clone()))
            .with_extension(Arc::new(position))
            .with_extension(Arc::clone(&profiler))
            .with_distributed_channel_resolver(links);
        let context_for = |holder, usage| {
            let runtime = share.workspace(holder, key.stage as usize, usage)?;
            Ok::<_, SqlError>(task_context(config.clone(), runtime))
        };
        let context = context_for(Holder::Node, Arc::default())?;
        let waiting_rows = Arc::new(Usage::default());
        let exchange_context = context_for(Holder::Exchange, Arc::clone(&waiting_rows))?;

        let operators = Arc::new(NodeOperators::new(
            resources,
            self.shared.at(QueryId(key.query)),
            Arc::clone(&self.recursions),
            courier,
            Arc::clone(&context),
        ));
        let plan = codec::decode(&task.plan, Arc::clone(&operators) as _, &context)?;
        let lane = self.lanes.get(admission.lane());
        let stage = Stage::new(&plan, context, exchange_context, lane);
        let _stop_when_dropped = stage.over.clone().drop_guard();
        let meeting = self.stages.at(key);
        (meeting.set(Arc::new(stage))).map_err(|_| SqlError::internal("a task was sent twice"))?;
        operators.feed(input).await;

        let mut profile = profiler.profile();
        (profile.spilled_bytes).insert(key.stage, waiting_rows.spilled_bytes());
        Ok(profile)
    }

    pub fn receive_keys(&self, keys: proto::Keys) {
        let shared = self.shared.at(QueryId(keys.query));
        shared.key_filters.receive(keys);
    }

    /// Waits for the task if need be. If it never comes, the leader ends the reader's own.
    pub async fn fetch(&self, request: proto::FetchRequest) -> Result<Batches> {
        let meeting = self
            .stages
            .at(request.key.ok_or_else(|| malformed("fetch"))?);
        let stage = Arc::clone(meeting.wait().await);
        Ok(stage.fetch(request.partition as usize, request.deal))
    }
}
