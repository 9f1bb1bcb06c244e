//! Computes once an aggregate or a window that an optimized plan has several copies of.
//!
//! Each reader of a WITH query is optimized with its own filters and columns. The parts that come
//! out the same for all that, apart from their names, are twins.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use slipher_common::source::Relation;

use crate::Shared;
use crate::estimate::{Estimator, Matches};
use crate::exprs::{any_expr, with_stack};

/// Fewer rows are read again in less time than it takes to have the nodes hold a result.
const MIN_ROWS_READ: u64 = 100_000;
/// A join's keys can spare a twin some of its groups, but shared rows are computed in full. So the
/// twins must between them compute the whole this many times.
const MIN_WHOLES: f64 = 1.5;

/// `plan` with a [`Shared`] for each set of twins that is worth it, if there is any. A plan that
/// reads anything but tables is left alone.
pub fn share_twins(plan: &LogicalPlan) -> slipher_common::Result<Option<LogicalPlan>> {
    let mut groupings = 0;
    let reads_more = plan.exists(|node| {
        groupings += usize::from(groups_rows(node));
        Ok(match node {
            LogicalPlan::TableScan(scan) => Relation::of(scan).is_none(),
            _ => Shared::of(node).is_some(),
        })
    })?;
    if reads_more || groupings < 2 {
        return Ok(None);
    }
    let mut twins = Twins::default();
    let root = twins.part(plan)?;
    twins.count(&root, 1.0)?;
    let is_worth_it = twins.wholes.values().any(|&wholes| wholes >= MIN_WHOLES);
    Ok(is_worth_it.then(|| twins.share(&root)).transpose()?)
}

fn groups_rows(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_))
}

struct Part<'a> {
    plan: &'a LogicalPlan,
    inputs: Vec<Part<'a>>,
    /// Twins have the same.
    number: usize,
    rows_read: u64,
    /// Whether it groups rows, or only filters and projects the result of that.
    is_grouped: bool,
}

/// All that decides a node's rows.
#[derive(PartialEq, Eq, Hash)]
struct Recipe {
    kind: Kind,
    inputs: Vec<usize>,
    exprs: Vec<Expr>,
}

#[derive(PartialEq, Eq, Hash)]
enum Kind {
    /// The address of the source, which the readers of a WITH query have in common.
    Scan(usize, Option<Vec<usize>>),
    Join(JoinType, NullEquality, bool),
    Plain(Discriminant<LogicalPlan>),
    Unique(usize),
}

#[derive(Default)]
struct Twins {
    numbers: HashMap<Recipe, usize>,
    /// By number, how many times over a part's rows would be computed.
    wholes: HashMap<usize, f64>,
    shared: HashMap<usize, Shared>,
    estimator: Estimator,
}

impl Twins {
    fn part<'a>(&mut self, plan: &'a LogicalPlan) -> Result<Part<'a>> {
        let inputs = plan.inputs().into_iter();
        let inputs = inputs.map(|input| with_stack(|| self.part(input)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let next = self.numbers.len();
        let kind = match plan {
            _ if any_expr(plan, Expr::is_volatile) => Kind::Unique(next),
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                Kind::Scan(Arc::as_ptr(&scan.source).addr(), scan.projection.clone())
            }
            LogicalPlan::Join(join) => {
                Kind::Join(join.join_type, join.null_equality, join.filter.is_some())
            }
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Union(_) => Kind::Plain(discriminant(plan)),
            _ => Kind::Unique(next),
        };
        let exprs = plan.expressions().into_iter();
        let recipe = Recipe {
            kind,
            inputs: inputs.iter().map(|input| input.number).collect(),
            exprs: (exprs.map(|expr| nameless(expr, plan))).collect::<Result<_>>()?,
        };
        Ok(Part {
            plan,
            number: *self.numbers.entry(recipe).or_insert(next),
            rows_read: match plan {
                LogicalPlan::TableScan(scan) => Relation::of(scan).map_or(0, |table| table.rows),
                _ => inputs.iter().map(|input| input.rows_read).sum(),
            },
            is_grouped: match plan {
                LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => inputs[0].is_grouped,
                _ => groups_rows(plan),
            },
            inputs,
        })
    }

    /// `wanted` is the share of the part's groups that the joins above it leave to compute.
    fn count(&mut self, part: &Part, wanted: f64) -> Result<()> {
        if part.is_grouped && part.rows_read >= MIN_ROWS_READ {
            let is_twin = self.wholes.contains_key(&part.number);
            *self.wholes.entry(part.number).or_default() += wanted;
            if is_twin {
                return Ok(());
            }
        }
        for (position, input) in part.inputs.iter().enumerate() {
            let wanted = match part.plan {
                LogicalPlan::Join(join) if position == 1 => wanted.min(self.probed_groups(join)),
                _ => wanted,
            };
            with_stack(|| self.count(input, wanted))?;
        }
        Ok(())
    }

    /// The share of the groups on its probe side that the join has keys for.
    fn probed_groups(&mut self, join: &Join) -> f64 {
        if matches!(
            join.join_type,
            JoinType::Right | JoinType::RightAnti | JoinType::Full
        ) {
            return 1.0;
        }
        let build = self.estimator.shared(&join.left);
        let build_keys = build.evaluate(join.left.schema(), join.on.iter().map(|key| &key.0));
        let probe = self.estimator.shared(&join.right);
        let probe_keys = probe.evaluate(join.right.schema(), join.on.iter().map(|key| &key.1));
        let keys = probe_keys.into_iter().zip(build_keys);
        keys.filter(|(probe, _)| probe.aggregated_rows > 0.0 && probe.range.is_some())
            .map(|key| Matches::new(&[key], 1.0, build.rows).fraction)
            .fold(1.0, f64::min)
    }

    fn share(&mut self, part: &Part) -> Result<LogicalPlan> {
        let schema = Arc::clone(part.plan.schema());
        if let Some(shared) = self.shared.get(&part.number) {
            return Ok(shared.read_as(schema));
        }
        let mut inputs = part.inputs.iter();
        let plan = part.plan.clone().map_children(|_| {
            let input = (inputs.next()).ok_or_else(|| internal_datafusion_err!("no such input"))?;
            with_stack(|| self.share(input)).map(Transformed::yes)
        })?;
        if !(self.wholes.get(&part.number)).is_some_and(|&wholes| wholes >= MIN_WHOLES) {
            return Ok(plan.data);
        }
        let shared = Shared::ready(plan.data);
        let leaf = shared.read_as(schema);
        self.shared.insert(part.number, shared);
        Ok(leaf)
    }
}

/// `expr` of `node` with no alias, and with a position in place of each column of an input.
fn nameless(expr: Expr, node: &LogicalPlan) -> Result<Expr> {
    let inputs = node.inputs();
    let position = |column: &Column| {
        let mut positions = inputs.iter().enumerate().filter_map(|(side, input)| {
            Some(format!(
                "{side}.{}",
                input.schema().maybe_index_of_column(column)?
            ))
        });
        positions.next().unwrap_or_else(|| column.name.clone())
    };
    let nameless = expr.transform_up(|part| {
        Ok(Transformed::yes(match part {
            Expr::Alias(alias) => *alias.expr,
            Expr::Column(column) => Expr::Column(Column::from_name(position(&column))),
            other => other,
        }))
    })?;
    Ok(nameless.data)
}
