//! COPY JOB: a stored COPY, each run of which loads the files that are new since the last.

use slipher_common::files::{FileAccess, InputFile};
use slipher_common::ids::TableId;
use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::Response;
use slipher_sql::statement::{JobCommand, NewJob, Statement, TableName};
use slipher_sql::{Transfer, parse_script};

use super::Command;
use crate::catalog::{Change, CopyJob, JobChange, JobId, Need, changed_meanwhile};

/// An empty file is not among them, as its writer may not have begun.
pub async fn new_files(folders: &FileAccess, job: &CopyJob) -> Result<Vec<InputFile>> {
    let mut files = folders.list_any(&job.location, &job.access).await?;
    files.retain(|file| {
        file.size > 0 && !file.is_hidden_under(&job.location) && !job.seen.contains(&file.name)
    });
    Ok(files)
}

impl Command {
    pub(super) async fn copy_job(&mut self, command: &JobCommand) -> Result<Response> {
        let (table, change) = match command {
            JobCommand::Run { name, files } => {
                return self.run_job(name, files.clone()).await.map(Response::done);
            }
            JobCommand::Create(new) => self.define_job(new).await?,
            JobCommand::Alter { name, is_auto } => self
                .job_named(name)
                .map(|(table, job)| (table, JobChange::SetAuto(job.id, *is_auto)))?,
            JobCommand::Drop(name) => self
                .job_named(name)
                .map(|(table, job)| (table, JobChange::Drop(job.id)))?,
        };
        // Drivers expect a count after a tag's COPY.
        let verb = match change {
            JobChange::Create(_) => "CREATE",
            JobChange::SetAuto(..) | JobChange::Loaded(..) => "ALTER",
            JobChange::Drop(_) => "DROP",
        };
        self.apply(Change::Job(table, change))?;
        Ok(Response::done(format!("{verb} JOB")))
    }

    fn job_named(&self, name: &str) -> Result<(TableId, CopyJob)> {
        let names = &self.scope.names;
        let jobs = || names.snapshot.copy_jobs_in(names.database);
        let (table, job) = jobs().find(|(_, job)| job.name == name).ok_or_else(|| {
            SqlError::new(
                SqlState::UndefinedObject,
                format!("COPY job \"{name}\" does not exist"),
            )
            .suggest(name, jobs().map(|(_, job)| &job.name))
        })?;
        if !names.rights.acts_as(job.user) {
            return Err(SqlError::new(
                SqlState::InsufficientPrivilege,
                format!("must be owner of COPY job {name}"),
            ));
        }
        Ok((table.definition.id, job.clone()))
    }

    async fn define_job(&mut self, new: &NewJob) -> Result<(TableId, JobChange)> {
        self.prepare_load(&new.copy).await?;
        let table = &self
            .scope
            .names
            .table(&new.copy.table, Need::INSERT)?
            .definition;
        if self.scope.names.snapshot.is_temporary(table.schema) {
            return Err(SqlError::unsupported("a COPY JOB into a temporary table"));
        }
        let mut job = CopyJob {
            id: JobId(self.warehouse.catalog.new_oid()),
            name: new.name.clone(),
            user: self.scope.user.id,
            created_micros: self.scope.statement_start_micros,
            is_auto: new.is_auto,
            text: new.text.clone(),
            lexicon: new.lexicon,
            zone: self.scope.zone,
            location: new.location.clone(),
            access: new.access.clone(),
            seen: Default::default(),
        };
        let existing = new_files(&self.readable_files(), &job).await?;
        if !existing.is_empty() {
            self.skip(format!("the job will not load the {} file(s) that are there already; a plain COPY loads those", existing.len()));
        }
        job.seen.extend(existing.into_iter().map(|file| file.name));
        Ok((table.id, JobChange::Create(Box::new(job))))
    }

    /// Returns the command tag.
    async fn run_job(&mut self, name: &str, files: Option<Vec<InputFile>>) -> Result<String> {
        self.note_transfer(Transfer::Copy, 0);
        let (table, job) = self.job_named(name)?;
        let parsed = parse_script(&job.text, job.lexicon)?.pop();
        let Some(Statement::Copy(mut copy)) = parsed.map(|parsed| parsed.statement) else {
            return Err(SqlError::internal("a job's text is no COPY"));
        };
        (copy.table, self.scope.zone) = (self.name_of(table)?, job.zone);
        let mut load = self.prepare_load(&copy).await?;
        load.job = Some(job.id);

        // While it waited for its lock, another run may have committed, or tables been swapped.
        let (locked, current) = (
            self.scope.names.table(&copy.table, Need::INSERT)?,
            self.job_named(name)?.1,
        );
        if locked.definition.id != table || current.id != job.id {
            return Err(changed_meanwhile("the COPY job"));
        }
        let mut files = match files {
            Some(files) => files,
            None => new_files(&self.readable_files(), &current).await?,
        };
        files.retain(|file| !current.seen.contains(&file.name));
        if files.is_empty() {
            return Ok("COPY 0".to_owned());
        }
        let names = files.iter().map(|file| file.name.clone()).collect();
        self.apply(Change::Job(table, JobChange::Loaded(job.id, names)))?;
        self.load_files(load, &job.access, files).await
    }

    fn name_of(&self, table: TableId) -> Result<TableName> {
        let snapshot = &self.scope.names.snapshot;
        let table = snapshot
            .tables
            .get(&table)
            .ok_or_else(|| changed_meanwhile("the job's table"))?;
        let schema = snapshot.schemas.get(&table.definition.schema);
        Ok(TableName {
            schema: schema.map(|schema| schema.name.clone()),
            ..TableName::bare(&table.definition.name)
        })
    }
}
