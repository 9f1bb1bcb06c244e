//! One connection's state: its settings, its transaction, its cursors and its prepared statements.

mod background;
mod cursors;
mod jobs;
mod prepared;
mod protocol;
mod record;
mod refresh;
mod settings;
mod transaction;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};

use slipher_common::Result;
use slipher_common::access::PrincipalKind;
use slipher_common::types::{MAX_VARCHAR_BYTES, SqlType};
use slipher_protocol::{Description, Login, Notices, Response};
use slipher_sql::statement::Statement;
use slipher_sql::{Parameters, bind_query};
use tracing::Instrument;

pub use self::background::keep_tables;
pub use self::jobs::run_copy_jobs;
use self::prepared::Prepared;
pub use self::refresh::refresh_views;
use self::settings::{Draft, QUERY_GROUP, RECORD_SYSTEM_QUERIES, SLOT_COUNT, Settings};
use self::transaction::{Block, OpenTransaction};
use crate::catalog::{Change, DatabaseId, Principal, PrincipalId, Rights, SchemaId, now_micros};
use crate::commands::{
    Arguments, Command, Names, Scope, Warehouse, compression_columns, definition_column,
    no_such_database, plan_column, snapshot_columns, text_column, text_rows,
};
use crate::workload::{Entry, Planning, Presence, recorded_text};

pub struct Session {
    warehouse: Arc<Warehouse>,
    login: Login,
    /// The one that logged in, as it was then.
    user: Principal,
    database: DatabaseId,
    /// Holding it keeps the database from being dropped or renamed.
    _presence: Presence,
    /// Of the statement that is running, for the history.
    text: String,
    /// Of that statement too.
    planning: Weak<Planning>,
    temporary: Arc<OnceLock<SchemaId>>,
    notices: Notices,
    settings: Settings,
    block: Block,
    open: Option<OpenTransaction>,
    prepared: BTreeMap<String, Arc<Prepared>>,
}

impl Session {
    /// Only a session that has a client is given `max_connections`.
    pub fn new(
        warehouse: Arc<Warehouse>,
        login: Login,
        notices: Notices,
        max_connections: Option<usize>,
    ) -> Result<Self> {
        let latest = warehouse.catalog.latest();
        let user = latest.access.named(PrincipalKind::User, &login.user)?;
        let database = latest
            .database(&login.database)
            .ok_or_else(|| no_such_database(&login.database))?;
        let settings = Settings::at_login(&login, user, &notices);
        Ok(Self {
            database: database.id,
            user: user.clone(),
            _presence: warehouse.workload.sessions.enter(
                &login,
                user,
                database,
                max_connections,
            )?,
            text: String::new(),
            planning: Weak::new(),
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

    /// Runs one statement for `login`, which has no client, and commits it.
    async fn run_unattended(
        warehouse: &Arc<Warehouse>,
        login: Login,
        text: &str,
        statement: &Statement,
    ) -> Result<()> {
        let control = login.control.clone();
        let mut session = Self::new(Arc::clone(warehouse), login, Notices::channel().0, None)?;
        session.text = recorded_text(text).to_owned();
        tokio::select! {
            outcome = session.new_planning().follow(session.run(statement, &[])) => drop(outcome?),
            error = control.interrupted() => return Err(error),
        }
        session.commit().await
    }

    fn new_planning(&self) -> Arc<Planning> {
        let budget = Arc::clone(&self.warehouse.cluster.budget);
        Planning::new(budget, self.login.control.clone())
    }

    fn scope(&self, settings: Arc<Draft>) -> Result<Scope> {
        let latest = self.warehouse.catalog.latest();
        let (snapshot, committed) = match &self.open {
            Some(open) => (open.catalog.refresh()?, open.catalog.base()),
            None => (Arc::clone(&latest), Arc::clone(&latest)),
        };
        let statement_start_micros = now_micros();
        let rights = Arc::new(Rights::of(snapshot.access.clone(), self.settings.user)?);
        if self.settings.user != self.user.id {
            rights
                .of_another(self.user.id)?
                .require_superuser("act as another user")?;
        }
        let user = Arc::clone(&rights.user);
        Ok(Scope {
            names: Names {
                snapshot,
                committed,
                latest,
                rights,
                map: self.warehouse.cluster.slice_map()?,
                database: self.database,
                search_path: self.settings.search_path(&user.name)?,
                temporary: Arc::clone(&self.temporary),
                touched_table: Arc::default(),
                newest_function: None,
            },
            warehouse: Arc::clone(&self.warehouse),
            within: Default::default(),
            database: self.login.database.clone(),
            user,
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
                return Ok(Description {
                    parameters: bound.parameter_types,
                    oid_parameters: bound.oid_parameters,
                    columns: Some(bound.columns),
                });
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
            Statement::ShowDefinition(_) => (unused(), Some(vec![definition_column()])),
            Statement::AnalyzeCompression(_) => (unused(), Some(compression_columns())),
            Statement::Operation(it) if it.is_listing() => (unused(), Some(snapshot_columns())),
            _ => (unused(), None),
        };
        Ok(Description {
            parameters,
            oid_parameters: Vec::new(),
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
            Statement::Become { user, local } => self.act_as(user.as_deref(), *local),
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
            Statement::Vacuum(_) | Statement::Operation(_) if statement.runs_alone().is_some() => {
                // It has transactions of its own, which must not wait for the session's.
                self.commit().await?;
                self.run_command(statement, arguments).await
            }
            statement => self.run_command(statement, arguments).await,
        }
    }

    /// SET SESSION AUTHORIZATION. What counts is whether the user that logged in is a superuser now.
    fn act_as(&mut self, name: Option<&str>, local: bool) -> Result<Response> {
        self.open_transaction();
        let mut user = self.user.id;
        if let Some(name) = name {
            let access = self.scope_to_describe()?.names.rights.access.clone();
            let rights = Rights::of(access, user)?;
            if name != rights.user.name {
                rights.require_superuser("set session authorization")?;
            }
            user = rights.access.named(PrincipalKind::User, name)?.id;
        }
        self.settings.act_as(user, local);
        Ok(Response::done("SET"))
    }

    fn notices(&self) -> Notices {
        self.notices.at_least(self.settings.least_severity())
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
            user: scope.user.name.clone(),
            user_id: scope.user.id,
            database: self.login.database.clone(),
            query_group: recorded_text(self.settings.show(QUERY_GROUP)?.1).to_owned(),
            slot_count: self.settings.number(SLOT_COUNT).unwrap_or(1),
            kind: record::kind_of(statement).to_owned(),
            text: std::mem::take(&mut self.text),
            start_micros: scope.statement_start_micros,
            ..Entry::default()
        };
        let mut recording =
            warehouse
                .workload
                .begin(entry, &scope.names.rights, self.login.control.clone());
        let command = Command {
            job: Arc::clone(&recording.job),
            _memory: self.planning.upgrade(),
            scope,
            notices: self.notices(),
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
        recording.is_trivial = matches!(statement, Statement::Query(_))
            && !touched_table.load(Ordering::Relaxed)
            && self.settings.show(RECORD_SYSTEM_QUERIES)?.1 == "off";
        let response = record::follow(outcome, recording, span)?;
        match statement {
            Statement::Query(_) => self.settings = draft.settings(),
            Statement::Ddl(ddl) => self.open_transaction().must_commit = ddl.commits(),
            Statement::Vacuum(_) | Statement::Operation(_) => {
                self.open_transaction().must_commit = statement.runs_alone().is_some();
            }
            _ => {}
        }
        // After LOCK the snapshot stays open, so that more tables can be locked before it is taken.
        if touched_table.load(Ordering::Relaxed) && !matches!(statement, Statement::Lock(_)) {
            transaction.fix_snapshot();
        }
        Ok(response)
    }
}

/// For work on the object with this OID.
fn unattended(warehouse: &Warehouse, user: PrincipalId, database: &str, object: u32) -> Login {
    Login {
        user: warehouse
            .catalog
            .latest()
            .access
            .name_of(user)
            .unwrap_or_default()
            .to_owned(),
        database: database.to_owned(),
        parameters: Default::default(),
        // Clients' ids count up from the other end.
        process_id: i32::MAX - object.cast_signed(),
        control: Default::default(),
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
