//! ANALYZE. Every write adds to a table's statistics, but only this takes deleted rows out of them.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlanBuilder;
use futures::TryStreamExt;
use slipher_common::ids::ColumnId;
use slipher_common::spec::Report;
use slipher_common::stats::ColumnStats;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError};
use slipher_protocol::{Response, Severity};
use slipher_sql::statement::{Analyze, TableName};
use slipher_transport::plan::Spec;

use super::Command;
use super::probe::columns_of;
use crate::catalog::{Analysis, Change, DatabaseId, Need, PrincipalId, Table, TableDefinition};
use crate::cluster::StdinFeeds;

pub const ANALYZE_THRESHOLD: &str = "analyze_threshold_percent";

impl Command {
    pub(super) async fn analyze(&mut self, analyze: &Analyze) -> Result<Response> {
        let threshold = self.scope.settings.get(ANALYZE_THRESHOLD)?;
        let threshold: f64 = threshold.parse().map_err(SqlError::internal)?;
        let mut tag = "ANALYZE SKIP";
        for table in self.named_or_all(analyze.table.as_ref())? {
            let definition = &table.definition;
            let name = &definition.name;
            if !definition.kind.has_segments() {
                self.skip(format!(
                    "skipping \"{name}\": {} has no statistics",
                    definition.kind.with_article()
                ));
                continue;
            }
            let columns = named_or_all_columns(definition, &analyze.columns)?;
            if 100.0 * (table.changed_rows as f64) < threshold * table.rows().max(1) as f64 {
                continue;
            }
            if analyze.verbose {
                self.tell(Severity::Notice, format!("analyzing \"{name}\""));
            }
            self.refresh_statistics(&table, &columns).await?;
            tag = "ANALYZE";
        }
        Ok(Response::done(tag))
    }

    /// For ANALYZE and VACUUM. With no name, all that hold rows in the session's database and are
    /// the user's to keep up.
    pub(super) fn named_or_all(&self, name: Option<&TableName>) -> Result<Vec<Arc<Table>>> {
        let names = &self.scope.names;
        let need = |database: DatabaseId| match names.rights.acts_as(PrincipalId::OPERATOR)
            || names.rights.owns(database.0)
        {
            true => Need::NOTHING,
            false => Need::OWNERSHIP,
        };
        if let Some(name) = name {
            let need = need(names.database(name.database.as_deref())?.id);
            return Ok(vec![Arc::clone(names.relation(name, need)?)]);
        }
        let is_wanted = |table: &&Arc<Table>| {
            let schema = names.snapshot.schemas.get(&table.definition.schema);
            table.definition.kind.has_segments()
                && names.rights.has_on(&table.definition, need(names.database))
                && schema.is_some_and(|schema| match schema.temporary {
                    true => names.temporary.get() == Some(&schema.id),
                    false => schema.database == names.database,
                })
        };
        let tables = names.snapshot.tables.values().filter(is_wanted);
        Ok(tables.cloned().collect())
    }

    pub(super) async fn refresh_statistics(
        &mut self,
        table: &Arc<Table>,
        columns: &[ColumnId],
    ) -> Result<()> {
        let mut totals = vec![ColumnStats::default(); columns.len()];
        let add = |parts: Vec<ColumnStats>| {
            (totals.iter_mut().zip(&parts)).for_each(|(total, part)| total.merge(part));
        };
        self.measure(table, columns, Spec::Analyze, None, add)
            .await?;
        let is_whole = columns.len() == table.definition.columns.len();
        self.apply(Change::Analyze(Analysis {
            table: table.definition.id,
            rows: table.rows(),
            changed_rows: if is_whole { table.changed_rows } else { 0 },
            stale_rows: if is_whole { table.stale_rows } else { 0 },
            stats: columns.iter().copied().zip(totals).collect(),
        }))
    }

    /// Gives `add` each report that `spec` makes of `columns`. `limit` counts rows on each slice.
    pub(super) async fn measure<R: Report>(
        &self,
        table: &Arc<Table>,
        columns: &[ColumnId],
        spec: fn(Vec<SqlType>) -> Spec,
        limit: Option<usize>,
        mut add: impl FnMut(R),
    ) -> Result<()> {
        let rows = LogicalPlanBuilder::scan("analyzed", columns_of(table, columns), None)?;
        let definition = &table.definition;
        let types = (definition.positions(columns).into_iter())
            .map(|position| definition.columns[position].column.sql_type);
        let query = self.warehouse.catalog.new_query_id().await?;
        let plan =
            self.planner_as(query)
                .measure::<R>(rows.plan(), spec(types.collect()), limit)?;
        let mut reports = self.start(&plan, StdinFeeds::new()).await?.batches;
        while let Some(batch) = reports.try_next().await? {
            R::from_batch(&batch)?.into_iter().for_each(&mut add);
        }
        Ok(())
    }
}

pub(super) fn named_or_all_columns(
    table: &TableDefinition,
    names: &[String],
) -> Result<Vec<ColumnId>> {
    let named = names.iter().map(|name| table.column_id(name));
    let named = named.collect::<Result<Vec<_>>>()?;
    let mut all = table.column_ids();
    all.retain(|id| named.is_empty() || named.contains(id));
    Ok(all)
}
