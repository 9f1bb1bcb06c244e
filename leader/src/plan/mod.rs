//! Turns an optimized plan into operators, and decides where rows must move.
//!
//! One walk, from the scans up, tracks where each operator's rows are (its [`Location`]) and adds
//! an exchange wherever an operator needs them elsewhere. The same walk writes EXPLAIN's steps, so
//! a `DS_*` label always tells what really runs.

mod aggregate;
mod exchange;
pub mod explain;
mod external;
mod join;
mod key_filters;
mod label;
mod location;
mod lookup;
mod order;
mod recursion;
mod scan;
mod sql_text;
mod storage;
mod strategy;
mod unload;
mod unnest;
pub mod usage;
mod workspace;
mod write;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, Union};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use slipher_common::SqlError;
use slipher_common::checkpoint::checkpoint;
use slipher_common::files::{FileAccess, InputFile};
use slipher_common::ids::{QueryId, TableId};
use slipher_common::spec::Report;
use slipher_common::unnest::Unnest;
use slipher_optimizer::estimate::Estimator;
use slipher_optimizer::{Shared, SharedId};
use slipher_sql::LeaderFunction;
use slipher_transport::plan::{Spec, SpecExec};

use self::explain::{Explainer, Step};
pub use self::external::ExternalScan;
use self::key_filters::{Reach, Wanted};
use self::label::Label;
use self::location::Location;
pub use self::recursion::Held;
pub use self::scan::evaluate;
pub use self::storage::{Storage, relation_as, relation_of, relation_with_row_ids};
pub use self::write::{Deletes, Target};
use crate::cluster::{Hold, SliceMap};

type Exec = Arc<dyn ExecutionPlan>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Run, measuring each step.
    Run,
    Explain,
}

/// A plan for the leader to run, with one partition.
pub struct Plan {
    pub exec: Exec,
    /// The last step, which holds the others.
    pub steps: Arc<Step>,
    /// The rows that were computed ahead for it, which must outlive the run.
    pub holds: Vec<Hold>,
    pub reads_external: bool,
}

impl Plan {
    /// Whether it is estimated to handle more rows than a short statement does.
    pub fn is_large(&self) -> bool {
        const MAX_SHORT_WORK: f64 = 10e6;
        self.steps.work() > MAX_SHORT_WORK
    }
}

pub struct Planner<'a> {
    map: &'a SliceMap,
    folders: &'a FileAccess,
    /// The files at each location of each external table, as far as its owner may read them.
    listings: HashMap<TableId, HashMap<String, Vec<InputFile>>>,
    query: QueryId,
    estimator: Estimator,
    explainer: Explainer,
    props: ExecutionProps,
    context: PhysicalPlanningContext,
    stages: u32,
    key_filters: u32,
    /// Whether the query calls a function that only the leader can run.
    needs_leader: bool,
    recursions: HashMap<Held, recursion::Saved>,
    holds: Vec<Hold>,
    /// EXPLAIN shows where shared rows come from only under their first reader.
    explained: HashSet<SharedId>,
}

/// Operators whose inputs are all where they need them.
struct Placed {
    exec: Exec,
    location: Location,
    host: Host,
    reach: Reach,
}

/// Who may run the operators since the last exchange.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Host {
    /// They read no stored table.
    Anyone,
    /// They only merge the nodes' results, which is the leader's job.
    Merger,
    ComputeNode,
}

/// What an operator's consumer asks of it.
#[derive(Clone, Default)]
struct Request {
    /// Give every node all the rows. Asked only where [`scan::is_replicated`] holds.
    on_every_node: bool,
    key_filters: Vec<Wanted>,
}

fn beneath_renaming(plan: &LogicalPlan) -> &LogicalPlan {
    let LogicalPlan::Projection(Projection { expr, input, .. }) = plan else {
        return plan;
    };
    let positions = expr.iter().map(|expr| {
        let renamed = match expr {
            Expr::Alias(alias) => &alias.expr,
            other => other,
        };
        input.schema().maybe_index_of_column(renamed.try_as_col()?)
    });
    match positions.eq((0..input.schema().fields().len()).map(Some)) {
        true => beneath_renaming(input),
        false => plan,
    }
}

impl Placed {
    /// A leaf that every slice runs.
    fn on_slices(exec: Exec) -> Self {
        Self {
            exec,
            location: Location::Scattered,
            host: Host::ComputeNode,
            reach: Reach::default(),
        }
    }

    /// Adds an operator that leaves each row where it is.
    fn then(self, operator: impl FnOnce(Exec) -> Result<Exec>) -> Result<Self> {
        Ok(Self {
            exec: operator(self.exec)?,
            ..self
        })
    }

    /// Keeps real work on stored rows off the leader.
    fn working(self) -> Self {
        let host = match self.host {
            Host::Anyone => Host::Anyone,
            Host::Merger | Host::ComputeNode => Host::ComputeNode,
        };
        Self { host, ..self }
    }
}

impl<'a> Planner<'a> {
    pub fn new(
        map: &'a SliceMap,
        folders: &'a FileAccess,
        query: QueryId,
        purpose: Purpose,
    ) -> Self {
        Self {
            map,
            folders,
            listings: HashMap::new(),
            query,
            estimator: Estimator::default(),
            explainer: Explainer::new(purpose == Purpose::Run),
            props: ExecutionProps::new(),
            context: PhysicalPlanningContext::default(),
            stages: 0,
            key_filters: 0,
            needs_leader: false,
            recursions: HashMap::new(),
            holds: Vec::new(),
            explained: HashSet::new(),
        }
    }

    /// The batches have the columns of `plan`, but not always their names.
    pub fn query(mut self, plan: &LogicalPlan) -> Result<Plan, SqlError> {
        self.needs_leader = LeaderFunction::is_in(plan)?;
        let plan = beneath_renaming(plan);
        let mut placed = self.place(plan, Request::default())?;
        if placed.location != Location::OnePlace {
            placed = self.gather(placed)?;
            placed = self.step(placed, plan, 1, Label::send_to_leader());
        }
        Ok(self.finish(placed)?)
    }

    /// Yields the reports that `spec` makes of `rows`, or of as many on each slice as `limit` says.
    pub fn measure<R: Report>(
        mut self,
        rows: &LogicalPlan,
        spec: Spec,
        limit: Option<usize>,
    ) -> Result<Plan, SqlError> {
        let mut placed = self.place(rows, Request::default())?;
        placed.location = placed.location.mixed();
        if let Some(rows) = limit {
            placed = placed.then(|exec| Ok(Arc::new(LocalLimitExec::new(exec, rows))))?;
        }
        placed = placed.then(|exec| Ok(Arc::new(SpecExec::over(exec, spec, R::schema()))))?;
        Ok(self.finish(placed)?)
    }

    fn finish(mut self, placed: Placed) -> Result<Plan> {
        let exec = self.deliver(placed)?;
        Ok(Plan {
            steps: self.explainer.finish(&exec)?.into(),
            exec,
            holds: self.holds,
            reads_external: self.listings.values().any(|it| !it.is_empty()),
        })
    }

    fn place(&mut self, plan: &LogicalPlan, request: Request) -> Result<Placed> {
        checkpoint();
        if let Some(unnest) = Unnest::of(plan) {
            return self.unnest(plan, unnest, &request);
        }
        if let Some(shared) = Shared::of(plan) {
            return self.shared(plan, shared);
        }
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(plan, scan, &request),
            LogicalPlan::Values(values) => self.values(plan, values),
            LogicalPlan::EmptyRelation(empty) => self.empty(plan, empty),
            LogicalPlan::SubqueryAlias(alias) => self.place(&alias.input, request),
            LogicalPlan::Projection(projection) => self.projection(projection, &request),
            LogicalPlan::Filter(filter) => self.filter(plan, filter, request),
            LogicalPlan::Join(join) => self.join(plan, join, &request, None),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(plan, aggregate, &request),
            LogicalPlan::Window(window) => self.window(plan, window),
            LogicalPlan::Sort(sort) => self.sort(plan, sort),
            LogicalPlan::Limit(limit) => self.limit(plan, limit),
            LogicalPlan::Union(union) => self.union(plan, union, &request),
            other => Err(SqlError::unsupported(other.display()).into()),
        }
    }

    fn projection(&mut self, projection: &Projection, request: &Request) -> Result<Placed> {
        let input = &*projection.input;
        let request = request.through(&projection.expr, input.schema());
        match input {
            _ if self.needs_leader && projection.expr.iter().any(LeaderFunction::is_within) => {
                let placed = self.place(input, Request::default())?;
                let placed = self.bring_to_leader(placed)?;
                self.project(placed, &projection.expr, input.schema(), &projection.schema)
            }
            LogicalPlan::Join(join) => self.join(input, join, &request, Some(projection)),
            _ => {
                let placed = self.place(input, request)?;
                self.project(placed, &projection.expr, input.schema(), &projection.schema)
            }
        }
    }

    fn project(
        &self,
        placed: Placed,
        exprs: &[Expr],
        input: &DFSchema,
        output: &DFSchema,
    ) -> Result<Placed> {
        let named = (exprs.iter().zip(output.fields()))
            .map(|(expr, field)| Ok((self.expr(expr, input)?, field.name().clone())))
            .collect::<Result<Vec<_>>>()?;
        let location = placed.location.through(exprs, input);
        Placed { location, ..placed }
            .then(|exec| Ok(Arc::new(ProjectionExec::try_new(named, exec)?)))
    }

    fn filter(&mut self, plan: &LogicalPlan, filter: &Filter, request: Request) -> Result<Placed> {
        let predicate = self.expr(&filter.predicate, filter.input.schema())?;
        let placed = self.place(&filter.input, request)?;
        let placed = placed.then(|exec| Ok(Arc::new(FilterExec::try_new(predicate, exec)?)))?;
        let label = Label::new("Result").exprs("Filter", " AND ", [&filter.predicate]);
        Ok(self.step(placed, plan, 1, label))
    }

    fn union(&mut self, plan: &LogicalPlan, union: &Union, request: &Request) -> Result<Placed> {
        let inputs = (union.inputs.iter())
            .map(|input| self.place(input, request.clone()))
            .collect::<Result<Vec<_>>>()?;
        let in_one_place = inputs
            .iter()
            .all(|input| input.location == Location::OnePlace);
        let (mut execs, mut host, mut reach) = (Vec::new(), Host::Anyone, Reach::default());
        for mut input in inputs {
            // Every node runs the union, and would repeat a branch that belongs in one place.
            if input.location == Location::OnePlace && !in_one_place {
                input = self.redistribute(input, Vec::new())?;
            }
            host = host.max(input.host);
            reach.extend(input.reach);
            execs.push(input.exec);
        }
        let placed = Placed {
            exec: UnionExec::try_new(execs)?,
            location: if in_one_place {
                Location::OnePlace
            } else {
                Location::Scattered
            },
            host,
            reach,
        };
        Ok(self.step(placed, plan, union.inputs.len(), Label::new("Append")))
    }

    fn shared(&mut self, plan: &LogicalPlan, shared: &Shared) -> Result<Placed> {
        let schema = Arc::clone(plan.schema().inner());
        let placed = self.read_held(Held::Shared(shared.id), true, schema)?;
        let shows_source = self.only_explains() && self.explained.insert(shared.id);
        let inputs = usize::from(shows_source);
        if shows_source {
            self.place(&shared.rows, Request::default())?;
        }
        Ok(self.step(placed, plan, inputs, Label::new("Materialize")))
    }

    fn expr(&self, expr: &Expr, input: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        checkpoint();
        create_physical_expr(expr, input, &self.props, &self.context)
    }

    fn exprs<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        input: &DFSchema,
    ) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
        exprs
            .into_iter()
            .map(|expr| self.expr(expr, input))
            .collect()
    }

    /// Records `placed` as a step of EXPLAIN, over the last `inputs` steps and with the
    /// exchanges made since them. Its estimates are those of `plan`.
    fn step(&mut self, placed: Placed, plan: &LogicalPlan, inputs: usize, label: Label) -> Placed {
        let estimate = self.estimator.estimate(plan);
        let size = (estimate.rows, estimate.row_bytes);
        let exec = (self.explainer).push(label, inputs, size, self.stages, placed.exec);
        Placed { exec, ..placed }
    }
}
