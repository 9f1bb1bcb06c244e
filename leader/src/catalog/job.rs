//! COPY jobs. A job belongs to its table, and goes with it.
//!
//! The names of the files that a run has loaded commit with their rows, and a name that is there
//! already is a conflict. So no crash and no race can load a file twice, or lose one.

use std::sync::Arc;

use imbl::OrdSet;
use serde::{Deserialize, Serialize};
use slipher_common::ids::TableId;
use slipher_common::lexicon::Lexicon;
use slipher_common::load::S3Access;
use slipher_common::zone::Zone;
use slipher_common::{Result, SqlError, SqlState};

use super::change::changed_meanwhile;
use super::namespace::DatabaseId;
use super::principal::PrincipalId;
use super::snapshot::Snapshot;
use super::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyJob {
    pub id: JobId,
    pub name: String,
    /// Its runs have this one's privileges.
    pub user: PrincipalId,
    pub created_micros: i64,
    pub is_auto: bool,
    /// The COPY as it was written, and the settings that it was written under.
    pub text: String,
    #[serde(flatten)]
    pub lexicon: Lexicon,
    pub zone: Zone,
    /// Those that `text` names.
    pub location: String,
    pub access: S3Access,
    /// The files that it has loaded, and those that were there before it.
    pub seen: OrdSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JobChange {
    Create(Box<CopyJob>),
    SetAuto(JobId, bool),
    Loaded(JobId, Vec<String>),
    Drop(JobId),
}

impl Snapshot {
    /// Those of every database, each with its table.
    pub fn copy_jobs(&self) -> impl Iterator<Item = (&Arc<Table>, &CopyJob)> {
        (self.tables.values()).flat_map(|table| table.jobs.values().map(move |job| (table, job)))
    }

    pub fn copy_jobs_in(
        &self,
        database: DatabaseId,
    ) -> impl Iterator<Item = (&Arc<Table>, &CopyJob)> {
        self.copy_jobs().filter(move |(table, _)| {
            self.database_of(table.definition.schema)
                .is_some_and(|it| it.id == database)
        })
    }

    pub(super) fn change_job(&mut self, table: TableId, change: &JobChange) -> Result<()> {
        if let JobChange::Create(job) = change {
            let database = self
                .tables
                .get(&table)
                .and_then(|it| self.database_of(it.definition.schema));
            if database.is_some_and(|it| {
                self.copy_jobs_in(it.id)
                    .any(|(_, other)| other.name == job.name)
            }) {
                let message = format!("COPY job \"{}\" already exists", job.name);
                return Err(SqlError::new(SqlState::DuplicateObject, message));
            }
            self.note_oid(job.id.0);
        }
        let conflict = || changed_meanwhile("the COPY job");
        self.change_table(table, |Table { jobs, .. }, _| {
            match change {
                JobChange::Create(job) => _ = jobs.insert(job.id, (**job).clone()),
                JobChange::SetAuto(id, is_auto) => {
                    jobs.get_mut(id).ok_or_else(conflict)?.is_auto = *is_auto
                }
                JobChange::Loaded(id, files) => {
                    let seen = &mut jobs.get_mut(id).ok_or_else(conflict)?.seen;
                    if files.iter().any(|name| seen.insert(name.clone()).is_some()) {
                        return Err(conflict().detail("Another run has loaded the same file."));
                    }
                }
                JobChange::Drop(id) => _ = jobs.remove(id),
            }
            Ok(())
        })
    }
}
