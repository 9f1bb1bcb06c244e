//! Gathers typed cells into arrays, which take a small part of the memory of their expressions.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use slipher_common::Result;
use slipher_common::source::Literals;

use super::rows::{Rows, refuse_subquery};
use super::unify::one_of;
use super::value::Typed;
use crate::Evaluate;

#[derive(Default)]
pub(crate) struct LiteralRows {
    /// The kind of each column's values so far.
    models: Vec<Typed>,
    pieces: Vec<Vec<ArrayRef>>,
}

impl LiteralRows {
    /// Adds rows that are given column by column. Without `evaluate`, only their types are kept.
    pub(crate) fn push(
        &mut self,
        columns: Vec<Vec<Typed>>,
        evaluate: Option<Evaluate>,
    ) -> Result<()> {
        (columns.iter().flatten()).try_for_each(refuse_subquery)?;
        let earlier = std::mem::take(&mut self.models);
        for (at, cells) in columns.iter().enumerate() {
            let mut model = one_of(Expr::default(), cells);
            model.blanks |= earlier.get(at).is_some_and(|it| it.blanks);
            self.models.push(model);
        }
        if let Some(evaluate) = evaluate {
            let arrays = columns.into_iter().map(|cells| array_of(cells, evaluate));
            self.pieces.push(arrays.collect::<Result<_>>()?);
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Rows> {
        let fields = (1..).zip(&self.models).map(|(number, model)| {
            Field::new(format!("column{number}"), model.sql_type.arrow_type(), true)
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let batch = |arrays| RecordBatch::try_new(Arc::clone(&schema), arrays);
        let batches = self
            .pieces
            .into_iter()
            .map(batch)
            .collect::<Result<_, _>>()?;
        let source = Arc::new(Literals { schema, batches });
        let scan = LogicalPlanBuilder::scan("values", source, None)?.build()?;
        Ok(Rows::new(scan, &self.models))
    }
}

fn array_of(cells: Vec<Typed>, evaluate: Evaluate) -> Result<ArrayRef> {
    let values = cells.into_iter().map(|cell| match cell.expr {
        Expr::Literal(value, _) => Ok(value),
        expr => evaluate(expr),
    });
    Ok(ScalarValue::iter_to_array(
        values.collect::<Result<Vec<_>>>()?,
    )?)
}
