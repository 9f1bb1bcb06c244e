//! Watches a join's build input go by, and publishes its keys once all of it has.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use slipher_common::SqlError;
use slipher_common::spec::KeyFilterSource;
use slipher_transport::profile::Profiler;

use super::filter::range_of;
use super::{Courier, KeyFilters, Slot};

/// Past this many rows on a node, a filter costs more to build and probe than it is likely to save.
const MAX_KEYS: usize = 4 << 20;

/// A partition that has ended waits for the other tasks' keys about as long as it took itself,
/// within these bounds. It cannot wait for ever, as those tasks may not be read until it has been.
const MIN_WAIT: Duration = Duration::from_millis(20);
const MAX_WAIT: Duration = Duration::from_secs(1);

/// Passes its input through unchanged. Unless a filter is shared, the input's partitions together
/// must hold every key that this node's scans can match.
pub struct KeyFilterBuildExec {
    input: Arc<dyn ExecutionPlan>,
    keys: Vec<KeyFilterSource>,
    key_filters: Arc<KeyFilters>,
    collector: Arc<Collector>,
    metrics: ExecutionPlanMetricsSet,
}

impl KeyFilterBuildExec {
    /// The column of `input` that each of `keys` names must be an integer or a date.
    pub fn try_new(
        input: Arc<dyn ExecutionPlan>,
        keys: Vec<KeyFilterSource>,
        key_filters: Arc<KeyFilters>,
        courier: Courier,
    ) -> Result<Self> {
        let schema = input.schema();
        let target = |&source: &KeyFilterSource| {
            let key_type = (schema.fields().get(source.column)).map(|field| field.data_type());
            Ok((source, key_filters.slot(source.id, key_type)?))
        };
        let collector = Arc::new(Collector {
            targets: keys.iter().map(target).collect::<Result<_>>()?,
            courier,
            running: Mutex::new((0..input.properties().partitioning.partition_count()).collect()),
            progress: Mutex::new(Some(Progress {
                rows: 0,
                memory: None,
                keys: vec![Vec::new(); keys.len()],
            })),
        });
        Ok(Self {
            input,
            keys,
            key_filters,
            collector,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

struct Collector {
    targets: Vec<(KeyFilterSource, Arc<Slot>)>,
    courier: Courier,
    /// The partitions that have not ended.
    running: Mutex<HashSet<usize>>,
    /// `None` once the filters are published or given up.
    progress: Mutex<Option<Progress>>,
}

struct Progress {
    rows: usize,
    memory: Option<MemoryReservation>,
    /// For each filter, the keys of each batch.
    keys: Vec<Vec<Vec<i64>>>,
}

impl Collector {
    /// Gives the filters up if their keys are too many, or find no room.
    fn add(&self, batch: &RecordBatch, context: &TaskContext) -> Result<()> {
        let mut guard = self.progress.lock();
        guard.take_if(|progress| {
            let memory = progress.memory.get_or_insert_with(|| {
                let consumer = MemoryConsumer::new("KeyFilter").with_can_spill(true);
                consumer.register(context.memory_pool())
            });
            let bytes = batch.num_rows() * self.targets.len() * size_of::<i64>();
            progress.rows + batch.num_rows() > MAX_KEYS || memory.try_grow(bytes).is_err()
        });
        let Some(progress) = guard.as_mut() else {
            return Ok(());
        };
        progress.rows += batch.num_rows();
        for ((source, _), parts) in self.targets.iter().zip(&mut progress.keys) {
            let keys = cast(batch.column(source.column), &DataType::Int64)?;
            let keys = keys.as_primitive::<Int64Type>();
            parts.push(match keys.null_count() {
                0 => keys.values().to_vec(),
                _ => keys.iter().flatten().collect(),
            });
        }
        Ok(())
    }

    async fn end(&self, partition: usize, start: Instant, context: &TaskContext) {
        let deadline = Instant::now() + start.elapsed().clamp(MIN_WAIT, MAX_WAIT);
        let is_last = {
            let mut running = self.running.lock();
            running.remove(&partition) && running.is_empty()
        };
        if is_last {
            let mut progress = self.progress.lock().take();
            for (at, (source, slot)) in self.targets.iter().enumerate() {
                let keys = (progress.as_mut()).map(|done| std::mem::take(&mut done.keys[at]));
                let range = keys
                    .as_deref()
                    .map(range_of)
                    .filter(|(min, max)| min <= max);
                if let (Ok(profiler), Some((min, max))) = (Profiler::of(context), range) {
                    profiler.add_keys(source.id, min, max);
                }
                match source.is_shared {
                    true => self.courier.deliver(source.id, keys).await,
                    false => slot.publish(keys.as_deref()),
                }
            }
        }
        for (_, slot) in self.targets.iter().filter(|(source, _)| source.is_shared) {
            let _ = tokio::time::timeout_at(deadline.into(), slot.filter.wait()).await;
        }
    }
}

impl fmt::Debug for KeyFilterBuildExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for KeyFilterBuildExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "KeyFilterBuildExec: keys={:?}", self.keys)
    }
}

impl ExecutionPlan for KeyFilterBuildExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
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
            .ok_or_else(|| SqlError::internal("a key filter has no input"))?;
        Ok(Arc::new(Self::try_new(
            input,
            self.keys.clone(),
            Arc::clone(&self.key_filters),
            self.collector.courier.clone(),
        )?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, Arc::clone(&context))?;
        let start = Instant::now();
        let state = (
            input,
            context,
            Arc::clone(&self.collector),
            BaselineMetrics::new(&self.metrics, partition),
        );
        // An error ends this stream without ending the partition, so nothing is published.
        let batches = stream::try_unfold(
            state,
            move |(mut input, context, collector, metrics)| async move {
                let batch = input.try_next().await?;
                let Some(batch) = batch else {
                    collector.end(partition, start, &context).await;
                    return Ok(None);
                };
                let timer = metrics.elapsed_compute().timer();
                collector.add(&batch, &context)?;
                timer.done();
                metrics.record_output(batch.num_rows());
                Ok(Some((batch, (input, context, collector, metrics))))
            },
        );
        let batches = batches.fuse();
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
