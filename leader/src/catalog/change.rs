//! The changes that a commit record is made of.
//!
//! A transaction applies its changes to its own snapshot as it goes, and its commit applies them
//! again to the latest one. Whatever fails only the second time is a conflict. So conflicts are
//! per object, and applying a change must depend on nothing but the snapshot.

use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slipher_common::access::ObjectClass;
use slipher_common::ids::{Epoch, QueryId, SequenceId, TableId};
use slipher_common::{Result, SqlError, SqlState};

use super::access::AccessChange;
use super::definition::TableDefinition;
use super::external::Partition;
use super::function::Function;
use super::job::JobChange;
use super::namespace::{Database, DatabaseId, Schema, SchemaId};
use super::rewrite::{Moves, Rewrite};
use super::snapshot::Snapshot;
use super::table::{Analysis, TableWrite};
use super::topology::Topology;

/// A `Put` creates the first version of an object, or replaces the version before its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Also drops the temporary schemas of the epoch before.
    BeginEpoch(Epoch),
    ReserveQueries {
        below: QueryId,
    },
    ReserveNumbers {
        sequence: SequenceId,
        below: u64,
    },
    SetTopology(Arc<Topology>),
    /// Puts a backup in the place of all that a new cluster has.
    Restore(Box<Snapshot>),
    Access(AccessChange),
    PutDatabase(Database),
    DropDatabase(DatabaseId),
    PutSchema(Schema),
    DropSchema {
        id: SchemaId,
        cascade: bool,
    },
    PutTable(TableDefinition),
    DropRelations {
        ids: Vec<TableId>,
        cascade: bool,
    },
    Write(TableWrite),
    Rewrite(Rewrite),
    /// Conflicts with nothing.
    Analyze(Analysis),
    /// Removes all of a table's rows.
    Clear(TableId),
    /// Gives up the versions that a table had before a time.
    Forget {
        table: TableId,
        horizon_micros: i64,
    },
    CreateFunction {
        function: Function,
        or_replace: bool,
    },
    DropFunction(Function),
    /// With no partition, drops the one that has this key.
    SetPartition {
        table: TableId,
        key: String,
        partition: Option<Partition>,
    },
    Job(TableId, JobChange),
}

impl Change {
    /// After an error, `snapshot` must not be used.
    pub(super) fn apply(&self, snapshot: &mut Snapshot) -> Result<()> {
        match self {
            Self::BeginEpoch(epoch) => {
                snapshot.epoch = *epoch;
                snapshot.epoch_starts.insert(*epoch, snapshot.version);
                snapshot.drop_schemas_where(|schema| schema.temporary)?;
                snapshot.drop_unused_sequences();
            }
            Self::ReserveQueries { below } => snapshot.unreserved_query = *below,
            Self::ReserveNumbers { sequence, below } => snapshot.reserve_numbers(*sequence, *below),
            Self::SetTopology(topology) => snapshot.topology = Arc::clone(topology),
            Self::Restore(backup) => snapshot.restore(backup)?,
            Self::Access(change) => snapshot.change_access(change)?,
            Self::PutDatabase(database) => snapshot.put_database(database)?,
            Self::DropDatabase(id) => snapshot.drop_database(*id)?,
            Self::PutSchema(schema) => snapshot.put_schema(schema)?,
            Self::DropSchema { id, cascade } => snapshot.drop_schema(*id, *cascade)?,
            Self::PutTable(definition) => snapshot.put_table(definition)?,
            Self::DropRelations { ids, cascade } => snapshot.drop_relations(ids, *cascade)?,
            Self::Write(write) => {
                snapshot.change_table(write.table, |table, now| {
                    table.writes += 1;
                    table.write(write, now)
                })?;
            }
            Self::Rewrite(rewrite) => {
                snapshot.change_table(rewrite.table, |table, now| table.rewrite(rewrite, now))?;
            }
            Self::Analyze(analysis) => {
                if let Some(table) = snapshot.tables.get_mut(&analysis.table) {
                    Arc::make_mut(table).adopt(analysis);
                }
            }
            Self::Clear(table) => snapshot.change_table(*table, |table, now| {
                table.writes += 1;
                table.clear(now);
                Ok(())
            })?,
            Self::Forget {
                table,
                horizon_micros,
            } => {
                if let Some(table) = snapshot.tables.get_mut(table) {
                    Arc::make_mut(table).history.forget(*horizon_micros);
                }
            }
            Self::CreateFunction {
                function,
                or_replace,
            } => {
                if !snapshot.schemas.contains_key(&function.schema) {
                    return Err(changed_meanwhile("the function's schema"));
                }
                snapshot.functions.create(function, *or_replace)?;
            }
            Self::SetPartition {
                table,
                key,
                partition,
            } => snapshot.change_table(*table, |table, _| {
                match partition {
                    Some(partition) => table.partitions.insert(key.clone(), partition.clone()),
                    None => table.partitions.remove(key),
                };
                Ok(())
            })?,
            Self::Job(table, change) => snapshot.change_job(*table, change)?,
            Self::DropFunction(function) => {
                if !snapshot.functions.remove(function) {
                    return Err(changed_meanwhile("the function"));
                }
                snapshot.access.forget(function.id);
            }
        }
        Ok(())
    }

    /// The object that it makes, if any, and the schema that holds that.
    pub fn creation(&self) -> Option<(u32, ObjectClass, Option<SchemaId>)> {
        match self {
            Self::PutDatabase(it) if it.version == 0 => {
                Some((it.id.0, ObjectClass::Database, None))
            }
            Self::PutSchema(it) if it.version == 0 && !it.temporary => {
                Some((it.id.0, ObjectClass::Schema, None))
            }
            Self::PutTable(it) if it.version == 0 => {
                Some((it.id.0, ObjectClass::Relation, Some(it.schema)))
            }
            Self::CreateFunction {
                function,
                or_replace: false,
            } => Some((function.id, ObjectClass::Function, Some(function.schema))),
            _ => None,
        }
    }

    /// Whether some file may be of no more use once this has committed.
    pub(super) fn frees_files(&self) -> bool {
        matches!(
            self,
            Self::PutDatabase(_)
                | Self::DropDatabase(_)
                | Self::DropSchema { .. }
                | Self::DropRelations { .. }
                | Self::Rewrite(_)
                | Self::Clear(_)
        )
    }

    /// Whether its commit waits for the keepers. The others must go on while those are away.
    pub(super) fn needs_keepers(&self) -> bool {
        !matches!(
            self,
            Self::BeginEpoch(_) | Self::ReserveQueries { .. } | Self::SetTopology(_)
        )
    }

    pub(super) fn moves(&self) -> &[Arc<Moves>] {
        match self {
            Self::Rewrite(rewrite) => &rewrite.moves,
            _ => &[],
        }
    }
}

impl Snapshot {
    pub(super) fn with<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> Result<Self> {
        let mut next = self.clone();
        (changes.into_iter()).try_for_each(|change| change.apply(&mut next))?;
        Ok(next)
    }
}

pub fn changed_meanwhile(what: impl Display) -> SqlError {
    let message = format!("{what} was changed or dropped by another transaction");
    SqlError::new(SqlState::SerializationFailure, message).hint("Run the transaction again.")
}
