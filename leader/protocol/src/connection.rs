//! A logged-in client's requests, one at a time, and the simple query protocol.
//!
//! Statements outside BEGIN share an implicit transaction, which ends with the query message or
//! at Sync. It commits before the client is told that all went well.

mod copy;
mod copy_out;
mod cursor;
mod extended;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::scalar::ScalarValue;
use futures::stream::BoxStream;
use pgwire::messages::response::{self, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::ParameterStatus;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState};

use crate::interrupt::{Outcome, Stop, catch_panic};
use crate::values::{Dialect, Formats, describe_columns};
use crate::wire::{Request, Wire};
use crate::{Response, Session, TransactionStatus};
use copy::copy_in;
use copy_out::copy_out;
use cursor::Cursor;
use extended::{Portal, Prepared};

pub struct Connection<'a, S: Session> {
    wire: &'a mut Wire,
    // Declared before the session, so that running queries are dropped before their transaction.
    portals: HashMap<String, Portal<S>>,
    statements: HashMap<String, Arc<Prepared<S>>>,
    session: S,
    dialect: Dialect,
    reported_settings: Vec<(&'static str, String)>,
}

/// What is still to be sent for a statement that has been executed.
enum Reply {
    Done {
        tag: String,
    },
    Rows {
        columns: Vec<ResultColumn>,
        batches: BoxStream<'static, Result<RecordBatch>>,
    },
}

impl<'a, S: Session> Connection<'a, S> {
    pub fn new(wire: &'a mut Wire, session: S, dialect: Dialect) -> Self {
        Self {
            wire,
            portals: HashMap::new(),
            statements: HashMap::new(),
            session,
            dialect,
            reported_settings: Vec::new(),
        }
    }

    pub async fn run(mut self) -> Outcome<Infallible> {
        self.ready().await?;
        loop {
            let outcome = match self.request().await? {
                Request::Query(sql) => self.query(sql).await,
                Request::Sync => self.sync().await,
                Request::Extended(request) => {
                    match self.extended(request).await {
                        Ok(()) => continue,
                        Err(stop) => self.fail(stop)?,
                    }
                    // The client may have sent more on the assumption that this would work.
                    self.wire.flush().await?;
                    while !matches!(self.request().await?, Request::Sync) {}
                    Ok(())
                }
                Request::Flush => {
                    self.wire.flush().await?;
                    continue;
                }
                // The rest of a COPY that failed while the client was still sending.
                Request::CopyData(_) | Request::CopyDone | Request::CopyFail(_) => continue,
            };
            outcome.or_else(|stop| self.fail(stop))?;
            self.ready().await?;
        }
    }

    async fn request(&mut self) -> Outcome<Request> {
        let Some(limit) = self.session.idle_timeout() else {
            return self.wire.request().await;
        };
        let request = tokio::time::timeout(limit, self.wire.request()).await;
        request.unwrap_or_else(|_| {
            let (state, kind) = match self.is_in_block() {
                true => (
                    SqlState::IdleInTransactionSessionTimeout,
                    "idle-in-transaction",
                ),
                false => (SqlState::IdleSessionTimeout, "idle-session"),
            };
            Err(Stop::Fatal(SqlError::new(
                state,
                format!("terminating connection due to {kind} timeout"),
            )))
        })
    }

    async fn query(&mut self, sql: Result<String>) -> Outcome {
        self.statements.remove("");
        self.portals.remove("");
        let statements = self.parse(&sql?).await?;
        let Some((last, others)) = statements.split_last() else {
            self.sync().await?;
            return Ok(self.wire.outbox.send(EmptyQueryResponse::new())?);
        };
        for statement in others {
            let tag = self.run_whole(statement).await?;
            self.wire.outbox.complete(tag)?;
            self.start_clock();
        }
        let tag = self.run_whole(last).await?;
        self.sync().await?;
        Ok(self.wire.outbox.complete(tag)?)
    }

    /// Sends everything but the command tag, which it returns.
    async fn run_whole(&mut self, statement: &S::Statement) -> Outcome<String> {
        match self.execute(statement, Vec::new()).await? {
            Reply::Done { tag } => Ok(tag),
            Reply::Rows { columns, batches } => {
                let formats = Formats::default();
                self.wire
                    .outbox
                    .send(describe_columns(&columns, &formats)?)?;
                let mut cursor = Cursor::new(
                    columns,
                    batches,
                    formats,
                    self.dialect,
                    self.session.style(),
                );
                let rows = cursor.send(self.wire, usize::MAX).await?;
                Ok(S::rows_tag(statement, rows))
            }
        }
    }

    fn start_clock(&self) {
        self.wire
            .control
            .start_clock(self.session.statement_timeout());
    }

    /// The time that it takes counts towards the first statement's.
    async fn parse(&mut self, sql: &str) -> Result<Vec<S::Statement>> {
        self.start_clock();
        let session = &mut self.session;
        catch_panic(async move { session.parse(sql) }).await
    }

    /// Runs a statement, and sees a COPY or a DEALLOCATE through, as both protocols do alike.
    async fn execute(
        &mut self,
        statement: &S::Statement,
        parameters: Vec<(SqlType, ScalarValue)>,
    ) -> Outcome<Reply> {
        let was_in_block = self.is_in_block();
        let work = self.session.execute(statement, parameters);
        let response = match S::is_cancellable(statement) {
            true => self.wire.wait(work).await?,
            false => catch_panic(work).await?,
        };
        catch_panic(self.session.settle()).await?;
        if was_in_block && !self.is_in_block() {
            self.portals.clear();
        }
        let tag = match response {
            Response::Done { tag } => tag,
            Response::Rows { columns, batches } => return Ok(Reply::Rows { columns, batches }),
            Response::CopyIn {
                columns,
                data,
                done,
            } => copy_in(self.wire, columns, data, done).await?,
            Response::CopyOut {
                columns,
                batches,
                layout,
            } => copy_out(self.wire, &columns, batches, &layout, self.session.style()).await?,
            Response::Deallocate { name } => self.deallocate(name.as_deref())?,
        };
        Ok(Reply::Done { tag })
    }

    async fn sync(&mut self) -> Outcome {
        if !self.is_in_block() {
            self.portals.clear();
        }
        Ok(catch_panic(self.session.sync()).await?)
    }

    /// Whether the client has said BEGIN. Portals last as long as their transaction.
    fn is_in_block(&self) -> bool {
        self.session.transaction_status() != TransactionStatus::Idle
    }

    /// Reports a statement's error, and passes on whatever ends the connection.
    fn fail(&mut self, stop: Stop) -> Outcome {
        match stop {
            Stop::Error(error) => {
                self.portals.clear();
                self.session.fail();
                Ok(self.wire.outbox.error(&error)?)
            }
            Stop::Fatal(_) | Stop::Closed => Err(stop),
        }
    }

    async fn ready(&mut self) -> Outcome {
        let settings = self.session.reported_settings();
        for setting in settings
            .iter()
            .filter(|now| !self.reported_settings.contains(now))
        {
            let (name, value) = setting.clone();
            self.wire
                .outbox
                .send(ParameterStatus::new(name.to_owned(), value))?;
        }
        self.reported_settings = settings;

        let status = match self.session.transaction_status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        };
        self.wire.outbox.send(ReadyForQuery::new(status))?;
        self.wire.flush().await
    }
}
