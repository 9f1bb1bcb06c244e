//! Picks encodings by trying them all on a sample: for ANALYZE COMPRESSION, and for COPY's COMPUPDATE.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, StringViewArray};
use slipher_common::Result;
use slipher_common::encoding::ColumnEncoding;
use slipher_common::ids::{ColumnId, TableId};
use slipher_common::spec::TrialReport;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_protocol::Response;
use slipher_sql::statement::{AnalyzeCompression, CompUpdate, Copy};
use slipher_transport::plan::Spec;

use super::analyze::named_or_all_columns;
use super::design::expect_rows;
use super::write::append_lock;
use super::{Command, rows_of, text_column};
use crate::catalog::{LockMode, Need, Table, TableDefinition};

const MIN_SAMPLE_ROWS_PER_SLICE: u64 = 100_000;
const PERCENT: SqlType = SqlType::Decimal {
    precision: 7,
    scale: 2,
};

pub fn compression_columns() -> Vec<ResultColumn> {
    let reduction = ResultColumn {
        sql_type: PERCENT,
        ..text_column("Est_reduction_pct")
    };
    vec![
        text_column("Table"),
        text_column("Column"),
        text_column("Encoding"),
        reduction,
    ]
}

/// The bytes of one column's sample under each encoding, RAW first.
struct Trial(Vec<(ColumnEncoding, u64)>);

impl Trial {
    fn best(&self) -> ColumnEncoding {
        let smallest = self.0.iter().min_by_key(|(_, bytes)| bytes);
        smallest.map_or(ColumnEncoding::Raw, |(encoding, _)| *encoding)
    }

    /// In hundredths of a percent.
    fn reduction(&self, encoding: ColumnEncoding) -> i128 {
        let bytes = |wanted| Some(self.0.iter().find(|(tried, _)| *tried == wanted)?.1 as i128);
        match (bytes(ColumnEncoding::Raw), bytes(encoding)) {
            (Some(raw @ 1..), Some(encoded)) => (raw - encoded) * 10_000 / raw,
            _ => 0,
        }
    }
}

impl Command {
    pub(super) async fn analyze_compression(
        &self,
        analyze: &AnalyzeCompression,
    ) -> Result<Response> {
        let tables = self.named_or_all(analyze.table.as_ref())?;
        let mut rows = Vec::new();
        for table in &tables {
            let definition = &expect_rows(table)?.definition;
            let columns = named_or_all_columns(definition, &analyze.columns)?;
            let trials = self
                .try_encodings(table, &columns, analyze.sample_rows)
                .await?;
            for entry in &definition.columns {
                let id = entry.column.id;
                let trial = columns
                    .iter()
                    .position(|&tried| tried == id)
                    .map(|at| &trials[at]);
                let (encoding, reduction) = trial.map_or(("N/A", 0), |trial| {
                    let kept = entry.encoding.filter(|_| definition.sort_key.contains(&id));
                    let encoding = kept.unwrap_or(trial.best());
                    (encoding.name(), trial.reduction(encoding))
                });
                rows.push((
                    [&*definition.name, &*entry.column.name, encoding],
                    reduction,
                ));
            }
        }
        let text = |at: usize| {
            Arc::new(StringViewArray::from_iter_values(
                rows.iter().map(|row| row.0[at]),
            )) as ArrayRef
        };
        let reductions = Decimal128Array::from_iter_values(rows.iter().map(|row| row.1));
        let reductions = Arc::new(reductions.with_data_type(PERCENT.arrow_type()));
        rows_of(
            compression_columns(),
            vec![text(0), text(1), text(2), reductions],
        )
    }

    /// Over all slices.
    fn sample_size(&self, asked: Option<u32>) -> u64 {
        let least = MIN_SAMPLE_ROWS_PER_SLICE * u64::from(self.scope.names.map.slice_count());
        least.max(asked.unwrap_or(0).into())
    }

    async fn try_encodings(
        &self,
        table: &Arc<Table>,
        columns: &[ColumnId],
        sample_rows: Option<u32>,
    ) -> Result<Vec<Trial>> {
        let definition = &table.definition;
        let untried = |position: usize| {
            let encodings = ColumnEncoding::all_for(definition.columns[position].column.sql_type);
            Trial(encodings.map(|encoding| (encoding, 0)).collect())
        };
        let mut trials = Vec::from_iter(definition.positions(columns).into_iter().map(untried));
        let add = |TrialReport(columns)| {
            for (trial, sizes) in trials.iter_mut().zip(columns) {
                trial
                    .0
                    .iter_mut()
                    .zip(sizes)
                    .for_each(|(tried, bytes)| tried.1 += bytes);
            }
        };
        let limit = self.sample_size(sample_rows) / u64::from(self.scope.names.map.slice_count());
        self.measure(
            table,
            columns,
            Spec::TryEncodings,
            Some(limit as usize),
            add,
        )
        .await?;
        Ok(trials)
    }

    /// Locks a COPY's table and applies COMPUPDATE PRESET. Also returns whether
    /// [`Self::encode_by_sample`] is to follow the load.
    pub(super) async fn table_to_load(&mut self, copy: &Copy) -> Result<(Arc<Table>, bool)> {
        let acts_on = |table: &Table| {
            table.segments.is_empty()
                && match copy.comp_update {
                    None => false,
                    Some(CompUpdate::Preset) => true,
                    Some(CompUpdate::Sample { only_if_raw, .. }) => {
                        let mut named = table
                            .definition
                            .columns
                            .iter()
                            .filter_map(|entry| entry.encoding);
                        !sampled_columns(&table.definition).is_empty()
                            && (!only_if_raw || named.all(|named| named == ColumnEncoding::Raw))
                    }
                }
        };
        if !acts_on(self.scope.names.table(&copy.table, Need::INSERT)?) {
            return Ok((
                self.lock_table(&copy.table, Need::INSERT, append_lock)
                    .await?,
                false,
            ));
        }
        let table = self
            .lock_table(&copy.table, Need::INSERT, |_| LockMode::Exclusive)
            .await?;
        let acts = acts_on(&*self.newest(table.definition.id)?);
        if !acts || copy.comp_update != Some(CompUpdate::Preset) {
            return Ok((table, acts));
        }
        let mut wanted = table.definition.next_version();
        for entry in &mut wanted.columns {
            entry.encoding = Some(match wanted.sort_key.contains(&entry.column.id) {
                true => ColumnEncoding::Raw,
                false => ColumnEncoding::preset(entry.column.sql_type),
            });
        }
        self.switch_design(wanted, None).await?;
        Ok((
            Arc::clone(self.scope.names.table(&copy.table, Need::INSERT)?),
            false,
        ))
    }

    /// Does nothing if the table has too few rows for a sample.
    pub(super) async fn encode_by_sample(
        &mut self,
        table: TableId,
        sample_rows: Option<u32>,
    ) -> Result<()> {
        let table = self.newest(table)?;
        if table.rows() < self.sample_size(sample_rows) {
            return Ok(());
        }
        let mut wanted = table.definition.next_version();
        let columns = sampled_columns(&wanted);
        let trials = self.try_encodings(&table, &columns, sample_rows).await?;
        for (position, trial) in wanted.positions(&columns).into_iter().zip(trials) {
            wanted.columns[position].encoding = Some(trial.best());
        }
        self.switch_design(wanted, None).await
    }
}

/// A column that names no encoding is sampled already, a block at a time.
fn sampled_columns(table: &TableDefinition) -> Vec<ColumnId> {
    let named = table
        .columns
        .iter()
        .filter(|entry| entry.encoding.is_some());
    (named
        .map(|entry| entry.column.id)
        .filter(|id| !table.sort_key.contains(id)))
    .collect()
}
