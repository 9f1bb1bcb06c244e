//! Turns the specs in a plan into operators over this node's slices.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use slipher_common::ids::SliceId;
use slipher_common::load::{Chunk, LoadSpec};
use slipher_common::stream::StreamExec;
use slipher_common::{SqlError, SqlState};
use slipher_memory::{Budget, Store};
use slipher_transport::codec::Operators;
use slipher_transport::plan::{Spec, SpecExec};
use slipher_transport::{TaskInput, Upstream, malformed};
use tokio::sync::mpsc;
use tokio::sync::watch;

use crate::operators::analyze::{analyze, try_encodings};
use crate::operators::blocks::blocks;
use crate::operators::delete::{self, Marks};
use crate::operators::identity::identity;
use crate::operators::key_filter::{Courier, KeyFilterBuildExec, KeyFilters};
use crate::operators::load::LoadExec;
use crate::operators::progress::Loads;
use crate::operators::rounds::Recursions;
use crate::operators::route::Rule;
use crate::operators::scan::ScanExec;
use crate::operators::unload::unload;
use crate::operators::unnest::unnest;
use crate::operators::write::WriteExec;
use crate::operators::{route, rows};
use crate::slice::Slice;

const CHUNKS_IN_FLIGHT: usize = 2;

type ChunkSender = mpsc::Sender<Result<Chunk, SqlError>>;

/// What the stages of one query share on a node.
#[derive(Default)]
pub struct Shared {
    pub key_filters: Arc<KeyFilters>,
    marks: Arc<Marks>,
}

/// What a node gives a task.
#[derive(Clone)]
pub struct Resources {
    pub slices: Vec<Arc<Slice>>,
    pub leader: Arc<dyn Upstream>,
    pub budget: Arc<Budget>,
    pub loads: Arc<Loads>,
}

/// Builds the operators of one task.
pub struct NodeOperators {
    slices: Vec<Arc<Slice>>,
    leader: Arc<dyn Upstream>,
    loads: Arc<Loads>,
    shared: Arc<Shared>,
    recursions: Arc<Recursions>,
    courier: Courier,
    context: Arc<TaskContext>,
    paused: watch::Sender<bool>,
    /// To each slice's parser, if the task loads from STDIN.
    parsers: Mutex<Parsers>,
}

impl fmt::Debug for NodeOperators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NodeOperators")
    }
}

impl NodeOperators {
    pub fn new(
        Resources {
            slices,
            leader,
            loads,
            ..
        }: Resources,
        shared: Arc<Shared>,
        recursions: Arc<Recursions>,
        courier: Courier,
        context: Arc<TaskContext>,
    ) -> Self {
        Self {
            slices,
            leader,
            loads,
            shared,
            recursions,
            courier,
            context,
            paused: watch::Sender::new(false),
            parsers: Mutex::default(),
        }
    }

    fn load(&self, spec: &LoadSpec, partitions: usize) -> Result<LoadExec> {
        let parsers = if spec.reads_stdin() {
            self.slices.len()
        } else {
            0
        };
        let (senders, receivers) = (0..parsers)
            .map(|_| mpsc::channel(CHUNKS_IN_FLIGHT))
            .unzip();
        *self.parsers.lock() = Parsers {
            senders,
            take_turns: spec.format.can_split(),
        };
        let load = LoadExec::try_new(spec.clone(), self.slice_ids(), partitions, receivers)?;
        self.loads.watch(spec, load.logs());
        Ok(load)
    }

    fn slice_ids(&self) -> Vec<SliceId> {
        self.slices.iter().map(|slice| slice.id()).collect()
    }

    /// `input`, which yields nothing while the task is paused.
    fn pausable(&self, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let (paused, properties) = (self.paused.subscribe(), Arc::clone(input.properties()));
        StreamExec::over("Pausable", input, properties, move |_, batches| {
            let paused = paused.clone();
            let wait = move |batch| {
                let mut paused = paused.clone();
                async move {
                    // If the task has ended, this stream is about to be dropped.
                    let _ = paused.wait_for(|&paused| !paused).await;
                    batch
                }
            };
            batches.then(wait).boxed()
        })
    }

    /// Deals the client's records to the slices in turn. Returns when `input` ends.
    pub async fn feed(&self, mut input: BoxStream<'static, TaskInput>) {
        let mut parsers = std::mem::take(&mut *self.parsers.lock());
        while let Some(input) = input.next().await {
            match input {
                TaskInput::Chunk(chunk) => parsers.deal(chunk).await,
                TaskInput::EndOfChunks => parsers.senders.clear(),
                TaskInput::Paused(paused) => _ = self.paused.send_replace(paused),
            }
        }
    }
}

#[derive(Default)]
struct Parsers {
    senders: Vec<ChunkSender>,
    /// If not, the first gets every chunk.
    take_turns: bool,
}

impl Parsers {
    async fn deal(&mut self, chunk: Chunk) {
        if let Some(parser) = self.senders.first() {
            // A parser that has hung up has failed, and its error is on the way to the leader.
            let _ = parser.send(Ok(chunk)).await;
            self.senders.rotate_left(self.take_turns.into());
        }
    }
}

/// A parser takes a closed channel for the end of its input, so tell those that are cut off.
impl Drop for Parsers {
    fn drop(&mut self) {
        for parser in self.senders.drain(..) {
            let error = SqlError::new(SqlState::QueryCanceled, "the COPY data was cut off");
            tokio::spawn(async move { parser.send(Err(error)).await.is_ok() });
        }
    }
}

impl Operators for NodeOperators {
    fn build(&self, stand_in: SpecExec) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, partitions) = (stand_in.schema(), stand_in.partitions());
        let SpecExec {
            spec, exprs, input, ..
        } = stand_in;
        let input = move || input.ok_or_else(|| malformed("plan"));
        let slices = self.slices.clone();
        let key_filters = Arc::clone(&self.shared.key_filters);
        let marks = Arc::clone(&self.shared.marks);
        Ok(match Arc::unwrap_or_clone(spec) {
            Spec::Scan(spec) => Arc::new(ScanExec::try_new(
                spec,
                exprs,
                slices,
                partitions,
                key_filters,
            )?),
            Spec::Blocks(tables) => blocks(tables, slices, schema, partitions),
            Spec::Load(spec) => Arc::new(self.load(&spec, partitions)?),
            Spec::Loads => Arc::clone(&self.loads).list(self.slice_ids(), schema, partitions),
            Spec::Write(spec) => Arc::new(WriteExec::try_new(input()?, spec, slices, marks)?),
            Spec::Unload(spec) => unload(input()?, spec, self.slice_ids()),
            Spec::Mark(spec) => delete::mark(input()?, spec, slices, marks, schema),
            Spec::Identity(spec) => identity(input()?, spec, Arc::clone(&self.leader), schema),
            Spec::Analyze(types) => analyze(input()?, types),
            Spec::TryEncodings(types) => try_encodings(input()?, types),
            Spec::BuildKeyFilters(keys) => {
                let courier = self.courier.clone();
                Arc::new(KeyFilterBuildExec::try_new(
                    input()?,
                    keys,
                    key_filters,
                    courier,
                )?)
            }
            Spec::Route { tokens } if exprs.is_empty() => {
                route::route(input()?, Rule::InTurn, tokens, schema)
            }
            Spec::Route { tokens } => {
                route::route(self.pausable(input()?), Rule::Hash(exprs), tokens, schema)
            }
            Spec::RouteToOwners {
                tokens,
                first_slices,
            } => route::route(input()?, Rule::Owner(first_slices), tokens, schema),
            Spec::Unnest { source, iteration } => unnest(input()?, source, iteration, schema),
            Spec::Series { start, stop, step } => rows::series(start, stop, step, schema),
            Spec::HoldRounds(recursion) => {
                self.recursions
                    .hold(recursion, Store::new(&self.context), schema)
            }
            Spec::SaveRound { recursion, round } => {
                self.recursions.save(input()?, recursion, round, schema)?
            }
            Spec::ReadRounds { recursion, rounds } => self
                .recursions
                .read(recursion, rounds, schema, partitions)?,
            spec @ (Spec::Window(_)
            | Spec::Opaque
            | Spec::Join(_)
            | Spec::FewGroups
            | Spec::Groups) => Arc::new(SpecExec::over(input()?, spec, schema).with_exprs(exprs)),
            spec @ (Spec::Meter { .. } | Spec::Workspace(_) | Spec::Sort | Spec::Aside) => {
                Arc::new(SpecExec::passing_on(input()?, spec))
            }
        })
    }
}
