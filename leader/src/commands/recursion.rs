//! Runs what a statement needs beforehand: its recursive WITH queries, round by round, the parts
//! of it whose rows are shared, and the listings of its external tables.

use std::collections::HashSet;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use slipher_common::{Result, SqlError, SqlState};
use slipher_optimizer::{Shared, SharedId, optimize};
use slipher_sql::{Recursion, Rounds};
use slipher_transport::Batches;

use super::Command;
use crate::cluster::StdinFeeds;
use crate::plan::{Held, Planner};

/// A recursion with no end must fail before it has taken the nodes' memory, or all day.
const MAX_ROWS: u64 = 20_000_000;
const MAX_ROUNDS: u32 = 100_000;

impl Command {
    /// Fills everything that `plan` reads and the nodes do not store.
    pub(super) async fn run_ahead(
        &self,
        planner: &mut Planner<'_>,
        plan: &LogicalPlan,
    ) -> Result<()> {
        if planner.only_explains() {
            return Ok(());
        }
        self.fill(planner, plan, &mut HashSet::new()).await
    }

    /// Shared rows that read a recursion as it runs are computed again, unless they are `fresh`.
    async fn fill(
        &self,
        planner: &mut Planner<'_>,
        plan: &LogicalPlan,
        fresh: &mut HashSet<SharedId>,
    ) -> Result<()> {
        for leaf in leaves(plan)? {
            if let LogicalPlan::TableScan(scan) = &leaf {
                self.list_external(planner, scan).await?;
            }
            if let Some(shared) = Shared::of(&leaf).filter(|it| fresh.insert(it.id)) {
                let rows = Held::Shared(shared.id);
                if planner.held_as(rows).is_some() && !reads_rounds(&shared.rows)? {
                    continue;
                }
                Box::pin(self.fill(planner, &shared.rows, fresh)).await?;
                let mut counts = self.start_round(planner, rows, &shared.rows).await?;
                while counts.try_next().await?.is_some() {}
            } else if let LogicalPlan::TableScan(scan) = &leaf
                && let Some(recursion) = Recursion::of(scan)
                && planner
                    .held_as(Held::Recursion(recursion.rows.id))
                    .is_none()
            {
                Box::pin(self.run_recursion(planner, recursion)).await?;
            }
        }
        Ok(())
    }

    /// Adds the rows of `term` to those that the nodes hold. Yields numbers that add up to their count.
    async fn start_round(
        &self,
        planner: &mut Planner<'_>,
        rows: Held,
        term: &LogicalPlan,
    ) -> Result<Batches> {
        let earlier = planner.held_as(rows);
        let held_as = match earlier {
            Some(held_as) => held_as,
            None => self.warehouse.catalog.new_query_id().await?,
        };
        let plan = planner.round(rows, held_as, term)?;
        if earlier.is_none() {
            let admission = self.job.admit(plan.is_large()).await?;
            let (cluster, map) = (&self.warehouse.cluster, &self.scope.names.map);
            planner.keep(cluster.hold(held_as, map, admission).await?);
        }
        Ok(self.start(&plan, StdinFeeds::new()).await?.batches)
    }

    async fn run_recursion(&self, planner: &mut Planner<'_>, recursion: &Recursion) -> Result<()> {
        let (first, next) = (
            optimize(recursion.first.clone())?,
            optimize(recursion.next.clone())?,
        );
        let rows = Held::Recursion(recursion.rows.id);
        let mut total = 0;
        for round in 0..MAX_ROUNDS {
            let term = if round == 0 { &first } else { &next };
            self.run_ahead(planner, term).await?;
            let mut counts = self.start_round(planner, rows, term).await?;
            let before = total;
            while let Some(batch) = counts.try_next().await? {
                total += batch
                    .column(0)
                    .as_primitive::<UInt64Type>()
                    .values()
                    .iter()
                    .sum::<u64>();
                if total > MAX_ROWS {
                    return Err(endless(recursion, &format!("{MAX_ROWS} rows")));
                }
            }
            if total == before {
                return Ok(());
            }
        }
        Err(endless(recursion, &format!("{MAX_ROUNDS} rounds")))
    }
}

pub(super) fn leaves(plan: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
    let mut leaves = Vec::new();
    plan.apply(|node| {
        if node.inputs().is_empty() {
            leaves.push(node.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(leaves)
}

/// Whether `plan` is within a recursive term, and reads what the rounds have so far.
fn reads_rounds(plan: &LogicalPlan) -> datafusion::common::Result<bool> {
    plan.exists(|node| match node {
        LogicalPlan::TableScan(scan) => Ok(Rounds::so_far(scan).is_some()),
        _ => Shared::of(node).map_or(Ok(false), |shared| reads_rounds(&shared.rows)),
    })
}

fn endless(recursion: &Recursion, limit: &str) -> SqlError {
    let message = format!(
        "recursive query \"{}\" has not ended after {limit}",
        recursion.rows.name
    );
    SqlError::new(SqlState::ProgramLimitExceeded, message)
        .hint("Give its recursive term a condition that ends the recursion.")
}
