//! What the protocol needs from the database behind it.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::scalar::ScalarValue;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use slipher_common::text::format::Style;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::unload::StdoutLayout;
use slipher_common::{Result, SqlError};
use tokio::sync::mpsc;

use crate::{Control, Verifiers};

/// Admits clients and gives each a session.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    type Session: Session;

    /// How this client must prove who it is. An error ends the connection.
    fn challenge(&self, login: &Login) -> Result<Challenge>;

    /// Called once the client has met the challenge. An error ends the connection.
    async fn connect(&self, login: Login, notices: Notices) -> Result<Self::Session>;
}

/// One client's state in the database. Dropping it must abandon its open transaction.
#[async_trait]
pub trait Session: Send + 'static {
    type Statement: Send + Sync + 'static;

    /// Splits and parses `sql`. Blank text has no statements.
    fn parse(&mut self, sql: &str) -> Result<Vec<Self::Statement>>;

    /// Finds a statement's types without running it. `declared` holds the parameter types that
    /// the client named; the others are to be inferred.
    async fn describe(
        &mut self,
        statement: &Self::Statement,
        declared: &[Option<SqlType>],
    ) -> Result<Description>;

    /// Runs a statement. Cancelling drops this future, or the response that it gave.
    ///
    /// Each value has its type's Arrow type, NULL too. A DECIMAL parameter has the precision and
    /// scale of its value. A string is always a VARCHAR, and like a VARBYTE has the length of its
    /// value if that is greater than described.
    async fn execute(
        &mut self,
        statement: &Self::Statement,
        parameters: Vec<(SqlType, ScalarValue)>,
    ) -> Result<Response>;

    /// Called after each `execute` that succeeds, for a statement that commits. Never cancelled.
    async fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// The columns of the cursor that DECLARE gave this name. Drivers describe it as a portal.
    fn cursor_columns(&self, _name: &str) -> Option<Vec<ResultColumn>> {
        None
    }

    /// False for a statement, such as COMMIT, whose `execute` must run to its end once begun.
    fn is_cancellable(statement: &Self::Statement) -> bool;

    /// The command tag of a statement that has returned so many rows.
    fn rows_tag(statement: &Self::Statement, rows: usize) -> String;

    /// Commits the implicit transaction, if there is one. Called at Sync, and in a simple query
    /// before its last command tag is sent. Never cancelled.
    async fn sync(&mut self) -> Result<()>;

    /// Aborts the transaction. Called after every error sent to the client.
    fn fail(&mut self);

    fn transaction_status(&self) -> TransactionStatus;

    /// How long a statement may take, from its start until its last row is sent.
    fn statement_timeout(&self) -> Option<Duration> {
        None
    }

    /// How long the client may stay silent, as its transaction stands.
    fn idle_timeout(&self) -> Option<Duration> {
        None
    }

    /// That of values in text, in results and in parameters.
    fn style(&self) -> Style;

    /// The settings that the client is told of, at start-up and when they change.
    fn reported_settings(&self) -> Vec<(&'static str, String)>;
}

/// Who a client says it is.
#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    /// The user's name, if the client named no database.
    pub database: String,
    /// The other keys of the start-up message, known or not.
    pub parameters: BTreeMap<String, String>,
    /// Unique among live connections.
    pub process_id: i32,
    pub control: Control,
}

pub enum Challenge {
    Trust,
    Password(Verifiers),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub parameters: Vec<SqlType>,
    /// The positions of those that are compared with an `oid`.
    pub oid_parameters: Vec<usize>,
    /// `None` for a statement that returns no rows.
    pub columns: Option<Vec<ResultColumn>>,
}

pub enum Response {
    Done {
        tag: String,
    },
    /// Each array has the Arrow type of its column.
    Rows {
        columns: Vec<ResultColumn>,
        batches: BoxStream<'static, Result<RecordBatch>>,
    },
    /// The client's bytes go to `data`, which closes when they are complete; `done` then gives
    /// the command tag. If they never are, `done` is dropped before `data` closes.
    CopyIn {
        columns: usize,
        data: mpsc::Sender<Result<Bytes>>,
        done: BoxFuture<'static, Result<String>>,
    },
    /// As `Rows`, but each is sent as a line of text.
    CopyOut {
        columns: Vec<ResultColumn>,
        batches: BoxStream<'static, Result<RecordBatch>>,
        layout: StdoutLayout,
    },
    /// Asks the connection to drop one of its prepared statements, or with no name all of them.
    Deallocate {
        name: Option<String>,
    },
}

impl Response {
    pub fn done(tag: impl Into<String>) -> Self {
        Self::Done { tag: tag.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    /// Outside BEGIN, whether or not an implicit transaction is open.
    Idle,
    Open,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Notice,
    Warning,
    /// No setting holds it back.
    Info,
}

/// Sends messages to a client, ahead of the running statement's outcome.
#[derive(Clone, Debug)]
pub struct Notices {
    sender: mpsc::UnboundedSender<(Severity, SqlError)>,
    least: Severity,
}

impl Notices {
    /// A handle, and where its notices arrive.
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<(Severity, SqlError)>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (
            Self {
                sender,
                least: Severity::Notice,
            },
            receiver,
        )
    }

    /// A handle that leaves out those of less severity.
    pub fn at_least(&self, least: Severity) -> Self {
        Self {
            least,
            ..self.clone()
        }
    }

    pub fn send(&self, severity: Severity, notice: SqlError) {
        if severity >= self.least {
            // A client that has left needs no notices.
            let _ = self.sender.send((severity, notice));
        }
    }
}
