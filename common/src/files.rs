//! The files that a statement may read or write: under `--import-dir`, under `--s3-dir`, or in S3.
//!
//! The leader lists a location once, and each slice then opens the files that it was given.

mod compression;
mod destination;
mod local;
mod manifest;
mod s3;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
pub use compression::Compression;
use datafusion::common::runtime::SpawnedTask;
pub use destination::{Destination, Encryption, NewFile};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use local::Fence;
pub use s3::Object;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::load::S3Access;
use crate::{Result, SqlError, SqlState};

const LOCAL_BLOCK_BYTES: u64 = 512 << 10;
/// Larger, since each block is a request.
const S3_BLOCK_BYTES: u64 = 8 << 20;
const BLOCKS_IN_FLIGHT: usize = 3;
/// Of a manifest or a jsonpaths file.
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

/// The folders that statements may read. Every node sees the same ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileAccess {
    /// Holds every local path that may be read. Relative paths start here.
    pub import_dir: Option<PathBuf>,
    /// The data directory, which is out of reach even inside the other two.
    pub excluded_dir: Option<PathBuf>,
    /// Stands in for S3: `s3://bucket/key` is `bucket/key` in this folder.
    pub s3_dir: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    /// As the user would write it.
    pub name: String,
    pub size: u64,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// A path inside the import directory.
    Imported(PathBuf),
    /// A path inside the folder that stands in for S3.
    S3Dir(PathBuf),
    S3(Object),
}

impl FileAccess {
    /// The files at an `s3://` prefix or a local path, by name. Finding none is an error.
    ///
    /// A local path that names a file or a directory means just that; any other is a prefix.
    pub async fn list(&self, location: &str, access: &S3Access) -> Result<Vec<InputFile>> {
        let (folders, path) = (self.clone(), location.to_owned());
        let mut files = match (s3::split_url(location)?, &self.s3_dir) {
            (None, _) => blocking(move || Fence::import(&folders)?.list_path(&path)).await?,
            (Some((bucket, prefix)), Some(_)) => {
                let path = format!("{bucket}/{prefix}");
                blocking(move || Fence::s3(&folders)?.list_prefix(&path)).await?
            }
            (Some((bucket, prefix)), None) => {
                s3::Bucket::connect(s3::endpoint(), bucket, access)?
                    .list(prefix)
                    .await?
            }
        };
        if files.is_empty() {
            let message = format!("no file matches \"{location}\"");
            let error = SqlError::new(SqlState::UndefinedFile, message);
            return Err(match location.contains(['*', '?']) {
                true => error.hint("A location is a prefix of file names, without wildcards."),
                false => error,
            });
        }
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// For each of `locations`, the file of exactly that name, if there is one.
    async fn find(&self, locations: &[&str], access: &S3Access) -> Result<Vec<Option<InputFile>>> {
        const LOOKUPS_IN_FLIGHT: usize = 16;
        let (mut buckets, mut lookups) = (HashMap::new(), Vec::new());
        for &location in locations {
            let (folders, path) = (self.clone(), location.to_owned());
            lookups.push(match (s3::split_url(location)?, &self.s3_dir) {
                (None, _) => blocking(move || Fence::import(&folders)?.find(&path)).boxed(),
                (Some((bucket, key)), Some(_)) => {
                    let path = format!("{bucket}/{key}");
                    blocking(move || Fence::s3(&folders)?.find(&path)).boxed()
                }
                (Some((name, key)), None) => {
                    let bucket = Arc::clone(match buckets.entry(name) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(place) => place.insert(Arc::new(s3::Bucket::connect(
                            s3::endpoint(),
                            name,
                            access,
                        )?)),
                    });
                    let key = key.to_owned();
                    async move { bucket.find(&key).await }.boxed()
                }
            });
        }
        stream::iter(lookups)
            .buffered(LOOKUPS_IN_FLIGHT)
            .try_collect()
            .await
    }

    /// The JSON in the file of exactly this name. `what` says what it is for, in errors.
    pub async fn read_document<T: DeserializeOwned>(
        &self,
        location: &str,
        access: &S3Access,
        what: &str,
    ) -> Result<T> {
        let file = self.find(&[location], access).await?.pop().flatten();
        let file = file.ok_or_else(|| {
            SqlError::new(
                SqlState::UndefinedFile,
                format!("{what} \"{location}\" does not exist"),
            )
            .hint("Give its whole name, not a prefix.")
        })?;
        let invalid = || {
            SqlError::new(
                SqlState::BadCopyFileFormat,
                format!("\"{location}\" is not a valid {what}"),
            )
        };
        if file.size > MAX_DOCUMENT_BYTES {
            return Err(invalid().detail(format!(
                "It is larger than {} MB.",
                MAX_DOCUMENT_BYTES >> 20
            )));
        }
        let reader = Opener::new(self.clone(), access.clone())
            .open(&file)
            .await?;
        let bytes = reader.read(0..file.size).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(json)
            .map_err(|cause| invalid().detail(format!("In its JSON: {cause}.")))
    }
}

/// Opens one statement's files, which share their connections to S3.
pub struct Opener {
    access: FileAccess,
    s3: S3Access,
    bucket: Option<Arc<s3::Bucket>>,
}

impl Opener {
    pub fn new(access: FileAccess, s3: S3Access) -> Self {
        let bucket = None;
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
        Ok(FileReader { name, size, source })
    }
}

/// An open file. Clones share it.
#[derive(Clone)]
pub struct FileReader {
    name: Arc<str>,
    size: u64,
    source: Source,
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

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(SqlError::internal)?
}

fn changed(name: &str) -> SqlError {
    let message = format!("\"{name}\" changed while it was being loaded");
    SqlError::new(SqlState::ObjectInUse, message)
}
