//! A partition too long to work on at once.
//!
//! Its pieces are stored, on disk if need be, and each call keeps a little knowledge of them. Once
//! the partition has ended, they are loaded in turn and get their results. Only a list, a percentile
//! or a DISTINCT aggregate must have all of its argument in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, interleave};
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use slipher_common::Result;
use slipher_common::checkpoint::stoppable_rows;
use slipher_memory::{Store, Stored};

use super::evaluator::{WORK_BYTES_PER_ROW, with_results};
use super::frame::{Layout, Position, Starts};
use super::picks::{Candidates, append_validity};
use super::ranks::Counter;
use super::totals::Totals;
use super::{Call, Callee, Function, missing_argument, values};
use crate::aggregate::{Aggregate, bytes_used};

pub struct LongPartition {
    store: Store,
    /// For the calls that need all rows.
    memory: MemoryReservation,
    pieces: Vec<Piece>,
    /// Where each piece begins, and where the last one ends.
    bounds: Vec<usize>,
    calls: Vec<(Call, Knowledge)>,
}

struct Piece {
    rows: Stored,
    /// Those of each call. `None` if it has no argument.
    args: Vec<Option<Stored>>,
    /// Which rows are the first of their peers.
    leads: BooleanBuffer,
}

enum Knowledge {
    Nothing(Counter),
    /// Which values are not NULL, if the call ignores those that are.
    Validity(BooleanBufferBuilder),
    Candidates(Candidates),
    Totals(Totals),
    /// The results for all rows, once there are any.
    Results(Option<ArrayRef>),
}

impl Knowledge {
    fn for_call(call: &Call) -> Self {
        match &call.callee {
            _ if call.needs_all_rows() => Self::Results(None),
            Callee::Aggregate(_) | Callee::Dynamic(_) => {
                Self::Totals(Totals::new(call.callee.clone()))
            }
            Callee::Function(Function::RatioToReport) => {
                Self::Totals(Totals::new(Callee::Aggregate(Aggregate::Sum)))
            }
            Callee::Function(it) if it.own_type().is_some() => Self::Nothing(Counter::default()),
            Callee::Function(_) if call.ignores_nulls => {
                Self::Validity(BooleanBufferBuilder::new(0))
            }
            Callee::Function(_) => Self::Candidates(Candidates::default()),
        }
    }
}

/// What the totals of `call` are made of.
fn addends(call: &Call, args: &[ArrayRef]) -> Result<ArrayRef> {
    let values = args.first().ok_or_else(missing_argument)?;
    match call.callee {
        Callee::Function(_) => values::addends(values),
        _ => Ok(Arc::clone(values)),
    }
}

impl LongPartition {
    pub fn new(calls: &[Call], context: &TaskContext) -> Self {
        let calls = calls.iter().map(|it| (it.clone(), Knowledge::for_call(it)));
        Self {
            store: Store::new(context),
            memory: MemoryConsumer::new("Window").register(context.memory_pool()),
            pieces: Vec::new(),
            bounds: vec![0],
            calls: calls.collect(),
        }
    }

    fn rows(&self) -> usize {
        self.bounds[self.pieces.len()]
    }

    pub fn push(
        &mut self,
        rows: &RecordBatch,
        mut args: &[ArrayRef],
        starts: &[Starts],
    ) -> Result<()> {
        let mut stored = Vec::new();
        for (call, knowledge) in &mut self.calls {
            let own = (args.split_off(..call.arguments)).ok_or_else(missing_argument)?;
            match (knowledge, own) {
                (Knowledge::Validity(valid), [values, ..]) => append_validity(valid, values),
                (Knowledge::Totals(totals), _) => totals.add_piece(&addends(call, own)?)?,
                (Knowledge::Results(_), _) => {
                    let bytes: usize = own.iter().map(bytes_used).sum();
                    (self.memory).try_grow(2 * bytes + starts.len() * WORK_BYTES_PER_ROW)?;
                }
                _ => {}
            }
            let named = own.iter().map(|arg| ("", Arc::clone(arg), true));
            stored.push(match own {
                [] => None,
                _ => Some(
                    self.store
                        .keep(&RecordBatch::try_from_iter_with_nullable(named)?)?,
                ),
            });
        }
        self.bounds.push(self.rows() + starts.len());
        self.pieces.push(Piece {
            rows: self.store.keep(rows)?,
            args: stored,
            leads: starts.iter().map(|&row| row != Starts::Nothing).collect(),
        });
        Ok(())
    }

    /// The pieces with their results, each computed when it is asked for.
    pub fn finish(mut self, schema: SchemaRef) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut calls = std::mem::take(&mut self.calls);
        let positions = self.positions().into_iter().enumerate();
        positions.map(move |(piece, position)| {
            let starts = Vec::from_iter(self.starts(piece));
            let layout = Layout {
                starts: &starts,
                piece: Some(position),
            };
            let results = (calls.iter_mut().enumerate())
                .map(|(number, (call, known))| self.evaluate((number, call), known, piece, layout));
            let results = results.collect::<Result<Vec<_>>>()?;
            with_results(&self.pieces[piece].rows.load()?, &results, &schema)
        })
    }

    fn starts(&self, piece: usize) -> impl Iterator<Item = Starts> {
        let leads = self.pieces[piece].leads.iter();
        leads.map(|leads| {
            if leads {
                Starts::Peers
            } else {
                Starts::Nothing
            }
        })
    }

    fn positions(&self) -> Vec<Position> {
        let leaders = |piece: usize| {
            let leads = self.pieces[piece].leads.set_indices();
            leads.map(move |row| self.bounds[piece] + row)
        };
        let (mut positions, mut leader) = (Vec::new(), 0);
        for (piece, &first_row) in self.bounds[..self.pieces.len()].iter().enumerate() {
            let leads = self.pieces[piece].leads.value(0);
            positions.push(Position {
                first_row,
                peers: (if leads { first_row } else { leader }, 0),
                partition_rows: self.rows(),
            });
            leader = leaders(piece).last().unwrap_or(leader);
        }
        let mut next_leader = self.rows();
        for (piece, position) in positions.iter_mut().enumerate().rev() {
            position.peers.1 = next_leader;
            next_leader = leaders(piece).next().unwrap_or(next_leader);
        }
        positions
    }

    fn evaluate(
        &self,
        (number, call): (usize, &Call),
        knowledge: &mut Knowledge,
        piece: usize,
        layout: Layout,
    ) -> Result<ArrayRef> {
        let args_of = |piece: usize| match &self.pieces[piece].args[number] {
            Some(stored) => Ok(stored.load()?.columns().to_vec()),
            None => Result::Ok(Vec::new()),
        };
        if let Knowledge::Validity(valid) = knowledge {
            *knowledge = Knowledge::Candidates(Candidates::only(&valid.finish()));
        }
        match (knowledge, &call.callee) {
            // Only NTILE has an argument, and takes it from the partition's first row.
            (Knowledge::Nothing(counter), _) => call.evaluate(&args_of(0)?, layout, counter),
            (Knowledge::Candidates(candidates), &Callee::Function(function)) => {
                let args = args_of(piece)?;
                let load = |other| match other == piece {
                    true => Ok(Arc::clone(&args[0])),
                    false => Ok(args_of(other)?.swap_remove(0)),
                };
                let pick = |rows: &[_]| self.gather(rows, &args[0], load);
                call.picked(function, (&args, layout), candidates, pick)
            }
            (Knowledge::Totals(totals), callee) => {
                let args = args_of(piece)?;
                let own = addends(call, &args)?;
                let load = |other| match other == piece {
                    true => Ok(Arc::clone(&own)),
                    false => addends(call, &args_of(other)?),
                };
                let over = |ranges: &[_]| totals.over(ranges, &self.bounds, own.data_type(), load);
                match callee {
                    Callee::Function(_) => {
                        values::ratios(&args[0], &over(&vec![0..self.rows(); own.len()])?)
                    }
                    _ => over(&call.frame.ranges(layout)),
                }
            }
            (Knowledge::Results(results), _) => {
                let all = results
                    .take()
                    .map_or_else(|| self.all_results(call, args_of), Ok)?;
                Ok((results.insert(all)).slice(layout.first_row(), layout.starts.len()))
            }
            (Knowledge::Validity(_) | Knowledge::Candidates(_), _) => Err(missing_argument()),
        }
    }

    /// The values at `rows`, which are of the type of `like`.
    fn gather(
        &self,
        rows: &[Option<usize>],
        like: &ArrayRef,
        load: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let (mut parts, mut loaded) = (vec![new_null_array(like.data_type(), 1)], BTreeMap::new());
        let mut places = Vec::with_capacity(rows.len());
        for &row in rows {
            let Some(row) = row else {
                places.push((0, 0));
                continue;
            };
            let piece = self.bounds.partition_point(|&bound| bound <= row) - 1;
            let part = *loaded.entry(piece).or_insert(parts.len());
            if part == parts.len() {
                parts.push(load(piece)?);
            }
            places.push((part, row - self.bounds[piece]));
        }
        Ok(interleave(
            &Vec::from_iter(parts.iter().map(|part| &**part)),
            &places,
        )?)
    }

    fn all_results(
        &self,
        call: &Call,
        args_of: impl Fn(usize) -> Result<Vec<ArrayRef>>,
    ) -> Result<ArrayRef> {
        let pieces = 0..self.pieces.len();
        let args = pieces.clone().map(args_of).collect::<Result<Vec<_>>>()?;
        let whole = |arg: usize| concat(&Vec::from_iter(args.iter().map(|piece| &*piece[arg])));
        let whole = (0..call.arguments)
            .map(whole)
            .collect::<Result<Vec<_>, _>>()?;
        drop(args);
        let starts = Vec::from_iter(stoppable_rows(pieces.flat_map(|piece| self.starts(piece))));
        call.evaluate(&whole, Layout::of(&starts), &mut Counter::default())
    }
}
