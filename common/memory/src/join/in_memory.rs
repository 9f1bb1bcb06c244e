//! Runs one of DataFusion's joins over a build side for which memory has been reserved.

use std::sync::{Arc, Once};

use arrow::datatypes::SchemaRef;
use datafusion::common::{
    DataFusionError, JoinType, NullEquality, Result, internal_datafusion_err,
};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    HashJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use futures::{StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use super::aside::{self, Aside, Ready};
use super::{Exec, pace};
use crate::store::spillable;
use crate::workspace::UNCOUNTED;
use slipher_common::stream::{Batches, StreamExec, holding, task_context, unordered};

/// A hash table's entry at its lowest load, and the link to the next row with that key.
const TABLE_BYTES_PER_ROW: usize = 40;

/// A join, apart from its inputs.
#[derive(Clone)]
pub struct Join {
    pub join_type: JoinType,
    /// Empty for a nested loop.
    on: Vec<(PhysicalExprRef, PhysicalExprRef)>,
    filter: Option<JoinFilter>,
    null_equality: NullEquality,
    pub projection: Option<Vec<usize>>,
    pub build_schema: SchemaRef,
    probe_schema: SchemaRef,
    pub schema: SchemaRef,
}

impl Join {
    pub fn hash(join: &HashJoinExec) -> Self {
        Self {
            join_type: *join.join_type(),
            on: join.on().to_vec(),
            filter: join.filter().cloned(),
            null_equality: join.null_equality(),
            projection: join.projection.as_deref().map(<[_]>::to_vec),
            build_schema: join.left().schema(),
            probe_schema: join.right().schema(),
            schema: join.schema(),
        }
    }

    pub fn nested_loop(join: &NestedLoopJoinExec) -> Self {
        Self {
            join_type: *join.join_type(),
            on: Vec::new(),
            filter: join.filter().cloned(),
            null_equality: NullEquality::NullEqualsNothing,
            projection: join.projection().as_deref().map(<[_]>::to_vec),
            build_schema: join.left().schema(),
            probe_schema: join.right().schema(),
            schema: join.schema(),
        }
    }

    pub fn build_key(&self) -> Vec<PhysicalExprRef> {
        self.on.iter().map(|pair| Arc::clone(&pair.0)).collect()
    }

    pub fn probe_key(&self) -> Vec<PhysicalExprRef> {
        self.on.iter().map(|pair| Arc::clone(&pair.1)).collect()
    }

    pub fn as_type(&self, join_type: JoinType) -> Self {
        Self {
            join_type,
            ..self.clone()
        }
    }

    /// The same condition with the sides exchanged, and all columns.
    pub fn swapped(&self, join_type: JoinType) -> Self {
        Self {
            on: self.probe_key().into_iter().zip(self.build_key()).collect(),
            filter: self.filter.as_ref().map(JoinFilter::swap),
            projection: None,
            build_schema: Arc::clone(&self.probe_schema),
            probe_schema: Arc::clone(&self.build_schema),
            ..self.as_type(join_type)
        }
    }

    fn over(&self, build: Exec, probe: Exec) -> Result<Exec> {
        let (filter, projection) = (self.filter.clone(), self.projection.clone());
        if self.on.is_empty() {
            let join =
                NestedLoopJoinExec::try_new(build, probe, filter, &self.join_type, projection);
            return Ok(Arc::new(join?));
        }
        HashJoinExecBuilder::new(build, probe, self.on.clone(), self.join_type)
            .with_filter(filter)
            .with_projection(projection)
            .with_partition_mode(PartitionMode::CollectLeft)
            .with_null_equality(self.null_equality)
            .build_exec()
    }
}

/// The memory for a build side.
pub struct Room {
    memory: MemoryReservation,
    rows: usize,
    /// The join copies its batches into one, and for that moment holds them twice.
    copy_bytes: usize,
    copied: Once,
}

impl Room {
    pub fn new(context: &TaskContext) -> Self {
        Self {
            memory: spillable("Join", context),
            rows: 0,
            copy_bytes: 0,
            copied: Once::new(),
        }
    }

    /// Makes room for one more batch if it can. The first always fits.
    pub fn admits(&mut self, rows: usize, bytes: usize) -> bool {
        let needed = 2 * bytes + rows * TABLE_BYTES_PER_ROW;
        let fits = self.memory.try_grow(needed).is_ok();
        if fits {
            self.rows += rows;
            self.copy_bytes += bytes;
        }
        fits
    }
}

type Feed = Mutex<Option<Batches>>;

/// A build side that waits for its probe rows.
pub struct Table {
    join: Exec,
    /// `None` if the first probe builds it.
    ready: Option<Ready>,
    probes: Arc<[Feed]>,
    is_paced: bool,
    room: Arc<Room>,
}

impl Table {
    /// Each of the `probes` partitions must then be probed once.
    pub fn new(
        join: &Join,
        rows: Batches,
        room: Room,
        probes: usize,
        context: &TaskContext,
    ) -> Result<Self> {
        let aside = (room.rows >= aside::MIN_ROWS && !join.on.is_empty()).then(Aside::default);
        let mut join = join.clone();
        if let Some(aside) = &aside {
            let key = &mut join.on[0].0;
            *key = aside.watching(Arc::clone(key), &join.build_schema)?;
        }
        let build = feed(&join.build_schema, [Feed::new(Some(rows))].into());
        let partitions = probes + usize::from(aside.is_some());
        let feeds: Arc<[Feed]> = (0..partitions).map(|_| Feed::default()).collect();
        let mut table = Self {
            join: join.over(build, feed(&join.probe_schema, Arc::clone(&feeds)))?,
            ready: None,
            probes: feeds,
            is_paced: join.on.is_empty() || join.filter.is_some(),
            room: Arc::new(room),
        };
        if let Some(aside) = aside {
            let idle = table.probe(probes, stream::empty().boxed(), context)?;
            table.ready = Some(aside.build(idle));
        }
        Ok(table)
    }

    pub fn probe(&self, partition: usize, rows: Batches, context: &TaskContext) -> Result<Batches> {
        let mut rows = if self.is_paced {
            pace::paced(rows)
        } else {
            rows
        };
        let room = Arc::clone(&self.room);
        let rows = stream::poll_fn(move |waker| {
            // The join asks for probe rows only once its table is built.
            (room.copied).call_once(|| room.memory.shrink(room.copy_bytes));
            rows.poll_next_unpin(waker)
        });
        *self.probes[partition].lock() = Some(rows.boxed());
        let context = task_context(context.session_config().clone(), Arc::clone(&UNCOUNTED));
        let output = self.join.execute(partition, context)?;
        let output = holding(Arc::clone(&self.room), output);
        let Some(ready) = self.ready.clone() else {
            return Ok(output);
        };
        let ready = ready.err_into::<DataFusionError>();
        Ok(ready.map_ok(|()| output).try_flatten_stream().boxed())
    }
}

/// A plan that yields each of `partitions` once.
fn feed(schema: &SchemaRef, partitions: Arc<[Feed]>) -> Exec {
    let properties = unordered(Arc::clone(schema), partitions.len());
    StreamExec::leaf("Feed", properties, move |partition| {
        let rows = partitions[partition].lock().take();
        rows.ok_or_else(|| internal_datafusion_err!("a join read its input twice"))
    })
}
