//! A node's share of a stage: nothing in it can outlive its task or fail unnoticed.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use datafusion_distributed::BroadcastExec;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use slipher_common::SqlError;
use slipher_common::ids::Term;
use slipher_common::stream::{Batches, StreamExec};
use slipher_memory::{Fanout, Store};
use slipher_proto::fetch_request::Deal;
use slipher_transport::malformed;
use slipher_transport::membership::lost;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

type Exec = Arc<dyn ExecutionPlan>;

pub struct Stage {
    /// The plan beneath its exchange.
    rows: Exec,
    /// As planned, for one node.
    partitioning: Partitioning,
    /// For the rows that wait for their readers.
    exchange_context: Arc<TaskContext>,
    /// Made for the first reader, which says how many there are.
    exchange: Mutex<Option<Exchange>>,
    lane: Handle,
    pub over: CancellationToken,
}

enum Exchange {
    Shuffle(Exec),
    /// The stream of each reader that has not come yet.
    Broadcast(Vec<Option<Batches>>),
}

impl Stage {
    pub fn new(
        plan: &Exec,
        context: Arc<TaskContext>,
        exchange_context: Arc<TaskContext>,
        lane: Handle,
    ) -> Self {
        let shuffled = plan.downcast_ref().map(RepartitionExec::input);
        let broadcast = plan.downcast_ref().map(BroadcastExec::input);
        let rows = Arc::clone(shuffled.or(broadcast).unwrap_or(plan));
        Self {
            rows: guarded(rows, context, broadcast.is_some()),
            partitioning: plan.output_partitioning().clone(),
            exchange_context,
            exchange: Mutex::default(),
            lane,
            over: CancellationToken::new(),
        }
    }

    /// Runs a partition in the stage's lane, one batch ahead of its reader. The stream ends with
    /// an error, never quietly, if the task ends first.
    pub fn fetch(
        self: Arc<Self>,
        partition: usize,
        deal: Option<Deal>,
    ) -> slipher_transport::Batches {
        let (sender, receiver) = mpsc::channel(1);
        let (lane, over) = (self.lane.clone(), self.over.clone());
        lane.spawn(async move {
            let send_all = async {
                let opened = async { self.open(partition, deal) };
                let mut batches = opened.try_flatten_stream().boxed();
                while let Ok(room) = sender.reserve().await {
                    let next = batches.try_next().await.map_err(SqlError::from);
                    let is_last = !matches!(next, Ok(Some(_)));
                    room.send(next);
                    if is_last {
                        break;
                    }
                }
            };
            tokio::select! {
                biased;
                () = over.cancelled() => {}
                () = sender.closed() => {}
                () = send_all => {}
            }
        });
        let batches = stream::try_unfold(receiver, |mut receiver| async {
            let ended = || lost(Term::default(), "a task has lost its leader".to_owned());
            let next = receiver.recv().await.ok_or_else(ended)??;
            Ok(next.map(|batch| (batch, receiver)))
        });
        batches.fuse().boxed()
    }

    fn open(&self, partition: usize, deal: Option<Deal>) -> Result<Batches> {
        let context = Arc::clone(&self.exchange_context);
        let Some(deal) = deal else {
            return Ok(self.rows.execute(partition, context)?.boxed());
        };
        let mut exchange = self.exchange.lock();
        let made = exchange.take().map_or_else(|| self.exchange(deal), Ok)?;
        match exchange.insert(made) {
            Exchange::Shuffle(shuffle) => Ok(shuffle.execute(partition, context)?.boxed()),
            Exchange::Broadcast(streams) => {
                let stream = streams.get_mut(partition).and_then(Option::take);
                Ok(stream.ok_or_else(|| malformed("fetch"))?)
            }
        }
    }

    fn exchange(&self, deal: Deal) -> Result<Exchange> {
        match (deal, &self.partitioning) {
            (Deal::ShufflePartitions(count), Partitioning::Hash(key, _)) => {
                let partitioning = Partitioning::Hash(key.clone(), count as usize);
                let shuffle = RepartitionExec::try_new(Arc::clone(&self.rows), partitioning)?;
                Ok(Exchange::Shuffle(Arc::new(shuffle)))
            }
            (Deal::ShufflePartitions(_), _) => Err(malformed("fetch").into()),
            (Deal::BroadcastPartitions(count), _) => {
                let inputs = self.rows.output_partitioning().partition_count();
                let mut copies = Vec::new();
                for input in 0..inputs {
                    let rows = (self.rows).execute(input, Arc::clone(&self.exchange_context))?;
                    let store = Store::new(&self.exchange_context);
                    copies.push(Fanout::split(rows.boxed(), count as usize / inputs, store));
                }
                let streams = (0..count as usize).map(|output| copies[output % inputs].pop());
                Ok(Exchange::Broadcast(streams.collect()))
            }
        }
    }
}

/// Runs `plan` under `context` whoever asks, and turns its panics into errors.
fn guarded(plan: Exec, context: Arc<TaskContext>, feeds_broadcast: bool) -> Exec {
    let span = tracing::Span::current();
    StreamExec::leaf("Stage", Arc::clone(plan.properties()), move |partition| {
        let (plan, context) = (Arc::clone(&plan), Arc::clone(&context));
        let batches = stream::once(async move { plan.execute(partition, context) })
            .try_flatten()
            .inspect_ok(move |_| fail_points(feeds_broadcast));
        let caught = AssertUnwindSafe(batches)
            .catch_unwind()
            .map(|outcome| outcome.unwrap_or_else(|panic| Err(SqlError::panicked(&*panic).into())));
        let span = span.clone();
        let logged = caught.inspect_err(move |error| {
            tracing::debug!(parent: &span, %error, partition, "stage failed");
        });
        Ok(logged.boxed())
    })
}

fn fail_points(feeds_broadcast: bool) {
    fail::fail_point!("stage-batch");
    if feeds_broadcast {
        fail::fail_point!("broadcast-input");
    }
}
