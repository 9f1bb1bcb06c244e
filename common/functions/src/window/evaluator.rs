//! Adds the results of a window's calls to sorted batches.
//!
//! Rows are held until their partition ends, unless every call only counts the rows before. A
//! partition that outgrows its memory becomes a [`LongPartition`].

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options, concat, concat_batches, partition};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalExpr;
use slipher_common::Result;

use super::frame::{Layout, Starts};
use super::long::LongPartition;
use super::picks::Candidates;
use super::ranks::{self, Counter};
use super::values;
use super::{Call, Callee, Calls, Function, missing_argument};
use crate::aggregate::{bytes_used, pick};
use crate::dynamic;
use crate::types::{out_of_range, type_name};

/// Pieces with up to this many rows in all go out as one batch.
const MAX_MERGED_ROWS: usize = 16 << 10;

/// More rows than this would hold the thread for too long.
const MAX_HELD_ROWS: usize = 256 << 10;
/// What computing a call takes for each row, beside a copy of its arguments.
pub(super) const WORK_BYTES_PER_ROW: usize = 64;

/// Rows with their results. Each batch is computed when it is asked for.
pub type Ready = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub struct Evaluator {
    context: Arc<TaskContext>,
    calls: Calls,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    /// The input's columns, and one for each call.
    schema: SchemaRef,
    counters: Vec<Counter>,
    /// The keys of the last row so far.
    last_keys: Option<Vec<ScalarValue>>,
    held: Vec<Piece>,
    /// What each held row starts.
    starts: Vec<Starts>,
    memory: MemoryReservation,
    /// While there is one, nothing is held.
    long: Option<LongPartition>,
}

struct Piece {
    rows: RecordBatch,
    args: Vec<ArrayRef>,
}

impl Evaluator {
    pub fn new(
        calls: Calls,
        exprs: Vec<Arc<dyn PhysicalExpr>>,
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> Self {
        let consumer = MemoryConsumer::new("Window").with_can_spill(true);
        Self {
            counters: vec![Counter::default(); calls.calls.len()],
            calls,
            exprs,
            schema,
            last_keys: None,
            held: Vec::new(),
            starts: Vec::new(),
            memory: consumer.register(context.memory_pool()),
            long: None,
            context,
        }
    }

    /// Takes the next rows, and returns those whose results are now known.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Ready> {
        let rows = batch.num_rows();
        let mut ready: Ready = Box::new(std::iter::empty());
        if rows == 0 {
            return Ok(ready);
        }
        let columns = self.exprs.iter();
        let columns = columns.map(|expr| Ok(expr.evaluate(batch)?.into_array(rows)?));
        let mut keys = columns.collect::<Result<Vec<_>>>()?;
        let args = keys.split_off(self.calls.partition_keys + self.calls.order_keys);
        let starts = self.starts_among(&keys, rows)?;

        let counts = |call: &Call| matches!(call.callee, Callee::Function(f) if f.counts_rows());
        let is_first = |&row: &Starts| row == Starts::Partition;
        let complete = match self.calls.calls.iter().all(counts) {
            true => Some(rows),
            false => starts.iter().rposition(is_first),
        };
        let end_of_long = (self.long.as_ref()).and_then(|_| starts.iter().position(is_first));
        let mut done = 0;
        for end in [end_of_long, complete].into_iter().flatten() {
            self.hold(batch, &args, done, &starts[done..end])?;
            (ready, done) = (Box::new(ready.chain(self.finish()?)), end);
        }
        self.hold(batch, &args, done, &starts[done..])?;
        self.store_if_long()?;
        Ok(ready)
    }

    fn starts_among(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<Starts>> {
        let partition_keys = self.calls.partition_keys;
        let mut starts = vec![Starts::Nothing; rows];
        let (outer, inner) = keys.split_at(partition_keys);
        for (keys, level) in [(inner, Starts::Peers), (outer, Starts::Partition)] {
            if !keys.is_empty() {
                let runs = partition(keys)?.ranges();
                runs.iter().for_each(|run| starts[run.start] = level);
            }
        }
        let keys_at = |row| {
            let keys = keys.iter().map(|key| ScalarValue::try_from_array(key, row));
            keys.collect::<std::result::Result<Vec<_>, _>>()
        };
        let first = keys_at(0)?;
        starts[0] = match self.last_keys.replace(keys_at(rows - 1)?) {
            Some(last) if last == first => Starts::Nothing,
            Some(last) if last[..partition_keys] == first[..partition_keys] => Starts::Peers,
            _ => Starts::Partition,
        };
        Ok(starts)
    }

    fn hold(
        &mut self,
        batch: &RecordBatch,
        args: &[ArrayRef],
        first: usize,
        starts: &[Starts],
    ) -> Result<()> {
        if starts.is_empty() {
            return Ok(());
        }
        let rows = batch.slice(first, starts.len());
        let args = Vec::from_iter(args.iter().map(|arg| arg.slice(first, starts.len())));
        if let Some(long) = &mut self.long {
            return long.push(&rows, &args, starts);
        }
        self.held.push(Piece { rows, args });
        self.starts.extend(starts);
        Ok(())
    }

    /// Reserves memory for the last piece. The held rows are all of one partition.
    fn store_if_long(&mut self) -> Result<()> {
        let Some(Piece { rows, args }) = self.held.last() else {
            return Ok(());
        };
        let columns = rows.columns().iter().chain(args).chain(args);
        let work_bytes = rows.num_rows() * self.counters.len() * WORK_BYTES_PER_ROW;
        let bytes = columns.map(bytes_used).sum::<usize>() + work_bytes;
        if self.starts.len() <= MAX_HELD_ROWS && self.memory.try_grow(bytes).is_ok() {
            return Ok(());
        }
        self.memory.free();
        let long = LongPartition::new(&self.calls.calls, &self.context);
        let (long, mut done) = (self.long.insert(long), 0);
        let starts = std::mem::take(&mut self.starts);
        for Piece { rows, args } in std::mem::take(&mut self.held) {
            long.push(&rows, &args, &starts[done..][..rows.num_rows()])?;
            done += rows.num_rows();
        }
        Ok(())
    }

    /// Returns the held rows, taking their partition to be complete.
    pub fn finish(&mut self) -> Result<Ready> {
        Ok(match self.long.take() {
            Some(long) => Box::new(long.finish(Arc::clone(&self.schema))),
            None => Box::new(self.finish_held()?.into_iter().map(Ok)),
        })
    }

    fn finish_held(&mut self) -> Result<Vec<RecordBatch>> {
        let (pieces, starts) = (
            std::mem::take(&mut self.held),
            std::mem::take(&mut self.starts),
        );
        self.memory.free();
        if pieces.is_empty() {
            return Ok(Vec::new());
        }
        let results = self.results(&pieces, Layout::of(&starts))?;
        let mut done = 0;
        let batches = pieces.into_iter().map(|Piece { rows, .. }| {
            let own = Vec::from_iter(results.iter().map(|all| all.slice(done, rows.num_rows())));
            done += rows.num_rows();
            with_results(&rows, &own, &self.schema)
        });
        let batches = batches.collect::<Result<Vec<_>>>()?;
        Ok(match starts.len() <= MAX_MERGED_ROWS && batches.len() > 1 {
            true => vec![concat_batches(&self.schema, &batches)?],
            false => batches,
        })
    }

    fn results(&mut self, pieces: &[Piece], layout: Layout) -> Result<Vec<ArrayRef>> {
        let mut arguments = (0..).map(|arg: usize| {
            let pieces: Vec<_> = pieces.iter().map(|piece| &*piece.args[arg]).collect();
            Ok(concat(&pieces)?)
        });
        let calls = self.calls.calls.iter().zip(&mut self.counters);
        let results = calls.map(|(call, counter)| {
            let args = arguments.by_ref().take(call.arguments);
            call.evaluate(&args.collect::<Result<Vec<_>>>()?, layout, counter)
        });
        results.collect()
    }
}

pub(super) fn with_results(
    rows: &RecordBatch,
    results: &[ArrayRef],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let checked = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let mut columns = rows.columns().to_vec();
    for (result, field) in results.iter().zip(&schema.fields()[rows.num_columns()..]) {
        // Counts are made as BIGINTs.
        let result = cast_with_options(result, field.data_type(), &checked);
        columns.push(result.map_err(|_| out_of_range(type_name(field.data_type())))?);
    }
    Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
}

impl Call {
    pub(super) fn evaluate(
        &self,
        args: &[ArrayRef],
        layout: Layout,
        counter: &mut Counter,
    ) -> Result<ArrayRef> {
        let function = match &self.callee {
            Callee::Aggregate(aggregate) if self.distinct => {
                let args = values::without_repeats(args, layout)?;
                return values::aggregate(aggregate, &args, self.frame, layout);
            }
            Callee::Aggregate(aggregate) => {
                return values::aggregate(aggregate, args, self.frame, layout);
            }
            Callee::Dynamic(name) => {
                let values = args.first().ok_or_else(missing_argument)?;
                return Ok(dynamic::over(name, values, &self.frame.ranges(layout)[..])?);
            }
            Callee::Function(function) => *function,
        };
        let arg = |position: usize| args.get(position).ok_or_else(missing_argument);
        let integers = |position| arg(position).map(|arg| arg.as_primitive::<Int64Type>());
        match function {
            Function::RowNumber | Function::Rank | Function::DenseRank => {
                Ok(counter.count(function, layout))
            }
            Function::PercentRank => Ok(ranks::percent_rank(layout)),
            Function::CumeDist => Ok(ranks::cume_dist(layout)),
            Function::Ntile => ranks::ntile(integers(0)?, layout),
            Function::Lag
            | Function::Lead
            | Function::FirstValue
            | Function::LastValue
            | Function::NthValue => {
                let values = arg(0)?;
                let nulls = values.nulls().filter(|_| self.ignores_nulls);
                let candidates = nulls.map(|nulls| Candidates::only(nulls.inner()));
                let fetch = |rows: &[_]| pick(values, rows.iter().copied());
                self.picked(
                    function,
                    (args, layout),
                    &candidates.unwrap_or_default(),
                    fetch,
                )
            }
            Function::RatioToReport => values::ratio_to_report(arg(0)?, layout),
        }
    }
}
