//! Stand-ins for the plan nodes that are Slipher's own.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use slipher_common::aside::read_aside;
use slipher_common::ids::{QueryId, SliceId};
use slipher_common::load::LoadSpec;
use slipher_common::spec::{
    BlocksSpec, IdentitySpec, KeyFilterSource, MarkSpec, ScanSpec, WriteSpec,
};
use slipher_common::stream::{task_context, unordered};
use slipher_common::types::SqlType;
use slipher_common::unload::UnloadSpec;
use slipher_common::unnest::Iteration;
use slipher_functions::window::Calls;
use slipher_memory::{
    BoundedJoin, Holder, Share, aggregate_repeats, bounded_aggregate, bounded_sort,
};

use crate::profile::{self, Profiler};
use crate::window;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Spec {
    /// The expressions are its filters.
    Scan(ScanSpec),
    Blocks(Vec<BlocksSpec>),
    Load(LoadSpec),
    /// The progress of each COPY that is running.
    Loads,
    Write(WriteSpec),
    Unload(UnloadSpec),
    /// Adds a column that holds `tokens[slice]` for the slice where each row belongs: by the
    /// distribution hash of the expressions or, if there are none, in turn.
    Route {
        tokens: Vec<u32>,
    },
    /// As `Route`, to the slice that owns the row id in the first column. A row that every node
    /// holds goes to each of `first_slices`, and rows with no id are dealt in turn.
    RouteToOwners {
        tokens: Vec<u32>,
        first_slices: Vec<SliceId>,
    },
    Mark(MarkSpec),
    Identity(IdentitySpec),
    /// Reports the statistics of its input, whose columns have these types.
    Analyze(Vec<SqlType>),
    /// As `Analyze`, but reports the size of its input under every encoding.
    TryEncodings(Vec<SqlType>),
    /// Passes on a join's build side, and publishes the keys in these columns to the scans.
    BuildKeyFilters(Vec<KeyFilterSource>),
    /// Repeats each row for each item of its column `source`, which gives way to the item and its key.
    Unnest {
        source: usize,
        iteration: Iteration,
    },
    /// The integers from `start` to `stop`, inclusive.
    Series {
        start: i64,
        stop: i64,
        step: i64,
    },
    /// Keeps the rows of a recursive query on the node for as long as its task runs.
    HoldRounds(QueryId),
    /// Adds its input to those rows, and yields numbers that add up to its row count.
    SaveRound {
        recursion: QueryId,
        round: u32,
    },
    ReadRounds {
        recursion: QueryId,
        rounds: Range<u32>,
    },
    // The leader can run the rest too.
    /// Adds a column for each call to rows that are sorted by the window's keys.
    Window(Calls),
    /// Passes on its input, but not what is known of it: its order, and its constant or equal
    /// columns.
    Opaque,
    /// Counts the rows and the time of one step.
    Meter {
        step: u32,
    },
    /// Gives its input memory and disk of its own.
    Workspace(Workspace),
    /// As `Workspace`, for an input that is a join, which then spills.
    Join(Workspace),
    /// Does the work of its input, a partial aggregate, in a way that suits few groups.
    FewGroups,
    /// Does the work of its input, a sort, in whatever memory it gets.
    Sort,
    /// Likewise for the last phase of a GROUP BY.
    Groups,
    /// Reads its input on a thread of its own.
    Aside,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub holder: Holder,
    /// The step that the use is put down to.
    pub step: u32,
}

impl Workspace {
    fn enter(self, partition: usize, context: &TaskContext) -> Result<Arc<TaskContext>> {
        let usage = Profiler::of(context)?.usage_of(self.step);
        let runtime = Share::of(context)?.workspace(self.holder, partition, usage)?;
        Ok(task_context(context.session_config().clone(), runtime))
    }
}

/// A plan node that a compute node replaces with the operator for its [`Spec`]. For the specs that
/// the leader can run too, it is that operator itself.
#[derive(Clone, Debug)]
pub struct SpecExec {
    pub spec: Arc<Spec>,
    pub exprs: Vec<Arc<dyn PhysicalExpr>>,
    pub input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    /// What the partitions of a [`Spec::Join`] share.
    join: OnceLock<Arc<BoundedJoin>>,
}

impl SpecExec {
    pub fn leaf(spec: Spec, schema: SchemaRef, partitions: usize) -> Self {
        Self {
            spec: Arc::new(spec),
            exprs: Vec::new(),
            input: None,
            properties: unordered(schema, partitions),
            join: OnceLock::new(),
        }
    }

    /// A node with an output partition for each of `input`'s.
    pub fn over(input: Arc<dyn ExecutionPlan>, spec: Spec, schema: SchemaRef) -> Self {
        let partitions = input.properties().partitioning.partition_count();
        Self {
            input: Some(input),
            ..Self::leaf(spec, schema, partitions)
        }
    }

    /// A node whose output is its input, in the same order.
    pub fn passing_on(input: Arc<dyn ExecutionPlan>, spec: Spec) -> Self {
        Self {
            spec: Arc::new(spec),
            exprs: Vec::new(),
            properties: Arc::clone(input.properties()),
            input: Some(input),
            join: OnceLock::new(),
        }
    }

    #[must_use]
    pub fn with_exprs(self, exprs: Vec<Arc<dyn PhysicalExpr>>) -> Self {
        Self { exprs, ..self }
    }

    pub fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }
}

impl DisplayAs for SpecExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for SpecExec {
    fn name(&self) -> &str {
        match *self.spec {
            Spec::Scan(_) => "Scan",
            Spec::Blocks(_) => "Blocks",
            Spec::Load(_) => "Load",
            Spec::Loads => "Loads",
            Spec::Write(_) => "Write",
            Spec::Unload(_) => "Unload",
            Spec::Route { .. } => "Route",
            Spec::RouteToOwners { .. } => "RouteToOwners",
            Spec::Mark(_) => "Mark",
            Spec::Identity(_) => "Identity",
            Spec::Analyze(_) => "Analyze",
            Spec::TryEncodings(_) => "TryEncodings",
            Spec::BuildKeyFilters(_) => "BuildKeyFilters",
            Spec::Unnest { .. } => "Unnest",
            Spec::Series { .. } => "Series",
            Spec::HoldRounds(_) => "HoldRounds",
            Spec::SaveRound { .. } => "SaveRound",
            Spec::ReadRounds { .. } => "ReadRounds",
            Spec::Window(_) => "Window",
            Spec::Opaque => "Opaque",
            Spec::Meter { .. } => "Meter",
            Spec::Workspace(_) => "Workspace",
            Spec::Join(_) => "Join",
            Spec::FewGroups => "FewGroups",
            Spec::Sort => "Sort",
            Spec::Groups => "Groups",
            Spec::Aside => "Aside",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.exprs.iter().apply_until_stop(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: children.pop(),
            join: OnceLock::new(),
            ..Arc::unwrap_or_clone(self)
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let adapt = |batches| Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches));
        match (&*self.spec, &self.input) {
            (Spec::Window(calls), Some(input)) => {
                let rows = input.execute(partition, Arc::clone(&context))?;
                Ok(window::evaluate(self, calls, rows, context))
            }
            (Spec::Opaque, Some(input)) => input.execute(partition, context),
            (Spec::Meter { step }, Some(input)) => profile::meter(*step, input, partition, context),
            (Spec::Workspace(workspace), Some(input)) => {
                input.execute(partition, workspace.enter(partition, &context)?)
            }
            (Spec::Join(workspace), Some(input)) => {
                let join = BoundedJoin::of(input)?;
                let join = self.join.get_or_init(|| Arc::new(join));
                Ok(adapt(join.execute(
                    partition,
                    workspace.enter(partition, &context)?,
                )?))
            }
            (Spec::FewGroups, Some(input)) => {
                Ok(adapt(aggregate_repeats(input, partition, context)?))
            }
            (Spec::Sort, Some(input)) => Ok(adapt(bounded_sort(input, partition, context)?)),
            (Spec::Groups, Some(input)) => Ok(adapt(bounded_aggregate(input, partition, context)?)),
            (Spec::Aside, Some(input)) => Ok(adapt(read_aside(
                input.execute(partition, context)?.boxed(),
            ))),
            _ => internal_err!("{} runs only on a compute node", self.name()),
        }
    }
}
