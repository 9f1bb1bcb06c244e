//! Joins rows that cannot be divided by key: each block of one side meets all of the other.
//!
//! A row is known to have no match only if it is in the block. So the pairs and the build side's
//! own rows come from blocks of the build side, and the probe side's from blocks of that.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use datafusion::common::{JoinType, Result};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::in_memory::{Join, Room, Table};
use crate::Stored;
use crate::batch::batch_of;
use slipher_common::stream::Batches;

pub fn join(
    join: Arc<Join>,
    build: Vec<Stored>,
    probe: Vec<Stored>,
    context: Arc<TaskContext>,
) -> Batches {
    let (by_build, by_probe) = match join.join_type {
        JoinType::Right => (Some(JoinType::Inner), Some(JoinType::LeftAnti)),
        JoinType::Full => (Some(JoinType::Left), Some(JoinType::LeftAnti)),
        own @ (JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark) => {
            (None, Some(own.swap()))
        }
        own => (Some(own), None),
    };
    let schema = Arc::clone(&join.schema);
    let first = by_build.map(|join_type| {
        let rows = pass(join.as_type(join_type), &build, &probe, &context);
        // More of the whole join's columns may be NULL than of this part's.
        let relabel = move |batch: RecordBatch| {
            let columns = batch.columns().to_vec();
            batch_of(Arc::clone(&schema), columns, batch.num_rows())
        };
        rows.map(move |batch| relabel(batch?)).boxed()
    });
    let second = by_probe.map(|join_type| {
        let rows = pass(join.swapped(join_type), &probe, &build, &context);
        rows.map(move |batch| as_output(&join, &batch?)).boxed()
    });
    stream::iter([first, second].into_iter().flatten())
        .flatten()
        .boxed()
}

fn pass(join: Join, held: &[Stored], other: &[Stored], context: &Arc<TaskContext>) -> Batches {
    let (mut held, other, context) = (held.to_vec(), other.to_vec(), Arc::clone(context));
    let blocks = std::iter::from_fn(move || {
        let mut room = Room::new(&context);
        let mut block = Vec::new();
        while let Some(piece) = held.pop_if(|piece| room.admits(piece.rows(), piece.bytes())) {
            block.push(piece);
        }
        (!block.is_empty()).then(|| {
            let table = Table::new(&join, Stored::stream(block), room, 1, &context)?;
            table.probe(0, Stored::stream(other.clone()), &context)
        })
    });
    stream::iter(blocks).try_flatten().boxed()
}

/// Probe rows, and their mark if there is one, as the join outputs them.
fn as_output(join: &Join, probe: &RecordBatch) -> Result<RecordBatch> {
    let rows = probe.num_rows();
    let padding = match join.join_type {
        JoinType::Right | JoinType::Full => &join.build_schema.fields()[..],
        _ => &[],
    };
    let nulls = (padding.iter()).map(|field| new_null_array(field.data_type(), rows));
    let mut columns = Vec::from_iter(nulls.chain(probe.columns().iter().cloned()));
    if let Some(projection) = &join.projection {
        columns = Vec::from_iter(projection.iter().map(|&at| Arc::clone(&columns[at])));
    }
    batch_of(Arc::clone(&join.schema), columns, rows)
}
