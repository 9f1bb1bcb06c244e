//! Places writes. A write is a query too: a source, an exchange to the table's distribution, and
//! a writer on each slice whose only output is a report of its files.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use slipher_common::SqlError;
use slipher_common::ids::{Epoch, SliceId};
use slipher_common::load::LoadSpec;
use slipher_common::spec::{
    DeleteTarget, IdentitySpec, MarkSpec, Repeats, Report, WriteReport, WriteSpec,
};
use slipher_common::table::schema_of;
use slipher_memory::Holder;
use slipher_transport::plan::{Spec, SpecExec, Workspace};

use super::order::ascending;
use super::{Host, Label, Location, Placed, Plan, Planner, Request};
use crate::catalog::{Distribution, Layout, TableDefinition};

pub struct Target<'a> {
    pub table: &'a TableDefinition,
    pub layout: Layout,
    pub epoch: Epoch,
    /// The positions of the IDENTITY columns in which a NULL asks for a new value.
    pub generated: &'a [usize],
}

/// What a statement that deletes rows needs beside a [`Target`].
pub struct Deletes {
    pub segments: Vec<DeleteTarget>,
    pub repeats: Repeats,
}

impl Planner<'_> {
    /// Roughly how many bytes `plan` yields.
    pub fn estimate_bytes(&mut self, plan: &LogicalPlan) -> u64 {
        let estimate = self.estimator.estimate(plan);
        (estimate.rows * estimate.row_bytes) as u64
    }

    /// `source` yields the table's columns, in order.
    pub fn insert(mut self, source: &LogicalPlan, target: &Target) -> Result<Plan, SqlError> {
        let rows = self.place(source, Request::default())?;
        let rows = self.distribute(with_identities(rows, target)?, target)?;
        let label = Label::network(&format!("Distribute to {}", target.table.name));
        let rows = self.step(rows, source, 1, label);
        Ok(self.write(rows, target, None)?)
    }

    /// `changes` yields a row id or NULL, whether to store a row, and the table's columns. A
    /// statement that stores none may leave the columns out.
    pub fn modify(
        mut self,
        changes: &LogicalPlan,
        target: &Target,
        deletes: Deletes,
    ) -> Result<Plan, SqlError> {
        let placed = self.place(changes, Request::default())?;
        let mark = Spec::Mark(MarkSpec {
            repeats: deletes.repeats,
            first_slice: SliceId(0),
            slice_count: self.map.slice_count(),
        });
        let mut rows = self.send_to_owners(placed)?.then(|exec| {
            let columns: Vec<_> = (2..exec.schema().fields().len()).collect();
            let schema = Arc::new(exec.schema().project(&columns)?);
            Ok(Arc::new(SpecExec::over(exec, mark, schema)))
        })?;
        rows = with_identities(rows, target)?;
        // Under EVEN, a new version may stay where the old one was.
        if !matches!(target.layout, Layout::Even { .. }) {
            rows = self.distribute(rows, target)?;
        }
        let label = Label::network(&format!("Modify {}", target.table.name));
        let rows = self.step(rows, changes, 1, label);
        Ok(self.write(rows, target, Some(deletes.segments))?)
    }

    /// `rows` scans the table's columns and its row ids. With `stays`, each row is on the right slice
    /// already. A writer sorts a segment at a time, so only with `sorts` do segments not overlap.
    pub fn rewrite(
        mut self,
        rows: &LogicalPlan,
        target: &Target,
        stays: bool,
        sorts: bool,
    ) -> Result<Plan, SqlError> {
        let table = target.table;
        let key = table.positions(&table.sort_key).into_iter();
        let key = ascending(rows, key.filter(|_| sorts && !table.is_interleaved()));
        let mut placed = self.place(rows, Request::default())?;
        if target.layout == Layout::All {
            placed = self.sort_all(rows, placed, &key, rows, None)?;
        }
        if !stays {
            placed = self.distribute(placed, target)?;
        }
        placed = self.step(
            placed,
            rows,
            1,
            Label::network(&format!("Rewrite {}", table.name)),
        );
        if target.layout != Layout::All {
            placed = self.sort_slices(placed, &key, rows)?;
        }
        Ok(self.write(placed, target, None)?)
    }

    /// `columns` gives each of the table's columns in terms of those that are loaded.
    pub fn copy(
        mut self,
        load: LoadSpec,
        columns: &[Expr],
        target: &Target,
    ) -> Result<Plan, SqlError> {
        let loaded = DFSchema::try_from(schema_of(&load.columns))?;
        let names = target
            .table
            .columns
            .iter()
            .map(|entry| entry.column.name.clone());
        let named: Vec<_> = self
            .exprs(columns, &loaded)?
            .into_iter()
            .zip(names)
            .collect();
        let parsed = SpecExec::leaf(
            Spec::Load(load),
            Arc::clone(loaded.inner()),
            self.map.partitions,
        );
        let rows = Placed::on_slices(Arc::new(ProjectionExec::try_new(named, Arc::new(parsed))?));
        let rows = self.distribute(with_identities(rows, target)?, target)?;
        let label = Label::new(format!("Load into {}", target.table.name));
        let rows =
            rows.then(|exec| Ok(self.explainer.push(label, 0, (0.0, 0.0), self.stages, exec)))?;
        Ok(self.write(rows, target, None)?)
    }

    fn distribute(&mut self, rows: Placed, target: &Target) -> Result<Placed> {
        match target.layout {
            Layout::Even { .. } => self.redistribute(rows, Vec::new()),
            // Through one stream, so that every node sees the same rows in the same order.
            Layout::All => {
                let rows = self.gather(rows)?;
                self.broadcast(rows)
            }
            Layout::Key { column, .. } => {
                let position = (target.table.position(column))
                    .ok_or_else(|| SqlError::internal("the DISTKEY is not a column"))?;
                if let Location::Hashed(parts) = &rows.location
                    && matches!(&parts[..], [part] if part.contains(&position))
                {
                    return Ok(rows);
                }
                let key = Column::new(rows.exec.schema().field(position).name(), position);
                self.redistribute(rows, vec![Arc::new(key) as Arc<dyn PhysicalExpr>])
            }
        }
    }

    fn write(
        self,
        rows: Placed,
        target: &Target,
        deletes: Option<Vec<DeleteTarget>>,
    ) -> Result<Plan> {
        let stores = !rows.exec.schema().fields().is_empty();
        let (columns, sort_key) = match stores {
            true => (
                &target.table.columns[..],
                target.table.positions(&target.table.sort_key),
            ),
            false => Default::default(),
        };
        let spec = Spec::Write(WriteSpec {
            table_name: target.table.name.clone(),
            epoch: target.epoch,
            query: self.query,
            columns: columns.iter().map(|entry| entry.column.clone()).collect(),
            encodings: columns.iter().map(|entry| entry.encoding).collect(),
            is_interleaved: stores && target.table.is_interleaved(),
            sort_key,
            has_origins: rows.exec.schema().fields().len() > columns.len(),
            replicated: target.layout == Layout::All,
            deletes,
        });
        let reports = Placed {
            location: Location::Scattered,
            ..rows
        }
        .then(|exec| {
            let writer = Arc::new(SpecExec::over(exec, spec, WriteReport::schema()));
            let workspace = Workspace {
                holder: Holder::Slice,
                // The writer is no step of its own.
                step: self.explainer.next_step() - 1,
            };
            Ok(Arc::new(SpecExec::passing_on(
                writer,
                Spec::Workspace(workspace),
            )))
        })?;
        self.finish(reports)
    }
}

/// It comes before the exchange, as the column may be the DISTKEY.
fn with_identities(mut rows: Placed, target: &Target) -> Result<Placed> {
    for &position in target.generated {
        let entry = &target.table.columns[position];
        let identity =
            (entry.identity).ok_or_else(|| SqlError::internal("a column has no identity"))?;
        let spec = Spec::Identity(IdentitySpec {
            position,
            column_name: entry.column.name.clone(),
            sequence: identity.sequence,
            values: identity.values,
        });
        rows = rows.then(|exec| {
            let schema = exec.schema();
            Ok(Arc::new(SpecExec::over(exec, spec, schema)))
        })?;
        rows.host = Host::ComputeNode;
        if target.table.distribution == Distribution::Key(entry.column.id) {
            rows.location = rows.location.mixed();
        }
    }
    Ok(rows)
}
