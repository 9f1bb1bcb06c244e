//! The catalog: a log of commits, and the snapshots that it leads to.
//!
//! Segments are visible only once a commit names them, and a commit is one record in this log.
//! So there is no two-phase commit, and a failed write leaves nothing but files to collect.

mod change;
mod definition;
mod function;
mod history;
mod locks;
mod log;
mod namespace;
mod pins;
mod relations;
mod rewrite;
mod runs;
mod segment;
mod sequences;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod transaction;
mod view;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use slipher_common::ids::{Epoch, FileId, QueryId, SequenceId, TableId};
use slipher_common::{Result, SqlError, SqlState, stored};

pub use self::change::{Change, changed_meanwhile};
pub use self::definition::{
    Distribution, Identity, Key, KeyKind, Kind, SortStyle, TableColumn, TableDefinition,
};
pub use self::function::Function;
pub use self::locks::{LockMode, Locks};
use self::log::{Log, Record};
pub use self::namespace::{Database, DatabaseId, Schema, SchemaId};
use self::pins::Pins;
pub use self::relations::depended_on;
pub use self::rewrite::{Moves, Replaced, Rewrite};
pub use self::runs::Run;
pub use self::segment::{Deletion, Layout, Segment, SegmentKey, Segments, StoredColumns};
pub use self::snapshot::{NodeRecord, SUPERUSER, Snapshot};
pub use self::table::{AUTO_ALL_BYTES, Analysis, Table, TableStats, TableWrite};
pub use self::transaction::Transaction;
pub use self::view::{Binding, StoredQuery, Tables};

const FILE_NAME: &str = "catalog.redb";
/// Query ids are reserved in a commit before use, this many at a time.
const QUERIES_PER_RESERVATION: u64 = 10_000;

pub struct Catalog {
    path: PathBuf,
    /// `None` while the outcome of a failed commit is unknown.
    log: Mutex<Option<Log>>,
    pins: Arc<Pins>,
    pub locks: Arc<Locks>,
    next_oid: AtomicU32,
    next_query: tokio::sync::Mutex<QueryId>,
    /// The next number of each sequence that has been used in this epoch.
    drawn: tokio::sync::Mutex<HashMap<SequenceId, u64>>,
}

impl Catalog {
    pub fn exists(dir: &Path) -> bool {
        dir.join(FILE_NAME).exists()
    }

    /// Opens the catalog in `dir`, or begins a cluster of `node_count` nodes there. Either way a
    /// new epoch begins, so nothing that an earlier leader left unfinished can commit.
    pub fn open(dir: &Path, node_count: u16) -> Result<Arc<Self>> {
        let path = dir.join(FILE_NAME);
        if !Self::exists(dir) {
            stored::create_dir(dir)?;
            Log::create(&path, &Snapshot::new_cluster(node_count))?;
        }
        let (log, snapshot) = Log::open(&path)?;
        if snapshot.node_count != node_count {
            let message = format!(
                "the cluster has {} nodes, not {node_count}",
                snapshot.node_count
            );
            return Err(SqlError::new(SqlState::ConfigFileError, message));
        }
        let epoch = Epoch(snapshot.epoch.0 + 1);
        let catalog = Arc::new(Self {
            path,
            log: Mutex::new(Some(log)),
            locks: Locks::new(epoch),
            next_oid: AtomicU32::new(snapshot.next_oid),
            next_query: snapshot.unreserved_query.into(),
            drawn: Default::default(),
            pins: Pins::new(snapshot),
        });
        catalog.commit_blocking(vec![Change::BeginEpoch(epoch)])?;
        Ok(catalog)
    }

    pub fn latest(&self) -> Arc<Snapshot> {
        self.pins.latest()
    }

    pub fn new_oid(&self) -> u32 {
        self.next_oid.fetch_add(1, Ordering::Relaxed)
    }

    pub async fn new_query_id(self: &Arc<Self>) -> Result<QueryId> {
        let mut next = self.next_query.lock().await;
        let id = *next;
        if id >= self.latest().unreserved_query {
            let below = QueryId(id.0 + QUERIES_PER_RESERVATION);
            self.commit(vec![Change::ReserveQueries { below }]).await?;
        }
        next.0 += 1;
        Ok(id)
    }

    /// On `Ok`, the changes survive a crash and later snapshots see them. If the caller stops
    /// waiting, they are still either all committed or none.
    pub async fn commit(self: &Arc<Self>, changes: Vec<Change>) -> Result<()> {
        let catalog = Arc::clone(self);
        off_runtime(move || catalog.commit_blocking(changes)).await
    }

    fn commit_blocking(&self, changes: Vec<Change>) -> Result<()> {
        let mut open_log = self.log.lock();
        let mut log = match open_log.take() {
            Some(log) => log,
            None => self.recover()?,
        };
        let latest = self.latest();
        let record = Record {
            epoch: latest.epoch,
            committed_micros: now_micros().max(latest.committed_micros + 1),
            changes,
        };
        let next = match record.apply(&latest) {
            Ok(next) => next,
            Err(conflict) => {
                *open_log = Some(log);
                return Err(conflict);
            }
        };
        if let Err(failure) = log.append(&record, &next) {
            // redb refuses all further work, and only reading the file again tells what it holds.
            drop(log);
            *open_log = self.recover().ok();
            let message = "the commit may or may not have happened";
            return Err(
                SqlError::new(SqlState::TransactionResolutionUnknown, message)
                    .detail(format!("The leader {failure}.")),
            );
        }
        let moves = record.changes.iter().flat_map(Change::moves);
        self.pins.publish(next, moves.cloned());
        *open_log = Some(log);
        if record.changes.iter().any(Change::frees_files) {
            self.pins.expect_garbage();
        }
        Ok(())
    }

    fn recover(&self) -> Result<Log> {
        let (log, snapshot) = Log::open(&self.path)?;
        self.pins.publish(snapshot, []);
        Ok(log)
    }

    /// Those of a table's rewrites that an earlier snapshot may have to follow, oldest first.
    pub fn moves_of(&self, table: TableId) -> Vec<Arc<Moves>> {
        self.pins.moves_of(table)
    }

    /// Those of `files` that no snapshot names and no commit ever will. They must have been
    /// listed before this call.
    pub fn garbage_among(&self, files: Vec<FileId>) -> Vec<FileId> {
        // Holding the log means that no commit is under way, and none is in doubt.
        match &*self.log.lock() {
            Some(_) => self.pins.unpinned(files),
            None => Vec::new(),
        }
    }

    /// Returns once a table has been dropped or a write abandoned.
    pub async fn garbage_expected(&self) {
        self.pins.garbage_expected().await;
    }
}

/// Since 1970.
pub fn now_micros() -> i64 {
    chrono::Utc::now().timestamp_micros()
}

pub(crate) async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(SqlError::internal)?
}
