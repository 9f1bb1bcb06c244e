//! Reads a table's segments, a zone at a time.
//!
//! The cheapest row is one never decoded. A zone is first judged by its bounds; then its live rows
//! go through the filters one by one, each decoding its own columns for the rows still standing;
//! and only the survivors are decoded for the output.

mod conjunct;
mod cursor;
mod partition;
mod pruning;
mod selection;
mod sieve;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use conjunct::Conjunct;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, stream};
use partition::PartitionScan;
use sieve::Sieve;
use slipher_common::SqlError;
use slipher_common::spec::{KeyFilterUse, ScanSpec};
use slipher_common::table::schema_of;

use super::key_filter::{KeyFilters, Slot};
use crate::slice::Slice;

/// Partition `i` reads for `slices[i]`; any further partitions are empty.
#[derive(Debug)]
pub struct ScanExec {
    spec: Arc<ScanSpec>,
    filters: Vec<Arc<dyn PhysicalExpr>>,
    conjuncts: Vec<Arc<Conjunct>>,
    /// Each key filter's column and slot.
    key_filters: Vec<(usize, Arc<Slot>)>,
    slices: Vec<Arc<Slice>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    /// Outputs just the rows for which all `filters`, over `spec.columns`, are true, less any that
    /// a key filter rules out. Reads for slices other than `slices` are left to their nodes.
    pub fn try_new(
        spec: ScanSpec,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        slices: Vec<Arc<Slice>>,
        partitions: usize,
        key_filters: Arc<KeyFilters>,
    ) -> Result<Self> {
        if partitions < slices.len() {
            return Err(SqlError::internal("a scan has fewer partitions than slices").into());
        }
        let schema = schema_of(&spec.columns);
        let key_filter = |&KeyFilterUse { id, column }: &KeyFilterUse| {
            let key_type = schema.fields().get(column).map(|field| field.data_type());
            Ok((column, key_filters.slot(id, key_type)?))
        };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema.project(&spec.output)?)),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            conjuncts: Conjunct::compile_all(&filters, &schema)?,
            key_filters: spec
                .key_filters
                .iter()
                .map(key_filter)
                .collect::<Result<_>>()?,
            spec: Arc::new(spec),
            filters,
            slices,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ScanExec: table={}", self.spec.table_name)?;
        self.filters
            .iter()
            .try_for_each(|filter| write!(f, ", filter={filter}"))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.filters.iter().apply_until_stop(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Some(slice) = self.slices.get(partition) else {
            return Ok(Box::pin(EmptyRecordBatchStream::new(self.schema())));
        };
        let scan = PartitionScan::new(self, Arc::clone(slice), partition);
        let batches = stream::try_unfold(Box::new(scan), |mut scan| async move {
            Ok(scan.next_batch().await?.map(|batch| (batch, scan)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.fuse(),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
