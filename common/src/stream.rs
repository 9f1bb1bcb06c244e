//! A plan node made from a function, for operators that are no more than a stream.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion::prelude::SessionConfig;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

type Open = Box<dyn Fn(usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync>;

/// A context with no functions registered: the codec finds those that a plan names.
pub fn task_context(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> Arc<TaskContext> {
    Arc::new(TaskContext::new(
        None,
        String::new(),
        config,
        Default::default(),
        Default::default(),
        Default::default(),
        Default::default(),
        runtime,
    ))
}

/// `items`, with a pause once they have been read for a while without one. A cancel can land only
/// on a pause, and other queries get the thread only then.
pub fn taking_turns<S: Stream + Unpin>(mut items: S) -> impl Stream<Item = S::Item> {
    const TURN: Duration = Duration::from_millis(10);
    let mut turn_start: Option<Instant> = None;
    stream::poll_fn(move |waker| {
        let next = match turn_start.get_or_insert_with(Instant::now).elapsed() > TURN {
            true if pin!(tokio::task::yield_now()).poll(waker).is_pending() => Poll::Pending,
            _ => items.poll_next_unpin(waker),
        };
        turn_start.take_if(|_| next.is_pending());
        next
    })
}

/// Keeps `held` until the last of `batches`, and frees both then: a reader may keep its stream
/// long after the end.
pub fn holding(
    held: impl Send + 'static,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + Unpin + 'static,
) -> Batches {
    let next = |(mut batches, held)| async {
        let batch = StreamExt::next(&mut batches).await?;
        Some((batch, (batches, held)))
    };
    stream::unfold((batches, held), next).fuse().boxed()
}

/// The properties of rows in no known order.
pub fn unordered(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

/// Plans are final once they reach a node, so this hides its input from any rewrite.
pub struct StreamExec {
    name: &'static str,
    properties: Arc<PlanProperties>,
    open: Open,
}

impl StreamExec {
    pub fn leaf(
        name: &'static str,
        properties: Arc<PlanProperties>,
        open: impl Fn(usize) -> Result<Batches> + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        let open = Box::new(move |partition, _| open(partition));
        Arc::new(Self {
            name,
            properties,
            open,
        })
    }

    /// Applies `transform` to the number and rows of each partition of `input`, which starts when first polled.
    pub fn over(
        name: &'static str,
        input: Arc<dyn ExecutionPlan>,
        properties: Arc<PlanProperties>,
        transform: impl Fn(usize, Batches) -> Batches + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        let open = Box::new(move |partition, context| {
            let input = Arc::clone(&input);
            let batches = stream::once(async move { input.execute(partition, context) });
            Ok(transform(partition, batches.try_flatten().boxed()))
        });
        Arc::new(Self {
            name,
            properties,
            open,
        })
    }
}

impl fmt::Debug for StreamExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl DisplayAs for StreamExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl ExecutionPlan for StreamExec {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if children.is_empty() {
            Ok(self)
        } else {
            internal_err!("{} takes no children", self.name)
        }
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = (self.open)(partition, context)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
