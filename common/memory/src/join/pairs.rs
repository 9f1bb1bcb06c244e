//! Joins two sides that are on disk, one pair of buckets at a time.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use slipher_common::stream::Batches;

use super::blocks;
use super::in_memory::{Join, Room, Table};
use crate::Stored;
use crate::buckets::{Buckets, Splitter};

pub fn join(join: Arc<Join>, build: Buckets, probe: Batches, context: Arc<TaskContext>) -> Batches {
    let level = build.level;
    let splitter = Splitter::new(join.probe_key(), level, &context);
    let all_rows: usize = build.pieces.iter().map(|pieces| rows_in(pieces)).sum();
    let pairs = splitter.split(probe).map_ok(move |probe| {
        let pairs = stream::iter(build.pieces.into_iter().zip(probe.pieces));
        pairs.map(move |(build, probe)| {
            // A bucket that kept nearly all the rows will not divide the next time either.
            let divides = rows_in(&build) < all_rows / 10 * 9;
            join_pair(&join, build, probe, divides.then_some(level + 1), &context)
        })
    });
    pairs.try_flatten_stream().try_flatten().boxed()
}

fn rows_in(pieces: &[Stored]) -> usize {
    pieces.iter().map(Stored::rows).sum()
}

fn join_pair(
    join: &Arc<Join>,
    build: Vec<Stored>,
    probe: Vec<Stored>,
    next_level: Option<u64>,
    context: &Arc<TaskContext>,
) -> Result<Batches> {
    let mut room = Room::new(context);
    if (build.iter()).all(|piece| room.admits(piece.rows(), piece.bytes())) {
        let table = Table::new(join, Stored::stream(build), room, 1, context)?;
        return table.probe(0, Stored::stream(probe), context);
    }
    let (join, context) = (Arc::clone(join), Arc::clone(context));
    let Some(level) = next_level else {
        return Ok(blocks::join(join, build, probe, context));
    };
    let divided = Splitter::new(join.build_key(), level, &context).split(Stored::stream(build));
    let joined =
        divided.map_ok(move |build| self::join(join, build, Stored::stream(probe), context));
    Ok(joined.try_flatten_stream().boxed())
}
