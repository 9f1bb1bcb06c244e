//! Runs one statement inside a transaction.

mod alter;
mod analyze;
mod append;
mod clone;
mod compression;
mod constraints;
mod copy;
mod copy_job;
mod ddl;
mod design;
mod dml;
mod execution;
mod external;
mod functions;
mod grants;
mod inquiries;
mod moved;
mod names;
mod namespaces;
mod probe;
mod query;
mod recursion;
mod resize;
mod results;
mod retry;
mod rewrite;
mod scope;
mod snapshots;
mod tables;
mod unique;
mod unload;
mod upkeep;
mod users;
mod vacuum;
mod views;
mod write;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use futures::{StreamExt, stream};
use slipher_common::access::Privileges;
use slipher_common::files::FileAccess;
use slipher_common::ids::QueryId;
use slipher_common::types::{MAX_VARCHAR_BYTES, ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::{Notices, Response, Severity};
use slipher_sql::Transfer;
use slipher_sql::statement::{Operation, Statement};

pub use self::analyze::ANALYZE_THRESHOLD;
pub use self::compression::compression_columns;
pub use self::copy_job::new_files;
pub use self::dml::STRICT_UPDATES;
pub use self::names::{Names, no_such_database};
pub use self::query::{Arguments, plan_column};
pub use self::results::{RESULT_CACHE, ResultCache};
pub use self::rewrite::Rewriters;
pub use self::scope::Scope;
pub use self::snapshots::snapshot_columns;
pub use self::upkeep::needs_upkeep;
use crate::catalog::{AccessChange, Catalog, Change, LockMode, Need, PrincipalId, Transaction};
use crate::cluster::Cluster;
use crate::workload::{Job, Planning, Workload};

/// What every statement works with.
pub struct Warehouse {
    pub catalog: Arc<Catalog>,
    pub cluster: Arc<Cluster>,
    pub files: FileAccess,
    pub results: ResultCache,
    pub rewriters: Rewriters,
    /// Held to make or drop a snapshot, so that neither removes what the other counts on.
    pub snapshotting: tokio::sync::Mutex<()>,
    pub workload: Arc<Workload>,
}

/// One attempt at one statement.
#[derive(Clone)]
pub struct Command {
    pub warehouse: Arc<Warehouse>,
    pub transaction: Arc<Transaction>,
    pub query: QueryId,
    pub job: Arc<Job>,
    /// That of its plans.
    pub _memory: Option<Arc<Planning>>,
    pub scope: Scope,
    pub notices: Notices,
}

impl Command {
    async fn attempt(
        mut self,
        statement: &Statement,
        arguments: Arguments<'_>,
    ) -> Result<Response> {
        match statement {
            Statement::Query(query) => {
                let (columns, batches) = self.select(query, arguments).await?;
                Ok(Response::Rows { columns, batches })
            }
            Statement::Insert(_) | Statement::Modify(_) | Statement::CreateTableAs(_) => {
                self.write(statement, arguments).await
            }
            Statement::Copy(copy) => self.copy(copy).await,
            Statement::CopyJob(command) => self.copy_job(command).await,
            Statement::CopyOut(query, layout) => {
                let (columns, batches) =
                    self.select(query, &[]).await.map_err(SqlError::unplaced)?;
                Ok(Response::CopyOut {
                    columns,
                    batches,
                    layout: layout.clone(),
                })
            }
            Statement::Unload(unload) => self.unload(unload).await,
            Statement::Ddl(ddl) => self.ddl(ddl).await,
            Statement::Access(command) => self.access(command),
            Statement::ShowDefinition(name) => {
                let relation = self.scope.names.relation(name, Need::NOTHING)?;
                text_rows(
                    definition_column(),
                    [crate::system::creation_text(
                        &self.scope.names.snapshot,
                        &relation.definition,
                    )],
                )
            }
            Statement::Analyze(analyze) => self.analyze(analyze).await,
            Statement::AnalyzeCompression(analyze) => self.analyze_compression(analyze).await,
            Statement::Vacuum(vacuum) => self.vacuum(vacuum).await,
            Statement::Operation(operation) => {
                (self.scope.names.rights)
                    .require_superuser("resize, back up or restore the cluster")?;
                match &**operation {
                    Operation::DropNode(number) => self.drop_node(*number).await?,
                    Operation::SetSlices(count) => self.set_slices(*count).await?,
                    Operation::Snapshots {
                        command,
                        location,
                        access,
                    } => {
                        if let Some(listing) = self.snapshots(command, location, access).await? {
                            return Ok(listing);
                        }
                    }
                }
                Ok(Response::done(operation.tag()))
            }
            Statement::Lock(names) => {
                let need = Need::OwnershipOrAny(
                    Privileges::UPDATE | Privileges::DELETE | Privileges::TRUNCATE,
                );
                for name in names {
                    self.lock(name, need, |_| LockMode::Exclusive).await?;
                }
                Ok(Response::done("LOCK TABLE"))
            }
            Statement::Explain {
                statement,
                analyze,
                verbose,
            } => {
                let lines = self.explain(statement, arguments, *analyze, *verbose);
                text_rows(plan_column(), lines.await?)
            }
            Statement::Cancel {
                process_id,
                message,
            } => {
                let control = self
                    .warehouse
                    .workload
                    .sessions
                    .control(*process_id, &self.scope.names.rights)?;
                let unknown = || format!("no session has process id {process_id}");
                let control =
                    control.ok_or_else(|| SqlError::new(SqlState::UndefinedObject, unknown()))?;
                control.cancel(message.clone());
                Ok(Response::done("CANCEL"))
            }
            Statement::Begin { .. }
            | Statement::Commit
            | Statement::Rollback
            | Statement::Set { .. }
            | Statement::Show { .. }
            | Statement::Become { .. }
            | Statement::Declare { .. }
            | Statement::Fetch { .. }
            | Statement::Close { .. }
            | Statement::Prepare(_)
            | Statement::Execute(_)
            | Statement::Deallocate { .. } => {
                Err(SqlError::internal("the session runs this statement itself"))
            }
        }
    }

    /// Makes a change, which the rest of the statement then sees. What it creates is the user's.
    fn apply(&mut self, change: Change) -> Result<()> {
        let owner = self.scope.user.id;
        let begun = change
            .creation()
            .map(|(object, class, schema)| AccessChange::Begin {
                object,
                class,
                owner,
                schema,
            });
        ([change].into_iter().chain(begun.map(Change::Access)))
            .try_for_each(|change| self.transaction.apply(change))?;
        self.scope.names.move_to(self.transaction.view())
    }

    /// Goes on from the latest commit, unless the snapshot is fixed.
    fn refresh(&mut self) -> Result<()> {
        let snapshot = self.transaction.refresh()?;
        self.scope.names.committed = self.transaction.base();
        self.scope.names.move_to(snapshot)
    }

    /// What the statement may read. A COPY's pieces are all found through it.
    fn readable_files(&self) -> FileAccess {
        (self.scope.names.rights).files(&self.warehouse.files, PrincipalId::FILE_READER)
    }

    /// For PG_LAST_COPY_COUNT and its like.
    fn note_transfer(&self, kind: Transfer, rows: u64) {
        (self.warehouse.workload.sessions).note_transfer(
            self.scope.process_id,
            kind,
            self.job.query(),
            rows,
        );
    }

    /// Tells the client of something that the statement has passed over, as under IF EXISTS.
    fn skip(&self, message: String) {
        self.tell(Severity::Notice, message);
    }

    fn tell(&self, severity: Severity, message: String) {
        let notice = SqlError::new(SqlState::SuccessfulCompletion, message);
        self.notices.send(severity, notice);
    }
}

pub fn text_column(name: &str) -> ResultColumn {
    ResultColumn::new(name, SqlType::Varchar(MAX_VARCHAR_BYTES))
}

pub fn definition_column() -> ResultColumn {
    text_column("ddl")
}

pub fn text_rows(
    column: ResultColumn,
    values: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Response> {
    let values: ArrayRef = Arc::new(StringViewArray::from_iter_values(values));
    rows_of(vec![column], vec![values])
}

/// A result that the leader has whole, with an array for each column.
fn rows_of(columns: Vec<ResultColumn>, arrays: Vec<ArrayRef>) -> Result<Response> {
    let names = columns.iter().map(|column| &column.name);
    let batch = RecordBatch::try_from_iter(names.zip(arrays))?;
    Ok(Response::Rows {
        columns,
        batches: stream::iter([Ok(batch)]).boxed(),
    })
}
