//! Turns each slice's rows into sorted segments, and reports them once they are durable.
//!
//! Nothing here makes a row visible: a file counts only when the leader commits its report. So a
//! write that fails or is cancelled has nothing to undo, and what it leaves is garbage.

mod interleave;
mod partition;
mod sort;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{TryStreamExt, future, stream};
use partition::PartitionWriter;
use slipher_common::SqlError;
use slipher_common::spec::{Report, WriteReport, WriteSpec};

use super::delete::Marks;
use crate::slice::Slice;

/// Partition `i` writes to `slices[i]` and outputs one [`WriteReport`]. Any further partitions
/// must get no rows, and output nothing.
#[derive(Debug)]
pub struct WriteExec {
    input: Arc<dyn ExecutionPlan>,
    spec: Arc<WriteSpec>,
    slices: Vec<Arc<Slice>>,
    marks: Arc<Marks>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WriteExec {
    /// A replicated write takes an input of one partition, which `slices[0]` writes for the node.
    pub fn try_new(
        input: Arc<dyn ExecutionPlan>,
        spec: WriteSpec,
        slices: Vec<Arc<Slice>>,
        marks: Arc<Marks>,
    ) -> Result<Self> {
        let partitions = input.properties().partitioning.partition_count();
        let require = |holds: bool, otherwise: &str| {
            holds
                .then_some(())
                .ok_or_else(|| SqlError::internal(otherwise))
        };
        require(
            !spec.replicated || partitions == 1,
            "a replicated write has several partitions",
        )?;
        require(
            input.schema().fields().len() == spec.columns.len() + usize::from(spec.has_origins)
                && spec.encodings.len() == spec.columns.len(),
            "a write's input has the wrong columns",
        )?;
        require(
            spec.sort_key.iter().all(|&key| key < spec.columns.len()),
            "a sort key is not a column",
        )?;
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(WriteReport::schema()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        Ok(Self {
            input,
            spec: Arc::new(spec),
            slices,
            marks,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "WriteExec: table={}", self.spec.table_name)
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children
            .pop()
            .ok_or_else(|| SqlError::internal("a write has no input"))?;
        Ok(Arc::new(Self::try_new(
            input,
            WriteSpec::clone(&self.spec),
            self.slices.clone(),
            Arc::clone(&self.marks),
        )?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory =
            (MemoryConsumer::new("Write").with_can_spill(true)).register(context.memory_pool());
        let input = self.input.execute(partition, context)?;
        let Some(slice) = self.slices.get(partition) else {
            let nothing = input.try_filter_map(|batch| {
                future::ready(match batch.num_rows() {
                    0 => Ok(None),
                    _ => Err(
                        SqlError::internal("rows were sent to a partition that has no slice")
                            .into(),
                    ),
                })
            });
            return Ok(Box::pin(RecordBatchStreamAdapter::new(
                self.schema(),
                nothing,
            )));
        };
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let busy = metrics.elapsed_compute().clone();
        let writer = PartitionWriter::new(Arc::clone(&self.spec), Arc::clone(slice), busy);
        let marks = Arc::clone(&self.marks);
        let report = stream::once(async move {
            let report = writer.write_all(input, &marks, memory).await?;
            fail::fail_point!("write-before-report");
            metrics.record_output(1);
            Ok::<_, DataFusionError>(report.to_batch()?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            report,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
