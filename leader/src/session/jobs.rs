//! Watches the prefixes of the COPY jobs that are AUTO ON, and runs each in a session of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use slipher_common::Result;
use slipher_common::files::InputFile;
use slipher_common::ids::TableId;
use slipher_sql::statement::{JobCommand, Statement};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Session, unattended};
use crate::catalog::{CopyJob, JobId, PrincipalId, Rights};
use crate::commands::{Warehouse, new_files};

const TICK: Duration = Duration::from_secs(1);
/// A prefix is being listed for at most one part in this many of the time.
const REST_FACTOR: u32 = 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
const MAX_PAUSE: Duration = Duration::from_secs(3600);
const MAX_FILES_PER_RUN: usize = 1000;

/// Never returns.
pub async fn run_copy_jobs(warehouse: Arc<Warehouse>) {
    warehouse.cluster.ready().await;
    let mut watchers: HashMap<JobId, AbortOnDropHandle<()>> = HashMap::new();
    loop {
        let mut earlier = std::mem::take(&mut watchers);
        earlier.retain(|_, watcher| !watcher.is_finished());
        for (table, job) in warehouse
            .catalog
            .latest()
            .copy_jobs()
            .filter(|(_, job)| job.is_auto)
        {
            let watcher = earlier.remove(&job.id).unwrap_or_else(|| {
                let watcher = Watcher {
                    warehouse: Arc::clone(&warehouse),
                    table: table.definition.id,
                    job: job.id,
                    version: 0,
                    waiting: HashMap::new(),
                };
                AbortOnDropHandle::new(tokio::spawn(watcher.watch()))
            });
            watchers.insert(job.id, watcher);
        }
        drop(earlier);
        sleep(TICK).await;
    }
}

struct Watcher {
    warehouse: Arc<Warehouse>,
    table: TableId,
    job: JobId,
    /// That of the table's definition, a change to which may let a failed file load.
    version: u32,
    /// The new files of the last listing, by name.
    waiting: HashMap<String, Waiting>,
}

struct Waiting {
    file: InputFile,
    /// If it stays as it is. One with bad rows never is.
    due: Option<Instant>,
    /// After its next failure.
    pause: Duration,
}

impl Watcher {
    async fn watch(mut self) {
        while let Some((job, database)) = self.current() {
            let started = Instant::now();
            let listed = self.list(&job).await;
            let mut rest = TICK.max(started.elapsed() * REST_FACTOR);
            match listed {
                Ok(files) => {
                    let due = self.due_among(files);
                    self.load(&job, &database, &due).await;
                }
                Err(error) => {
                    tracing::warn!(
                        job = job.id.0,
                        sqlstate = error.state.code(),
                        "a COPY job could not list its files"
                    );
                    rest = PAUSE_AFTER_FAILURE;
                }
            }
            sleep(rest).await;
        }
    }

    /// The job, if it is still on, and the name of its database.
    fn current(&mut self) -> Option<(CopyJob, String)> {
        let latest = self.warehouse.catalog.latest();
        let table = latest.tables.get(&self.table)?;
        if std::mem::replace(&mut self.version, table.definition.version) != self.version {
            self.waiting.clear();
        }
        let job = table.jobs.get(&self.job).filter(|job| job.is_auto)?;
        Some((
            job.clone(),
            latest.database_of(table.definition.schema)?.name.clone(),
        ))
    }

    /// A file that has changed since the last listing may still be being written.
    fn due_among(&mut self, files: Vec<InputFile>) -> Vec<InputFile> {
        let (mut earlier, mut due, now) = (
            std::mem::take(&mut self.waiting),
            Vec::new(),
            Instant::now(),
        );
        for file in files {
            let unchanged = earlier.remove(&file.name).filter(|it| it.file == file);
            let waiting = unchanged.unwrap_or(Waiting {
                file,
                due: Some(now),
                pause: PAUSE_AFTER_FAILURE,
            });
            due.extend(
                waiting
                    .due
                    .filter(|time| *time < now)
                    .map(|_| waiting.file.clone()),
            );
            self.waiting.insert(waiting.file.name.clone(), waiting);
        }
        due
    }

    /// A run that fails is tried again in halves, so that a bad file holds up no other.
    async fn load(&mut self, job: &CopyJob, database: &str, files: &[InputFile]) {
        let mut runs = Vec::from_iter(files.chunks(MAX_FILES_PER_RUN).rev());
        while let Some(files) = runs.pop() {
            match (self.run(job, database, files).await, files) {
                (Ok(()), _) => {}
                (Err(error), [file]) => {
                    tracing::warn!(
                        job = job.id.0,
                        sqlstate = error.state.code(),
                        "a COPY job could not load a file"
                    );
                    if let Some(waiting) = self.waiting.get_mut(&file.name) {
                        waiting.due = error
                            .rejection
                            .is_none()
                            .then(|| Instant::now() + waiting.pause);
                        waiting.pause = MAX_PAUSE.min(2 * waiting.pause);
                    }
                }
                (Err(_), _) => {
                    let (first, second) = files.split_at(files.len() / 2);
                    runs.extend([second, first]);
                }
            }
        }
    }

    async fn run(&self, job: &CopyJob, database: &str, files: &[InputFile]) -> Result<()> {
        let login = unattended(&self.warehouse, job.user, database, job.id.0);
        let statement = Statement::CopyJob(JobCommand::Run {
            name: job.name.clone(),
            files: Some(files.to_vec()),
        });
        Session::run_unattended(&self.warehouse, login, &job.text, &statement).await
    }

    /// As the job's owner may.
    async fn list(&self, job: &CopyJob) -> Result<Vec<InputFile>> {
        let rights = Rights::of(self.warehouse.catalog.latest().access.clone(), job.user)?;
        new_files(
            &rights.files(&self.warehouse.files, PrincipalId::FILE_READER),
            job,
        )
        .await
    }
}
