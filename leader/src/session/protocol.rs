//! The session as the wire protocol drives it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use futures::TryFutureExt;
use slipher_common::Result;
use slipher_common::text::format::Style;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_protocol::{Description, Response, TransactionStatus};
use slipher_sql::Parsed;
use slipher_sql::statement::Statement;

use super::settings::{IDLE_TIMEOUT, STATEMENT_TIMEOUT};
use super::transaction::Block;
use super::{Session, record};
use crate::workload::Planning;

/// A statement, and the memory of the script that it is part of.
pub struct Counted {
    parsed: Parsed,
    _memory: Arc<Planning>,
}

#[async_trait]
impl slipher_protocol::Session for Session {
    type Statement = Counted;

    fn parse(&mut self, sql: &str) -> Result<Vec<Counted>> {
        let planning = self.new_planning();
        let script = planning.run(|| slipher_sql::parse_script(sql, self.settings.lexicon()))??;
        let counted = script.into_iter().map(|parsed| Counted {
            parsed,
            _memory: Arc::clone(&planning),
        });
        Ok(counted.collect())
    }

    async fn describe(
        &mut self,
        Counted { parsed, .. }: &Counted,
        declared: &[Option<SqlType>],
    ) -> Result<Description> {
        if self.block == Block::Failed {
            self.admit(&parsed.statement)?;
        }
        self.new_planning().run(|| {
            let description = self.description(&parsed.statement, declared);
            description.map_err(|error| parsed.source.locate(error))
        })?
    }

    async fn execute(
        &mut self,
        Counted { parsed, .. }: &Counted,
        arguments: Vec<(SqlType, ScalarValue)>,
    ) -> Result<Response> {
        self.text = record::text_of(parsed);
        let planning = self.new_planning();
        self.planning = Arc::downgrade(&planning);
        let running = self.run(&parsed.statement, &arguments);
        let running = running.map_err(|error| parsed.source.locate(error));
        planning.follow(running).await
    }

    async fn settle(&mut self) -> Result<()> {
        self.commit_if_due().await
    }

    fn cursor_columns(&self, name: &str) -> Option<Vec<ResultColumn>> {
        Some(self.cursor(name).ok()?.columns.clone())
    }

    fn is_cancellable(Counted { parsed, .. }: &Counted) -> bool {
        !matches!(parsed.statement, Statement::Commit)
    }

    fn rows_tag(Counted { parsed, .. }: &Counted, rows: usize) -> String {
        match parsed.statement {
            Statement::Show { .. } | Statement::ShowDefinition(_) | Statement::Operation(_) => {
                "SHOW".to_owned()
            }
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

    fn idle_timeout(&self) -> Option<Duration> {
        let in_block = self
            .settings
            .timeout(IDLE_TIMEOUT)
            .filter(|_| self.block != Block::Implicit);
        let of_user = self
            .user
            .account
            .session_timeout_seconds
            .map(|it| Duration::from_secs(it.into()));
        in_block.into_iter().chain(of_user).min()
    }

    fn style(&self) -> Style {
        self.settings.style()
    }

    fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.settings.reported()
    }
}
