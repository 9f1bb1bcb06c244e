//! Gives several readers all the rows of one stream.
//!
//! The stream advances whenever any reader has run dry, so no reader waits for another and none
//! can deadlock. What the slower ones have yet to read is stored once for all of them.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use slipher_common::SqlError;

use crate::{Store, Stored};
use slipher_common::stream::Batches;

type Backlog = VecDeque<Result<Stored, SqlError>>;

pub struct Fanout {
    source: tokio::sync::Mutex<(Batches, Store)>,
    /// `None` for a reader that has hung up.
    backlogs: Mutex<Vec<Option<Backlog>>>,
}

impl Fanout {
    /// A reader that has asked for a batch must be polled until it gets one, or be dropped.
    pub fn split(input: Batches, readers: usize, store: Store) -> Vec<Batches> {
        let fanout = Arc::new(Self {
            source: (input.fuse().boxed(), store).into(),
            backlogs: Mutex::new(vec![Some(Backlog::new()); readers]),
        });
        let reader = |number| {
            let fanout = Arc::clone(&fanout);
            let batches = stream::try_unfold(Reader { fanout, number }, |reader| async move {
                Ok(reader.next().await?.map(|batch| (batch, reader)))
            });
            batches.boxed()
        };
        (0..readers).map(reader).collect()
    }
}

struct Reader {
    fanout: Arc<Fanout>,
    number: usize,
}

impl Reader {
    async fn next(&self) -> Result<Option<RecordBatch>> {
        let pop = || {
            self.fanout.backlogs.lock()[self.number]
                .as_mut()?
                .pop_front()
        };
        if let Some(stored) = pop() {
            return stored?.load().map(Some);
        }
        let mut source = self.fanout.source.lock().await;
        if let Some(stored) = pop() {
            return stored?.load().map(Some);
        }
        let (input, store) = &mut *source;
        let Some(batch) = input.next().await else {
            return Ok(None);
        };
        let batch = batch.map_err(SqlError::from);
        let stored = (batch.clone()).and_then(|batch| Ok(store.keep(&batch)?));
        for (number, backlog) in self.fanout.backlogs.lock().iter_mut().enumerate() {
            if let Some(backlog) = backlog.as_mut().filter(|_| number != self.number) {
                backlog.push_back(stored.clone());
            }
        }
        Ok(Some(stored.and(batch)?))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.fanout.backlogs.lock()[self.number] = None;
    }
}
