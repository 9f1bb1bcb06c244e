//! Runs one statement inside a transaction.

mod alter;
mod analyze;
mod append;
mod compression;
mod constraints;
mod copy;
mod ddl;
mod design;
mod dml;
mod execution;
mod functions;
mod moved;
mod names;
mod namespaces;
mod probe;
mod query;
mod recursion;
mod results;
mod rewrite;
mod scope;
mod tables;
mod unique;
mod unload;
mod upkeep;
mod vacuum;
mod views;
mod write;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use futures::{StreamExt, stream};
use slipher_common::files::FileAccess;
use slipher_common::ids::QueryId;
use slipher_common::types::{MAX_VARCHAR_BYTES, ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::{Notices, Response, Severity};
use slipher_sql::statement::Statement;

pub use self::analyze::ANALYZE_THRESHOLD;
pub use self::compression::compression_columns;
pub use self::dml::STRICT_UPDATES;
pub use self::names::{Names, no_such_database};
pub use self::query::{Arguments, plan_column};
pub use self::results::{RESULT_CACHE, ResultCache};
pub use self::rewrite::Rewriters;
pub use self::scope::Scope;
pub use self::upkeep::needs_upkeep;
use crate::catalog::{Catalog, Change, LockMode, Transaction};
use crate::cluster::Cluster;
use crate::workload::{Job, Transfer, Workload};

/// What every statement works with.
pub struct Warehouse {
    pub catalog: Arc<Catalog>,
    pub cluster: Arc<Cluster>,
    pub files: FileAccess,
    pub results: ResultCache,
    pub rewriters: Rewriters,
    pub workload: Arc<Workload>,
}

/// One attempt at one statement.
pub struct Command {
    pub warehouse: Arc<Warehouse>,
    pub transaction: Arc<Transaction>,
    pub query: QueryId,
    pub job: Arc<Job>,
    pub scope: Scope,
    pub notices: Notices,
}

impl Command {
    pub async fn run(
        mut self,
        statement: &Statement,
        arguments: Arguments<'_>,
    ) -> Result<Response> {
        match statement {
            Statement::Query(query) => self.select(query, arguments).await,
            Statement::Insert(_) | Statement::Modify(_) | Statement::CreateTableAs(_) => {
                self.write(statement, arguments).await
            }
            Statement::Copy(copy) => self.copy(copy).await,
            Statement::Unload(unload) => self.unload(unload).await,
            Statement::Ddl(ddl) => self.ddl(ddl).await,
            Statement::Analyze(analyze) => self.analyze(analyze).await,
            Statement::AnalyzeCompression(analyze) => self.analyze_compression(analyze).await,
            Statement::Vacuum(vacuum) => self.vacuum(vacuum).await,
            Statement::Lock(names) => {
                for name in names {
                    self.lock(name, |_| LockMode::Exclusive).await?;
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
                let control = self.warehouse.workload.sessions.control(*process_id);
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

    /// Makes a change, which the rest of the statement then sees.
    fn apply(&mut self, change: Change) -> Result<()> {
        self.transaction.apply(change)?;
        self.scope.names.snapshot = self.transaction.view();
        Ok(())
    }

    /// Goes on from the latest commit, unless the snapshot is fixed.
    fn refresh(&mut self) -> Result<()> {
        self.scope.names.snapshot = self.transaction.refresh()?;
        self.scope.names.committed = self.transaction.base();
        Ok(())
    }

    /// For PG_LAST_COPY_COUNT and its like.
    fn note_transfer(&self, kind: Transfer, rows: u64) {
        (self.warehouse.workload.sessions).note_transfer(
            self.scope.process_id,
            kind,
            self.query,
            rows,
        );
    }

    /// Tells the client of something that IF EXISTS or IF NOT EXISTS has passed over.
    fn skip(&self, message: String) {
        let notice = SqlError::new(SqlState::SuccessfulCompletion, message);
        self.notices.send(Severity::Notice, notice);
    }
}

pub fn text_column(name: &str) -> ResultColumn {
    ResultColumn {
        name: name.to_owned(),
        sql_type: SqlType::Varchar(MAX_VARCHAR_BYTES),
    }
}

pub fn text_rows(
    column: ResultColumn,
    values: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Response> {
    let values: ArrayRef = Arc::new(StringViewArray::from_iter_values(values));
    let batch = RecordBatch::try_from_iter([(&column.name, values)])?;
    Ok(Response::Rows {
        columns: vec![column],
        batches: stream::iter([Ok(batch)]).boxed(),
    })
}
