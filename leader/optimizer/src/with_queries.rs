//! Computes once a WITH query that has several readers and could differ between two runs, so that
//! they agree.
//!
//! The binder has such readers point at one plan. Any other WITH query is planned for each reader,
//! with that reader's filters.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, SubqueryAlias, TableScan};
use slipher_common::source::Relation;
use slipher_sql::{Recursion, RecursionId, Rounds};

use crate::Shared;
use crate::exprs::any_expr;
use crate::shared::may_vary;

pub fn share_varying(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let mut readers = Readers::default();
    readers.count(plan)?;
    let mut sharing = Sharing {
        queries: readers.to_share.into_iter().map(|it| (it, None)).collect(),
        recursions: HashMap::new(),
    };
    let shared = (!sharing.queries.is_empty()).then(|| sharing.apply(plan.clone()));
    shared.transpose()
}

fn address_of(reader: &SubqueryAlias) -> usize {
    Arc::as_ptr(&reader.input).addr()
}

#[derive(Default)]
struct Readers {
    /// By the address of the query that they read.
    counts: HashMap<usize, usize>,
    to_share: Vec<usize>,
    recursions: HashSet<RecursionId>,
}

impl Readers {
    fn count(&mut self, plan: &LogicalPlan) -> Result<TreeNodeRecursion> {
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::SubqueryAlias(alias) = node {
                let count = self.counts.entry(address_of(alias)).or_insert(0);
                *count += 1;
                if *count == 2
                    && may_differ(&alias.input)?
                    && alias.input.all_out_ref_exprs().is_empty()
                {
                    self.to_share.push(address_of(alias));
                }
            } else if let LogicalPlan::TableScan(scan) = node
                && let Some(recursion) = Recursion::of(scan)
                && self.recursions.insert(recursion.rows.id)
            {
                self.count(&recursion.first)?;
                self.count(&recursion.next)?;
            }
            Ok(TreeNodeRecursion::Continue)
        })
    }
}

fn may_differ(query: &LogicalPlan) -> Result<bool> {
    let (mut is_volatile, mut depends_on_order, mut is_unordered) = (false, false, false);
    query.apply_with_subqueries(|node| {
        is_volatile |= any_expr(node, Expr::is_volatile);
        depends_on_order |= may_vary(node);
        is_unordered |= matches!(node, LogicalPlan::TableScan(scan) if has_no_order(scan));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(is_volatile || (depends_on_order && is_unordered))
}

fn has_no_order(scan: &TableScan) -> bool {
    Relation::of(scan).is_some_and(|it| it.is_spread) || Rounds::of(scan).is_some()
}

struct Sharing {
    /// What each query to share has become, by its address.
    queries: HashMap<usize, Option<Shared>>,
    /// Likewise each recursion, whose terms may be among the readers.
    recursions: HashMap<RecursionId, Arc<Recursion>>,
}

impl Sharing {
    fn apply(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let shared = plan.transform_down_with_subqueries(|node| {
            let replacement = match &node {
                LogicalPlan::SubqueryAlias(alias) => self.reader(alias)?,
                LogicalPlan::TableScan(scan) => self.scan(scan)?,
                _ => None,
            };
            Ok(replacement.map_or(Transformed::no(node), Transformed::yes))
        })?;
        Ok(shared.data)
    }

    fn reader(&mut self, alias: &SubqueryAlias) -> Result<Option<LogicalPlan>> {
        let rows = match self.queries.get(&address_of(alias)) {
            None => return Ok(None),
            Some(Some(rows)) => rows.clone(),
            Some(None) => Shared::new(self.apply(alias.input.as_ref().clone())?)?,
        };
        let leaf = rows.read_as(Arc::clone(&alias.schema));
        self.queries.insert(address_of(alias), Some(rows));
        Ok(Some(leaf))
    }

    fn scan(&mut self, scan: &TableScan) -> Result<Option<LogicalPlan>> {
        let Some(Recursion { rows, first, next }) = Recursion::of(scan) else {
            return Ok(None);
        };
        let source = match self.recursions.get(&rows.id) {
            Some(known) => Arc::clone(known),
            None => Arc::new(Recursion {
                rows: rows.clone(),
                first: self.apply(first.clone())?,
                next: self.apply(next.clone())?,
            }),
        };
        self.recursions.insert(rows.id, Arc::clone(&source));
        let mut scan = scan.clone();
        scan.source = source;
        Ok(Some(LogicalPlan::TableScan(scan)))
    }
}
