//! An aggregate over the frames of a partition that is read piece by piece.
//!
//! Only the few pieces in which a frame begins or ends are loaded. Each of the others takes part as
//! one row, which has the state of all its own.

use std::any::Any;
use std::collections::BTreeSet;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use slipher_common::{Result, SqlError};

use super::Callee;
use crate::aggregate::{Aggregate, Frames, State};
use crate::dynamic;

pub struct Totals {
    callee: Callee,
    /// That of each piece. For MIN and MAX it is a value, and for the others of their own type.
    states: Vec<Box<dyn Any + Send>>,
}

/// Takes the state of all the rows, and asks for no result.
struct Summing<'a> {
    rows: usize,
    states: &'a mut Vec<Box<dyn Any + Send>>,
}

impl Frames for Summing<'_> {
    fn fold<S: State>(self, of_row: impl Fn(usize) -> S, join: impl Fn(S, S) -> S) -> Vec<S> {
        let state = (0..self.rows).map(of_row).fold(S::default(), join);
        self.states.push(Box::new(state));
        vec![S::default()]
    }
}

/// Frames over rows of which some stand for a piece.
struct Abridged<'a> {
    ranges: &'a [Range<usize>],
    states: &'a [Option<&'a (dyn Any + Send)>],
}

impl Frames for Abridged<'_> {
    fn fold<S: State>(self, of_row: impl Fn(usize) -> S, join: impl Fn(S, S) -> S) -> Vec<S> {
        let of_piece = |row: usize| self.states[row]?.downcast_ref().cloned();
        (self.ranges).fold(|row| of_piece(row).unwrap_or_else(|| of_row(row)), join)
    }
}

impl Totals {
    pub fn new(callee: Callee) -> Self {
        let states = Vec::new();
        Self { callee, states }
    }

    pub fn add_piece(&mut self, values: &ArrayRef) -> Result<()> {
        let (rows, states) = (values.len(), &mut self.states);
        if let Some(extreme) = as_extreme(&self.callee) {
            let value = extreme.over(
                std::slice::from_ref(values),
                std::slice::from_ref(&(0..rows)),
            )?;
            // A scalar lets go of the piece's buffers.
            states.push(Box::new(
                ScalarValue::try_from_array(&value, 0)?.to_array()?,
            ));
            return Ok(());
        }
        fold(&self.callee, values, Summing { rows, states }).map(drop)
    }

    /// `bounds` holds where each piece begins, and where the last one ends.
    pub fn over(
        &self,
        ranges: &[Range<usize>],
        bounds: &[usize],
        data_type: &DataType,
        load: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        // The piece that a place is in, and how far into it.
        let locate = |place: usize| {
            let piece = bounds.partition_point(|&bound| bound <= place) - 1;
            (piece, place - bounds[piece])
        };
        let places = Vec::from_iter(ranges.iter().map(|it| [it.start, it.end].map(locate)));
        let cut = places.iter().flatten().filter(|(_, rows)| *rows > 0);
        let cut = BTreeSet::from_iter(cut.map(|&(piece, _)| piece));
        let (Some([(first, _), _]), Some([_, (last, _)])) = (places.first(), places.last()) else {
            return Err(SqlError::internal("a piece of a window has no rows"));
        };

        let null = new_null_array(data_type, 1);
        let (mut parts, mut states, mut firsts) = (Vec::new(), Vec::new(), vec![0]);
        for (piece, state) in (self.states.iter().enumerate()).take(last + 1).skip(*first) {
            if cut.contains(&piece) {
                parts.push(load(piece)?);
                states.resize(states.len() + bounds[piece + 1] - bounds[piece], None);
            } else {
                parts.push(state.downcast_ref().unwrap_or(&null).clone());
                states.push(Some(&**state));
            }
            firsts.push(states.len());
        }
        parts.push(null.slice(0, 0));
        let values = concat(&Vec::from_iter(parts.iter().map(|part| &**part)))?;
        let moved = |(piece, rows): (usize, usize)| firsts[piece - first] + rows;
        let ranges = &Vec::from_iter(places.iter().map(|&[start, end]| moved(start)..moved(end)));
        match as_extreme(&self.callee) {
            Some(extreme) => extreme.over(&[values], ranges),
            None => fold(
                &self.callee,
                &values,
                Abridged {
                    ranges,
                    states: &states,
                },
            ),
        }
    }
}

fn as_extreme(callee: &Callee) -> Option<&Aggregate> {
    match callee {
        Callee::Aggregate(extreme @ (Aggregate::Min | Aggregate::Max)) => Some(extreme),
        _ => None,
    }
}

fn fold(callee: &Callee, values: &ArrayRef, frames: impl Frames) -> Result<ArrayRef> {
    match callee {
        Callee::Aggregate(aggregate) => aggregate.fold(std::slice::from_ref(values), frames),
        Callee::Dynamic(name) => Ok(dynamic::over(name, values, frames)?),
        Callee::Function(_) => Err(SqlError::internal("a window function has no total")),
    }
}
