//! The queries that a statement runs for its own checks. Their tables have the columns `c0`, `c1`
//! and so on, so no text of a user's is ever part of one.

use std::sync::Arc;

use datafusion::logical_expr::TableSource;
use futures::TryStreamExt;
use slipher_common::Result;
use slipher_common::ids::{ColumnId, TableId};
use slipher_common::text::format::{Style, TextWriter};
use slipher_optimizer::optimize;
use slipher_sql::bind_over;

use super::Command;
use crate::catalog::{Table, changed_meanwhile};
use crate::cluster::StdinFeeds;
use crate::plan::relation_as;

pub(super) fn column_name(position: usize) -> String {
    format!("c{position}")
}

pub(super) fn columns_of(table: &Arc<Table>, ids: &[ColumnId]) -> Arc<dyn TableSource> {
    let entries =
        table
            .definition
            .positions(ids)
            .into_iter()
            .enumerate()
            .map(|(place, position)| {
                let mut entry = table.definition.columns[position].clone();
                entry.column.name = column_name(place);
                entry
            });
    Arc::new(relation_as(table, &entries.collect::<Vec<_>>()))
}

impl Command {
    /// The table as a commit would leave it now.
    pub(super) fn newest(&self, id: TableId) -> Result<Arc<Table>> {
        let table = self.transaction.as_if_committed()?.tables.get(&id).cloned();
        table.ok_or_else(|| changed_meanwhile("the table"))
    }

    /// The text of any one row of a query that yields no NULL.
    pub(super) async fn first_row(
        &self,
        sql: &str,
        tables: &[(&str, Arc<dyn TableSource>)],
    ) -> Result<Option<Vec<String>>> {
        let bound = bind_over(
            &self.scope.plain_binder(),
            &format!("{sql} LIMIT 1"),
            tables,
        )?;
        let query = self.warehouse.catalog.new_query_id().await?;
        let plan = self.planner_as(query).query(&optimize(bound.plan)?)?;
        let batches: Vec<_> = self
            .start(&plan, StdinFeeds::new())
            .await?
            .batches
            .try_collect()
            .await?;
        let Some(row) = batches.iter().find(|batch| batch.num_rows() > 0) else {
            return Ok(None);
        };
        let style = Style {
            zone: self.scope.zone,
            ..Style::DEFAULT
        };
        let values = row
            .columns()
            .iter()
            .zip(&bound.columns)
            .map(|(array, column)| {
                let mut text = Vec::new();
                TextWriter::new(array, column.sql_type)?
                    .styled(style)
                    .write(0, &mut text);
                Ok(String::from_utf8_lossy(&text).into_owned())
            });
        values.collect::<Result<_>>().map(Some)
    }
}
