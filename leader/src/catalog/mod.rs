//! The catalog: a log of commits, and the snapshots that it leads to.
//!
//! Segments are visible only once a commit names them, and a commit is one record in this log.
//! So there is no two-phase commit, and a failed write leaves nothing but files to collect.

mod access;
mod acl;
mod backup;
pub mod chains;
mod change;
mod definition;
mod external;
mod feed;
mod function;
mod history;
mod job;
mod locks;
mod log;
mod namespace;
mod pins;
mod principal;
mod relations;
mod rewrite;
mod rights;
mod runs;
mod segment;
mod sequences;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod topology;
mod transaction;
mod view;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::Mutex;
use slipher_common::files::blocking;
use slipher_common::ids::{Epoch, FileId, QueryId, SequenceId, TableId};
use slipher_common::{Result, SqlError, SqlState, stored};
use slipher_log::FILE_NAME;

pub use self::access::{Access, AccessChange, Future};
pub use self::acl::{Acl, Grant};
pub use self::backup::BackupFile;
pub use self::change::{Change, changed_meanwhile};
pub use self::definition::{
    Distribution, Identity, Key, KeyKind, Kind, SortStyle, TableColumn, TableDefinition,
};
pub use self::external::{External, ExternalSchema, Partition};
use self::feed::Feed;
pub use self::function::Function;
pub use self::job::{CopyJob, JobChange, JobId};
pub use self::locks::{LockMode, Locks};
use self::log::{Log, Record};
pub use self::namespace::{Database, DatabaseId, Schema, SchemaId};
use self::pins::Pins;
pub use self::principal::{Principal, PrincipalId, SUPERUSER};
pub use self::relations::depended_on;
pub use self::rewrite::{Moves, Replaced, Rewrite};
pub use self::rights::{Need, Rights, denied};
pub use self::runs::Run;
pub use self::segment::{Deletion, Layout, Segment, SegmentKey, Segments, StoredColumns};
pub use self::snapshot::Snapshot;
pub use self::table::{AUTO_ALL_BYTES, Analysis, Table, TableStats, TableWrite};
pub use self::topology::{NodeRecord, Topology};
pub use self::transaction::Transaction;
pub use self::view::{Binding, Freshness, StoredQuery, Tables};

/// Query ids are reserved in a commit before use, this many at a time.
const QUERIES_PER_RESERVATION: u64 = 10_000;

pub struct Catalog {
    path: PathBuf,
    /// `None` while the outcome of a failed commit is unknown.
    log: Mutex<Option<Log>>,
    pins: Arc<Pins>,
    pub feed: Feed,
    pub locks: Arc<Locks>,
    next_oid: AtomicU32,
    has_given_oid: AtomicBool,
    next_query: tokio::sync::Mutex<QueryId>,
    /// The next number of each sequence that has been used in this epoch.
    drawn: tokio::sync::Mutex<HashMap<SequenceId, u64>>,
}

impl Catalog {
    pub fn exists(dir: &Path) -> bool {
        dir.join(FILE_NAME).exists()
    }

    /// Whether `dir` has a catalog of which a recovery would lose anything.
    pub fn is_formed(dir: &Path) -> Result<bool> {
        Ok(Self::exists(dir) && Log::open(&dir.join(FILE_NAME))?.1.topology.is_formed())
    }

    /// Replaces any catalog in `dir`.
    pub fn create(dir: &Path, first: &Snapshot) -> Result<()> {
        stored::create_dir(dir)?;
        slipher_log::Log::create(&dir.join(FILE_NAME), first.checkpoint()?)
    }

    /// A new epoch begins, so nothing that an earlier leader left unfinished can commit.
    pub fn open(dir: &Path) -> Result<Arc<Self>> {
        let path = dir.join(FILE_NAME);
        let (log, snapshot) = Log::open(&path)?;
        let epoch = Epoch(snapshot.epoch.0 + 1);
        let catalog = Arc::new(Self {
            path,
            log: Mutex::new(Some(log)),
            locks: Locks::new(epoch),
            next_oid: AtomicU32::new(snapshot.next_oid),
            next_query: snapshot.unreserved_query.into(),
            has_given_oid: AtomicBool::new(false),
            drawn: Default::default(),
            feed: Feed::new(snapshot.clone()),
            pins: Pins::new(snapshot),
        });
        catalog.commit_blocking(vec![Change::BeginEpoch(epoch)])?;
        Ok(catalog)
    }

    pub fn latest(&self) -> Arc<Snapshot> {
        self.pins.latest()
    }

    pub fn new_oid(&self) -> u32 {
        self.has_given_oid.store(true, Ordering::SeqCst);
        self.next_oid.fetch_add(1, Ordering::SeqCst)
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

    /// On `Ok`, the changes survive a crash and later snapshots see them. Those that need the keepers
    /// survive the loss of this disk too. If the caller stops waiting, either all commit or none.
    pub async fn commit(self: &Arc<Self>, changes: Vec<Change>) -> Result<()> {
        let catalog = Arc::clone(self);
        blocking(move || catalog.commit_blocking(changes)).await
    }

    /// Without waiting for the keepers, which cannot have joined yet.
    pub async fn commit_while_starting(self: &Arc<Self>, change: Change) -> Result<()> {
        let catalog = Arc::clone(self);
        blocking(move || catalog.store(vec![change], false)).await
    }

    fn commit_blocking(&self, changes: Vec<Change>) -> Result<()> {
        let needs_keepers = changes.iter().any(Change::needs_keepers);
        self.store(changes, needs_keepers)
    }

    fn store(&self, changes: Vec<Change>, needs_keepers: bool) -> Result<()> {
        if needs_keepers && !self.feed.wait_for_keepers() {
            let message = "too few of the nodes that keep the catalog are up to commit";
            return Err(SqlError::new(SqlState::SystemError, message)
                .hint("See stv_nodes. Start them again, or start empty nodes in their place."));
        }
        let mut open_log = self.log.lock();
        let mut log = match open_log.take() {
            Some(log) => log,
            None => self.reopen()?,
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
        let entry = match log.append(&record, &next) {
            Ok(entry) => entry,
            Err(failure) => {
                // redb refuses all further work, and only reading the file again tells what it holds.
                drop(log);
                *open_log = self.reopen().ok();
                return Err(in_doubt(format!("The leader {failure}.")));
            }
        };
        // A recovered leader may reserve the same ids again, as its files have another epoch.
        let is_owed = !matches!(record.changes[..], [Change::ReserveQueries { .. }]);
        self.feed.push(next.clone(), entry, is_owed);
        let is_kept = !needs_keepers || self.feed.wait_until_settled();
        let moves = record.changes.iter().flat_map(Change::moves);
        self.pins.publish(next, moves.cloned());
        *open_log = Some(log);
        if record.changes.iter().any(Change::frees_files) {
            self.pins.expect_garbage();
        }
        let unkept =
            "The leader has stored it, but too few of the nodes that keep the catalog have.";
        is_kept
            .then_some(())
            .ok_or_else(|| in_doubt(unkept.to_owned()))
    }

    fn reopen(&self) -> Result<Log> {
        let (log, snapshot) = Log::open(&self.path)?;
        self.feed.push(snapshot.clone(), None, true);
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
        // Holding the log means that no commit is under way. One that is in doubt, or that a
        // recovery could undo, frees nothing.
        match &*self.log.lock() {
            Some(_) if self.feed.is_settled() => self.pins.unpinned(files),
            _ => Vec::new(),
        }
    }

    /// Those of the snapshots in use, and of the writes that have reported and may still commit.
    pub fn needed_files(&self) -> HashSet<FileId> {
        self.pins.needed()
    }

    /// Those that are kept only for AS OF: no table has them now, in any snapshot in use.
    pub fn dormant_files(&self) -> HashSet<FileId> {
        self.pins.dormant()
    }

    /// For whole files of queries that have begun to write.
    pub fn note_written(&self, files: &[FileId]) {
        self.pins.note_written(files);
    }

    /// Returns once a commit may have freed files, or a write has been abandoned.
    pub async fn garbage_expected(&self) {
        self.pins.garbage_expected().await;
    }
}

/// Since 1970.
pub fn now_micros() -> i64 {
    chrono::Utc::now().timestamp_micros()
}

fn in_doubt(detail: String) -> SqlError {
    let message = "the commit may or may not have happened";
    SqlError::new(SqlState::TransactionResolutionUnknown, message).detail(detail)
}
