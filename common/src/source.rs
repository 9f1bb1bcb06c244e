//! What a scan reads, as the binder, the optimizer and the planner see it.

use std::any::Any;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan, TableSource};

use crate::table::{Column, Generated};

/// One table in one snapshot.
pub struct Relation {
    pub name: String,
    pub columns: Vec<RelationColumn>,
    pub rows: u64,
    /// The position of the DISTKEY.
    pub dist_key: Option<usize>,
    /// Whether every node holds every row.
    pub replicated: bool,
    /// Whether slices read it side by side, so that its rows come in no fixed order.
    pub is_spread: bool,
    pub sort_key: Vec<usize>,
    /// The fields of `columns`, without metadata.
    pub schema: SchemaRef,
    /// Where the rows are. Only the planner looks inside.
    pub storage: Arc<dyn Any + Send + Sync>,
}

#[derive(Clone, Debug)]
pub struct RelationColumn {
    pub column: Column,
    /// The SQL text of the DEFAULT expression.
    pub default: Option<String>,
    /// For an IDENTITY column.
    pub generated: Option<Generated>,
    pub nulls: u64,
    /// As [`crate::stats::ColumnStats::range`].
    pub range: Option<(f64, f64)>,
    /// An estimate of the number of distinct values.
    pub distinct: f64,
    /// Whether any value in this snapshot may end in a blank.
    pub trailing_blanks: bool,
}

impl Relation {
    pub fn of(scan: &TableScan) -> Option<&Self> {
        (scan.source.as_ref() as &dyn Any).downcast_ref()
    }
}

impl TableSource for Relation {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }
}

/// Rows that a statement spells out, too many to keep as expressions.
pub struct Literals {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Literals {
    pub fn of(scan: &TableScan) -> Option<&Self> {
        (scan.source.as_ref() as &dyn Any).downcast_ref()
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}

impl TableSource for Literals {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}
