//! Estimates how many rows a plan yields, from its tables' statistics.
//!
//! Values are taken to be evenly spread and predicates independent, except that a predicate
//! narrows what is known of its column for the next one, and that several keys from one table
//! cannot have more combinations than it has rows.

mod column;
mod join;
mod scope;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, TableScan};
use slipher_common::source::{Literals, Relation};
use slipher_common::unnest::Unnest;

pub(crate) use self::column::ColumnEstimate;
pub(crate) use self::join::{Matches, key_selectivity};
pub(crate) use self::scope::Scope;
use crate::exprs::with_stack;
use crate::normalize::limit_bounds;

/// The size assumed for a source without statistics.
const UNKNOWN_ROWS: f64 = 1000.0;

/// The size assumed for a SUPER array or object.
const UNKNOWN_ITEMS: f64 = 10.0;

/// Keeps products of many sizes finite.
const MAX_ROWS: f64 = 1e30;

#[derive(Clone, Debug)]
pub struct Estimate {
    /// Over the whole cluster, and at least 1.
    pub rows: f64,
    /// The size of one row in memory.
    pub row_bytes: f64,
    pub(crate) columns: Arc<[ColumnEstimate]>,
    /// Whether every node can produce all the rows by itself.
    pub(crate) replicated: bool,
}

pub(crate) fn bounded(rows: f64) -> f64 {
    if rows >= 1.0 { rows.min(MAX_ROWS) } else { 1.0 }
}

impl Estimate {
    fn new(rows: f64, columns: impl IntoIterator<Item = ColumnEstimate>, replicated: bool) -> Self {
        let rows = bounded(rows);
        let columns: Arc<[_]> = columns.into_iter().map(|c| c.within(rows)).collect();
        Self {
            rows,
            row_bytes: columns.iter().map(|c| c.bytes).sum::<f64>().max(1.0),
            columns,
            replicated,
        }
    }

    /// A plan about which only its size is known.
    fn opaque(rows: f64, schema: &DFSchema) -> Self {
        let fields = schema.fields().iter();
        let columns = fields.map(|f| ColumnEstimate::unknown(rows).of_type(f.data_type()));
        Self::new(rows, columns, false)
    }

    fn with_rows(&self, rows: f64) -> Self {
        Self::new(rows, self.columns.iter().copied(), self.replicated)
    }

    /// Estimates expressions over the plan's rows, which have `schema`.
    pub(crate) fn evaluate<'a>(
        &self,
        schema: &DFSchema,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> Vec<ColumnEstimate> {
        let position = |column: &Column| schema.maybe_index_of_column(column);
        let scope = Scope::new(self.columns.to_vec(), &position);
        exprs.into_iter().map(|expr| scope.column(expr)).collect()
    }
}

/// Remembers the estimate of every input it has seen, so estimating each node of a plan takes
/// time in proportion to the plan's size.
#[derive(Default)]
pub struct Estimator {
    /// By address. Holding the plan keeps another from taking its address.
    known: HashMap<usize, (Arc<LogicalPlan>, Estimate)>,
    scans: usize,
}

impl Estimator {
    pub fn estimate(&mut self, plan: &LogicalPlan) -> Estimate {
        if let Some(unnest) = Unnest::of(plan) {
            let input = self.shared(&unnest.input);
            let columns = input.evaluate(unnest.input.schema(), &unnest.passed());
            return Estimate::new(
                input.rows * UNKNOWN_ITEMS,
                typed(columns, plan.schema()),
                false,
            );
        }
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Filter(filter) => {
                let input = self.shared(&filter.input);
                let position = |column: &Column| plan.schema().maybe_index_of_column(column);
                let mut scope = Scope::new(input.columns.to_vec(), &position);
                let rows = input.rows * scope.restrict(&filter.predicate);
                Estimate::new(rows, scope.columns, input.replicated)
            }
            LogicalPlan::Projection(projection) => {
                let input = self.shared(&projection.input);
                let columns = input.evaluate(projection.input.schema(), &projection.expr);
                Estimate::new(input.rows, typed(columns, plan.schema()), input.replicated)
            }
            LogicalPlan::Window(window) => {
                let input = self.shared(&window.input);
                let columns = typed(input.columns.to_vec(), plan.schema());
                Estimate::new(input.rows, columns, input.replicated)
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Join(join) => {
                join::estimate(join, &self.shared(&join.left), &self.shared(&join.right))
            }
            LogicalPlan::Sort(sort) => {
                let input = self.shared(&sort.input);
                input.with_rows(input.rows.min(sort.fetch.map_or(MAX_ROWS, |n| n as f64)))
            }
            LogicalPlan::Limit(limit) => {
                let input = self.shared(&limit.input);
                let (skip, fetch) = limit_bounds(limit).unwrap_or((0, None));
                let rows = input.rows - skip as f64;
                input.with_rows(rows.min(fetch.map_or(MAX_ROWS, |n| n as f64)))
            }
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.shared(input));
                let all = inputs.reduce(|a, b| {
                    let columns = a.columns.iter().zip(b.columns.iter());
                    Estimate::new(a.rows + b.rows, columns.map(|(a, b)| a.union(b)), false)
                });
                all.unwrap_or_else(|| Estimate::opaque(1.0, plan.schema()))
            }
            LogicalPlan::SubqueryAlias(alias) => self.shared(&alias.input),
            LogicalPlan::Values(values) => {
                Estimate::opaque(values.values.len() as f64, plan.schema())
            }
            LogicalPlan::EmptyRelation(_) => Estimate::opaque(1.0, plan.schema()),
            _ => match crate::Shared::of(plan) {
                Some(shared) => Estimate {
                    replicated: false,
                    ..self.shared(&shared.rows)
                },
                None => Estimate::opaque(UNKNOWN_ROWS, plan.schema()),
            },
        }
    }

    pub(crate) fn shared(&mut self, plan: &Arc<LogicalPlan>) -> Estimate {
        let address = Arc::as_ptr(plan).addr();
        if let Some((_, estimate)) = self.known.get(&address) {
            return estimate.clone();
        }
        let estimate = with_stack(|| Ok(self.estimate(plan)))
            .unwrap_or_else(|_| Estimate::opaque(UNKNOWN_ROWS, plan.schema()));
        self.known
            .insert(address, (Arc::clone(plan), estimate.clone()));
        estimate
    }

    fn scan(&mut self, scan: &TableScan) -> Estimate {
        let Some(relation) = Relation::of(scan) else {
            let rows = Literals::of(scan).map_or(UNKNOWN_ROWS, |it| it.rows() as f64);
            return Estimate::opaque(rows, &scan.projected_schema);
        };
        self.scans += 1;
        let stored = |position| ColumnEstimate::stored(relation, position, self.scans);
        let position = |column: &Column| {
            let mut columns = relation.columns.iter();
            columns.position(|stored| stored.column.name == column.name)
        };
        let mut scope = Scope::new((0..relation.columns.len()).map(stored).collect(), &position);
        let selectivity: f64 = scan.filters.iter().map(|f| scope.restrict(f)).product();
        let rows = relation.rows as f64 * selectivity;
        let rows = rows.min(scan.fetch.map_or(MAX_ROWS, |n| n as f64));
        let columns = scan.projected_schema.iter().map(Expr::from);
        Estimate::new(rows, columns.map(|c| scope.column(&c)), relation.replicated)
    }

    fn aggregate(&mut self, aggregate: &Aggregate) -> Estimate {
        let input = self.shared(&aggregate.input);
        let schema = aggregate.input.schema();
        let groups = |keys: &[Expr]| column::combinations(&input.evaluate(schema, keys));
        let groups = |keys: &[Expr]| groups(keys).min(input.rows);
        let (rows, mut keys) = match aggregate.group_expr.as_slice() {
            [Expr::GroupingSet(sets)] => {
                let rows = match sets {
                    GroupingSet::GroupingSets(sets) => sets.iter().map(|set| groups(set)).sum(),
                    GroupingSet::Rollup(keys) | GroupingSet::Cube(keys) => 2.0 * groups(keys),
                };
                (rows, input.evaluate(schema, sets.distinct_expr()))
            }
            keys => (groups(keys), input.evaluate(schema, keys)),
        };
        for key in &mut keys {
            key.aggregated_rows += input.rows;
        }
        Estimate::new(rows, typed(keys, &aggregate.schema), input.replicated)
    }
}

/// Completes `columns` to a row of `schema`.
fn typed(columns: Vec<ColumnEstimate>, schema: &DFSchema) -> impl Iterator<Item = ColumnEstimate> {
    let unknown = std::iter::repeat(ColumnEstimate::unknown(MAX_ROWS));
    let columns = columns.into_iter().chain(unknown).zip(schema.fields());
    columns.map(|(column, field)| column.of_type(field.data_type()))
}
