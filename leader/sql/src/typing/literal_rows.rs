//! Gathers typed cells into arrays, which take a small part of the memory of their expressions.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use slipher_common::Result;
use slipher_common::source::Literals;

use super::rows::{Rows, refuse_subquery};
use super::value::Typed;
use crate::Evaluate;

const BATCH_CELLS: usize = 8192;

#[derive(Default)]
pub(crate) struct LiteralRows {
    columns: Vec<Column>,
    batches: Vec<Vec<ArrayRef>>,
}

struct Column {
    /// The kind of its values so far.
    model: Typed,
    /// Those that are in no batch yet.
    values: Vec<ScalarValue>,
}

impl LiteralRows {
    /// Adds rows that are given column by column. Without `evaluate`, only their types are kept.
    pub(crate) fn push(
        &mut self,
        cells: Vec<Vec<Typed>>,
        evaluate: Option<Evaluate>,
    ) -> Result<()> {
        if self.columns.is_empty() {
            let firsts = cells.iter().filter_map(|cells| cells.first());
            self.columns.extend(firsts.map(Column::beginning_with));
        }
        for (column, cells) in self.columns.iter_mut().zip(cells) {
            (cells.into_iter()).try_for_each(|cell| column.push(cell, evaluate))?;
        }
        if self.pending_cells() >= BATCH_CELLS {
            self.end_batch()?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Rows> {
        if self.pending_cells() > 0 {
            self.end_batch()?;
        }
        let models = self.columns.iter().map(|column| &column.model);
        let fields = (1..).zip(models.clone()).map(|(number, model)| {
            Field::new(format!("column{number}"), model.sql_type.arrow_type(), true)
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let batch = |arrays| RecordBatch::try_new(Arc::clone(&schema), arrays);
        let batches = self
            .batches
            .into_iter()
            .map(batch)
            .collect::<Result<_, _>>()?;
        let source = Arc::new(Literals { schema, batches });
        let scan = LogicalPlanBuilder::scan("values", source, None)?.build()?;
        Ok(Rows::new(scan, models))
    }

    fn pending_cells(&self) -> usize {
        self.columns.iter().map(|column| column.values.len()).sum()
    }

    fn end_batch(&mut self) -> Result<()> {
        let arrays =
            (self.columns.iter_mut()).map(|it| ScalarValue::iter_to_array(it.values.drain(..)));
        self.batches.push(arrays.collect::<Result<_, _>>()?);
        Ok(())
    }
}

impl Column {
    fn beginning_with(first: &Typed) -> Self {
        let model = Typed {
            blanks: false,
            ..Typed::new(Expr::default(), first.sql_type)
        };
        let values = Vec::new();
        Self { model, values }
    }

    fn push(&mut self, cell: Typed, evaluate: Option<Evaluate>) -> Result<()> {
        refuse_subquery(&cell)?;
        self.model.blanks |= cell.blanks;
        match (cell.expr, evaluate) {
            (_, None) => {}
            (Expr::Literal(value, _), _) => self.values.push(value),
            (expr, Some(evaluate)) => self.values.push(evaluate(expr)?),
        }
        Ok(())
    }
}
