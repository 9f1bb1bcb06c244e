//! The leaves of a plan: stored tables, system tables, series and literal rows.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, TableScan, Values};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::{FilterExec, batch_filter};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use slipher_common::SqlError;
use slipher_common::source::{Literals, Relation};
use slipher_common::spec::{KeyFilterUse, ScanSpec};
use slipher_optimizer::optimize_constant;
use slipher_sql::{LeaderFunction, Recursion, Rounds, Series};
use slipher_transport::plan::{Spec, SpecExec};

use super::exchange::select;
use super::external::ExternalScan;
use super::lookup::DistKey;
use super::storage::{Reads, Storage, blocks_of};
use super::usage::{self, PlannedUse};
use super::{Exec, Host, Label, Location, Placed, Planner, Reach, Request};
use crate::catalog::Table;

const MAX_LEADER_SERIES: u64 = 100_000;

/// A key filter with this share of a column's values is not worth its cost.
const USELESS_KEY_SHARE: f64 = 0.9;

/// Whether each node can work out all of `plan`'s rows alone, and all get the same ones.
pub fn is_replicated(plan: &LogicalPlan) -> bool {
    let differs = plan.exists(|node| {
        let repeatable = match node {
            LogicalPlan::TableScan(scan) => {
                Relation::of(scan).is_some_and(|table| table.replicated)
            }
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Join(_) => true,
            _ => false,
        };
        Ok(!repeatable || node.expressions().iter().any(|expr| expr.is_volatile()))
    });
    matches!(differs, Ok(false))
}

/// How many rows a scan tests. Under a filter on the sort key they are few more than it yields.
fn rows_read(scan: &TableScan, relation: &Relation) -> f64 {
    let leading = relation.sort_key.first();
    let leading = leading.map(|&at| &relation.columns[at].column.name);
    let mut filtered = scan.filters.iter().flat_map(|filter| filter.column_refs());
    match filtered.any(|column| Some(&column.name) == leading) {
        true => 0.0,
        false => relation.rows as f64,
    }
}

fn on_leader(exec: Exec) -> Placed {
    Placed {
        exec,
        location: Location::OnePlace,
        host: Host::Anyone,
        reach: Reach::default(),
    }
}

fn in_memory(rows: RecordBatch) -> Result<Placed> {
    let schema = rows.schema();
    Ok(on_leader(MemorySourceConfig::try_new_exec(
        &[vec![rows]],
        schema,
        None,
    )?))
}

/// The value of a bound expression that reads no column.
pub fn evaluate(expr: Expr) -> Result<ScalarValue, SqlError> {
    let (props, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
    let nothing = DFSchema::empty_ref();
    let expr = create_physical_expr(&optimize_constant(expr)?, nothing, &props, &context)?;
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::clone(nothing.inner()), Vec::new(), &one_row)?;
    Ok(ScalarValue::try_from_array(
        &expr.evaluate(&row)?.into_array(1)?,
        0,
    )?)
}

impl Planner<'_> {
    /// A filter that only the leader can run is run now, so that what it keeps can go to the nodes.
    fn system_rows(
        &self,
        mut rows: RecordBatch,
        scan: &TableScan,
        schema: &DFSchema,
        output: Vec<usize>,
    ) -> Result<Placed> {
        let mut scan = scan.clone();
        if scan.filters.iter().any(LeaderFunction::is_within)
            && !scan.filters.iter().any(Expr::is_volatile)
        {
            for filter in std::mem::take(&mut scan.filters) {
                rows = batch_filter(&rows, &self.expr(&filter, schema)?)?;
            }
        }
        self.narrow(in_memory(rows)?, &scan, schema, output)
    }

    /// A node counts, unless the leader must run the query and can hold the numbers.
    fn series(&self, Series { start, stop, step }: Series, schema: SchemaRef) -> Result<Placed> {
        if self.needs_leader && start.abs_diff(stop) / step.unsigned_abs() < MAX_LEADER_SERIES {
            let is_within = |&next: &i64| if step > 0 { next <= stop } else { next >= stop };
            let numbers = std::iter::successors(Some(start), |last| last.checked_add(step))
                .take_while(is_within);
            let numbers = cast(
                &Int64Array::from_iter_values(numbers),
                schema.field(0).data_type(),
            )?;
            return in_memory(RecordBatch::try_new(schema, vec![numbers])?);
        }
        let series = SpecExec::leaf(Spec::Series { start, stop, step }, schema, 1);
        Ok(Placed {
            host: Host::ComputeNode,
            ..on_leader(Arc::new(series))
        })
    }

    pub(super) fn scan(
        &mut self,
        plan: &LogicalPlan,
        scan: &TableScan,
        request: &Request,
    ) -> Result<Placed> {
        let schema =
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?;
        let output =
            (scan.projection.clone()).unwrap_or_else(|| (0..schema.fields().len()).collect());
        let (placed, label) = if let Some(relation) = Relation::of(scan) {
            let label = Label::new(format!("Seq Scan on {}", relation.name));
            match Storage::of(relation)? {
                storage @ (Storage::Table(table) | Storage::Deleted(table)) => {
                    let source = Source {
                        scan,
                        schema: &schema,
                        output,
                        relation,
                        table,
                        is_inverted: matches!(storage, Storage::Deleted(_)),
                    };
                    let (placed, usage) = self.scan_table(&source, request)?;
                    (
                        placed,
                        label.with_zones(rows_read(scan, relation)).with_use(usage),
                    )
                }
                Storage::External(table, external) => self.scan_external(
                    &ExternalScan {
                        scan,
                        relation,
                        table,
                        external,
                    },
                    &schema,
                    &output,
                )?,
                Storage::Blocks(tables) => {
                    let specs = tables.iter().map(|table| blocks_of(table, self.map));
                    let blocks = self.listed_by_slices(Spec::Blocks(specs.collect()), scan);
                    (self.narrow(blocks, scan, &schema, output)?, label)
                }
                Storage::Loads => {
                    let loads = self.listed_by_slices(Spec::Loads, scan);
                    (self.narrow(loads, scan, &schema, output)?, label)
                }
                Storage::Rows(rows) => (
                    self.system_rows(rows.clone(), scan, &schema, output)?,
                    label,
                ),
            }
        } else if let Some(Literals {
            schema: fields,
            batches,
        }) = Literals::of(scan)
        {
            let rows =
                MemorySourceConfig::try_new_from_batches(Arc::clone(fields), batches.clone())?;
            let placed = self.narrow(on_leader(rows), scan, &schema, output)?;
            (placed, Label::new("Values Scan"))
        } else if let Some(rounds) = Rounds::of(scan) {
            let kind = if Recursion::of(scan).is_some() {
                "Recursive Union"
            } else {
                "WorkTable Scan"
            };
            let label = Label::new(format!("{kind} on {}", rounds.name));
            (
                self.narrow(self.read_rounds(rounds)?, scan, &schema, output)?,
                label,
            )
        } else {
            let series = Series::of(scan)
                .ok_or_else(|| internal_datafusion_err!("{} has no source", scan.table_name))?;
            let placed = self.series(*series, scan.source.schema())?;
            let label = Label::new("Function Scan on generate_series");
            (self.narrow(placed, scan, &schema, output)?, label)
        };
        let terms = self.explain_terms(Recursion::of(scan))?;
        Ok(self.step(
            placed,
            plan,
            terms,
            label.exprs("Filter", " AND ", &scan.filters),
        ))
    }

    fn listed_by_slices(&self, spec: Spec, scan: &TableScan) -> Placed {
        Placed::on_slices(Arc::new(SpecExec::leaf(
            spec,
            scan.source.schema(),
            self.map.partitions,
        )))
    }

    /// Applies a scan's filters and projection to a source that knows neither.
    pub(super) fn narrow(
        &self,
        mut placed: Placed,
        scan: &TableScan,
        schema: &DFSchema,
        output: Vec<usize>,
    ) -> Result<Placed> {
        for filter in &scan.filters {
            let predicate = self.expr(filter, schema)?;
            placed = placed.then(|exec| Ok(Arc::new(FilterExec::try_new(predicate, exec)?)))?;
        }
        placed.then(|exec| select(exec, output))
    }

    fn scan_table(
        &self,
        source: &Source,
        request: &Request,
    ) -> Result<(Placed, Option<PlannedUse>)> {
        let Source {
            scan,
            schema,
            output,
            relation,
            table,
            is_inverted,
        } = source;
        // The output comes first, so a position in it is also one among the columns read.
        let mut read = output.clone();
        for column in scan.filters.iter().flat_map(|filter| filter.column_refs()) {
            let position = schema.index_of_column(column)?;
            if !read.contains(&position) {
                read.push(position);
            }
        }
        let read_schema = Arc::new(schema.as_arrow().project(&read)?);
        let read_schema =
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &read_schema)?;
        let key_filters: Vec<_> = (request.key_filters.iter())
            .filter(|wanted| {
                let distinct = relation.columns[output[wanted.column]].distinct;
                wanted
                    .known_keys
                    .is_none_or(|keys| keys < USELESS_KEY_SHARE * distinct)
            })
            .map(|wanted| KeyFilterUse {
                id: wanted.id,
                column: wanted.column,
            })
            .collect();
        let reach = Reach::of_scan(key_filters.iter().map(|filter| filter.id).collect());
        let columns: Vec<_> =
            (read.iter().map(|&at| relation.columns[at].column.clone())).collect();
        let keyed = key_filters
            .iter()
            .map(|filter| (output[filter.column], filter.id));
        let usage = usage::of_scan(scan, schema, &table.definition, keyed);
        let mut reads = Reads::of(table, &columns, self.map, request.on_every_node);
        if *is_inverted {
            reads.invert(table);
        }
        let Reads { sources, mut reads } = reads;
        // Rows that were spread over another number of slices are not where their key says.
        let dist_key =
            (relation.dist_key).filter(|_| table.misfits(self.map.slice_count()).next().is_none());
        let key = dist_key.map(|position| DistKey {
            schema,
            position,
            slice_count: self.map.slice_count(),
        });
        if let Some(slices) = key.and_then(|key| key.slices_for(&scan.filters)) {
            reads.retain(|(slice, _)| slices.contains(slice));
        }
        let spec = ScanSpec {
            table_name: relation.name.clone(),
            columns,
            output: (0..output.len()).collect(),
            key_filters,
            sources,
            reads,
        };
        let output_schema = Arc::new(schema.as_arrow().project(output)?);
        let exec = SpecExec::leaf(Spec::Scan(spec), output_schema, self.map.partitions)
            .with_exprs(self.exprs(&scan.filters, &read_schema)?);
        let dist_key = output.iter().position(|&at| Some(at) == dist_key);
        let placed = Placed {
            exec: Arc::new(exec),
            location: match dist_key {
                _ if request.on_every_node => Location::EveryNode,
                Some(position) => Location::Hashed(vec![vec![position]]),
                None => Location::Scattered,
            },
            host: Host::ComputeNode,
            reach,
        };
        Ok((placed, usage))
    }

    pub(super) fn values(&mut self, plan: &LogicalPlan, values: &Values) -> Result<Placed> {
        let rows = values
            .values
            .iter()
            .map(|row| self.exprs(row, &values.schema));
        let schema = Arc::clone(values.schema.inner());
        let exec = MemorySourceConfig::try_new_as_values(schema, rows.collect::<Result<_>>()?)?;
        Ok(self.step(on_leader(exec), plan, 0, Label::new("Values Scan")))
    }

    pub(super) fn empty(&mut self, plan: &LogicalPlan, empty: &EmptyRelation) -> Result<Placed> {
        let schema = Arc::clone(empty.schema.inner());
        let exec: Exec = if empty.produce_one_row {
            Arc::new(PlaceholderRowExec::new(schema))
        } else {
            Arc::new(EmptyExec::new(schema))
        };
        Ok(self.step(on_leader(exec), plan, 0, Label::new("Result")))
    }
}

struct Source<'a> {
    scan: &'a TableScan,
    /// Of the whole table.
    schema: &'a DFSchema,
    /// Positions in `schema`.
    output: Vec<usize>,
    relation: &'a Relation,
    table: &'a Table,
    is_inverted: bool,
}
