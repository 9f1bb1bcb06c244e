//! Which node serves each slice.

use std::sync::Arc;

use slipher_common::Result;
use slipher_common::ids::SliceId;
use slipher_transport::membership::Member;

use super::stages;

/// In a plan, task `i` is the `i`th node, and its partitions are that node's slices, padded with
/// empty ones so that every task has the same number. A node that serves no slice is left out.
#[derive(Debug)]
pub struct SliceMap {
    pub nodes: Arc<[Member]>,
    /// The number of partitions in each task.
    pub partitions: usize,
    /// By slice: the value that a shuffle sends there.
    pub tokens: Vec<u32>,
}

impl SliceMap {
    pub fn new(nodes: Arc<[Member]>) -> Result<Self> {
        let partitions = nodes
            .iter()
            .map(|node| node.slices.len())
            .max()
            .unwrap_or(1);
        let by_partition = stages::shuffle_tokens(nodes.len() * partitions)?;
        let mut tokens: Vec<_> = (nodes.iter().zip(by_partition.chunks(partitions)))
            .flat_map(|(node, tokens)| node.slices.iter().zip(tokens))
            .collect();
        tokens.sort();
        let tokens = tokens.into_iter().map(|(_, &token)| token).collect();
        Ok(Self {
            nodes,
            partitions,
            tokens,
        })
    }

    pub fn slice_count(&self) -> u16 {
        self.tokens.len() as u16
    }

    /// For each node, the slice that writes the files that every node holds.
    pub fn first_slices(&self) -> Vec<SliceId> {
        (self
            .nodes
            .iter()
            .filter_map(|node| node.slices.first().copied()))
        .collect()
    }

    pub fn server_of(&self, slice: SliceId) -> Option<&Member> {
        self.nodes.iter().find(|node| node.slices.contains(&slice))
    }

    pub fn slices(&self) -> Vec<SliceId> {
        (0..self.slice_count()).map(SliceId).collect()
    }
}
