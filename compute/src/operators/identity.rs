//! Gives rows the values of an IDENTITY column, with one call to the leader for each batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Int32Type, Int64Type, SchemaRef};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt};
use slipher_common::spec::IdentitySpec;
use slipher_common::stream::{StreamExec, unordered};
use slipher_common::table::Progression;
use slipher_common::{Result, SqlError, SqlState};
use slipher_transport::Upstream;

pub fn identity(
    input: Arc<dyn ExecutionPlan>,
    spec: IdentitySpec,
    leader: Arc<dyn Upstream>,
    schema: SchemaRef,
) -> Arc<dyn ExecutionPlan> {
    let properties = unordered(schema, input.output_partitioning().partition_count());
    let filler = Arc::new(Filler { spec, leader });
    StreamExec::over("Identity", input, properties, move |_, batches| {
        let filler = Arc::clone(&filler);
        let filled = batches.and_then(move |batch| {
            let filler = Arc::clone(&filler);
            async move { Ok(filler.fill(batch).await?) }
        });
        filled.boxed()
    })
}

struct Filler {
    spec: IdentitySpec,
    leader: Arc<dyn Upstream>,
}

impl Filler {
    async fn fill(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        let column = &mut columns[self.spec.position];
        let missing = column.null_count() as u64;
        if missing == 0 {
            return Ok(batch);
        }
        let first = self.leader.draw(self.spec.sequence, missing).await?;
        let filled = match column.data_type() {
            DataType::Int32 => filled::<Int32Type>(column, self.spec.values, first),
            _ => filled::<Int64Type>(column, self.spec.values, first),
        };
        *column = filled.ok_or_else(|| {
            let message = format!(
                "identity column \"{}\" has run out of values",
                self.spec.column_name
            );
            SqlError::new(SqlState::NumericValueOutOfRange, message)
        })?;
        Ok(RecordBatch::try_new(batch.schema(), columns)?)
    }
}

/// `None` if a value does not fit the type.
fn filled<T>(
    given: &ArrayRef,
    Progression { seed, step }: Progression,
    first: u64,
) -> Option<ArrayRef>
where
    T: ArrowPrimitiveType<Native: TryFrom<i128>>,
{
    let mut new = (first..).map(|number| i128::from(seed) + i128::from(number) * i128::from(step));
    let values = given.as_primitive::<T>().iter();
    let values = values.map(|value| value.or_else(|| new.next()?.try_into().ok()));
    let values = values.collect::<Option<Vec<_>>>()?;
    Some(Arc::new(arrow::array::PrimitiveArray::<T>::new(
        values.into(),
        None,
    )))
}
