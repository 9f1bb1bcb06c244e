//! How well a table's segments are arranged.
//!
//! Each segment is sorted, but a filter must read a zone or so of every one. So what counts as
//! unsorted is what lies in small segments outside a slice's largest *run*: the segments that one
//! write left there.

use std::collections::{BTreeMap, BTreeSet};

use slipher_common::ids::{ColumnId, QueryId, SliceId};

use super::definition::Distribution;
use super::segment::{Layout, Segment, SegmentKey};
use super::table::Table;

/// With this many, a segment skips zones about as well as a larger one would.
const LARGE_SEGMENT_ROWS: u64 = 1 << 20;
/// The fullest slice may have twice the rows of the emptiest, and this many more by chance.
const SKEW_SLACK_ROWS: u64 = 200;

#[derive(Default)]
pub struct Run {
    pub keys: Vec<SegmentKey>,
    /// Less the deleted ones.
    pub rows: u64,
}

pub struct Arrangement {
    /// Each slice's, from the smallest. The segments that every node holds count as a slice's.
    pub runs: Vec<Vec<Run>>,
    /// In no run: those of an earlier design, and those that every node holds needlessly.
    pub outdated: Vec<SegmentKey>,
    /// Includes the outdated ones.
    pub unsorted: BTreeSet<SegmentKey>,
}

impl Table {
    pub fn arrangement(&self) -> Arrangement {
        let is_spread = self.layout_for(0, 0) != Layout::All;
        let is_outdated = |segment: &Segment| {
            segment.design != Some(self.definition.design)
                || (is_spread && segment.layout == Layout::All)
        };
        let mut slices: BTreeMap<Option<SliceId>, BTreeMap<QueryId, Run>> = BTreeMap::new();
        let mut outdated = Vec::new();
        for (&key, segment) in &self.segments {
            if is_outdated(segment) {
                outdated.push(key);
                continue;
            }
            let file = segment.file.id;
            let run = slices
                .entry(file.slice)
                .or_default()
                .entry(file.query)
                .or_default();
            run.keys.push(key);
            run.rows += segment.live_rows();
        }
        let mut runs = Vec::from_iter(
            slices
                .into_values()
                .map(|runs| Vec::from_iter(runs.into_values())),
        );
        runs.iter_mut()
            .for_each(|runs| runs.sort_by_key(|run| run.rows));
        let lesser = runs.iter().flat_map(|runs| runs.iter().rev().skip(1));
        let small = (lesser.flat_map(|run| &run.keys))
            .filter(|&key| self.segments[key].file.rows < LARGE_SEGMENT_ROWS);
        Arrangement {
            unsorted: small.chain(&outdated).copied().collect(),
            runs,
            outdated,
        }
    }

    /// The stored rows of the fullest of `slices`, and of the emptiest.
    pub fn extremes(&self, slices: u16) -> (u64, u64) {
        let mut rows = vec![0; slices.into()];
        for file in self.segments.values().map(|segment| segment.file) {
            if let Some(rows) = file
                .id
                .slice
                .and_then(|slice| rows.get_mut(usize::from(slice.among(slices).0)))
            {
                *rows += file.rows;
            }
        }
        let rows = || rows.iter().copied();
        (rows().max().unwrap_or(0), rows().min().unwrap_or(0))
    }

    /// Its DISTKEY, if that spreads its rows badly.
    pub fn skewed_key(&self, slices: u16) -> Option<ColumnId> {
        let Distribution::Key(column) = self.definition.distribution else {
            return None;
        };
        let (fullest, emptiest) = self.extremes(slices);
        (fullest > 2 * emptiest + SKEW_SLACK_ROWS).then_some(column)
    }

    /// Deleted ones too. `arrangement` must be this table's.
    pub fn unsorted_rows(&self, arrangement: &Arrangement) -> u64 {
        arrangement
            .unsorted
            .iter()
            .map(|key| self.segments[key].file.rows)
            .sum()
    }
}
