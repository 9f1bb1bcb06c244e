//! Sets rows aside, divided so that equal keys meet in small buckets.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use futures::TryStreamExt;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::{batch_of, compact, footprint};
use crate::store::spillable;
use crate::{Store, Stored};
use slipher_common::stream::Batches;

const BUCKETS: usize = 32;
const PIECE_ROWS: usize = 8192;
/// Rows are gathered before they are dealt, so that each bucket's pieces are worth a write.
const MAX_PENDING_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Buckets {
    /// How many times the rows were divided before.
    pub level: u64,
    pub pieces: Vec<Vec<Stored>>,
}

pub struct Splitter {
    key: Vec<PhysicalExprRef>,
    buckets: Buckets,
    store: Store,
    put: fn(&mut Store, &RecordBatch) -> Result<Stored>,
    pending: Vec<RecordBatch>,
    /// For each bucket, the batch and the row of its pending rows.
    dealt: Vec<Vec<(usize, usize)>>,
    memory: MemoryReservation,
}

impl Splitter {
    /// With no `key` there is one bucket.
    pub fn new(key: Vec<PhysicalExprRef>, level: u64, context: &TaskContext) -> Self {
        let count = if key.is_empty() { 1 } else { BUCKETS };
        let pieces = vec![Vec::new(); count];
        Self {
            key,
            buckets: Buckets { level, pieces },
            store: Store::new(context),
            put: Store::spill,
            pending: Vec::new(),
            dealt: vec![Vec::new(); count],
            memory: spillable("Buckets", context),
        }
    }

    /// Writes to disk only the rows for which there is no memory.
    pub fn keeping(self) -> Self {
        let put = Store::keep;
        Self { put, ..self }
    }

    pub async fn split(mut self, mut rows: Batches) -> Result<Buckets> {
        while let Some(batch) = rows.try_next().await? {
            let batch = compact(&batch)?;
            let bytes = footprint(&batch) + batch.num_rows() * size_of::<(usize, usize)>();
            self.deal(batch)?;
            if self.memory.try_grow(bytes).is_err() || self.memory.size() >= MAX_PENDING_BYTES {
                self.flush()?;
                tokio::task::yield_now().await;
            }
        }
        self.flush()?;
        Ok(self.buckets)
    }

    fn deal(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        let key = (self.key.iter()).map(|expr| expr.evaluate(&batch)?.into_array(rows));
        let key = key.collect::<Result<Vec<_>>>()?;
        let mut hashes = vec![0; rows];
        create_hashes(&key, &RandomState::with_seed(0), &mut hashes)?;
        let count = self.dealt.len() as u64;
        for (row, hash) in hashes.into_iter().enumerate() {
            // Hashed anew, so that one level's buckets say nothing of the next's or of a table's.
            let bucket = xxh3_64_with_seed(&hash.to_le_bytes(), self.buckets.level) % count;
            self.dealt[bucket as usize].push((self.pending.len(), row));
        }
        self.pending.push(batch);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let Some(schema) = pending.first().map(RecordBatch::schema) else {
            return Ok(());
        };
        let parts_of = |at| Vec::from_iter(pending.iter().map(|batch| &**batch.column(at)));
        let columns = Vec::from_iter((0..schema.fields().len()).map(parts_of));
        for (dealt, pieces) in self.dealt.iter_mut().zip(&mut self.buckets.pieces) {
            for rows in std::mem::take(dealt).chunks(PIECE_ROWS) {
                let picked = columns.iter().map(|parts| interleave(parts, rows));
                let picked = picked.collect::<Result<_, _>>()?;
                let piece = batch_of(Arc::clone(&schema), picked, rows.len())?;
                pieces.push((self.put)(&mut self.store, &piece)?);
            }
        }
        self.memory.free();
        Ok(())
    }
}
