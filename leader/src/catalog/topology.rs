//! The cluster's nodes, the ones that are to hold each slice, and the ones that keep the catalog.
//!
//! It says what should be. Which files a node really has is learnt from the node.

use serde::{Deserialize, Serialize};
use slipher_common::ids::NodeId;
use uuid::Uuid;

use super::chains::{self, Chain};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// How many nodes form the cluster. It may have others since.
    pub first_nodes: u16,
    /// Of each file, if there are as many nodes.
    pub copies: u16,
    pub nodes: Vec<NodeRecord>,
    /// By slice. Empty until the cluster has formed.
    pub chains: Vec<Chain>,
    pub keepers: Vec<Uuid>,
    /// While the keepers change, those from before. Both sets then have their say.
    pub former_keepers: Vec<Uuid>,
    /// The directories that may not join again.
    pub dropped: Vec<Uuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub id: NodeId,
    /// The random id of the node's data directory.
    pub holder: Uuid,
    /// Its `--slices`. Slices are shared out in these proportions.
    pub weight: u16,
    pub is_leaving: bool,
}

impl Topology {
    pub fn is_formed(&self) -> bool {
        !self.chains.is_empty()
    }

    pub fn slice_count(&self) -> u16 {
        self.chains.len() as u16
    }

    pub fn node_of(&self, holder: Uuid) -> Option<&NodeRecord> {
        self.nodes.iter().find(|node| node.holder == holder)
    }

    pub fn staying(&self) -> impl Iterator<Item = &NodeRecord> {
        self.nodes.iter().filter(|node| !node.is_leaving)
    }

    /// How many copies each file has while all is well.
    pub fn full_copies(&self) -> usize {
        self.staying().count().min(self.copies.into())
    }

    /// Gives it the lowest free number. The last of the first nodes forms the cluster.
    pub fn add(&mut self, holder: Uuid, weight: u16) {
        let place = (self.nodes.iter().zip(0..))
            .take_while(|(node, id)| node.id.0 == *id)
            .count();
        let node = NodeRecord {
            id: NodeId(place as u16),
            holder,
            weight,
            is_leaving: false,
        };
        self.nodes.insert(place, node);
        if !self.is_formed() && self.nodes.len() == usize::from(self.first_nodes) {
            let own = |node: &NodeRecord| vec![vec![node.id]; node.weight.into()];
            self.chains = self.nodes.iter().flat_map(own).collect();
        }
        self.balance();
    }

    /// Must follow any change to the nodes, the copies or the number of slices.
    pub fn balance(&mut self) {
        let nodes = Vec::from_iter(self.staying().copied());
        chains::balance(&mut self.chains, &nodes, self.copies.into());
    }

    pub fn is_keeper(&self, holder: Uuid) -> bool {
        self.keepers.contains(&holder) || self.former_keepers.contains(&holder)
    }

    /// Whether `has` holds for half of the keepers, rounded up: enough for a commit. If so many have
    /// been dropped or replaced that there are not enough, those that are left will do.
    pub fn has_quorum(&self, has: impl Fn(&Uuid) -> bool) -> bool {
        [&self.keepers, &self.former_keepers].iter().all(|set| {
            let left = || set.iter().filter(|&&holder| self.node_of(holder).is_some());
            left().filter(|holder| has(holder)).count() >= set.len().div_ceil(2).min(left().count())
        })
    }

    /// Whether `has` holds for more than half of them, and so for one of each quorum.
    pub fn has_majority(&self, has: impl Fn(&Uuid) -> bool) -> bool {
        let is_most =
            |set: &[Uuid]| 2 * set.iter().filter(|holder| has(holder)).count() > set.len();
        is_most(&self.keepers) && (self.former_keepers.is_empty() || is_most(&self.former_keepers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_majority_meets_every_quorum_even_while_the_keepers_change() {
        let holders = |bits: u32| {
            Vec::from_iter((0..4).filter(|at| bits >> at & 1 == 1).map(Uuid::from_u128))
        };
        let with = |keepers, former| {
            let mut topology = Topology::default();
            holders(15)
                .into_iter()
                .for_each(|holder| topology.add(holder, 1));
            (topology.keepers, topology.former_keepers) = (holders(keepers), holders(former));
            topology
        };
        for (old, new) in (1..15).flat_map(|old| (1..15).map(move |new| (old, new))) {
            let steps = [with(old, 0), with(new, old), with(new, 0)];
            for (writer, reader) in [(0, 0), (1, 0), (1, 1), (2, 1), (1, 2)] {
                for (synced, sworn) in (0..16).flat_map(|a| (0..16).map(move |b| (a, b))) {
                    let commits = steps[writer].has_quorum(|it| holders(synced).contains(it));
                    let recovers = steps[reader].has_majority(|it| holders(sworn).contains(it));
                    assert!(!(commits && recovers) || synced & sworn != 0);
                }
            }
        }
    }
}
