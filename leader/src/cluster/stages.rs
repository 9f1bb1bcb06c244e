//! The three exchanges between stages, built from `datafusion-distributed`'s boundaries.
//!
//! Its own planner assumes that any node can read any file, so ours decides where they go.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::UInt32Type;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use datafusion_distributed::{
    BroadcastExec, NetworkBoundary, NetworkBoundaryExt, NetworkBroadcastExec, NetworkCoalesceExec,
    NetworkShuffleExec, Stage,
};
use slipher_common::ids::{NodeId, QueryId};
use slipher_transport::channel::query_uuid;
use slipher_transport::membership::Member;
use slipher_transport::plan::{Spec, SpecExec};

#[derive(Clone, Copy, Debug)]
pub enum Exchange {
    /// The input is a hash `RepartitionExec`; its partitions are dealt over all readers.
    Shuffle,
    /// Every reader gets every row.
    Broadcast,
    /// One reader gets each task's partitions, side by side.
    Gather,
}

/// Makes `input` stage `number` of `query`, run by `tasks` nodes, and returns the operator that
/// reads it.
pub fn cut(
    input: Arc<dyn ExecutionPlan>,
    exchange: Exchange,
    tasks: usize,
    query: QueryId,
    number: u32,
) -> Result<Arc<dyn ExecutionPlan>> {
    let boundary: Box<dyn NetworkBoundary> = match exchange {
        Exchange::Shuffle => Box::new(NetworkShuffleExec::try_new(input, tasks)?),
        Exchange::Broadcast => {
            let input = Arc::new(BroadcastExec::new(input, 1));
            Box::new(NetworkBroadcastExec::try_new(input, tasks)?)
        }
        Exchange::Gather => Box::new(NetworkCoalesceExec::try_new(input, tasks, 1)?),
    };
    let mut stage = boundary.input_stage().clone();
    if let Stage::Local(stage) = &mut stage {
        stage.query_id = query_uuid(query.0);
        stage.num = number as usize;
    }
    Ok(boundary.with_input_stage(stage)?)
}

/// The number of the stage that `operator` reads, if it is an exchange.
pub fn read_by(operator: &Arc<dyn ExecutionPlan>) -> Option<u32> {
    Some(operator.as_network_boundary()?.input_stage().num() as u32)
}

/// The one node that need run a stage, if it only works on stored rows and no other has any.
pub fn sole_node(stage: &Arc<dyn ExecutionPlan>, nodes: &[Member]) -> Option<NodeId> {
    let (mut slices, mut operators) = (Vec::new(), vec![stage]);
    while let Some(operator) = operators.pop() {
        let inputs = operator.children();
        match operator.downcast_ref().map(|ours: &SpecExec| &*ours.spec) {
            Some(Spec::Scan(scan)) => slices.extend(scan.reads.iter().map(|(slice, _)| slice)),
            Some(Spec::Write(_) | Spec::Mark(_) | Spec::SaveRound { .. }) => return None,
            _ if inputs.is_empty() || operator.is_network_boundary() => return None,
            _ => operators.extend(inputs),
        }
    }
    let has_all = |node: &&Member| slices.iter().all(|slice| node.slices.contains(slice));
    nodes.iter().find(has_all).map(|node| node.id)
}

/// For each of `partitions`, a number that DataFusion's hash sends there.
pub fn shuffle_tokens(partitions: usize) -> Result<Vec<u32>> {
    const CANDIDATES_PER_ROUND: u32 = 4096;
    let key: Arc<dyn PhysicalExpr> = Arc::new(Column::new("token", 0));
    let mut partitioner =
        BatchPartitioner::new_hash_partitioner(vec![key], partitions, Time::new())?;
    let mut tokens = vec![None; partitions];
    let mut first = 0;
    while tokens.contains(&None) {
        let candidates = UInt32Array::from_iter_values(first..first + CANDIDATES_PER_ROUND);
        let batch = RecordBatch::try_from_iter([("token", Arc::new(candidates) as ArrayRef)])?;
        partitioner.partition(batch, |partition, sent| {
            tokens[partition].get_or_insert(sent.column(0).as_primitive::<UInt32Type>().value(0));
            Ok(())
        })?;
        first += CANDIDATES_PER_ROUND;
    }
    Ok(tokens.into_iter().flatten().collect())
}
