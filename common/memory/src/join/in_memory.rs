//! Runs one of DataFusion's joins over a build side for which memory has been reserved.

use std::sync::{Arc, Once};

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{
    DataFusionError, JoinType, NullEquality, Result, internal_datafusion_err,
};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    HashJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use futures::future::{self, BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use slipher_common::SqlError;
use slipher_common::aside::read_aside;
use slipher_common::checkpoint::checkpoint;

use super::{Exec, pace};
use crate::store::spillable;
use crate::workspace::UNCOUNTED;
use slipher_common::stream::{Batches, StreamExec, holding, task_context, unordered};

/// A hash table's entry at its lowest load, and the link to the next row with that key.
const TABLE_BYTES_PER_ROW: usize = 40;

/// A table of so many rows is built aside. A smaller one takes a tenth of a second or so.
pub const LARGE_TABLE_ROWS: usize = 1 << 20;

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
    /// Ends once a large table is built. A small one is built by its first probe.
    ready: Option<Shared<BoxFuture<'static, Result<(), SqlError>>>>,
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
        let is_large = room.rows >= LARGE_TABLE_ROWS;
        let mut join = join.clone();
        if let Some((key, _)) = join.on.first_mut().filter(|_| is_large) {
            *key = with_checkpoint(Arc::clone(key), &join.build_schema)?;
        }
        let build = feed(&join.build_schema, [Feed::new(Some(rows))].into());
        let partitions = probes + usize::from(is_large);
        let feeds: Arc<[Feed]> = (0..partitions).map(|_| Feed::default()).collect();
        let mut table = Self {
            join: join.over(build, feed(&join.probe_schema, Arc::clone(&feeds)))?,
            ready: None,
            probes: feeds,
            is_paced: join.on.is_empty() || join.filter.is_some(),
            room: Arc::new(room),
        };
        if is_large {
            // A partition with no probe rows does nothing but build.
            let idle = table.probe(probes, stream::empty().boxed(), context)?;
            let built = read_aside(idle).try_for_each(|_| future::ok(()));
            table.ready = Some(built.err_into().boxed().shared());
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

/// DataFusion builds a table without a pause, but evaluates `key` anew for each batch.
fn with_checkpoint(key: PhysicalExprRef, schema: &Schema) -> Result<PhysicalExprRef> {
    let pass_on = Arc::new(|values: &[ColumnarValue]| {
        checkpoint();
        Ok(values[0].clone())
    });
    let (name, field) = ("checkpoint", key.return_field(schema)?);
    let (types, result) = (vec![field.data_type().clone()], field.data_type().clone());
    let function = create_udf(name, types, result, Volatility::Volatile, pass_on).into();
    Ok(Arc::new(ScalarFunctionExpr::new(
        name,
        function,
        vec![key],
        field,
        Arc::default(),
    )))
}

/// A plan that yields each of `partitions` once.
fn feed(schema: &SchemaRef, partitions: Arc<[Feed]>) -> Exec {
    let properties = unordered(Arc::clone(schema), partitions.len());
    StreamExec::leaf("Feed", properties, move |partition| {
        let rows = partitions[partition].lock().take();
        rows.ok_or_else(|| internal_datafusion_err!("a join read its input twice"))
    })
}
