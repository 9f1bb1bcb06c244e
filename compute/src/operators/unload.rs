//! The end of an UNLOAD's plan: each slice writes its rows to files, and reports them.

use std::sync::Arc;

use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::ids::SliceId;
use slipher_common::spec::Report;
use slipher_common::stream::{Batches, StreamExec, unordered};
use slipher_common::unload::{UnloadSpec, UnloadedFile};
use slipher_common::{Result, SqlError};
use slipher_formats::Unloader;

/// Partition `i` writes as `slices[i]`. Any further partitions must get no rows.
pub fn unload(
    input: Arc<dyn ExecutionPlan>,
    spec: UnloadSpec,
    slices: Vec<SliceId>,
) -> Arc<dyn ExecutionPlan> {
    let properties = unordered(
        UnloadedFile::schema(),
        input.output_partitioning().partition_count(),
    );
    let spec = Arc::new(spec);
    StreamExec::over("Unload", input, properties, move |partition, rows| {
        let unloader = slices
            .get(partition)
            .map(|&slice| Unloader::new(Arc::clone(&spec), slice));
        let files = stream::once(write_all(unloader, rows))
            .map_ok(|files| stream::iter(files).map(|file| file.to_batch()));
        files.try_flatten().err_into().boxed()
    })
}

async fn write_all(mut unloader: Option<Unloader>, mut rows: Batches) -> Result<Vec<UnloadedFile>> {
    while let Some(batch) = rows.try_next().await? {
        match &mut unloader {
            Some(unloader) => unloader.write(&batch).await?,
            None if batch.num_rows() == 0 => {}
            None => {
                return Err(SqlError::internal(
                    "rows were sent to a partition that has no slice",
                ));
            }
        }
        tokio::task::yield_now().await;
    }
    match unloader {
        Some(unloader) => unloader.finish().await,
        None => Ok(Vec::new()),
    }
}
