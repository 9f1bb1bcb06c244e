//! How sorted rows divide into partitions and peers, and which of them each row's frame holds.

use std::ops::Range;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use serde::{Deserialize, Serialize};
use slipher_common::{Result, SqlError};

/// What a row is the first of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Starts {
    Nothing,
    /// The rows that are equal in every order key.
    Peers,
    Partition,
}

/// What each row starts.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub starts: &'a [Starts],
    /// Set if the rows are only a piece of one partition. Rows are then numbered within that.
    pub piece: Option<Position>,
}

/// Where a piece lies in its partition.
#[derive(Clone, Copy)]
pub struct Position {
    pub first_row: usize,
    /// Where the peers of its first row begin, and where those of its last row end.
    pub peers: (usize, usize),
    pub partition_rows: usize,
}

impl<'a> Layout<'a> {
    pub fn of(starts: &'a [Starts]) -> Self {
        let piece = None;
        Self { starts, piece }
    }

    pub fn first_row(self) -> usize {
        self.piece.map_or(0, |piece| piece.first_row)
    }

    pub fn partitions(self) -> impl Iterator<Item = Range<usize>> + 'a {
        self.runs(0..self.starts.len(), Starts::Partition)
    }

    /// Divides `rows` wherever a row starts at least `level`.
    fn runs(self, rows: Range<usize>, level: Starts) -> impl Iterator<Item = Range<usize>> + 'a {
        let mut end = rows.start;
        let runs = self.starts[rows].chunk_by(move |_, next| *next < level);
        runs.map(move |run| {
            end += run.len();
            end - run.len()..end
        })
    }

    /// Gives `place` each row in turn, with its peers and its partition.
    pub fn map<T>(self, mut place: impl FnMut(usize, &Range<usize>, &Range<usize>) -> T) -> Vec<T> {
        let (count, first_row) = (self.starts.len(), self.first_row());
        let mut results = Vec::with_capacity(count);
        for mut partition in self.partitions() {
            for run in self.runs(partition.clone(), Starts::Peers) {
                let rows = first_row + run.start..first_row + run.end;
                let mut peers = rows.clone();
                if let Some(piece) = self.piece {
                    partition = 0..piece.partition_rows;
                    peers.start = if run.start == 0 {
                        piece.peers.0
                    } else {
                        rows.start
                    };
                    peers.end = if run.end == count {
                        piece.peers.1
                    } else {
                        rows.end
                    };
                }
                results.extend(rows.map(|row| place(row, &peers, &partition)));
            }
        }
        results
    }
}

/// The first and the last row, counted from the current one. An unbounded end is as far away as
/// can be.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Frame {
    first: isize,
    last: isize,
    /// Whether the current row stands for all its peers, as in RANGE.
    with_peers: bool,
}

impl Frame {
    pub fn of(frame: &WindowFrame) -> Result<Self> {
        let with_peers = frame.units != WindowFrameUnits::Rows;
        let distance = |rows: &ScalarValue| match rows {
            _ if rows.is_null() => Ok(isize::MAX),
            ScalarValue::UInt64(Some(rows)) if !with_peers => {
                Ok(isize::try_from(*rows).unwrap_or(isize::MAX))
            }
            _ => Err(SqlError::unsupported("a RANGE frame with an offset")),
        };
        let offset = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::Preceding(rows) => distance(rows).map(|rows| -rows),
            WindowFrameBound::CurrentRow => Ok(0),
            WindowFrameBound::Following(rows) => distance(rows),
        };
        Ok(Self {
            first: offset(&frame.start_bound)?,
            last: offset(&frame.end_bound)?,
            with_peers,
        })
    }

    pub fn is_whole(self) -> bool {
        (self.first, self.last) == (-isize::MAX, isize::MAX)
    }

    /// Each row's frame. Neither end ever moves back.
    pub fn ranges(self, layout: Layout) -> Vec<Range<usize>> {
        layout.map(|row, peers, partition| {
            let current = match self.with_peers {
                true => peers.clone(),
                false => row..row + 1,
            };
            let start = current.start.saturating_add_signed(self.first);
            let start = start.clamp(partition.start, partition.end);
            let end = current.end.saturating_add_signed(self.last);
            start..end.clamp(start, partition.end)
        })
    }
}
