//! The prefix under which an UNLOAD or a backup makes its files. A file appears whole or not at all.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio_util::io::InspectWriter;

use super::compression::{Compression, Sink};
use super::local::Fence;
use super::s3::{self, Bucket};
use super::{FileAccess, InputFile, blocking};
use crate::load::S3Access;
use crate::{Result, SqlError};

/// By S3, on its side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encryption {
    S3Managed,
    KmsKey(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destination {
    /// As the user wrote it.
    location: String,
    /// What begins each file's path inside its folder or its bucket.
    prefix: String,
    store: Store,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Store {
    Imported(FileAccess),
    S3Dir(FileAccess),
    S3 {
        endpoint: Option<String>,
        bucket: String,
        access: S3Access,
        encryption: Option<Encryption>,
    },
}

enum Opened {
    Local(Fence),
    S3(Arc<Bucket>),
}

impl FileAccess {
    pub fn destination(
        &self,
        location: &str,
        access: &S3Access,
        encryption: Option<Encryption>,
    ) -> Result<Destination> {
        let (prefix, store) = match (s3::split_url(location)?, &self.s3_dir) {
            (None, _) if encryption.is_some() => {
                return Err(SqlError::unsupported("ENCRYPTED for a local path"));
            }
            (None, _) => (location.to_owned(), Store::Imported(self.clone())),
            (Some((bucket, prefix)), Some(_)) => {
                (format!("{bucket}/{prefix}"), Store::S3Dir(self.clone()))
            }
            (Some((bucket, prefix)), None) => {
                let store = Store::S3 {
                    endpoint: s3::endpoint(),
                    bucket: bucket.to_owned(),
                    access: self.checked(access)?,
                    encryption,
                };
                (prefix.to_owned(), store)
            }
        };
        let is_bucket = s3::split_url(location)?
            .is_some_and(|(bucket, _)| location.len() == "s3://".len() + bucket.len());
        let location = if is_bucket {
            format!("{location}/")
        } else {
            location.to_owned()
        };
        Ok(Destination {
            location,
            prefix,
            store,
        })
    }
}

impl Destination {
    /// The whole name of a file here.
    pub fn url(&self, name: &str) -> String {
        format!("{}{name}", self.location)
    }

    fn open(&self) -> Result<Opened> {
        Ok(match &self.store {
            Store::Imported(folders) => Opened::Local(Fence::import(folders)?.for_writing()),
            Store::S3Dir(folders) => Opened::Local(Fence::s3(folders)?.for_writing()),
            Store::S3 {
                endpoint,
                bucket,
                access,
                encryption,
            } => Opened::S3(Arc::new(Bucket::encrypting(
                endpoint.clone(),
                bucket,
                access,
                encryption.as_ref(),
            )?)),
        })
    }

    /// The files that are here already, by what follows the prefix.
    pub async fn list(&self) -> Result<Vec<String>> {
        Ok(self.files().await?.into_keys().collect())
    }

    /// The same, with what it takes to read each.
    pub async fn files(&self) -> Result<BTreeMap<String, InputFile>> {
        let prefix = self.prefix.clone();
        let files = match self.open()? {
            Opened::Local(fence) => blocking(move || fence.list_prefix(&prefix)).await?,
            Opened::S3(bucket) => bucket.list(&prefix).await?,
        };
        let named =
            |file: InputFile| Some((file.name.get(self.location.len()..)?.to_owned(), file));
        Ok(files.into_iter().filter_map(named).collect())
    }

    pub async fn remove(&self, names: &[String]) -> Result<()> {
        let paths = Vec::from_iter(names.iter().map(|name| format!("{}{name}", self.prefix)));
        match self.open()? {
            Opened::Local(fence) => {
                blocking(move || paths.iter().try_for_each(|path| fence.remove(path))).await
            }
            Opened::S3(bucket) => bucket.remove(paths).await,
        }
    }

    /// Once it is finished, it replaces any file of its name.
    pub async fn create(&self, name: &str, compression: Option<Compression>) -> Result<NewFile> {
        let (path, url) = (format!("{}{name}", self.prefix), self.url(name));
        let (out, draft): (Sink, _) = match self.open()? {
            Opened::Local(fence) => {
                let (draft, target) = blocking(move || fence.draft(&path)).await?;
                let file = draft.reopen().map_err(|cause| unwritable(&url, cause))?;
                (
                    Box::pin(tokio::fs::File::from_std(file)),
                    Some((draft, target)),
                )
            }
            Opened::S3(bucket) => (Box::pin(bucket.writer(&path)?), None),
        };
        let bytes = Arc::new(AtomicU64::new(0));
        let count = Arc::clone(&bytes);
        let out: Sink = Box::pin(InspectWriter::new(out, move |written: &[u8]| {
            count.fetch_add(written.len() as u64, Ordering::Relaxed);
        }));
        let out = match compression {
            Some(compression) => compression.encode(out),
            None => out,
        };
        Ok(NewFile {
            url,
            out,
            bytes,
            draft,
        })
    }
}

/// Dropping it leaves no file.
pub struct NewFile {
    url: String,
    out: Sink,
    bytes: Arc<AtomicU64>,
    /// For a local file, where it is being written and where it is to be.
    draft: Option<(NamedTempFile, PathBuf)>,
}

impl NewFile {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        (self.out.write_all(bytes).await).map_err(|cause| unwritable(&self.url, cause))
    }

    /// So far, once compressed.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Returns its size. On `Ok`, it survives a crash.
    pub async fn finish(mut self) -> Result<u64> {
        (self.out.shutdown().await).map_err(|cause| unwritable(&self.url, cause))?;
        let bytes = self.bytes();
        if let Some((draft, target)) = self.draft {
            let keep = move || {
                draft.as_file().sync_all()?;
                draft.persist(&target)?;
                crate::stored::sync_parent(&target)
            };
            blocking(move || keep().map_err(|cause| unwritable(&self.url, cause))).await?;
        }
        Ok(bytes)
    }
}

fn unwritable(url: &str, cause: io::Error) -> SqlError {
    match cause.downcast::<object_store::Error>() {
        Ok(cause) => s3::refusal("write", url, &cause),
        Err(cause) => SqlError {
            hint: None,
            ..SqlError::io(format_args!("write \"{url}\""), cause)
        },
    }
}
