//! Lists the loads that are running on a node.

use std::sync::{Arc, Weak};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use slipher_common::ids::{QueryId, SliceId};
use slipher_common::load::{LoadSpec, PROGRESS_COLUMNS};
use slipher_common::stream::{StreamExec, unordered};
use slipher_formats::LoadLog;

type Numbers = [u64; PROGRESS_COLUMNS.len()];

#[derive(Default)]
pub struct Loads(Mutex<Vec<Watched>>);

/// One slice's part in a COPY.
struct Watched {
    query: QueryId,
    process_id: i32,
    is_compressed: bool,
    reads_stdin: bool,
    log: Weak<LoadLog>,
}

impl Loads {
    /// Lists a COPY for as long as its `logs` live.
    pub fn watch(&self, spec: &LoadSpec, logs: &[Arc<LoadLog>]) {
        let Some((query, process_id)) = spec.owner else {
            return;
        };
        let mut all = self.0.lock();
        all.retain(|watched| watched.log.strong_count() > 0);
        all.extend(logs.iter().map(|log| Watched {
            query,
            process_id,
            is_compressed: spec.format.is_compressed(),
            reads_stdin: spec.reads_stdin(),
            log: Arc::downgrade(log),
        }));
    }

    /// Partition `i` has the rows of `slices[i]`.
    pub fn list(
        self: Arc<Self>,
        slices: Vec<SliceId>,
        schema: SchemaRef,
        partitions: usize,
    ) -> Arc<dyn ExecutionPlan> {
        StreamExec::leaf(
            "Loads",
            unordered(Arc::clone(&schema), partitions),
            move |partition| {
                let all = self.0.lock();
                let (numbers, files): (Vec<Numbers>, Vec<_>) = all
                    .iter()
                    .filter_map(|it| it.row(*slices.get(partition)?))
                    .unzip();
                let column = |at: usize| {
                    Arc::new(Int64Array::from_iter_values(
                        numbers.iter().map(|row| row[at].cast_signed()),
                    )) as ArrayRef
                };
                let mut arrays = Vec::from_iter((0..PROGRESS_COLUMNS.len()).map(column));
                arrays.push(Arc::new(StringViewArray::from_iter_values(files)));
                Ok(stream::iter([Ok(RecordBatch::try_new(Arc::clone(&schema), arrays)?)]).boxed())
            },
        )
    }
}

impl Watched {
    fn row(&self, slice: SliceId) -> Option<(Numbers, String)> {
        let progress = self
            .log
            .upgrade()
            .filter(|log| log.slice() == slice)?
            .progress();
        let (stored, text) = (
            [progress.bytes, progress.bytes_done],
            [0, progress.text_bytes],
        );
        let (plain, compressed) = match self.is_compressed || self.reads_stdin {
            true => (text, stored),
            false => (stored, [0, 0]),
        };
        let numbers = [
            self.process_id.unsigned_abs().into(),
            self.query.0,
            slice.0.into(),
            plain[0],
            plain[1],
            compressed[0],
            compressed[1],
            progress.rows,
            progress.files,
            progress.files_done,
            (100 * progress.bytes_done)
                .checked_div(progress.bytes)
                .unwrap_or(0),
            progress.current_bytes[0],
            progress.current_bytes[1],
        ];
        Some((numbers, progress.current_file))
    }
}
