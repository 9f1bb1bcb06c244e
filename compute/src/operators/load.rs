//! The leaf of a COPY's plan, or the scan of an external table: each slice parses its own share of the input.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, future, stream};
use parking_lot::Mutex;
use slipher_common::ids::SliceId;
use slipher_common::load::{Chunk, LoadInput, LoadSpec};
use slipher_common::{Result, SqlError};
use slipher_formats::{Batches, LoadLog, read_chunks, read_files};
use slipher_transport::profile::Profiler;
use tokio::sync::mpsc::Receiver;
use tokio_stream::wrappers::ReceiverStream;

/// Partition `i` reads for the `i`th slice. Partitions past the last slice are empty.
pub struct LoadExec {
    spec: Arc<LoadSpec>,
    /// For each slice.
    logs: Vec<Arc<LoadLog>>,
    /// Each is taken by the partition that reads it.
    stdin: Mutex<Vec<Option<Receiver<Result<Chunk>>>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl LoadExec {
    /// `stdin` is empty for files. Otherwise it has a channel for each slice, whose rows end
    /// when its sender closes: a sender that is cut short must send an error first.
    pub fn try_new(
        spec: LoadSpec,
        slices: Vec<SliceId>,
        partitions: usize,
        stdin: Vec<Receiver<Result<Chunk>>>,
    ) -> Result<Self> {
        let channels = match spec.input {
            LoadInput::Files { .. } => 0,
            LoadInput::Stdin => slices.len(),
        };
        if partitions < slices.len() || stdin.len() != channels {
            return Err(SqlError::internal(format_args!(
                "a load on {} slices has {partitions} partitions and {} channels",
                slices.len(),
                stdin.len()
            )));
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(spec.schema().into()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            logs: Vec::from_iter(slices.into_iter().map(|slice| LoadLog::new(&spec, slice))),
            spec: Arc::new(spec),
            stdin: Mutex::new(stdin.into_iter().map(Some).collect()),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub fn logs(&self) -> &[Arc<LoadLog>] {
        &self.logs
    }

    /// The slice's report follows its last row.
    fn read(&self, partition: usize, profiler: Option<Arc<Profiler>>) -> Result<Batches> {
        let Some(log) = self.logs.get(partition).cloned() else {
            return Ok(stream::empty().boxed());
        };
        let slice = log.slice();
        let batches = match &self.spec.input {
            LoadInput::Files { .. } => read_files(Arc::clone(&self.spec), Arc::clone(&log))?,
            LoadInput::Stdin => {
                let chunks = self.stdin.lock()[partition].take().ok_or_else(|| {
                    SqlError::internal(format_args!("slice {slice} has read its STDIN already"))
                })?;
                read_chunks(&self.spec, ReceiverStream::new(chunks), Arc::clone(&log))?
            }
        };
        let (discards, counter) = (self.spec.discards_rows, Arc::clone(&log));
        let batches = batches.map_ok(move |batch| {
            counter.count_rows(batch.num_rows());
            if discards { batch.slice(0, 0) } else { batch }
        });
        let report = stream::iter(profiler).filter_map(move |profiler| {
            future::ready(profiler.add_load(&log.take_report()).err().map(Err))
        });
        Ok(batches.chain(report).boxed())
    }
}

impl fmt::Debug for LoadExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for LoadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "LoadExec: table={}", self.spec.table_name)
    }
}

impl ExecutionPlan for LoadExec {
    fn name(&self) -> &str {
        "LoadExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        // A batch is milliseconds of work, too long for tokio's own budget of polls.
        let batches = self
            .read(partition, Profiler::of(&context).ok())?
            .then(|batch| async {
                tokio::task::yield_now().await;
                Ok(batch?)
            });
        let mut batches = batches.boxed();
        let measured = stream::poll_fn(move |context| {
            let _timer = metrics.elapsed_compute().timer();
            metrics.record_poll(batches.poll_next_unpin(context))
        });
        let stream = RecordBatchStreamAdapter::new(self.schema(), measured);
        Ok(Box::pin(stream))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::collect_partitioned;
    use slipher_common::SqlState;
    use slipher_common::files::FileAccess;
    use slipher_common::ids::ColumnId;
    use slipher_common::load::{Piece, S3Access, TextFormat};
    use slipher_common::table::Column;
    use slipher_common::types::SqlType;

    use super::*;

    fn stdin_spec() -> LoadSpec {
        let column = Column {
            id: ColumnId(0),
            name: "n".to_owned(),
            sql_type: SqlType::Integer,
            not_null: true,
        };
        LoadSpec::new(
            "t",
            vec![column],
            TextFormat::default().into(),
            LoadInput::Stdin,
        )
    }

    async fn rows_by_partition(load: LoadExec) -> Result<Vec<usize>> {
        let partitions = collect_partitioned(Arc::new(load), Arc::default()).await?;
        let partitions = partitions.iter();
        Ok(Vec::from_iter(
            partitions.map(|batches| batches.iter().map(|b| b.num_rows()).sum()),
        ))
    }

    #[tokio::test]
    async fn slices_share_one_file() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("rows"), "123456789\n".repeat(40_000)).unwrap();
        let access = FileAccess {
            import_dir: Some(folder.path().into()),
            ..FileAccess::default()
        };
        let (s3, slices) = (S3Access::default(), vec![SliceId(4), SliceId(5)]);
        let files = access.list("rows", &s3).await.unwrap();
        let mut spec = stdin_spec();
        spec.input = LoadInput::shared(
            access,
            s3,
            files.into_iter().map(Piece::whole),
            &spec.format,
            &slices,
        );
        let load = LoadExec::try_new(spec, slices, 3, Vec::new()).unwrap();
        assert_eq!(rows_by_partition(load).await, Ok(vec![20_000, 20_000, 0]));
    }

    #[tokio::test]
    async fn stdin_ends_with_its_sender_or_with_its_error() {
        let canceled = SqlError::new(SqlState::QueryCanceled, "canceled");
        let chunk = Chunk {
            first_line: 1,
            bytes: "1\n2\n".into(),
        };
        for (last, expected) in [
            (Ok(chunk.clone()), Ok(vec![4])),
            (Err(canceled.clone()), Err(canceled)),
        ] {
            let (sender, receiver) = tokio::sync::mpsc::channel(2);
            sender.send(Ok(chunk.clone())).await.unwrap();
            sender.send(last).await.unwrap();
            drop(sender);
            let load = LoadExec::try_new(stdin_spec(), vec![SliceId(0)], 1, vec![receiver]);
            assert_eq!(rows_by_partition(load.unwrap()).await, expected);
        }
    }
}
