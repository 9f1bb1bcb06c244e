//! What a plan's scans and joins ask of the tables' design. The history keeps it for the advisor.

use std::collections::BTreeMap;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, TableScan};
use serde::{Deserialize, Serialize};
use slipher_common::ids::{ColumnId, KeyFilterId, TableId};
use slipher_common::source::Relation;
use slipher_optimizer::estimate::Estimator;
use slipher_proto::{Profile, StepProfile};

use super::location::hashed_column;
use super::storage::Storage;
use crate::catalog::TableDefinition;

/// No order can spare a scan of a smaller table much.
const MIN_SORTABLE_ROWS: u64 = 1 << 14;

pub type StoredColumn = (TableId, ColumnId);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Use {
    Scan(ScanUse),
    Join {
        /// The pairs of stored columns that its condition equates.
        keys: Vec<[StoredColumn; 2]>,
        moved_bytes: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanUse {
    pub table: TableId,
    /// The first column of the sort key that the table had.
    pub leading: Option<ColumnId>,
    pub zones_read: u64,
    pub zones_skipped: u64,
    /// For a column, the share of the zones that a sort on it would have left to read.
    pub shares: Vec<(ColumnId, f32)>,
}

/// A [`Use`], less what only running tells.
pub struct PlannedUse {
    known: Use,
    /// The columns that joins filter by their keys, each with its range.
    keyed: Vec<(ColumnId, KeyFilterId, (f64, f64))>,
}

impl PlannedUse {
    pub fn measured(&self, step: StepProfile, moved: u64, profile: &Profile) -> Use {
        let mut measured = self.known.clone();
        match &mut measured {
            Use::Join { moved_bytes, .. } => *moved_bytes = moved,
            Use::Scan(scan) => {
                (scan.zones_read, scan.zones_skipped) = (step.zones_read, step.zones_skipped);
                // Keys that are few but far apart would still touch most zones.
                scan.shares.extend(self.keyed.iter().filter_map(
                    |&(column, filter, (low, high))| {
                        let keys = profile.key_ranges.get(&filter.0)?;
                        let covered = high.min(keys.max as f64) - low.max(keys.min as f64) + 1.0;
                        Some((
                            column,
                            (covered / (high - low + 1.0)).clamp(0.0, 1.0) as f32,
                        ))
                    },
                ));
            }
        }
        measured
    }
}

/// `schema` is the whole table's, and `keyed` has the position in it of each key filter's column.
pub fn of_scan(
    scan: &TableScan,
    schema: &DFSchema,
    table: &TableDefinition,
    keyed: impl Iterator<Item = (usize, KeyFilterId)>,
) -> Option<PlannedUse> {
    let relation = Relation::of(scan).filter(|relation| relation.rows >= MIN_SORTABLE_ROWS)?;
    let mut filters: BTreeMap<usize, Vec<Expr>> = BTreeMap::new();
    for filter in &scan.filters {
        if let Some(position) = bounded_column(filter, schema) {
            filters.entry(position).or_default().push(filter.clone());
        }
    }
    let shares = filters.into_iter().map(|(position, filters)| {
        let narrowed = LogicalPlan::TableScan(TableScan {
            filters,
            fetch: None,
            ..scan.clone()
        });
        let share = Estimator::default().estimate(&narrowed).rows / relation.rows as f64;
        (relation.columns[position].column.id, share as f32)
    });
    let keyed = keyed.filter_map(|(position, filter)| {
        let entry = &relation.columns[position];
        Some((entry.column.id, filter, entry.range?))
    });
    let (shares, keyed) = (Vec::from_iter(shares), Vec::from_iter(keyed));
    (shares.len() + keyed.len() > 0).then(|| PlannedUse {
        known: Use::Scan(ScanUse {
            table: table.id,
            leading: table.sort_key.first().copied(),
            zones_read: 0,
            zones_skipped: 0,
            shares,
        }),
        keyed,
    })
}

/// The column that `filter` holds to some values or ranges.
fn bounded_column(filter: &Expr, schema: &DFSchema) -> Option<usize> {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, Or};
    let column = match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            And | Or => {
                let column = bounded_column(left, schema)?;
                return bounded_column(right, schema).filter(|&other| other == column);
            }
            Eq | Lt | LtEq | Gt | GtEq if right.as_literal().is_some() => left,
            Eq | Lt | LtEq | Gt | GtEq if left.as_literal().is_some() => right,
            _ => return None,
        },
        Expr::InList(test) if !test.negated => &test.expr,
        Expr::Between(test) if !test.negated => &test.expr,
        _ => return None,
    };
    hashed_column(column, schema)
}

pub fn of_join(join: &Join) -> Option<PlannedUse> {
    let keys = (join.on.iter()).filter_map(|(build, probe)| {
        Some([traced(build, &join.left)?, traced(probe, &join.right)?])
    });
    let keys = Vec::from_iter(keys);
    (!keys.is_empty()).then_some(PlannedUse {
        known: Use::Join {
            keys,
            moved_bytes: 0,
        },
        keyed: Vec::new(),
    })
}

/// The stored column whose values `expr` has, over the rows of `plan`.
fn traced(expr: &Expr, plan: &LogicalPlan) -> Option<StoredColumn> {
    origin(plan, hashed_column(expr, plan.schema())?)
}

fn origin(plan: &LogicalPlan, position: usize) -> Option<StoredColumn> {
    let column = Column::from(plan.schema().qualified_field(position));
    match plan {
        LogicalPlan::TableScan(scan) => {
            let relation = Relation::of(scan)?;
            let Ok(Storage::Table(table)) = Storage::of(relation) else {
                return None;
            };
            let entry = (relation.columns.iter()).find(|entry| entry.column.name == column.name)?;
            Some((table.definition.id, entry.column.id))
        }
        LogicalPlan::Projection(projection) => {
            traced(&projection.expr[position], &projection.input)
        }
        LogicalPlan::Aggregate(aggregate) => {
            traced(aggregate.group_expr.get(position)?, &aggregate.input)
        }
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
            origin(plan.inputs().first()?, position)
        }
        LogicalPlan::Join(join) => [&join.left, &join.right]
            .into_iter()
            .find_map(|input| origin(input, input.schema().maybe_index_of_column(&column)?)),
        _ => None,
    }
}
