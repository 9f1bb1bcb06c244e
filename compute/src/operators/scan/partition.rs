//! One slice's part of a scan: its segments in turn, gathered into batches of a useful size.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count, MetricBuilder};
use slipher_common::Result;
use slipher_common::spec::{ScanSpec, SegmentRead, metric};
use slipher_segment::MAX_ZONE_ROWS;

use super::cursor::Cursor;
use super::selection::Selection;
use super::{ScanExec, Sieve};
use crate::slice::Slice;

/// How long a scan keeps its thread. A query can be cancelled only when it lets go.
const TURN: Duration = Duration::from_millis(2);
/// A zone's output of more rows than this is not worth copying into a fuller batch.
const LARGE_BATCH_ROWS: usize = MAX_ZONE_ROWS / 4;

pub struct PartitionScan {
    spec: Arc<ScanSpec>,
    slice: Arc<Slice>,
    reads: std::vec::IntoIter<SegmentRead>,
    cursor: Option<Cursor>,
    sieve: Sieve,
    selection: Selection,
    output: BatchCoalescer,
    turn_start: Instant,
    baseline: BaselineMetrics,
    zones_read: Count,
    zones_skipped: Count,
}

impl PartitionScan {
    pub fn new(plan: &ScanExec, slice: Arc<Slice>, partition: usize) -> Self {
        let mine = plan
            .spec
            .reads
            .iter()
            .filter(|(reader, _)| *reader == slice.id());
        let reads: Vec<SegmentRead> = mine.flat_map(|(_, reads)| reads).cloned().collect();
        let counter = |name| MetricBuilder::new(&plan.metrics).counter(name, partition);
        Self {
            spec: Arc::clone(&plan.spec),
            slice,
            reads: reads.into_iter(),
            cursor: None,
            sieve: Sieve::new(&plan.conjuncts, &plan.key_filters),
            selection: Selection::default(),
            output: BatchCoalescer::new(plan.schema(), MAX_ZONE_ROWS)
                .with_biggest_coalesce_batch_size(Some(LARGE_BATCH_ROWS)),
            turn_start: Instant::now(),
            baseline: BaselineMetrics::new(&plan.metrics, partition),
            zones_read: counter(metric::ZONES_READ),
            zones_skipped: counter(metric::ZONES_SKIPPED),
        }
    }

    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = loop {
            if let Some(batch) = self.output.next_completed_batch() {
                break Some(batch);
            }
            if self.turn_start.elapsed() > TURN {
                tokio::task::yield_now().await;
                self.turn_start = Instant::now();
            }
            let elapsed_compute = self.baseline.elapsed_compute().clone();
            let _timer = elapsed_compute.timer();
            if let Some(mut cursor) = self.cursor.take() {
                if self.skip_to_admitted(&mut cursor) {
                    self.scan_zone(&mut cursor)?;
                    self.cursor = Some(cursor);
                }
            } else if let Some(read) = self.reads.next() {
                self.cursor = Some(Cursor::open(&self.slice, &self.spec, &read)?);
            } else {
                self.output.finish_buffered_batch()?;
                break self.output.next_completed_batch();
            }
        };
        self.baseline
            .record_output(batch.as_ref().map_or(0, RecordBatch::num_rows));
        Ok(batch)
    }

    /// Returns whether the segment has such a zone. To skip one costs less than to read the clock.
    fn skip_to_admitted(&mut self, cursor: &mut Cursor) -> bool {
        while cursor.advance() {
            if self.sieve.admits_zone(cursor) {
                return true;
            }
            self.zones_skipped.add(1);
        }
        false
    }

    fn scan_zone(&mut self, cursor: &mut Cursor) -> Result<()> {
        fail::fail_point!("scan-zone");
        self.zones_read.add(1);
        cursor.select_live(&mut self.selection);
        self.sieve.narrow(cursor, &mut self.selection)?;
        if self.selection.count() == 0 {
            return Ok(());
        }
        let batch = cursor.read(&self.spec.output, self.output.schema(), &self.selection)?;
        if batch.num_rows() > LARGE_BATCH_ROWS {
            // A large batch passes through uncopied only if nothing is waiting before it.
            self.output.finish_buffered_batch()?;
        }
        Ok(self.output.push_batch(batch)?)
    }
}
