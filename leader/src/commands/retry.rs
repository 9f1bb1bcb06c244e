//! Runs a statement again when it has lost a node, and its client has seen nothing of it.
//!
//! Each attempt has a new query id and the current slice map, so what an earlier one still writes is
//! garbage. Commits are not repeated, and nor is a COPY FROM STDIN, which fails only after this.

use slipher_common::{Result, SqlError};
use slipher_protocol::Response;
use slipher_sql::statement::{Operation, Statement};

use super::{Arguments, Command};
use crate::cluster::MAX_ATTEMPTS;

impl Command {
    pub async fn run(
        mut self,
        statement: &Statement,
        arguments: Arguments<'_>,
    ) -> Result<Response> {
        // One starts over by itself. The other would wait for this hold on its slice map.
        if matches!(statement, Statement::Unload(_))
            || matches!(statement, Statement::Operation(it) if matches!(**it, Operation::DropNode(_)))
        {
            return self.attempt(statement, arguments).await;
        }
        let (mark, mut attempts) = (self.transaction.mark(), 0);
        loop {
            match self.clone().attempt(statement, arguments).await {
                Err(error) => self.start_over(error, &mut attempts).await?,
                response => return response,
            }
            self.transaction.rewind(&mark);
        }
    }

    /// Makes this the next attempt, or returns `error` if there is to be none.
    pub(super) async fn start_over(&mut self, error: SqlError, attempts: &mut usize) -> Result<()> {
        *attempts += 1;
        if error.lost.is_none() || *attempts >= MAX_ATTEMPTS {
            return Err(error);
        }
        self.job.start_over();
        self.scope.names.map = self
            .warehouse
            .cluster
            .map_after(&error)
            .await
            .ok_or(error)?;
        self.query = self.warehouse.catalog.new_query_id().await?;
        tracing::info!(
            as_query = self.query.0,
            "a node was lost, so the statement starts over"
        );
        Ok(())
    }
}
