//! Builds a large hash table on a thread of its own, and gives it up when the query ends.
//!
//! DataFusion builds the table without a pause, which would hold up a cancel and the thread's other
//! queries for seconds. But it evaluates the key anew for each batch, and a key can fail.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt};
use slipher_common::SqlError;
use slipher_common::stream::Batches;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

/// A smaller table is built within a tenth of a second or so.
pub const MIN_ROWS: usize = 1 << 20;

/// Ends once the table is built. Dropping its last clone gives the table up.
pub type Ready = Shared<BoxFuture<'static, Result<(), SqlError>>>;

#[derive(Default)]
pub struct Aside(CancellationToken);

impl Aside {
    /// `key`, for as long as the table is wanted.
    pub fn watching(&self, key: PhysicalExprRef, schema: &Schema) -> Result<PhysicalExprRef> {
        let (given_up, field) = (self.0.clone(), key.return_field(schema)?);
        let pass_on = move |values: &[ColumnarValue]| match values {
            [key] if !given_up.is_cancelled() => Ok(key.clone()),
            _ => exec_err!("the join has been given up"),
        };
        let (name, data_type) = ("while_wanted", field.data_type());
        let (types, result) = (vec![data_type.clone()], data_type.clone());
        let function = create_udf(name, types, result, Volatility::Volatile, Arc::new(pass_on));
        let call = ScalarFunctionExpr::new(name, function.into(), vec![key], field, Arc::default());
        Ok(Arc::new(call))
    }

    /// `idle` is a partition of the join that has no probe rows, and so does nothing but build.
    pub fn build(self, mut idle: Batches) -> Ready {
        let building = async move {
            let _gives_up = self.0.clone().drop_guard();
            let work = self
                .0
                .run_until_cancelled_owned(async move { idle.try_next().await });
            let built = tokio::task::spawn_blocking(|| Handle::current().block_on(work)).await;
            built.map_err(SqlError::internal)?.transpose()?;
            Ok(())
        };
        building.boxed().shared()
    }
}
