//! Reads the files that were listed, by range or as a stream of blocks.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use super::local::Fence;
use super::s3::{self, Object};
use super::{FileAccess, InputFile, Place, blocking, changed};
use crate::load::S3Access;
use crate::{Result, SqlError, SqlState};

const LOCAL_BLOCK_BYTES: u64 = 512 << 10;
/// Larger, since each block is a request.
const S3_BLOCK_BYTES: u64 = 8 << 20;
const BLOCKS_IN_FLIGHT: usize = 3;

/// Opens one statement's files, which share their connections to S3.
pub struct Opener {
    access: FileAccess,
    s3: S3Access,
    bucket: Option<Arc<s3::Bucket>>,
}

impl Opener {
    pub fn new(access: FileAccess, s3: S3Access) -> Self {
        let (s3, bucket) = (access.granted(&s3), None);
        Self { access, s3, bucket }
    }

    pub async fn open(&mut self, file: &InputFile) -> Result<FileReader> {
        let (folders, listed) = (self.access.clone(), file.clone());
        let source = match file.place.clone() {
            Place::Imported(path) => Source::Local(
                blocking(move || Fence::import(&folders)?.open(&path, &listed)).await?,
            ),
            Place::S3Dir(path) => {
                Source::Local(blocking(move || Fence::s3(&folders)?.open(&path, &listed)).await?)
            }
            Place::S3(object) => {
                let bucket = match self.bucket.take().filter(|bucket| bucket.holds(&object)) {
                    Some(bucket) => bucket,
                    None => Arc::new(s3::Bucket::holding(&object, &self.s3)?),
                };
                Source::S3(Arc::clone(self.bucket.insert(bucket)), Arc::new(object))
            }
        };
        let (name, size) = (file.name.as_str().into(), file.size);
        Ok(FileReader {
            name,
            size,
            source,
            bytes_read: Arc::default(),
        })
    }
}

/// An open file. Clones share it.
#[derive(Clone)]
pub struct FileReader {
    name: Arc<str>,
    size: u64,
    source: Source,
    bytes_read: Arc<AtomicU64>,
}

#[derive(Clone)]
enum Source {
    Local(Arc<File>),
    S3(Arc<s3::Bucket>, Arc<Object>),
}

impl FileReader {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// By it and its clones.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Returns exactly the bytes in `range`, or an error.
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.size {
            let message = format!("\"{}\" has no bytes {range:?}", self.name);
            return Err(SqlError::new(SqlState::BadCopyFileFormat, message));
        }
        let length = (range.end - range.start) as usize;
        let bytes = match &self.source {
            _ if length == 0 => Bytes::new(),
            Source::S3(bucket, object) => bucket.read(object, range).await?,
            Source::Local(file) => {
                let (file, name) = (Arc::clone(file), Arc::clone(&self.name));
                blocking(move || {
                    let mut bytes = vec![0; length];
                    file.read_exact_at(&mut bytes, range.start)
                        .map_err(|cause| SqlError::io(format_args!("read \"{name}\""), cause))?;
                    Ok(bytes.into())
                })
                .await?
            }
        };
        if bytes.len() != length {
            return Err(changed(&self.name));
        }
        self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
        Ok(bytes)
    }

    /// The bytes in `range`, in order. A few blocks are read ahead while the caller works.
    pub fn blocks(&self, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let block_bytes = match self.source {
            Source::Local(_) => LOCAL_BLOCK_BYTES,
            Source::S3(..) => S3_BLOCK_BYTES,
        };
        let (reader, end) = (self.clone(), range.end);
        stream::iter(range.step_by(block_bytes as usize))
            .map(move |start| {
                let (reader, block) = (reader.clone(), start..end.min(start + block_bytes));
                SpawnedTask::spawn(async move { reader.read(block).await })
            })
            .buffered(BLOCKS_IN_FLIGHT)
            .map(|joined| joined.map_err(SqlError::internal)?)
            .boxed()
    }
}
