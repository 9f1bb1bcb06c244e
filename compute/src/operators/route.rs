//! Marks each row with the slice that it must go to.
//!
//! A shuffle deals rows by DataFusion's hash, which may change in any release, while stored rows
//! follow ours. So the shuffle hashes a token instead: a number that DataFusion's hash is known
//! to send to the slice that ours chose.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::StreamExt;
use slipher_common::distribution;
use slipher_common::ids::SliceId;
use slipher_common::row_id::RowId;
use slipher_common::stream::{StreamExec, unordered};

/// How a row's slice is chosen.
pub enum Rule {
    InTurn,
    Hash(Vec<Arc<dyn PhysicalExpr>>),
    /// By the row id in the first column. A row that every node holds goes to each of these.
    Owner(Vec<SliceId>),
}

/// Appends `tokens[slice]` to each row.
pub fn route(
    input: Arc<dyn ExecutionPlan>,
    rule: Rule,
    tokens: Vec<u32>,
    schema: SchemaRef,
) -> Arc<dyn ExecutionPlan> {
    let partitions = input.output_partitioning().partition_count();
    let properties = unordered(Arc::clone(&schema), partitions);
    let router = Arc::new(Router {
        rule,
        tokens,
        schema,
    });
    StreamExec::over("Route", input, properties, move |_, batches| {
        let router = Arc::clone(&router);
        // Many small inserts must not all begin at the first slice.
        let mut turn = rand::random_range(0..router.tokens.len().max(1));
        batches
            .map(move |batch| router.mark(batch?, &mut turn))
            .boxed()
    })
}

struct Router {
    rule: Rule,
    tokens: Vec<u32>,
    schema: SchemaRef,
}

impl Router {
    fn mark(&self, mut batch: RecordBatch, turn: &mut usize) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let token =
            |slice: &SliceId| self.tokens[usize::from(slice.among(self.tokens.len() as u16).0)];
        let mut next_in_turn = || {
            *turn = if *turn + 1 < self.tokens.len() {
                *turn + 1
            } else {
                0
            };
            self.tokens[*turn]
        };
        let tokens: Vec<u32> = match &self.rule {
            Rule::InTurn => (0..rows).map(|_| next_in_turn()).collect(),
            Rule::Hash(key) => {
                let key = (key.iter())
                    .map(|expr| expr.evaluate(&batch)?.into_array(rows))
                    .collect::<Result<Vec<_>>>()?;
                let slices = distribution::slices_of(&key, rows, self.tokens.len())?;
                slices.iter().map(token).collect()
            }
            Rule::Owner(first_slices) => {
                let mut copies = Vec::with_capacity(rows);
                for (row, id) in (0..).zip(batch.column(0).as_primitive::<Int64Type>()) {
                    match id.map(|id| RowId(id).slice()) {
                        None => copies.push((row, next_in_turn())),
                        Some(Some(owner)) => copies.push((row, token(&owner))),
                        Some(None) => {
                            copies.extend(first_slices.iter().map(|slice| (row, token(slice))))
                        }
                    }
                }
                let (copied, tokens): (Vec<u32>, Vec<u32>) = copies.into_iter().unzip();
                if copied.len() > rows {
                    batch = take_record_batch(&batch, &UInt32Array::from(copied))?;
                }
                tokens
            }
        };
        let mut columns = batch.columns().to_vec();
        columns.push(Arc::new(UInt32Array::from(tokens)) as ArrayRef);
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}
