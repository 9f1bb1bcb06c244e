//! ANALYZE. Every write adds to a table's statistics, but only this takes deleted rows out of them.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlanBuilder;
use futures::TryStreamExt;
use slipher_common::ids::ColumnId;
use slipher_common::spec::Report;
use slipher_common::stats::ColumnStats;
use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::{Response, Severity};
use slipher_sql::statement::Analyze;

use super::Command;
use super::probe::columns_of;
use crate::catalog::{Analysis, Change, Kind, Table, TableStats};
use crate::cluster::StdinFeeds;
use crate::plan::{Planner, Purpose};

pub const ANALYZE_THRESHOLD: &str = "analyze_threshold_percent";

impl Command {
    pub(super) async fn analyze(&mut self, analyze: &Analyze) -> Result<Response> {
        let threshold = self.scope.settings.get(ANALYZE_THRESHOLD)?;
        let threshold: f64 = threshold.parse().map_err(SqlError::internal)?;
        let mut tag = "ANALYZE SKIP";
        for table in self.tables_to_analyze(analyze)? {
            let definition = &table.definition;
            let name = &definition.name;
            if definition.kind == Kind::View {
                self.skip(format!("skipping \"{name}\": a view has no statistics"));
                continue;
            }
            let all = definition.columns.iter().map(|entry| entry.column.id);
            let columns: Vec<_> = match &analyze.columns[..] {
                [] => all.collect(),
                named => {
                    (named.iter().map(|name| definition.column_id(name))).collect::<Result<_>>()?
                }
            };
            if 100.0 * (table.changed_rows as f64) < threshold * table.rows().max(1) as f64 {
                continue;
            }
            if analyze.verbose {
                let message = format!("analyzing \"{name}\"");
                let notice = SqlError::new(SqlState::SuccessfulCompletion, message);
                self.notices.send(Severity::Notice, notice);
            }
            let stats = self.measure(&table, &columns).await?;
            let is_whole = stats.len() == definition.columns.len();
            self.apply(Change::Analyze(Analysis {
                table: definition.id,
                changed_rows: if is_whole { table.changed_rows } else { 0 },
                stats,
            }))?;
            tag = "ANALYZE";
        }
        Ok(Response::done(tag))
    }

    fn tables_to_analyze(&self, analyze: &Analyze) -> Result<Vec<Arc<Table>>> {
        let names = &self.scope.names;
        if let Some(name) = &analyze.table {
            return Ok(vec![Arc::clone(names.relation(name)?)]);
        }
        let is_wanted = |table: &&Arc<Table>| {
            let schema = names.snapshot.schemas.get(&table.definition.schema);
            table.definition.kind != Kind::View
                && schema.is_some_and(|schema| match schema.temporary {
                    true => names.temporary.get() == Some(&schema.id),
                    false => schema.database == names.database,
                })
        };
        let tables = names.snapshot.tables.values().filter(is_wanted);
        Ok(tables.cloned().collect())
    }

    async fn measure(&self, table: &Arc<Table>, columns: &[ColumnId]) -> Result<TableStats> {
        let rows = LogicalPlanBuilder::scan("analyzed", columns_of(table, columns), None)?;
        let definition = &table.definition;
        let types = (definition.positions(columns).into_iter())
            .map(|position| definition.columns[position].column.sql_type);
        let query = self.warehouse.catalog.new_query_id().await?;
        let plan = Planner::new(&self.scope.names.map, query, Purpose::Run)
            .analyze(rows.plan(), types.collect())?;
        let mut totals = vec![ColumnStats::default(); columns.len()];
        let mut reports = self.start(&plan, StdinFeeds::new()).await?.batches;
        while let Some(batch) = reports.try_next().await? {
            for parts in Vec::<ColumnStats>::from_batch(&batch)? {
                (totals.iter_mut().zip(&parts)).for_each(|(total, part)| total.merge(part));
            }
        }
        Ok(columns.iter().copied().zip(totals).collect())
    }
}
