//! Spill files. Each is removed when dropped, and is open only while it is written or read.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};
use slipher_common::SqlError;
use tempfile::{NamedTempFile, TempPath};

use crate::workspace::Usage;

const CHUNK_BYTES: usize = 128 << 10;

pub(crate) fn failed(action: &str) -> impl FnOnce(io::Error) -> SqlError {
    move |cause| SqlError::io(format_args!("{action} a spill file"), cause)
}

pub(crate) struct SpillDir {
    pub path: PathBuf,
    pub usage: Arc<Usage>,
}

impl TempFileFactory for SpillDir {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let file = fs::create_dir_all(&self.path)
            .and_then(|()| NamedTempFile::with_prefix_in("rows-", &self.path));
        Ok(Arc::new(Spilled {
            path: file.map_err(failed("create"))?.into_temp_path(),
            size: Arc::default(),
            usage: Arc::clone(&self.usage),
        }))
    }
}

struct Spilled {
    path: TempPath,
    size: Arc<AtomicU64>,
    usage: Arc<Usage>,
}

impl SpillFile for Spilled {
    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn size(&self) -> Option<u64> {
        Some(self.size.load(Relaxed))
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let file = File::open(&self.path).map_err(failed("open"))?;
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            match (&file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk) {
                Ok(0) => None,
                Ok(_) => Some(Ok(chunk.into())),
                Err(cause) => Some(Err(failed("read")(cause).into())),
            }
        });
        Ok(Box::pin(stream::iter(chunks)))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        let file = File::options().append(true).open(&self.path);
        Ok(Box::new(Writer {
            file: BufWriter::new(file.map_err(failed("open"))?),
            size: Arc::clone(&self.size),
            usage: Arc::clone(&self.usage),
        }))
    }
}

struct Writer {
    file: BufWriter<File>,
    size: Arc<AtomicU64>,
    usage: Arc<Usage>,
}

/// Carries the SQLSTATE through whoever writes.
fn write_failed(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), failed("write")(cause))
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        fail::fail_point!("spill-disk-full", |_| Err(write_failed(
            io::ErrorKind::StorageFull.into()
        )));
        let written = self.file.write(bytes).map_err(write_failed)?;
        self.size.fetch_add(written as u64, Relaxed);
        self.usage.spilled.fetch_add(written as u64, Relaxed);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(write_failed)
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}
