//! One connection's state: its settings, its transaction, its cursors and its prepared statements.

mod background;
mod cursors;
mod prepared;
mod record;
mod settings;
mod transaction;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use slipher_common::text::format::Style;
use slipher_common::types::{MAX_VARCHAR_BYTES, ResultColumn, SqlType};
use slipher_common::{Result, SqlState};
use slipher_protocol::{Description, Login, Notices, Response, Severity, TransactionStatus};
use slipher_sql::statement::Statement;
use slipher_sql::{Parameters, Parsed, bind_query};
use tracing::Instrument;

pub use self::background::keep_tables;
use self::prepared::Prepared;
use self::settings::{Draft, IDLE_TIMEOUT, QUERY_GROUP, SLOT_COUNT, STATEMENT_TIMEOUT, Settings};
use self::transaction::{Block, OpenTransaction};
use crate::catalog::{Change, DatabaseId, SchemaId, now_micros};
use crate::commands::{
    Arguments, Command, Names, Scope, Warehouse, compression_columns, no_such_database,
    plan_column, text_column, text_rows,
};
use crate::workload::{Entry, Presence, recorded_text};

pub struct Session {
    warehouse: Arc<Warehouse>,
    login: Login,
    database: DatabaseId,
    /// Holding it keeps the database from being dropped or renamed.
    _presence: Presence,
    /// Of the statement that is running, for the history.
    text: String,
    temporary: Arc<OnceLock<SchemaId>>,
    notices: Notices,
    settings: Settings,
    block: Block,
    open: Option<OpenTransaction>,
    prepared: BTreeMap<String, Arc<Prepared>>,
}

impl Session {
    pub fn new(warehouse: Arc<Warehouse>, login: Login, notices: Notices) -> Result<Self> {
        let database = warehouse
            .catalog
            .latest()
            .database(&login.database)
            .map(|database| database.id);
        let database = database.ok_or_else(|| no_such_database(&login.database))?;
        let mut settings = Settings::default();
        for (name, value) in &login.parameters {
            // Drivers send keys of their own, and a refused one must not lock them out.
            if let Err(refusal) = settings.set(name, Some(value), false)
                && refusal.state != SqlState::UndefinedObject
            {
                notices.send(Severity::Warning, refusal);
            }
        }
        Ok(Self {
            database,
            _presence: warehouse.workload.sessions.enter(&login, database),
            text: String::new(),
            temporary: Arc::default(),
            warehouse,
            login,
            notices,
            settings,
            block: Block::Implicit,
            open: None,
            prepared: BTreeMap::new(),
        })
    }

    fn scope(&self, settings: Arc<Draft>) -> Result<Scope> {
        let latest = self.warehouse.catalog.latest();
        let (snapshot, committed) = match &self.open {
            Some(open) => (open.catalog.refresh()?, open.catalog.base()),
            None => (Arc::clone(&latest), Arc::clone(&latest)),
        };
        let statement_start_micros = now_micros();
        Ok(Scope {
            names: Names {
                snapshot,
                committed,
                latest,
                map: self.warehouse.cluster.slice_map()?,
                database: self.database,
                search_path: self.settings.search_path(&self.login.user)?,
                temporary: Arc::clone(&self.temporary),
                touched_table: Arc::default(),
            },
            warehouse: Arc::clone(&self.warehouse),
            within: Default::default(),
            database: self.login.database.clone(),
            user: self.login.user.clone(),
            process_id: self.login.process_id,
            statement_start_micros,
            transaction_start_micros: (self.open.as_ref())
                .map_or(statement_start_micros, |open| open.start_micros),
            zone: self.settings.zone(),
            settings,
        })
    }

    /// A scope that leaves the session as it is: it fixes no snapshot and keeps no setting.
    fn scope_to_describe(&self) -> Result<Scope> {
        self.scope(Draft::of(&self.settings))
    }

    fn description(
        &self,
        statement: &Statement,
        declared: &[Option<SqlType>],
    ) -> Result<Description> {
        let scope = self.scope_to_describe()?;
        let binder = scope.binder(Parameters::Declared(declared));
        let unused = || {
            let types = declared.iter();
            types
                .map(|known| known.unwrap_or(SqlType::Varchar(MAX_VARCHAR_BYTES)))
                .collect()
        };
        let (parameters, columns) = match statement {
            Statement::Query(query) => {
                let bound = bind_query(&binder, query)?;
                (bound.parameter_types, Some(bound.columns))
            }
            Statement::Insert(_) | Statement::Modify(_) | Statement::CreateTableAs(_) => {
                (scope.describe_write(statement, declared)?, None)
            }
            Statement::Declare { query, .. } => (bind_query(&binder, query)?.parameter_types, None),
            Statement::Fetch { cursor, .. } => {
                (unused(), Some(self.cursor(cursor)?.columns.clone()))
            }
            Statement::Execute(execute) => return self.describe_execute(execute, declared),
            Statement::Explain { statement, .. } => (
                self.description(statement, declared)?.parameters,
                Some(vec![plan_column()]),
            ),
            Statement::Show { name } => (
                unused(),
                Some(vec![text_column(self.settings.show(name)?.0)]),
            ),
            Statement::AnalyzeCompression(_) => (unused(), Some(compression_columns())),
            _ => (unused(), None),
        };
        Ok(Description {
            parameters,
            columns,
        })
    }

    async fn run(&mut self, statement: &Statement, arguments: Arguments<'_>) -> Result<Response> {
        self.admit(statement)?;
        match statement {
            Statement::Begin { read_only } => Ok(self.begin_block(*read_only)),
            Statement::Commit => self.end_block(true).await,
            Statement::Rollback => self.end_block(false).await,
            Statement::Set { name, value, local } => {
                self.open_transaction();
                self.settings.set(name, value.as_deref(), *local)?;
                Ok(Response::done("SET"))
            }
            Statement::Show { name } => {
                let (name, value) = self.settings.show(name)?;
                text_rows(text_column(name), [value])
            }
            Statement::Declare { cursor, query } => self.declare(cursor, query, arguments).await,
            Statement::Fetch { cursor, rows } => self.fetch(cursor, *rows),
            Statement::Close { cursor } => self.close(cursor.as_deref()),
            Statement::Prepare(prepare) => self.prepare(prepare),
            Statement::Deallocate { name } => Ok(self.deallocate(name.as_deref())),
            Statement::Execute(execute) => self.execute_prepared(execute, arguments, |it| it).await,
            &Statement::Explain {
                statement: ref explained,
                analyze,
                verbose,
            } if let Statement::Execute(execute) = &**explained => {
                let explain = |statement| Statement::Explain {
                    statement: Box::new(statement),
                    analyze,
                    verbose,
                };
                self.execute_prepared(execute, arguments, explain).await
            }
            Statement::Vacuum(_) => {
                // It has transactions of its own, which must not wait for the session's.
                self.commit().await?;
                self.run_command(statement, arguments).await
            }
            statement => self.run_command(statement, arguments).await,
        }
    }

    /// Runs a statement that works on the warehouse rather than on the session.
    async fn run_command(
        &mut self,
        statement: &Statement,
        arguments: Arguments<'_>,
    ) -> Result<Response> {
        let warehouse = Arc::clone(&self.warehouse);
        let query = warehouse.catalog.new_query_id().await?;
        let transaction = Arc::clone(&self.open_transaction().catalog);
        let draft = Draft::of(&self.settings);
        let scope = self.scope(Arc::clone(&draft))?;
        let touched_table = Arc::clone(&scope.names.touched_table);
        let entry = Entry {
            query,
            transaction: transaction.id(),
            process_id: self.login.process_id,
            user: self.login.user.clone(),
            database: self.login.database.clone(),
            query_group: recorded_text(self.settings.show(QUERY_GROUP)?.1).to_owned(),
            slot_count: self.settings.number(SLOT_COUNT).unwrap_or(1),
            kind: record::kind_of(statement).to_owned(),
            text: std::mem::take(&mut self.text),
            start_micros: scope.statement_start_micros,
            ..Entry::default()
        };
        let recording = warehouse.workload.begin(entry, self.login.control.clone());
        let command = Command {
            job: Arc::clone(&recording.job),
            scope,
            notices: self.notices.clone(),
            warehouse,
            transaction: Arc::clone(&transaction),
            query,
        };

        let span = tracing::info_span!("statement", query = query.0);
        // Errors and statements can quote the user's data and secrets, so neither is logged.
        tracing::info!(parent: &span, pid = self.login.process_id, "statement started");
        let outcome = command
            .run(statement, arguments)
            .instrument(span.clone())
            .await;
        let response = record::follow(outcome, recording, span)?;
        match statement {
            Statement::Query(_) => self.settings = draft.settings(),
            Statement::Ddl(ddl) => self.open_transaction().must_commit = ddl.commits(),
            Statement::Vacuum(_) => self.open_transaction().must_commit = true,
            _ => {}
        }
        // After LOCK the snapshot stays open, so that more tables can be locked before it is taken.
        if touched_table.load(Ordering::Relaxed) && !matches!(statement, Statement::Lock(_)) {
            transaction.fix_snapshot();
        }
        Ok(response)
    }
}

impl Drop for Session {
    /// Temporary tables that a crash leaves behind go when the leader next starts.
    fn drop(&mut self) {
        self.roll_back();
        if let Some(&id) = self.temporary.get() {
            let catalog = Arc::clone(&self.warehouse.catalog);
            tokio::spawn(async move {
                if let Err(error) = catalog
                    .commit(vec![Change::DropSchema { id, cascade: true }])
                    .await
                {
                    tracing::warn!(%error, "could not drop a session's temporary tables");
                }
            });
        }
    }
}

#[async_trait]
impl slipher_protocol::Session for Session {
    type Statement = Parsed;

    fn parse(&mut self, sql: &str) -> Result<Vec<Parsed>> {
        slipher_sql::parse_script(sql, self.settings.identifier_case())
    }

    async fn describe(
        &mut self,
        parsed: &Parsed,
        declared: &[Option<SqlType>],
    ) -> Result<Description> {
        if self.block == Block::Failed {
            self.admit(&parsed.statement)?;
        }
        let description = self.description(&parsed.statement, declared);
        description.map_err(|error| parsed.source.locate(error))
    }

    async fn execute(
        &mut self,
        parsed: &Parsed,
        arguments: Vec<(SqlType, ScalarValue)>,
    ) -> Result<Response> {
        self.text = record::text_of(parsed).to_owned();
        let outcome = self.run(&parsed.statement, &arguments).await;
        outcome.map_err(|error| parsed.source.locate(error))
    }

    async fn settle(&mut self) -> Result<()> {
        self.commit_if_due().await
    }

    fn cursor_columns(&self, name: &str) -> Option<Vec<ResultColumn>> {
        Some(self.cursor(name).ok()?.columns.clone())
    }

    fn is_cancellable(parsed: &Parsed) -> bool {
        !matches!(parsed.statement, Statement::Commit)
    }

    fn rows_tag(parsed: &Parsed, rows: usize) -> String {
        match parsed.statement {
            Statement::Show { .. } => "SHOW".to_owned(),
            Statement::Explain { .. } => "EXPLAIN".to_owned(),
            Statement::Fetch { .. } => format!("FETCH {rows}"),
            _ => format!("SELECT {rows}"),
        }
    }

    async fn sync(&mut self) -> Result<()> {
        match self.block {
            Block::Implicit => self.commit().await,
            Block::Explicit { .. } | Block::Failed => Ok(()),
        }
    }

    fn fail(&mut self) {
        self.roll_back();
        if self.block != Block::Implicit {
            self.block = Block::Failed;
        }
    }

    fn transaction_status(&self) -> TransactionStatus {
        match self.block {
            Block::Implicit => TransactionStatus::Idle,
            Block::Explicit { .. } => TransactionStatus::Open,
            Block::Failed => TransactionStatus::Failed,
        }
    }

    fn statement_timeout(&self) -> Option<Duration> {
        self.settings.timeout(STATEMENT_TIMEOUT)
    }

    fn idle_in_transaction_timeout(&self) -> Option<Duration> {
        self.settings.timeout(IDLE_TIMEOUT)
    }

    fn style(&self) -> Style {
        self.settings.style()
    }

    fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.settings.reported()
    }
}
