//! Places the operators that depend on order: sorts, limits and windows.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::utils::generate_sort_key;
use datafusion::logical_expr::{
    Expr, FetchType, Limit, LogicalPlan, SkipType, Sort, SortExpr, Window,
};
use datafusion::physical_expr::{LexOrdering, create_physical_sort_exprs};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use slipher_common::{SqlError, SqlState};
use slipher_functions::window::{Call, Calls};
use slipher_transport::plan::{Spec, SpecExec};

use super::{Exec, Label, Location, Placed, Planner, Request};

/// The leader sorts a merged result of up to this many rows itself.
const LEADER_SORT_ROWS: f64 = 20_000.0;

/// A sort key of the columns of `rows` at `positions`, each ascending with its NULLs last.
pub fn ascending(rows: &LogicalPlan, positions: impl Iterator<Item = usize>) -> Vec<SortExpr> {
    positions
        .map(|at| Expr::from(rows.schema().qualified_field(at)).sort(true, false))
        .collect()
}

impl Planner<'_> {
    fn sort_each_partition(&self, exec: Exec, ordering: LexOrdering, fetch: Option<usize>) -> Exec {
        let sort = SortExec::new(ordering, exec).with_preserve_partitioning(true);
        let sort = Arc::new(sort.with_fetch(fetch));
        self.with_workspace(SpecExec::passing_on(sort, Spec::Sort))
    }

    /// One sorted partition of at most `fetch` rows.
    fn merge(&self, exec: Exec, ordering: &LexOrdering, fetch: Option<usize>) -> Exec {
        match exec.output_partitioning().partition_count() {
            1 => exec,
            _ => self.with_workspace(
                SortPreservingMergeExec::new(ordering.clone(), exec).with_fetch(fetch),
            ),
        }
    }

    pub(super) fn sort(&mut self, plan: &LogicalPlan, sort: &Sort) -> Result<Placed> {
        let mut input = self.place(&sort.input, Request::default())?;
        if self.estimator.estimate(&sort.input).rows > LEADER_SORT_ROWS {
            input = input.working();
        }
        self.sort_all(plan, input, &sort.expr, &sort.input, sort.fetch)
    }

    /// Each slice sorts its rows, each node merges its slices, and one task merges the nodes.
    pub(super) fn sort_all(
        &mut self,
        plan: &LogicalPlan,
        placed: Placed,
        key: &[SortExpr],
        input: &LogicalPlan,
        fetch: Option<usize>,
    ) -> Result<Placed> {
        let exprs = create_physical_sort_exprs(key, input.schema(), &self.props, &self.context)?;
        let Some(ordering) = LexOrdering::new(exprs) else {
            return self.gather(placed);
        };
        let placed = placed.then(|exec| {
            let sorted = self.sort_each_partition(exec, ordering.clone(), fetch);
            Ok(self.merge(sorted, &ordering, fetch))
        })?;
        let placed = self.step(
            placed,
            plan,
            1,
            Label::new("Sort").sort_key("Sort Key", key),
        );
        if placed.location == Location::OnePlace {
            return Ok(placed);
        }
        let placed = self.gather_nodes(placed)?;
        let placed = self.step(placed, plan, 1, Label::send_to_leader());
        let placed = placed.then(|exec| Ok(self.merge(exec, &ordering, fetch)))?;
        Ok(self.step(
            placed,
            plan,
            1,
            Label::new("Merge").sort_key("Merge Key", key),
        ))
    }

    /// Each slice sorts its share of `input`.
    pub(super) fn sort_slices(
        &mut self,
        placed: Placed,
        key: &[SortExpr],
        input: &LogicalPlan,
    ) -> Result<Placed> {
        let exprs = create_physical_sort_exprs(key, input.schema(), &self.props, &self.context)?;
        let Some(ordering) = LexOrdering::new(exprs) else {
            return Ok(placed);
        };
        let placed = placed.then(|exec| Ok(self.sort_each_partition(exec, ordering, None)))?;
        Ok(self.step(
            placed,
            input,
            1,
            Label::new("Sort").sort_key("Sort Key", key),
        ))
    }

    pub(super) fn limit(&mut self, plan: &LogicalPlan, limit: &Limit) -> Result<Placed> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(SqlError::unsupported("a LIMIT or OFFSET that is not a constant").into());
        };
        // Plans carry an offset and a slice's limit in 32 bits.
        if u32::try_from(skip).is_err() {
            let message = format!("OFFSET can be at most {}", u32::MAX);
            return Err(SqlError::new(SqlState::ProgramLimitExceeded, message).into());
        }
        let mut placed = self.place(&limit.input, Request::default())?;
        let rows_needed = fetch.and_then(|fetch| u32::try_from(fetch.saturating_add(skip)).ok());
        if let Some(rows) = rows_needed.filter(|_| placed.location != Location::OnePlace) {
            placed = placed.then(|exec| Ok(Arc::new(LocalLimitExec::new(exec, rows as usize))))?;
        }
        let placed = self
            .gather(placed)?
            .then(|exec| Ok(Arc::new(GlobalLimitExec::new(exec, skip, fetch))))?;
        Ok(self.step(placed, plan, 1, Label::new("Limit")))
    }

    pub(super) fn window(&mut self, plan: &LogicalPlan, window: &Window) -> Result<Placed> {
        let schema = window.input.schema();
        let calls: Vec<_> = window
            .window_expr
            .iter()
            .map(|expr| expr.clone().unalias_nested().data)
            .collect();
        let calls = calls.iter().filter_map(|call| match call {
            Expr::WindowFunction(call) => Some(&**call),
            _ => None,
        });
        // The calls share their keys, though not their frames.
        let Some(params) = calls.clone().next().map(|call| &call.params) else {
            return internal_err!("a window has no function");
        };
        let key = generate_sort_key(&params.partition_by, &params.order_by)?;
        let key: Vec<_> = key.into_iter().map(|(expr, _)| expr).collect();

        let mut placed = self.place(&window.input, Request::default())?;
        if params.partition_by.is_empty() || placed.location == Location::OnePlace {
            placed = self.sort_all(&window.input, placed.working(), &key, &window.input, None)?;
        } else {
            if placed
                .location
                .key_within(&params.partition_by, schema)
                .is_none()
            {
                let partition_by: Vec<_> = params.partition_by.iter().collect();
                placed = self.hash_on(placed, &partition_by, schema)?;
                placed = self.step(placed, &window.input, 1, Label::network("Distribute"));
            }
            placed = self.sort_slices(placed, &key, &window.input)?;
        }

        let spec = Spec::Window(Calls {
            partition_keys: params.partition_by.len(),
            order_keys: params.order_by.len(),
            calls: calls.clone().map(Call::of).collect::<Result<_, _>>()?,
        });
        let order_by = params.order_by.iter().map(|key| &key.expr);
        let args = calls.flat_map(|call| &call.params.args);
        let exprs = self.exprs(
            params.partition_by.iter().chain(order_by).chain(args),
            schema,
        )?;
        let placed = placed.working().then(|exec| {
            let added = &window.schema.fields()[schema.fields().len()..];
            let output = Schema::new([&exec.schema().fields()[..], added].concat());
            Ok(self.with_workspace(SpecExec::over(exec, spec, output.into()).with_exprs(exprs)))
        })?;
        let label = Label::new("Window")
            .exprs("Partition", ", ", &params.partition_by)
            .sort_key("Order", &params.order_by);
        Ok(self.step(placed, plan, 1, label))
    }
}
