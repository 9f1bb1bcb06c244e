//! Batches that are set aside: in memory while there is room, and otherwise in a spill file.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SpillFile, SpillWriter, TaskContext};
use futures::{StreamExt, stream};
use slipher_common::{SqlError, SqlState};
use xxhash_rust::xxh3::xxh3_64;

use crate::batch::{compact, footprint};
use crate::spill::failed;
use slipher_common::stream::Batches;

/// A file goes once all its batches have, so a long-lived store starts another now and then.
const FILE_BYTES: u64 = 1 << 30;

pub struct Store {
    memory: Arc<MemoryReservation>,
    disk: Arc<DiskManager>,
    open: Option<Appender>,
}

struct Appender {
    file: Arc<Readable>,
    writer: Box<dyn SpillWriter>,
    length: u64,
}

struct Readable {
    handle: File,
    _removed_on_drop: Arc<dyn SpillFile>,
}

/// One batch. Its memory or disk is free again when the last clone is dropped.
#[derive(Clone)]
pub struct Stored {
    rows: usize,
    bytes: usize,
    place: Arc<Place>,
}

enum Place {
    Memory {
        batch: RecordBatch,
        counted: Arc<MemoryReservation>,
        bytes: usize,
    },
    Disk {
        file: Arc<Readable>,
        offset: u64,
        checksum: u64,
    },
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Self::Memory { counted, bytes, .. } = self {
            counted.shrink(*bytes);
        }
    }
}

pub(crate) fn spillable(name: &str, context: &TaskContext) -> MemoryReservation {
    let consumer = MemoryConsumer::new(name).with_can_spill(true);
    consumer.register(context.memory_pool())
}

impl Store {
    pub fn new(context: &TaskContext) -> Self {
        Self {
            memory: Arc::new(spillable("Store", context)),
            disk: Arc::clone(&context.runtime_env().disk_manager),
            open: None,
        }
    }

    /// Keeps `batch` in memory if there is room.
    pub fn keep(&mut self, batch: &RecordBatch) -> Result<Stored> {
        let batch = compact(batch)?;
        let (rows, bytes) = (batch.num_rows(), footprint(&batch));
        if self.memory.try_grow(bytes).is_err() {
            return self.spill(&batch);
        }
        let counted = Arc::clone(&self.memory);
        let place = Arc::new(Place::Memory {
            batch,
            counted,
            bytes,
        });
        Ok(Stored { rows, bytes, place })
    }

    pub fn spill(&mut self, batch: &RecordBatch) -> Result<Stored> {
        let batch = compact(batch)?;
        let room = Vec::with_capacity(footprint(&batch));
        let mut encoder = StreamWriter::try_new(room, batch.schema_ref())?;
        encoder.write(&batch)?;
        let encoded = encoder.into_inner()?;

        // After a failed write the file's length is unknown, so it is not put back.
        let mut open = match self.open.take().filter(|open| open.length < FILE_BYTES) {
            Some(open) => open,
            None => self.create_file()?,
        };
        open.writer.write_all(&encoded)?;
        open.writer.flush()?;
        let place = Place::Disk {
            file: Arc::clone(&open.file),
            offset: open.length,
            checksum: xxh3_64(&encoded),
        };
        open.length += encoded.len() as u64;
        self.open = Some(open);
        Ok(Stored {
            rows: batch.num_rows(),
            bytes: encoded.len(),
            place: Arc::new(place),
        })
    }

    fn create_file(&self) -> Result<Appender> {
        let file = self.disk.create_tmp_file("setting rows aside")?;
        let path = (file.path()).ok_or_else(|| SqlError::internal("a spill file has no path"))?;
        Ok(Appender {
            writer: file.open_writer()?,
            file: Arc::new(Readable {
                handle: File::open(path).map_err(failed("open"))?,
                _removed_on_drop: file,
            }),
            length: 0,
        })
    }
}

impl Stored {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// What it takes once loaded.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn load(&self) -> Result<RecordBatch> {
        match &*self.place {
            Place::Memory { batch, .. } => Ok(batch.clone()),
            Place::Disk {
                file,
                offset,
                checksum,
            } => {
                let mut encoded = MutableBuffer::from_len_zeroed(self.bytes);
                (file.handle.read_exact_at(&mut encoded, *offset)).map_err(failed("read"))?;
                let damaged = || SqlError::new(SqlState::DataCorrupted, "a spill file is damaged");
                if xxh3_64(&encoded) != *checksum {
                    return Err(damaged().into());
                }
                let batch = StreamDecoder::new().decode(&mut Buffer::from(encoded))?;
                Ok(batch.ok_or_else(damaged)?)
            }
        }
    }

    /// Loads each in turn, and lets the thread do other work in between.
    pub(crate) fn stream(all: Vec<Self>) -> Batches {
        let batches = stream::iter(all).then(|stored| async move {
            tokio::task::yield_now().await;
            stored.load()
        });
        batches.boxed()
    }
}
