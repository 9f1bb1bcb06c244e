//! Decides which of an operator's requests for memory are granted.

use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use datafusion::common::config::ConfigNonZeroUsize;
use datafusion::common::{DataFusionError, Result, human_readable_size, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use serde::{Deserialize, Serialize};

use crate::budget::Share;
use crate::spill::SpillDir;

/// Each spill file that is being merged takes a file handle and a batch.
const MERGE_FAN_IN: usize = 16;
/// An operator that reads back what it has spilled fails if it cannot hold a few batches.
const ASSURED_BATCHES: usize = 4;
/// A table of groups is copied, emitted and freed without a pause, which must not delay a stop.
pub(crate) const MAX_GROUPS_BYTES: usize = 1 << 30;
/// An exchange may hold one part in this many of its queue's share.
const EXCHANGE_PARTS: usize = 16;

/// Has no limit, for operators whose memory is reserved on their behalf.
pub(crate) static UNCOUNTED: LazyLock<Arc<RuntimeEnv>> = LazyLock::new(Arc::default);

/// On whose behalf an operator holds memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holder {
    /// The slice that runs the partition.
    Slice,
    /// All the node's slices.
    Node,
    /// Rows that wait for a slower reader. More memory would not make that one faster.
    Exchange,
}

/// What all the partitions of a step have used.
#[derive(Debug, Default)]
pub struct Usage {
    held: AtomicUsize,
    peak: AtomicUsize,
    pub(crate) spilled: AtomicU64,
}

impl Usage {
    pub fn peak_bytes(&self) -> u64 {
        self.peak.load(Relaxed) as u64
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled.load(Relaxed)
    }
}

impl Share {
    /// The memory and the disk for one partition of one operator.
    pub fn workspace(
        &self,
        holder: Holder,
        partition: usize,
        usage: Arc<Usage>,
    ) -> Result<Arc<RuntimeEnv>> {
        let slice = partition % self.budget.slices();
        let files = SpillDir {
            path: self.budget.spill_dir(slice).to_owned(),
            usage: Arc::clone(&usage),
        };
        let disk = DiskManager::builder()
            .with_temp_file_factory(Arc::new(files))
            .with_max_spill_merge_fan_in(MERGE_FAN_IN);
        let pool = Workspace {
            share: self.clone(),
            slice: (holder == Holder::Slice).then_some(slice),
            cap: match holder {
                Holder::Exchange => self.bytes() / EXCHANGE_PARTS,
                Holder::Slice | Holder::Node => usize::MAX,
            },
            held: AtomicUsize::new(0),
            batch_bytes: AtomicUsize::new(0),
            usage,
        };
        Ok(Arc::new(RuntimeEnv {
            memory_pool: Arc::new(pool),
            disk_manager: Arc::new(disk.build()?),
            ..RuntimeEnv::clone(&UNCOUNTED)
        }))
    }

    /// Makes this the share of the operators that run under `config`.
    pub fn apply_to(self, mut config: SessionConfig) -> SessionConfig {
        let options = &mut config.options_mut().execution;
        // A shuffle's reader waits on the oldest open spill file, even for a batch that another
        // sender has put in a newer one, and then they deadlock. So each batch closes its file.
        if let Ok(one_batch) = ConfigNonZeroUsize::try_new(1) {
            options.max_spill_file_size_bytes = one_batch;
        }
        config.with_extension(Arc::new(self))
    }

    pub fn of(context: &TaskContext) -> Result<Arc<Self>> {
        let share = context.session_config().get_extension();
        share.ok_or_else(|| internal_datafusion_err!("the task has no memory"))
    }
}

#[derive(Debug)]
struct Workspace {
    share: Share,
    slice: Option<usize>,
    cap: usize,
    held: AtomicUsize,
    /// The largest request of a reservation that held nothing: about one batch of the operator's.
    batch_bytes: AtomicUsize,
    usage: Arc<Usage>,
}

impl Workspace {
    /// What a consumer is granted however busy its slice is.
    fn assured_bytes(&self, consumer: &MemoryConsumer) -> usize {
        let floor = self.share.budget.floor_bytes();
        let batches = floor.max(ASSURED_BATCHES * self.batch_bytes.load(Relaxed));
        match kind_of(consumer) {
            // It holds a batch or two of each input, and they exist already.
            "SortPreservingMergeExec" => usize::MAX,
            _ if holds_groups(consumer) => batches,
            _ => floor,
        }
    }

    fn take(&self, bytes: usize, overdraft: bool, is_fair: impl FnOnce(usize) -> bool) -> bool {
        let granted = self.share.take(self.slice, bytes, overdraft, is_fair);
        if granted {
            self.held.fetch_add(bytes, Relaxed);
            let held = self.usage.held.fetch_add(bytes, Relaxed) + bytes;
            self.usage.peak.fetch_max(held, Relaxed);
        }
        granted
    }
}

/// DataFusion adds the partition's number to an operator's name.
fn kind_of(consumer: &MemoryConsumer) -> &str {
    consumer.name().split('[').next().unwrap_or_default()
}

fn holds_groups(consumer: &MemoryConsumer) -> bool {
    consumer.can_spill() && kind_of(consumer).ends_with("AggregateStream")
}

impl fmt::Display for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Workspace {
    fn name(&self) -> &str {
        "workspace"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.take(bytes, true, |_| true);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
        self.usage.held.fetch_sub(bytes, Relaxed);
        self.share.give_back(self.slice, bytes);
    }

    /// An operator that can spill gets at most two thirds of what the others have left. So there
    /// is always some for the next one, and none has to be asked to give memory back.
    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let (size, can_spill) = (reservation.size(), reservation.consumer().can_spill());
        if size == 0 {
            self.batch_bytes.fetch_max(bytes, Relaxed);
        }
        // With next to nothing held there is nothing to spill, and what is asked for exists already.
        let is_least = size < self.share.budget.floor_bytes()
            || size + bytes <= self.assured_bytes(reservation.consumer());
        let held = self.reserved();
        let is_fair = |free: usize| match can_spill {
            true if size + bytes > MAX_GROUPS_BYTES && holds_groups(reservation.consumer()) => {
                false
            }
            true => held + bytes <= ((held + free) / 3 * 2).min(self.cap),
            false => bytes <= free,
        };
        if self.take(bytes, !can_spill, |free| is_least || is_fair(free)) {
            return Ok(());
        }
        Err(DataFusionError::ResourcesExhausted(format!(
            "A step that holds {} needs {} more, and cannot spill it.",
            human_readable_size(held),
            human_readable_size(bytes)
        )))
    }

    fn reserved(&self) -> usize {
        self.held.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use arrow::array::{ArrayRef, Int64Array, RecordBatch};
    use datafusion::datasource::memory::MemorySourceConfig;
    use datafusion::physical_plan::repartition::RepartitionExec;
    use datafusion::physical_plan::{Partitioning, collect};
    use slipher_common::stream::task_context;

    use super::*;
    use crate::Budget;

    const MB: usize = 1 << 20;

    /// Two slices with 60 MB each for their operators.
    fn budget() -> Arc<Budget> {
        let dirs = ["absent-0", "absent-1"].map(Into::into);
        Budget::open(240 * MB, dirs.to_vec()).unwrap()
    }

    /// Grows a megabyte at a time until refused.
    fn fill(share: &Share, holder: Holder, slice: usize, can_spill: bool) -> MemoryReservation {
        let runtime = share.workspace(holder, slice, Arc::default()).unwrap();
        let consumer = MemoryConsumer::new("test").with_can_spill(can_spill);
        let reservation = consumer.register(&runtime.memory_pool);
        while reservation.try_grow(MB).is_ok() {}
        reservation
    }

    fn share(budget: &Arc<Budget>, queue: u32, percent: u32) -> Share {
        let budget = Arc::clone(budget);
        Share {
            budget,
            queue,
            percent,
        }
    }

    #[test]
    fn operators_leave_room_for_each_other_and_slices_are_apart() {
        let share = share(&budget(), 6, 100);
        let first = fill(&share, Holder::Slice, 0, true);
        let second = fill(&share, Holder::Slice, 0, true);
        let beside = fill(&share, Holder::Slice, 1, true);
        let sizes = [&first, &second, &beside].map(|held| held.size() / MB);
        assert_eq!(sizes, [40, 13, 40]);
        drop((first, second, beside));
        assert_eq!(fill(&share, Holder::Slice, 0, false).size(), 75 * MB);
    }

    #[test]
    fn a_queue_keeps_within_its_share() {
        let budget = budget();
        let small = fill(&share(&budget, 6, 20), Holder::Node, 0, false);
        assert!((29 * MB..=30 * MB).contains(&small.size()));
        let other = fill(&share(&budget, 7, 80), Holder::Node, 0, true);
        assert_eq!(other.size(), 60 * MB);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
    async fn a_shuffle_ends_although_its_senders_spill_at_once() {
        // A batch is granted only to an exchange that holds no other.
        const ROWS: i64 = 40_000;
        let scratch = tempfile::tempdir().unwrap();
        let budget = Budget::open(MB, vec![scratch.path().to_owned()]).unwrap();
        let share = share(&budget, 6, 100);
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ROWS));
        let batch = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
        let senders = vec![vec![batch.clone(); 8]; 4];
        let usage = Arc::new(Usage::default());
        for _ in 0..50 {
            let rows = MemorySourceConfig::try_new_exec(&senders, batch.schema(), None).unwrap();
            let shuffle = RepartitionExec::try_new(rows, Partitioning::RoundRobinBatch(1));
            let runtime = share.workspace(Holder::Exchange, 0, Arc::clone(&usage));
            let config = SessionConfig::new().with_batch_size(ROWS as usize);
            let context = task_context(share.clone().apply_to(config), runtime.unwrap());
            let received = collect(Arc::new(shuffle.unwrap()), context);
            let received = tokio::time::timeout(Duration::from_secs(60), received).await;
            let received = received.expect("the shuffle has deadlocked").unwrap();
            let rows: usize = received.iter().map(RecordBatch::num_rows).sum();
            assert_eq!(rows, 32 * ROWS as usize);
        }
        assert!(usage.spilled_bytes() > 0);
    }
}
