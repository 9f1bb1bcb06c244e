//! The measurements behind EXPLAIN ANALYZE and the history.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use parking_lot::Mutex;
use slipher_common::SqlError;
use slipher_common::ids::KeyFilterId;
use slipher_common::load::LoadReport;
use slipher_common::spec::metric;
use slipher_common::stream::taking_turns;
use slipher_memory::Usage;
use slipher_proto::{KeyRange, Profile};

/// Collects one task's profile or, on the leader, the whole query's.
#[derive(Debug, Default)]
pub struct Profiler {
    profile: Mutex<Profile>,
    /// The memory and disk of the steps that run in this process.
    usage: Mutex<HashMap<u32, Arc<Usage>>>,
}

impl Profiler {
    pub fn add_moved(&self, stage: u32, bytes: usize) {
        *self.profile.lock().moved_bytes.entry(stage).or_default() += bytes as u64;
    }

    pub fn add_keys(&self, filter: KeyFilterId, min: i64, max: i64) {
        let ranges = &mut self.profile.lock().key_ranges;
        let range = ranges.entry(filter.0).or_insert(KeyRange { min, max });
        (range.min, range.max) = (range.min.min(min), range.max.max(max));
    }

    pub fn add_load(&self, report: &LoadReport) -> Result<(), SqlError> {
        let bytes = postcard::to_stdvec(report).map_err(SqlError::internal)?;
        self.profile.lock().load_reports.push(bytes);
        Ok(())
    }

    /// All slices' reports as one.
    pub fn take_load(&self) -> Result<LoadReport, SqlError> {
        let mut whole = LoadReport::default();
        for bytes in std::mem::take(&mut self.profile.lock().load_reports) {
            whole.merge(postcard::from_bytes(&bytes).map_err(SqlError::internal)?);
        }
        Ok(whole)
    }

    /// Adds a task that ran beside the others: counts add up, and the time is the slowest's.
    pub fn merge(&self, task: Profile) {
        for (filter, KeyRange { min, max }) in task.key_ranges {
            self.add_keys(KeyFilterId(filter), min, max);
        }
        let mut profile = self.profile.lock();
        profile.load_reports.extend(task.load_reports);
        for (stage, bytes) in task.moved_bytes {
            *profile.moved_bytes.entry(stage).or_default() += bytes;
        }
        for (stage, bytes) in task.spilled_bytes {
            *profile.spilled_bytes.entry(stage).or_default() += bytes;
        }
        for (step, theirs) in task.steps {
            let ours = profile.steps.entry(step).or_default();
            ours.rows += theirs.rows;
            ours.nanos = ours.nanos.max(theirs.nanos);
            ours.zones_read += theirs.zones_read;
            ours.zones_skipped += theirs.zones_skipped;
            ours.peak_bytes += theirs.peak_bytes;
            ours.spilled_bytes += theirs.spilled_bytes;
        }
    }

    pub(crate) fn usage_of(&self, step: u32) -> Arc<Usage> {
        Arc::clone(self.usage.lock().entry(step).or_default())
    }

    /// What has been measured so far.
    pub fn profile(&self) -> Profile {
        let mut profile = self.profile.lock().clone();
        for (&step, usage) in self.usage.lock().iter() {
            let step = profile.steps.entry(step).or_default();
            step.peak_bytes += usage.peak_bytes();
            step.spilled_bytes += usage.spilled_bytes();
        }
        profile
    }

    pub fn of(context: &TaskContext) -> Result<Arc<Self>> {
        let profiler = context.session_config().get_extension();
        profiler.ok_or_else(|| internal_datafusion_err!("the task has no profiler"))
    }
}

/// Runs a partition of `input`, recording its rows and the time from first request to last row.
pub(crate) fn meter(
    step: u32,
    input: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let profiler = Profiler::of(&context)?;
    let operator = Arc::clone(input);
    // A step can make any number of batches from one, with no scan to pause between them.
    let mut batches = taking_turns(input.execute(partition, context)?);
    let mut started = None;
    let metered = futures::stream::poll_fn(move |waker| {
        let started = *started.get_or_insert_with(Instant::now);
        let next = std::task::ready!(batches.poll_next_unpin(waker));
        let metrics = operator.metrics().unwrap_or_default();
        let total = |name| metrics.sum_by_name(name).map_or(0, |sum| sum.as_usize()) as u64;
        let mut profile = profiler.profile.lock();
        let step = profile.steps.entry(step).or_default();
        if let Some(Ok(batch)) = &next {
            step.rows += batch.num_rows() as u64;
        }
        step.nanos = step.nanos.max(started.elapsed().as_nanos() as u64);
        step.zones_read = step.zones_read.max(total(metric::ZONES_READ));
        step.zones_skipped = step.zones_skipped.max(total(metric::ZONES_SKIPPED));
        Poll::Ready(next)
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(
        input.schema(),
        metered,
    )))
}
