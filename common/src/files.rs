//! The files that a statement may read or write: under `--import-dir`, under `--s3-dir`, or in S3.
//!
//! The leader lists a location once, and each slice then opens the files that it was given.

mod compression;
mod destination;
mod local;
mod manifest;
mod reader;
mod s3;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;

pub use compression::Compression;
pub use destination::{Destination, Encryption, NewFile};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use local::Fence;
pub use reader::{FileReader, Opener};
pub use s3::Object;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::load::{Credentials, S3Access};
use crate::{Result, SqlError, SqlState};

/// Ends the name of each file of a snapshot. Those have every table's rows, and password verifiers, so
/// no load or query finds one, and no UNLOAD writes or removes one.
pub const SNAPSHOT_SUFFIX: &str = ".slipher-snapshot";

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
    /// Whether IAM_ROLE stands for the AWS identity of the process that makes the request.
    pub lends_identity: bool,
    /// Set for a user who may use neither local paths nor that identity: the role that they lack.
    pub missing_role: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    /// As the user would write it.
    pub name: String,
    pub size: u64,
    /// Since 1970.
    pub modified_micros: i64,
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

impl InputFile {
    /// Whether it is one of the markers, drafts and backups that writers leave beside their files.
    pub fn is_hidden_under(&self, prefix: &str) -> bool {
        let folder_bytes = prefix.rfind('/').map_or(0, |slash| slash + 1);
        let mut parts = self.name.get(folder_bytes..).unwrap_or_default().split('/');
        self.name.ends_with('~') || parts.any(|part| part.starts_with(['.', '_', '#']))
    }
}

impl FileAccess {
    fn granted(&self, access: &S3Access) -> S3Access {
        let mut access = access.clone();
        if self.lends_identity && matches!(access.credentials, Credentials::Role(_)) {
            access.credentials = Credentials::Own;
        }
        access
    }

    /// `what` is something of the server's own, or leads to it.
    pub fn check_role(&self, what: &str) -> Result<()> {
        match &self.missing_role {
            None => Ok(()),
            Some(role) => Err(SqlError::new(
                SqlState::InsufficientPrivilege,
                format!("permission denied to use {what}"),
            )
            .hint(format!("A superuser can GRANT ROLE {role}."))),
        }
    }

    fn checked(&self, access: &S3Access) -> Result<S3Access> {
        let access = self.granted(access);
        if access.credentials == Credentials::Own {
            self.check_role("the server's AWS identity")?;
        }
        Ok(access)
    }

    fn bucket(&self, name: &str, access: &S3Access) -> Result<s3::Bucket> {
        s3::Bucket::connect(s3::endpoint(), name, &self.checked(access)?)
    }

    /// As [`Self::list_any`], but finding none is an error.
    pub async fn list(&self, location: &str, access: &S3Access) -> Result<Vec<InputFile>> {
        let files = self.list_any(location, access).await?;
        if files.is_empty() {
            let message = format!("no file matches \"{location}\"");
            let error = SqlError::new(SqlState::UndefinedFile, message);
            return Err(match location.contains(['*', '?']) {
                true => error.hint("A location is a prefix of file names, without wildcards."),
                false => error,
            });
        }
        Ok(files)
    }

    /// The files at an `s3://` prefix or a local path, by name.
    ///
    /// A local path that names a file or a directory means just that; any other is a prefix.
    pub async fn list_any(&self, location: &str, access: &S3Access) -> Result<Vec<InputFile>> {
        let (folders, path) = (self.clone(), location.to_owned());
        let mut files = match (s3::split_url(location)?, &self.s3_dir) {
            (None, _) => blocking(move || Fence::import(&folders)?.list_path(&path)).await?,
            (Some((bucket, prefix)), Some(_)) => {
                let path = format!("{bucket}/{prefix}");
                blocking(move || Fence::s3(&folders)?.list_prefix(&path)).await?
            }
            (Some((bucket, prefix)), None) => self.bucket(bucket, access)?.list(prefix).await?,
        };
        files.retain(|file| !file.name.ends_with(SNAPSHOT_SUFFIX));
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// Checks the form of a location that is to be stored, without looking for any file.
    pub fn checked_location(&self, location: &str) -> Result<String> {
        if s3::split_url(location)?.is_none() {
            Fence::import(self)?;
        }
        Ok(location.to_owned())
    }

    /// The files at an external table's LOCATION, which is a folder or a manifest.
    pub async fn list_location(&self, location: &str, access: &S3Access) -> Result<Vec<InputFile>> {
        let in_s3 = s3::split_url(location)?;
        let is_bucket = in_s3.is_some_and(|(_, key)| key.is_empty());
        let may_be_file = !is_bucket && !location.ends_with('/');
        if may_be_file
            && self
                .find(&[location], access)
                .await?
                .pop()
                .flatten()
                .is_some()
        {
            let files = self.list_manifest(location, access).await?;
            // Whoever can write to the bucket would be choosing among the server's own files.
            if in_s3.is_some() && (files.iter()).any(|it| matches!(it.place, Place::Imported(_))) {
                let message = format!("the manifest \"{location}\" names a file outside S3");
                return Err(SqlError::new(SqlState::InsufficientPrivilege, message));
            }
            return Ok(files);
        }
        let folder = format!("{}/", location.strip_suffix('/').unwrap_or(location));
        let mut files = self.list_any(&folder, access).await?;
        files.retain(|file| !file.is_hidden_under(&folder));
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
                        Entry::Vacant(place) => place.insert(Arc::new(self.bucket(name, access)?)),
                    });
                    let key = key.to_owned();
                    async move { bucket.find(&key).await }.boxed()
                }
            });
        }
        stream::iter(lookups)
            .buffered(LOOKUPS_IN_FLIGHT)
            .map_ok(|file| file.filter(|it: &InputFile| !it.name.ends_with(SNAPSHOT_SUFFIX)))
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

/// Runs `work`, which waits on a disk, off the runtime. It goes on if the caller stops waiting.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(SqlError::internal)?
}

fn changed(name: &str) -> SqlError {
    let message = format!("\"{name}\" changed while it was being loaded");
    SqlError::new(SqlState::ObjectInUse, message)
}
