//! What the leader asks of a node apart from queries: to look after files, and to keep the catalog.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slipher_common::files::{Destination, FileAccess, InputFile};
use slipher_common::ids::{FileId, Reign};
use slipher_common::load::S3Access;
use slipher_common::{Result, SqlError};
use slipher_log::Addition;

use crate::malformed;
use crate::membership::Member;
use crate::peers::Peers;

/// The reply is `()` unless it says otherwise. A node runs only the first two outside the term that
/// they were sent in, so nothing that was decided before it was given up for lost can take effect.
#[derive(Debug, Serialize, Deserialize)]
pub enum Errand {
    Greet,
    /// Refuse all earlier reigns from now on. Replies with the entries of the node's log.
    Swear(Reign),
    /// Add to the node's copy of the catalog.
    Keep(Addition),
    /// Replies with the node's [`Vitals`].
    Measure,
    /// Replies with the node's files, committed or not.
    List,
    Delete(Vec<FileId>),
    /// Drop what is cached of these files.
    Evict(Vec<FileId>),
    /// Replies whether the file is there and sound.
    Check(FileId),
    /// Store a file durably. Replies with a `Result`, whose error is that of a bad source.
    Fetch(FileId, Source),
    /// Write a file to a backup, under this name. Replies as `Fetch` does.
    Export(FileId, Box<Destination>, String),
}

/// In bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Vitals {
    pub memory_budget: u64,
    /// By operators and the cache.
    pub memory_used: u64,
    /// Of the whole file system that has the data directory.
    pub disk_size: u64,
    pub disk_free: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Source {
    Node(Member),
    Backup(Box<(FileAccess, S3Access, InputFile)>),
}

pub async fn ask<T: DeserializeOwned>(peers: &Peers, node: &Member, errand: Errand) -> Result<T> {
    decode(&peers.get(node)?.run_errand(node.term, errand).await?)
}

pub fn encode(message: &impl Serialize) -> Result<Bytes> {
    Ok(postcard::to_stdvec(message)
        .map_err(SqlError::internal)?
        .into())
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| malformed("message"))
}
