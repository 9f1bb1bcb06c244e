//! Snapshots: the catalog at one commit, and the files that it names, in a folder or in S3.
//!
//! ```text
//! LOCATION/snapshots/NAME.slipher-snapshot      the catalog; written last, so it is whole or absent
//! LOCATION/files/CLUSTER/FILE.slipher-snapshot  shared by that cluster's snapshots
//! ```
//!
//! A file never changes, so one that is there already is not sent again. Only nodes touch the rows.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray, TimestampMicrosecondArray};
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::files::{
    Destination, FileAccess, InputFile, Opener, SNAPSHOT_SUFFIX, blocking,
};
use slipher_common::ids::FileId;
use slipher_common::load::S3Access;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState, stored};
use slipher_protocol::{Response, Severity};
use slipher_sql::statement::{NewTable, SnapshotCommand, TableName};
use slipher_transport::errand::Source;

use super::names::expect_kind;
use super::{Command, rows_of, text_column};
use crate::catalog::{BackupFile, Change, Kind, Snapshot, Table};
use crate::cluster::COPIES_IN_FLIGHT;

pub fn snapshot_columns() -> Vec<ResultColumn> {
    let count = |name| ResultColumn::new(name, SqlType::BigInt);
    let taken_at = ResultColumn::new("taken_at", SqlType::Timestamp);
    vec![
        text_column("snapshot"),
        taken_at,
        count("tables"),
        count("rows"),
        count("bytes"),
    ]
}

/// A location that holds snapshots.
struct Vault<'a> {
    folders: FileAccess,
    location: &'a str,
    access: &'a S3Access,
}

impl Vault<'_> {
    fn folder(&self, name: &str) -> Result<Destination> {
        let location = format!("{}/{name}/", self.location.trim_end_matches('/'));
        self.folders.destination(&location, self.access, None)
    }

    fn catalogs(&self) -> Result<Destination> {
        self.folder("snapshots")
    }

    fn files_of(&self, snapshot: &Snapshot) -> Result<Destination> {
        self.folder(&format!("files/{}", snapshot.cluster))
    }

    async fn list(&self) -> Result<BTreeMap<String, InputFile>> {
        let files = self.catalogs()?.files().await?.into_iter();
        let named = |(name, file): (String, _)| {
            Some((name.strip_suffix(SNAPSHOT_SUFFIX)?.to_owned(), file))
        };
        Ok(files.filter_map(named).collect())
    }

    async fn read(&self, file: &InputFile) -> Result<Snapshot> {
        let reader = Opener::new(self.folders.clone(), self.access.clone())
            .open(file)
            .await?;
        let (bytes, what) = (
            reader.read(0..file.size).await?,
            format!("snapshot \"{}\"", file.name),
        );
        blocking(move || stored::decode(&bytes, &what)).await
    }

    async fn open(&self, name: &str) -> Result<Snapshot> {
        let all = self.list().await?;
        let file = all.get(name).ok_or_else(|| {
            let message = format!(
                "snapshot \"{name}\" does not exist in \"{}\"",
                self.location
            );
            SqlError::new(SqlState::UndefinedObject, message).suggest(name, all.keys())
        })?;
        self.read(file).await
    }

    async fn show(&self) -> Result<Response> {
        let mut rows = Vec::new();
        for (name, file) in self.list().await? {
            let snapshot = self.read(&file).await?;
            let tables = || {
                snapshot
                    .tables
                    .values()
                    .filter(|it| it.definition.kind.has_segments())
            };
            let sum = |count: fn(&Table) -> u64| tables().map(|it| count(it)).sum::<u64>() as i64;
            let counts = [sum(|_| 1), sum(Table::rows), sum(Table::stored_bytes)];
            rows.push((snapshot.committed_micros, name, counts));
        }
        rows.sort();
        let mut arrays: Vec<ArrayRef> = vec![
            Arc::new(StringViewArray::from_iter_values(
                rows.iter().map(|row| &row.1),
            )),
            Arc::new(TimestampMicrosecondArray::from_iter_values(
                rows.iter().map(|row| row.0),
            )),
        ];
        let counts = |at: usize| Int64Array::from_iter_values(rows.iter().map(|row| row.2[at]));
        arrays.extend((0..3).map(|at| Arc::new(counts(at)) as ArrayRef));
        rows_of(snapshot_columns(), arrays)
    }

    /// Also removes what a failed CREATE of the same cluster has left.
    async fn drop(&self, name: &str) -> Result<()> {
        let folder = match self.open(name).await {
            Err(error) if error.state == SqlState::DataCorrupted => None,
            dropped => Some(self.files_of(&dropped?)?),
        };
        let mut kept = HashSet::new();
        for (_, file) in self
            .list()
            .await?
            .iter()
            .filter(|(other, _)| folder.is_some() && *other != name)
        {
            kept.extend(
                self.read(file)
                    .await?
                    .files()
                    .into_values()
                    .map(|file| file.name),
            );
        }
        self.catalogs()?
            .remove(&[format!("{name}{SNAPSHOT_SUFFIX}")])
            .await?;
        let Some(folder) = folder else { return Ok(()) };
        let mut unused = folder.list().await?;
        unused.retain(|file| !kept.contains(file));
        folder.remove(&unused).await
    }
}

impl Command {
    /// Returns the rows of a SHOW.
    pub(super) async fn snapshots(
        &mut self,
        command: &SnapshotCommand,
        location: &str,
        access: &S3Access,
    ) -> Result<Option<Response>> {
        let warehouse = Arc::clone(&self.warehouse);
        let vault = Vault {
            folders: warehouse.files.clone(),
            location: if location.is_empty() { "." } else { location },
            access,
        };
        match command {
            SnapshotCommand::Show => return vault.show().await.map(Some),
            SnapshotCommand::Create(name) => {
                let _alone = warehouse.snapshotting.lock().await;
                self.create_snapshot(&vault, name).await?;
            }
            SnapshotCommand::Drop(name) => {
                let _alone = warehouse.snapshotting.lock().await;
                vault.drop(name).await?;
            }
            SnapshotCommand::RestoreCluster(name) => {
                let mut backup = vault.open(name).await?;
                warehouse.catalog.prepare_for(&backup)?;
                let names = self
                    .import(&vault, &backup, backup.files().into_keys().collect())
                    .await?;
                backup.change_tables(|table| table.rename_files(&names, self.query));
                self.transaction.apply(Change::Restore(Box::new(backup)))?;
            }
            SnapshotCommand::RestoreTable {
                snapshot,
                source,
                target,
            } => {
                self.restore_table(&vault, &vault.open(snapshot).await?, source, target)
                    .await?;
            }
        }
        Ok(None)
    }

    async fn create_snapshot(&self, vault: &Vault<'_>, name: &str) -> Result<()> {
        if vault.list().await?.contains_key(name) {
            let message = format!(
                "snapshot \"{name}\" already exists in \"{}\"",
                vault.location
            );
            return Err(SqlError::new(SqlState::DuplicateObject, message));
        }
        // Holding it keeps its files.
        let latest = self.warehouse.catalog.latest();
        let backup = latest.for_backup()?;
        let (folder, files) = (vault.files_of(&backup)?, backup.files());
        let stored = folder.files().await?;
        let new = Vec::from_iter(files.iter().filter(|(_, file)| {
            let there = stored.get(&file.name);
            there.is_none_or(|there| file.bytes.is_some_and(|bytes| bytes != there.size))
        }));
        let message = format!(
            "Snapshot '{name}' has {} file(s), of which {} are new.",
            files.len(),
            new.len()
        );
        let new = Vec::from_iter(new.into_iter().map(|(&id, file)| (id, file.name.clone())));
        let exports = stream::iter(new)
            .map(async |(file, name)| self.warehouse.cluster.export(file, &folder, &name).await);
        exports
            .buffer_unordered(COPIES_IN_FLIGHT)
            .try_collect::<()>()
            .await?;
        let mut catalog = vault
            .catalogs()?
            .create(&format!("{name}{SNAPSHOT_SUFFIX}"), None)
            .await?;
        catalog
            .write(&blocking(move || stored::encode(&backup)).await?)
            .await?;
        catalog.finish().await?;
        self.tell(Severity::Info, message);
        Ok(())
    }

    async fn restore_table(
        &mut self,
        vault: &Vault<'_>,
        backup: &Snapshot,
        source: &TableName,
        target: &TableName,
    ) -> Result<()> {
        let database = backup.database(source.database.as_ref().unwrap_or(&self.scope.database));
        let schemas = source
            .schema
            .as_ref()
            .map_or(&self.scope.names.search_path[..], std::slice::from_ref);
        let found = (schemas.iter()).find_map(|schema| {
            backup.table(backup.schema(database?.id, schema)?.id, &source.table)
        });
        let mut table = Table::clone(
            found.ok_or_else(|| source.not_found().detail("It is not in the snapshot."))?,
        );
        expect_kind(&table, Kind::Table)?;
        if !table.definition.backup {
            let message = format!("table \"{source}\" is BACKUP NO, so no snapshot has its rows");
            return Err(SqlError::new(
                SqlState::ObjectNotInPrerequisiteState,
                message,
            ));
        }
        let new = NewTable {
            name: target.clone(),
            temporary: false,
            if_not_exists: false,
            dist_style: None,
            sort_key: None,
            backup: None,
        };
        if let Some(restored) = self.begin_table(&new)? {
            let names = self.import(vault, backup, table.files().collect()).await?;
            table.rename_files(&names, self.query);
            self.fill_clone(restored, &table, Some(backup)).await?;
        }
        Ok(())
    }

    /// Brings `files` into the cluster as a write of this transaction, and returns their new names.
    async fn import(
        &self,
        vault: &Vault<'_>,
        backup: &Snapshot,
        files: BTreeSet<FileId>,
    ) -> Result<HashMap<FileId, FileId>> {
        let folder = vault.files_of(backup)?;
        let mut stored = folder.files().await?;
        let (mut queries, mut names, mut sources) = (HashMap::new(), HashMap::new(), Vec::new());
        for (file, BackupFile { name, .. }) in backup
            .files()
            .into_iter()
            .filter(|it| files.contains(&it.0))
        {
            let input = stored.remove(&name).ok_or_else(|| {
                let message = format!("the snapshot lacks its file \"{}\"", folder.url(&name));
                SqlError::new(SqlState::UndefinedFile, message)
            })?;
            // What one query wrote stays one query's, and so one sorted run.
            let query = match queries.get(&file.query) {
                Some(&query) => query,
                None => self.warehouse.catalog.new_query_id().await?,
            };
            if queries.insert(file.query, query).is_none() {
                self.transaction.begin_write(query);
            }
            let epoch = self.scope.names.snapshot.epoch;
            let name = FileId {
                epoch,
                query,
                ..file
            };
            names.insert(file, name);
            sources.push((name, input));
        }
        let cluster = &self.warehouse.cluster;
        let imports = stream::iter(sources).map(|(name, input)| {
            let backup = (vault.folders.clone(), vault.access.clone(), input);
            cluster.import(name, Source::Backup(Box::new(backup)))
        });
        imports
            .buffer_unordered(COPIES_IN_FLIGHT)
            .try_collect::<()>()
            .await?;
        cluster
            .secure(&Vec::from_iter(names.values().copied()))
            .await?;
        Ok(names)
    }
}
