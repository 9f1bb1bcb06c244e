//! One slice's part of a write: fill a buffer, sort it, write it as a segment, and again.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch};
use arrow::datatypes::{ByteViewType, DataType};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::Time;
use futures::TryStreamExt;
use slipher_common::checkpoint::supervised;
use slipher_common::encoding::ColumnEncoding;
use slipher_common::ids::{FileId, FileKind};
use slipher_common::row_id::RowId;
use slipher_common::spec::{WriteReport, WriteSpec};
use slipher_common::stats::ColumnStats;
use slipher_common::table::{Column, SegmentFile};
use slipher_common::{Result, SqlError, SqlState};
use slipher_segment::{MAX_ZONE_ROWS, SegmentWriter};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::interleave::{self, interleaved_order};
use super::sort::sorted_order;
use crate::operators::delete::{self, Marks};
use crate::slice::Slice;

/// Larger segments sort more slowly and skip hardly better.
const MAX_SEGMENT_ROWS: usize = 2 << 20;
const MIN_BUFFER_BYTES: usize = 1 << 20;
const MAX_BUFFER_BYTES: usize = 256 << 20;
/// The same on every node, whatever its budget, so that all cut their segments alike.
const REPLICATED_BUFFER_BYTES: usize = 16 << 20;
/// The key and the position by which a row is sorted.
const SORT_BYTES_PER_ROW: usize = 24;
/// Roughly what an array takes beyond its values, which matters when batches are tiny.
const ARRAY_OVERHEAD_BYTES: usize = 256;
/// Strings that use less than one part in this many of the buffers they pin are copied out.
const MAX_PINNED_RATIO: usize = 2;

pub struct PartitionWriter {
    job: Job,
    report: WriteReport,
    /// The last segment's sync, which goes on while the next one fills.
    sync: Option<JoinHandle<Result<()>>>,
}

/// What the thread that writes a segment needs.
#[derive(Clone)]
struct Job {
    spec: Arc<WriteSpec>,
    slice: Arc<Slice>,
    busy: Time,
    cancelled: CancellationToken,
}

impl PartitionWriter {
    pub fn new(spec: Arc<WriteSpec>, slice: Arc<Slice>, busy: Time) -> Self {
        let report = WriteReport {
            slice: slice.id(),
            files: Vec::new(),
            origins: Vec::new(),
            stats: Vec::new(),
            deletes: Vec::new(),
            updated_rows: 0,
        };
        Self {
            job: Job {
                spec,
                slice,
                busy,
                cancelled: CancellationToken::new(),
            },
            report,
            sync: None,
        }
    }

    /// On `Ok`, the files of the report hold every row of `input` and every mark, and survive a crash.
    pub async fn write_all(
        mut self,
        mut input: SendableRecordBatchStream,
        marks: &Marks,
        memory: MemoryReservation,
    ) -> Result<WriteReport> {
        let _cancel_when_dropped = self.job.cancelled.clone().drop_guard();
        let (mut buffer, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(batch) = input.try_next().await? {
            tokio::task::consume_budget().await;
            if batch.num_rows() == 0 {
                continue;
            }
            check_not_null(&self.job.spec, &batch)?;
            let (arrays, sizes): (Vec<_>, Vec<_>) = batch.columns().iter().map(retain).unzip();
            rows += batch.num_rows();
            bytes += sizes
                .iter()
                .map(|size| size + ARRAY_OVERHEAD_BYTES)
                .sum::<usize>();
            buffer.push(RecordBatch::try_new(batch.schema(), arrays)?);
            let needed = bytes + rows * SORT_BYTES_PER_ROW;
            let is_full = if self.job.spec.replicated {
                memory.resize(needed);
                bytes >= REPLICATED_BUFFER_BYTES
            } else {
                let is_refused = memory.try_resize(needed).is_err();
                (is_refused && bytes >= MIN_BUFFER_BYTES) || bytes >= MAX_BUFFER_BYTES
            };
            if is_full || rows >= MAX_SEGMENT_ROWS {
                self.flush(std::mem::take(&mut buffer)).await?;
                memory.free();
                (rows, bytes) = (0, 0);
            }
        }
        if !buffer.is_empty() {
            self.flush(buffer).await?;
        }
        if self.job.spec.deletes.is_some() {
            let (job, marked) = (self.job.clone(), marks.take(self.report.slice)?);
            self.report.updated_rows = marked.updated_rows;
            let store = move || delete::store(&job.slice, &job.spec, marked);
            self.report.deletes = join(spawn_blocking(store)).await?;
        }
        self.finish_sync().await?;
        Ok(self.report)
    }

    async fn flush(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let job = self.job.clone();
        let id = FileId {
            epoch: job.spec.epoch,
            query: job.spec.query,
            slice: (!job.spec.replicated).then(|| job.slice.id()),
            sequence: (self.report.files.len() + self.report.origins.len()) as u32,
            kind: FileKind::Segment,
        };
        let (segment, origins) = join(spawn_blocking(move || job.write(id, &batches))).await?;
        let Written {
            handle,
            file,
            stats,
        } = segment;
        // These need no sync: only transactions that are open now will read them.
        self.report
            .origins
            .extend(origins.map(|unsynced| unsynced.file));
        self.finish_sync().await?;
        let slice = Arc::clone(&self.job.slice);
        self.sync = Some(spawn_blocking(move || slice.disk.sync(id, &handle)));
        self.report.files.push(file);
        self.report
            .stats
            .resize_with(stats.len(), ColumnStats::default);
        self.report
            .stats
            .iter_mut()
            .zip(&stats)
            .for_each(|(total, more)| total.merge(more));
        Ok(())
    }

    async fn finish_sync(&mut self) -> Result<()> {
        match self.sync.take() {
            Some(sync) => join(sync).await,
            None => Ok(()),
        }
    }
}

struct Written {
    handle: File,
    file: SegmentFile,
    stats: Vec<ColumnStats>,
}

impl Job {
    /// Writes the segment `id`, and under the next id its origins. Removes both if it cannot finish:
    /// a cancelled query's garbage may have been collected before this thread even created them.
    fn write(&self, id: FileId, batches: &[RecordBatch]) -> Result<(Written, Option<Written>)> {
        let _timer = self.busy.timer();
        let ids = [
            id,
            FileId {
                sequence: id.sequence + 1,
                ..id
            },
        ];
        let written = supervised(Arc::new(self.cancelled.clone()), || {
            self.write_both(ids, batches)
        });
        written.flatten().inspect_err(|_| {
            if let Err(failure) = self.slice.disk.delete(&ids) {
                tracing::warn!(%failure, "an unfinished segment is left behind");
            }
        })
    }

    fn write_both(
        &self,
        ids: [FileId; 2],
        batches: &[RecordBatch],
    ) -> Result<(Written, Option<Written>)> {
        let spec = &self.spec;
        let order = match spec.is_interleaved {
            true => Some(interleaved_order(batches, &spec.sort_key)?),
            false => sorted_order(batches, &spec.sort_key)?,
        };
        let origins = spec.has_origins.then(|| {
            let column = [(spec.columns.len(), (&RowId::origin_column(), None))];
            self.encode(ids[1], batches, order.clone(), column)
        });
        let columns = spec.columns.iter().zip(spec.encodings.iter().copied());
        let origins = origins.transpose()?;
        Ok((
            self.encode(ids[0], batches, order, columns.enumerate())?,
            origins,
        ))
    }

    /// `columns` gives the position in `batches` of each.
    fn encode<'a>(
        &self,
        id: FileId,
        batches: &[RecordBatch],
        order: Option<Vec<u32>>,
        columns: impl IntoIterator<Item = (usize, (&'a Column, Option<ColumnEncoding>))>,
    ) -> Result<Written> {
        let zone_rows = match self.spec.is_interleaved {
            true => interleave::ZONE_ROWS,
            false => MAX_ZONE_ROWS,
        };
        let handle = self.slice.disk.create(id)?;
        let mut out = BufWriter::new(&handle);
        let mut writer = SegmentWriter::new(&mut out, id, batches, order, zone_rows)?;
        let mut stats = Vec::new();
        for (position, (column, encoding)) in columns {
            if self.cancelled.is_cancelled() {
                return Err(SqlError::new(
                    SqlState::QueryCanceled,
                    "the write was cancelled",
                ));
            }
            stats.push(writer.write_column(position, column, encoding)?);
        }
        let file = writer.finish()?;
        out.flush()
            .map_err(|cause| SqlError::io(format_args!("write segment file \"{id}\""), cause))?;
        drop(out);
        Ok(Written {
            handle,
            file,
            stats,
        })
    }
}

async fn join<T>(task: JoinHandle<Result<T>>) -> Result<T> {
    task.await.map_err(SqlError::internal)?
}

fn check_not_null(spec: &WriteSpec, batch: &RecordBatch) -> Result<()> {
    let mut columns = spec.columns.iter().zip(batch.columns());
    match columns.find(|(column, array)| column.not_null && array.logical_null_count() > 0) {
        None => Ok(()),
        Some((column, _)) => Err(SqlError::new(
            SqlState::NotNullViolation,
            format!(
                "null value in column \"{}\" of relation \"{}\" violates not-null constraint",
                column.name, spec.table_name
            ),
        )),
    }
}

/// The array to buffer, and its size. The size depends on the values alone, not on the buffers
/// that they came in, which differ from node to node.
fn retain(array: &ArrayRef) -> (ArrayRef, usize) {
    match array.data_type() {
        DataType::Utf8View => retain_views(array.as_string_view()),
        DataType::BinaryView => retain_views(array.as_binary_view()),
        DataType::LargeBinary => {
            let values = array.as_binary::<i64>().iter();
            let copy: arrow::array::LargeBinaryArray = values.collect();
            let bytes = copy.values().len() + size_of_val(copy.value_offsets());
            (Arc::new(copy), bytes)
        }
        other => (
            Arc::clone(array),
            array.len() * other.primitive_width().unwrap_or(1),
        ),
    }
}

fn retain_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> (ArrayRef, usize) {
    let is_outside_view = |&(row, length): &(usize, u32)| length > 12 && array.is_valid(row);
    let outside = array.lengths().enumerate().filter(is_outside_view);
    let bytes =
        size_of_val(&array.views()[..]) + outside.map(|(_, length)| length as usize).sum::<usize>();
    let pinned_bytes: usize = array
        .data_buffers()
        .iter()
        .map(|buffer| buffer.capacity())
        .sum();
    let kept = if pinned_bytes > MAX_PINNED_RATIO * bytes {
        array.gc()
    } else {
        array.clone()
    };
    (Arc::new(kept), bytes)
}
