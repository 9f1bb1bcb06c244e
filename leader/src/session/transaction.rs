//! Where a session's transactions begin and end.

use std::collections::HashMap;
use std::sync::Arc;

use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::{Response, Severity};
use slipher_sql::statement::Statement;

use super::Session;
use super::cursors::Cursor;
use super::settings::Settings;
use crate::catalog::{Transaction, now_micros};

/// Where the session stands with BEGIN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Block {
    /// Statements commit together when the client's message ends.
    Implicit,
    Explicit {
        read_only: bool,
    },
    /// Nothing but the block's end is accepted.
    Failed,
}

pub struct OpenTransaction {
    pub start_micros: i64,
    /// What a rollback restores.
    settings: Settings,
    pub catalog: Arc<Transaction>,
    pub cursors: HashMap<String, Cursor>,
    /// Set by a statement that commits as soon as it has run.
    pub must_commit: bool,
}

impl Session {
    pub(super) fn open_transaction(&mut self) -> &mut OpenTransaction {
        self.open.get_or_insert_with(|| OpenTransaction {
            start_micros: now_micros(),
            settings: self.settings.clone(),
            catalog: Transaction::begin(&self.warehouse.catalog, self.login.process_id),
            cursors: HashMap::new(),
            must_commit: false,
        })
    }

    pub(super) fn admit(&self, statement: &Statement) -> Result<()> {
        match self.block {
            Block::Failed if !matches!(statement, Statement::Commit | Statement::Rollback) => {
                let message = "current transaction is aborted, commands ignored until end of transaction block";
                Err(SqlError::new(SqlState::InFailedSqlTransaction, message))
            }
            Block::Explicit { read_only: true } if statement.writes() => Err(SqlError::new(
                SqlState::ReadOnlySqlTransaction,
                "transaction is read-only",
            )),
            Block::Explicit { .. } if let Some(name) = statement.runs_alone() => {
                let message = format!("{name} cannot run inside a transaction block");
                Err(SqlError::new(SqlState::ActiveSqlTransaction, message))
            }
            Block::Implicit | Block::Explicit { .. } | Block::Failed => Ok(()),
        }
    }

    /// A block stays open, and its next statement begins another transaction.
    pub(super) async fn commit(&mut self) -> Result<()> {
        if let Some(open) = &self.open
            && let Some(shortfall) = self
                .warehouse
                .cluster
                .commit(Arc::clone(&open.catalog))
                .await?
        {
            self.notices().send(Severity::Warning, shortfall);
        }
        self.open = None;
        self.settings.forget_local();
        Ok(())
    }

    /// As in Redshift, TRUNCATE commits all that came before it too.
    pub(super) async fn commit_if_due(&mut self) -> Result<()> {
        if !self.open.as_ref().is_some_and(|open| open.must_commit) {
            return Ok(());
        }
        self.commit().await?;
        if self.block != Block::Implicit {
            let notice = SqlError::new(
                SqlState::SuccessfulCompletion,
                "TRUNCATE has committed the transaction",
            )
            .detail("A ROLLBACK undoes only what follows.")
            .hint("Use DELETE to remove rows inside a transaction.");
            self.notices().send(Severity::Notice, notice);
        }
        Ok(())
    }

    pub(super) fn roll_back(&mut self) {
        if let Some(open) = self.open.take() {
            open.catalog.roll_back();
            self.settings = open.settings;
        }
    }

    pub(super) fn begin_block(&mut self, read_only: bool) -> Response {
        if self.block == Block::Implicit {
            self.block = Block::Explicit { read_only };
            self.open_transaction();
        } else {
            self.warn(
                SqlState::ActiveSqlTransaction,
                "there is already a transaction in progress",
            );
        }
        Response::done("BEGIN")
    }

    pub(super) async fn end_block(&mut self, commit: bool) -> Result<Response> {
        if self.block == Block::Implicit {
            self.warn(
                SqlState::NoActiveSqlTransaction,
                "there is no transaction in progress",
            );
        }
        if std::mem::replace(&mut self.block, Block::Implicit) != Block::Failed && commit {
            self.commit().await?;
            return Ok(Response::done("COMMIT"));
        }
        self.roll_back();
        Ok(Response::done("ROLLBACK"))
    }

    fn warn(&self, state: SqlState, message: &str) {
        self.notices()
            .send(Severity::Warning, SqlError::new(state, message));
    }
}
