//! A join that finishes in whatever memory it gets.
//!
//! DataFusion's joins hold their whole build side. So this one reads the build side first, and
//! hands it to such a join only if it fits. Otherwise both sides go to disk, in buckets by the
//! hash of their key, and the [`pairs`] are joined in turn. A bucket that no hash divides,
//! because it is all one key or the join has none, is joined in [`blocks`].

mod blocks;
mod in_memory;
mod pace;
mod pairs;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use datafusion::common::{JoinType, Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use slipher_common::SqlError;

use self::in_memory::{Join, Room, Table};
use crate::batch::{compact, footprint};
use crate::buckets::{Buckets, Splitter};
use slipher_common::stream::{Batches, holding};

type Exec = Arc<dyn ExecutionPlan>;
type Building = Shared<BoxFuture<'static, Result<Arc<Built>, SqlError>>>;

/// The probe side starts only once the build side is complete, and with it any key filters.
pub struct BoundedJoin {
    join: Arc<Join>,
    build: Exec,
    probe: Exec,
    /// Whether every probe partition meets the one build partition, rather than its own.
    shares_build: bool,
    /// A handle on the shared build side for each partition that has not started. The last
    /// partition to end then frees it.
    unclaimed: Mutex<Option<Vec<Building>>>,
}

enum Built {
    Table(Table),
    Buckets(Buckets),
}

impl BoundedJoin {
    /// Does the work of `plan`, which is a hash join or a nested loop join.
    pub fn of(plan: &Exec) -> Result<Self> {
        let (join, shares_build) = if let Some(hash) = plan.downcast_ref::<HashJoinExec>() {
            let shares_build = *hash.partition_mode() == PartitionMode::CollectLeft;
            (Join::hash(hash), shares_build)
        } else if let Some(nested) = plan.downcast_ref::<NestedLoopJoinExec>() {
            (Join::nested_loop(nested), true)
        } else {
            return internal_err!("{} is no join", plan.name());
        };
        let [build, probe] = [0, 1].map(|side| Arc::clone(plan.children()[side]));
        Ok(Self {
            join: Arc::new(join),
            build,
            probe,
            shares_build,
            unclaimed: Mutex::default(),
        })
    }

    pub fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let probes = match self.shares_build {
            true => self.probe.output_partitioning().partition_count(),
            false => 1,
        };
        let start = |partition| {
            let input = lazily(&self.build, partition, &context);
            let built = build(Arc::clone(&self.join), input, probes, Arc::clone(&context));
            built.map_ok(Arc::new).err_into().boxed().shared()
        };
        let building = if self.shares_build {
            let mut unclaimed = self.unclaimed.lock();
            (unclaimed.get_or_insert_with(|| vec![start(0); probes])).pop()
        } else {
            Some(start(partition))
        };
        let Some(building) = building else {
            return internal_err!("a partition of a join ran twice");
        };
        let (join, probe) = (Arc::clone(&self.join), Arc::clone(&self.probe));
        let output = async move {
            let rows_of = |partition| lazily(&probe, partition, &context);
            let buckets = match &*building.await? {
                Built::Table(table) => {
                    return table.probe(partition % probes, rows_of(partition), &context);
                }
                Built::Buckets(buckets) => buckets.clone(),
            };
            // Only who has seen every probe row knows which build rows have no match.
            let rows = match (probes > 1 && tracks_build(join.join_type), partition) {
                (false, _) => rows_of(partition),
                (true, 0) => stream::select_all((0..probes).map(rows_of)).boxed(),
                (true, _) => return Ok(stream::empty().boxed()),
            };
            Ok(pairs::join(join, buckets, rows, context))
        };
        Ok(output.try_flatten_stream().boxed())
    }
}

impl fmt::Debug for BoundedJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BoundedJoin")
    }
}

fn tracks_build(join_type: JoinType) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    matches!(join_type, Left | Full | LeftSemi | LeftAnti | LeftMark)
}

/// Starts a partition when its first rows are asked for.
fn lazily(plan: &Exec, partition: usize, context: &Arc<TaskContext>) -> Batches {
    let (plan, context) = (Arc::clone(plan), Arc::clone(context));
    let started = async move { plan.execute(partition, context) };
    started.try_flatten_stream().boxed()
}

async fn build(
    join: Arc<Join>,
    mut input: Batches,
    probes: usize,
    context: Arc<TaskContext>,
) -> Result<Built> {
    let (mut room, mut batches) = (Room::new(&context), Vec::new());
    while let Some(batch) = input.try_next().await? {
        let batch = compact(&batch)?;
        let fits = room.admits(batch.num_rows(), footprint(&batch));
        batches.push(batch);
        if !fits {
            // The room stays taken until the rows that fill it are on disk.
            let rows = holding(room, stream::iter(batches).map(Ok)).chain(input);
            let splitter = Splitter::new(join.build_key(), 0, &context);
            return splitter.split(rows.boxed()).await.map(Built::Buckets);
        }
    }
    let rows = stream::iter(batches).map(Ok).boxed();
    Table::new(&join, rows, room, probes, &context).map(Built::Table)
}
