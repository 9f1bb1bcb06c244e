//! The functions of a row's place in its partition.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array};
use slipher_common::{Result, SqlError, SqlState};

use super::Function;
use super::frame::{Layout, Starts};

/// ROW_NUMBER, RANK or DENSE_RANK, which can go on from one batch into the next.
#[derive(Clone, Copy, Default)]
pub struct Counter {
    row_number: i64,
    rank: i64,
    dense_rank: i64,
}

impl Counter {
    pub fn count(&mut self, function: Function, layout: Layout) -> ArrayRef {
        let counts = layout.starts.iter().map(|&starts| {
            if starts == Starts::Partition {
                *self = Self::default();
            }
            self.row_number += 1;
            if starts != Starts::Nothing {
                self.rank = self.row_number;
                self.dense_rank += 1;
            }
            match function {
                Function::Rank => self.rank,
                Function::DenseRank => self.dense_rank,
                _ => self.row_number,
            }
        });
        Arc::new(Int64Array::from_iter_values(counts))
    }
}

pub fn percent_rank(layout: Layout) -> ArrayRef {
    Arc::new(Float64Array::from(layout.map(|_, peers, partition| {
        (peers.start - partition.start) as f64 / (partition.len() - 1).max(1) as f64
    })))
}

pub fn cume_dist(layout: Layout) -> ArrayRef {
    Arc::new(Float64Array::from(layout.map(|_, peers, partition| {
        (peers.end - partition.start) as f64 / partition.len() as f64
    })))
}

/// The first row of a partition says how many tiles it has. The first tiles take the spare rows.
pub fn ntile(tiles: &Int64Array, layout: Layout) -> Result<ArrayRef> {
    let is_invalid = |row| tiles.is_valid(row) && tiles.value(row) <= 0;
    if layout.partitions().any(|rows| is_invalid(rows.start)) {
        let message = "argument of ntile must be greater than zero";
        return Err(SqlError::new(
            SqlState::InvalidArgumentForNtileFunction,
            message,
        ));
    }
    Ok(Arc::new(Int64Array::from(layout.map(
        |row, _, partition| {
            let first = partition.start;
            let tiles = tiles.is_valid(first).then(|| tiles.value(first))?;
            let (row, rows) = ((row - first) as i64, partition.len() as i64);
            let (size, spare) = (rows / tiles, rows % tiles);
            Some(match row < spare * (size + 1) {
                true => 1 + row / (size + 1),
                false => 1 + (row - spare) / size,
            })
        },
    ))))
}
