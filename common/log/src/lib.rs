//! The catalog's log on disk: a checkpoint and the commit records after it, in redb.
//!
//! Only the leader knows what the entries mean. A node that keeps a copy just stores them.

use std::path::Path;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};
use slipher_common::ids::{Epoch, Reign};
use slipher_common::{Result, SqlError, SqlState, fault, stored};

pub const FILE_NAME: &str = "catalog.redb";

/// By [`Position`]. The first is the checkpoint.
const ENTRIES: TableDefinition<(u64, u32, u64), &[u8]> = TableDefinition::new("entries");
/// Enough for the pages that an append touches. The others are read only at a start or a recovery.
const CACHE_BYTES: usize = 256 << 10;

/// Of two logs, the one that ends at the greater position is the newer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub reign: Reign,
    pub epoch: Epoch,
    /// The number of commits so far.
    pub version: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Of the catalog that it leads to.
    pub position: Position,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Addition {
    /// Takes the place of all that the log holds.
    Checkpoint(Entry),
    Records(Vec<Entry>),
}

pub struct Log(Database);

impl Log {
    /// Replaces any log at `path`. The file appears whole or not at all.
    pub fn create(path: &Path, checkpoint: Entry) -> Result<()> {
        let draft = path.with_extension("draft");
        let io_error = |error| SqlError::io("create the catalog", error);
        std::fs::File::create(&draft).map_err(io_error)?;
        let database = Database::builder()
            .set_cache_size(CACHE_BYTES)
            .create(&draft);
        Self(database.map_err(storage_error)?).add(&Addition::Checkpoint(checkpoint))?;
        std::fs::rename(&draft, path).map_err(io_error)?;
        stored::sync_parent(path).map_err(io_error)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).open(path);
        database.map(Self).map_err(storage_error)
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let read = || -> Result<_, redb::Error> {
            let mut entries = Vec::new();
            for entry in self.0.begin_read()?.open_table(ENTRIES)?.iter()? {
                let (key, bytes) = entry?;
                entries.push(Entry {
                    position: position(key.value()),
                    bytes: bytes.value().to_vec(),
                });
            }
            Ok(entries)
        };
        read().map_err(storage_error)
    }

    pub fn end(&self) -> Result<Option<Position>> {
        let read = || -> Result<_, redb::Error> {
            let entries = self.0.begin_read()?.open_table(ENTRIES)?;
            Ok(entries.last()?.map(|(key, _)| position(key.value())))
        };
        read().map_err(storage_error)
    }

    /// On `Ok` it survives a crash. On `Err` it may or may not have been stored, and the log must
    /// be opened again.
    pub fn add(&mut self, addition: &Addition) -> Result<()> {
        let write = || -> Result<_, redb::Error> {
            let mut writing = self.0.begin_write()?;
            // Besides a quick start after a crash, this makes redb report a damaged last commit
            // instead of falling back to the one before.
            writing.set_quick_repair(true);
            let entries = match addition {
                Addition::Checkpoint(checkpoint) => {
                    writing.delete_table(ENTRIES)?;
                    std::slice::from_ref(checkpoint)
                }
                Addition::Records(records) => records,
            };
            let mut table = writing.open_table(ENTRIES)?;
            for Entry { position, bytes } in entries {
                table.insert(
                    (position.reign.0, position.epoch.0, position.version),
                    &**bytes,
                )?;
            }
            drop(table);
            Ok(fault::around("log-sync", || Ok(writing.commit()))??)
        };
        write().map_err(storage_error)
    }
}

fn position((reign, epoch, version): (u64, u32, u64)) -> Position {
    Position {
        reign: Reign(reign),
        epoch: Epoch(epoch),
        version,
    }
}

fn storage_error(error: impl Into<redb::Error>) -> SqlError {
    match error.into() {
        redb::Error::Io(error) => SqlError::io("access the catalog", error),
        redb::Error::Corrupted(cause) => damaged(&cause),
        other => SqlError::new(
            SqlState::IoError,
            format!("could not access the catalog: {other}"),
        ),
    }
}

pub fn damaged(cause: &str) -> SqlError {
    SqlError::new(
        SqlState::DataCorrupted,
        format!("the catalog is damaged: {cause}"),
    )
}
