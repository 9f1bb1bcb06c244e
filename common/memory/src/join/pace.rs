//! Keeps a join that compares many pairs from holding its thread.
//!
//! Such a join returns to the runtime only when it needs another probe batch, and one batch can
//! take it minutes. A cancel, and every other query, would wait that long. So it gets its probe
//! rows in pieces that it works through in a few milliseconds.

use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use slipher_common::stream::Batches;

const TURN: Duration = Duration::from_millis(10);
const MIN_PIECE_ROWS: usize = 16;
const MAX_PIECE_ROWS: usize = 16 << 10;

pub fn paced(batches: Batches) -> Batches {
    let pacer = Pacer {
        batches,
        rest: None,
        piece_rows: MIN_PIECE_ROWS,
        handed_out: None,
        turn: Duration::ZERO,
    };
    stream::try_unfold(pacer, Pacer::next_piece).fuse().boxed()
}

struct Pacer {
    batches: Batches,
    rest: Option<RecordBatch>,
    piece_rows: usize,
    /// When the join got its last piece.
    handed_out: Option<Instant>,
    /// How long the join has worked since the last pause.
    turn: Duration,
}

impl Pacer {
    async fn next_piece(mut self) -> Result<Option<(RecordBatch, Self)>> {
        if let Some(worked) = self.handed_out.map(|time| time.elapsed()) {
            let rows = if worked > TURN {
                self.piece_rows / 2
            } else {
                self.piece_rows * 2
            };
            self.piece_rows = rows.clamp(MIN_PIECE_ROWS, MAX_PIECE_ROWS);
            self.turn += worked;
        }
        if self.turn > TURN {
            self.turn = Duration::ZERO;
            tokio::task::yield_now().await;
        }
        let batch = match self.rest.take() {
            Some(rest) => Some(rest),
            None => self.batches.try_next().await?,
        };
        Ok(batch.map(|batch| {
            let rows = self.piece_rows.min(batch.num_rows());
            self.rest =
                (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            self.handed_out = Some(Instant::now());
            (batch.slice(0, rows), self)
        }))
    }
}
