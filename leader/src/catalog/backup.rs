//! A snapshot as a backup holds it, and its way back into a cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use slipher_common::files::SNAPSHOT_SUFFIX;
use slipher_common::ids::{FileId, QueryId};
use slipher_common::{Result, SqlError, SqlState};
use xxhash_rust::xxh3::xxh3_64;

use super::history::History;
use super::principal::PrincipalId;
use super::segment::SegmentKey;
use super::{Catalog, Snapshot, Table, now_micros};

pub struct BackupFile {
    /// It depends on the contents, as two copies of one cluster's directory go on to use the same ids.
    pub name: String,
    /// Known only of a segment.
    pub bytes: Option<u64>,
}

impl Snapshot {
    /// Without what is temporary, the tables' earlier versions, and the rows under BACKUP NO.
    pub fn for_backup(&self) -> Result<Self> {
        let mut backup = Self {
            committed_micros: now_micros(),
            topology: Arc::default(),
            ..self.clone()
        };
        backup.drop_schemas_where(|schema| schema.temporary)?;
        backup.change_tables(|table| {
            if !table.definition.backup {
                table.clear(0);
                // So that it is stale if it is a materialized view, and so are those that read it.
                table.writes += 1;
                table.definition.freshness.spoil();
            }
            table.history = History::default();
        });
        Ok(backup)
    }

    pub fn files(&self) -> BTreeMap<FileId, BackupFile> {
        let mut contents = BTreeMap::<_, (Option<u64>, BTreeSet<u64>)>::new();
        for segment in self
            .tables
            .values()
            .flat_map(|table| table.segments.values())
        {
            contents.insert(
                segment.file.id,
                (Some(segment.file.bytes), [segment.file.checksum].into()),
            );
            for bitmap in &segment.deletes {
                contents
                    .entry(bitmap.file)
                    .or_default()
                    .1
                    .insert(bitmap.checksum.wrapping_add(bitmap.offset));
            }
        }
        let named = contents.into_iter().map(|(file, (bytes, checksums))| {
            let digest = xxh3_64(&Vec::from_iter(
                checksums.into_iter().flat_map(u64::to_le_bytes),
            ));
            let name = format!("{digest:016x}-{file}{SNAPSHOT_SUFFIX}");
            (file, BackupFile { name, bytes })
        });
        named.collect()
    }

    pub fn change_tables(&mut self, change: impl Fn(&mut Table)) {
        let changed = |(id, mut table): (_, Arc<Table>)| {
            change(Arc::make_mut(&mut table));
            (id, table)
        };
        self.tables = std::mem::take(&mut self.tables)
            .into_iter()
            .map(changed)
            .collect();
    }

    fn check_is_new(&self) -> Result<()> {
        let new = Self::new_cluster(0);
        let is_new = self.next_oid == new.next_oid
            && self.access.principals.len() == new.access.principals.len();
        is_new.then_some(()).ok_or_else(not_new)
    }

    /// The superuser keeps the password that it has here, if any.
    pub(super) fn restore(&mut self, backup: &Self) -> Result<()> {
        self.check_is_new()?;
        let admin = self.access.principals.get(&PrincipalId::ADMIN);
        let verifiers = admin.and_then(|admin| admin.account.verifiers.clone());
        *self = Self {
            version: self.version,
            committed_micros: self.committed_micros,
            reign: self.reign,
            epoch: self.epoch,
            epoch_starts: self.epoch_starts.clone(),
            cluster: self.cluster,
            topology: Arc::clone(&self.topology),
            unreserved_query: self.unreserved_query,
            ..backup.clone()
        };
        if let Some(admin) = self.access.principals.get_mut(&PrincipalId::ADMIN) {
            let account = &mut Arc::make_mut(admin).account;
            account.verifiers = verifiers.or(account.verifiers.take());
        }
        let now = self.committed_micros;
        self.change_tables(|table| {
            table.history.begins_micros = now;
            for (key, segment) in std::mem::take(&mut table.segments) {
                table.insert(key, segment, now);
            }
        });
        Ok(())
    }
}

impl Catalog {
    /// Sets the OIDs of `backup` aside. No session may have been given one, even for nothing.
    pub fn prepare_for(&self, backup: &Snapshot) -> Result<()> {
        self.latest().check_is_new()?;
        self.next_oid.fetch_max(backup.next_oid, Ordering::SeqCst);
        match self.has_given_oid.load(Ordering::SeqCst) {
            true => Err(not_new()),
            false => Ok(()),
        }
    }
}

impl Table {
    /// For a table of a backup, whose files `query` has brought in under new `names`.
    pub fn rename_files(&mut self, names: &HashMap<FileId, FileId>, query: QueryId) {
        let renamed = std::mem::take(&mut self.segments)
            .into_iter()
            .map(|(_, mut segment)| {
                let bitmaps = segment.deletes.iter_mut().map(|bitmap| &mut bitmap.file);
                for file in bitmaps.chain([&mut segment.file.id]) {
                    *file = names.get(file).copied().unwrap_or(*file);
                }
                segment
            });
        self.segments = (0..)
            .map(|place| SegmentKey(query, place))
            .zip(renamed)
            .collect();
    }
}

fn not_new() -> SqlError {
    let message = "RESTORE CLUSTER needs a cluster in which nothing has been created";
    SqlError::new(SqlState::ObjectNotInPrerequisiteState, message)
        .hint("Start a new cluster, or use RESTORE TABLE.")
}
