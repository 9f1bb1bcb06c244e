//! Chooses the nodes for each slice, changing as few as it can.
//!
//! A node's slices have their second copies on different nodes, so its work is shared when it fails.

use std::collections::HashMap;

use slipher_common::ids::NodeId;

use super::topology::NodeRecord;

/// The nodes that hold a slice. The first serves it.
pub type Chain = Vec<NodeId>;

/// Takes all but `nodes` out of the chains and fills the gaps, but moves nothing else.
pub fn fill(chains: &mut [Chain], nodes: &[NodeRecord], copies: usize) {
    for chain in &mut *chains {
        chain.retain(|&id| nodes.iter().any(|node| node.id == id));
        chain.truncate(copies);
    }
    let mut loads = Loads::of(chains);
    for length in 0..copies.min(nodes.len()) {
        for chain in chains.iter_mut().filter(|chain| chain.len() == length) {
            let next = loads.best_for(chain, nodes);
            loads.change(chain, |chain| chain.extend(next));
        }
    }
}

/// The same, and then evens out what each node serves, and where those slices' second copies are.
pub fn balance(chains: &mut [Chain], nodes: &[NodeRecord], copies: usize) {
    fill(chains, nodes, copies);
    let mut loads = Loads::of(chains);
    while let Some(taker) = loads.best_for(&[], nodes)
        && let Some(giver) = nodes
            .iter()
            .max_by(|a, b| loads.share(a, 0).total_cmp(&loads.share(b, 0)))
        && let Some(record) = nodes.iter().find(|node| node.id == taker)
        && loads.share(record, 1) < loads.share(giver, 0)
    {
        // Best is a slice that the taker holds already, and then one whose second has many.
        let given = chains.iter_mut().filter(|chain| chain[0] == giver.id);
        let Some(chain) = given.max_by_key(|chain| {
            let seconds = chain.get(1).map(|&second| loads.pair(giver.id, second));
            (chain.contains(&taker), seconds)
        }) else {
            break;
        };
        loads.change(chain, |chain| {
            match chain.iter().position(|&id| id == taker) {
                Some(place) => chain.swap(0, place),
                None => chain[0] = taker,
            }
        });
    }
    for chain in chains.iter_mut().filter(|chain| chain.len() > 1) {
        if let Some(better) = loads.best_for(&chain[..1], nodes)
            && loads.pair(chain[0], better) + 1 < loads.pair(chain[0], chain[1])
        {
            loads.change(chain, |chain| {
                match chain.iter().position(|&id| id == better) {
                    Some(place) => chain.swap(1, place),
                    None => chain[1] = better,
                }
            });
        }
    }
}

#[derive(Default)]
struct Loads {
    served: HashMap<NodeId, i32>,
    held: HashMap<NodeId, i32>,
    /// By the first two nodes of a chain.
    pairs: HashMap<(NodeId, NodeId), i32>,
}

impl Loads {
    fn of(chains: &[Chain]) -> Self {
        let mut loads = Self::default();
        chains.iter().for_each(|chain| loads.count(chain, 1));
        loads
    }

    fn count(&mut self, chain: &[NodeId], by: i32) {
        (chain.iter()).for_each(|&id| *self.held.entry(id).or_default() += by);
        if let [first, ..] = *chain {
            *self.served.entry(first).or_default() += by;
        }
        if let [first, second, ..] = *chain {
            *self.pairs.entry((first, second)).or_default() += by;
        }
    }

    fn change(&mut self, chain: &mut Chain, change: impl FnOnce(&mut Chain)) {
        self.count(chain, -1);
        change(chain);
        self.count(chain, 1);
    }

    fn pair(&self, first: NodeId, second: NodeId) -> i32 {
        self.pairs.get(&(first, second)).copied().unwrap_or(0)
    }

    /// What `node` would serve for its weight, with `more` slices.
    fn share(&self, node: &NodeRecord, more: i32) -> f64 {
        f64::from(self.served.get(&node.id).unwrap_or(&0) + more) / f64::from(node.weight)
    }

    /// The node to put at the end of `chain`.
    fn best_for(&self, chain: &[NodeId], nodes: &[NodeRecord]) -> Option<NodeId> {
        let cost = |node: &NodeRecord| {
            let held =
                f64::from(self.held.get(&node.id).unwrap_or(&0) + 1) / f64::from(node.weight);
            match *chain {
                [] => [self.share(node, 1), held],
                [first] => [self.pair(first, node.id).into(), held],
                _ => [0.0, held],
            }
        };
        let others = nodes.iter().filter(|node| !chain.contains(&node.id));
        // The bits of floats that are not negative are in the floats' order.
        Some(others.min_by_key(|node| cost(node).map(f64::to_bits))?.id)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use uuid::Uuid;

    use super::super::Topology;
    use super::*;

    fn formed(nodes: u16, slices: u16, copies: u16) -> Topology {
        let mut topology = Topology {
            first_nodes: nodes,
            copies,
            ..Topology::default()
        };
        (0..nodes).for_each(|_| topology.add(Uuid::new_v4(), slices));
        topology
    }

    /// How many slices each of `nodes` serves, from the fewest.
    fn served(chains: &[Chain], nodes: &[NodeRecord]) -> Vec<usize> {
        let count = |node: &NodeRecord| chains.iter().filter(|chain| chain[0] == node.id).count();
        let mut counts = Vec::from_iter(nodes.iter().map(count));
        counts.sort();
        counts
    }

    fn copies(chains: &[Chain]) -> BTreeSet<(usize, NodeId)> {
        let slices = chains.iter().enumerate();
        (slices.flat_map(|(slice, chain)| chain.iter().map(move |&id| (slice, id)))).collect()
    }

    #[test]
    fn a_failed_nodes_slices_are_shared_among_the_others() {
        let mut topology = formed(4, 6, 2);
        let before = copies(&topology.chains);
        let failed = topology.nodes.remove(1).id;
        fill(&mut topology.chains, &topology.nodes, 2);
        assert_eq!(served(&topology.chains, &topology.nodes), [8, 8, 8]);
        let after = copies(&topology.chains);
        assert_eq!(after.len(), 48);
        assert!(before.difference(&after).all(|(_, id)| *id == failed));
    }

    #[test]
    fn a_third_node_takes_its_share_and_nothing_else_moves() {
        for count in [1, 2] {
            let mut topology = formed(2, 6, count);
            let before = copies(&topology.chains);
            topology.add(Uuid::new_v4(), 6);
            assert_eq!(served(&topology.chains, &topology.nodes), [4, 4, 4]);
            let moved = Vec::from_iter(copies(&topology.chains).difference(&before).map(|it| it.1));
            assert_eq!(moved, vec![NodeId(2); 4 * usize::from(count)]);
        }
    }

    #[test]
    fn any_cluster_stays_even_and_whole_as_it_grows_and_shrinks() {
        for (nodes, slices, count) in
            (1..6).flat_map(|n| (1..6).flat_map(move |s| (1..4).map(move |c| (n, s, c))))
        {
            let mut topology = formed(nodes, slices, count);
            for step in 0..4 {
                match step {
                    0 | 1 => topology.add(Uuid::new_v4(), slices),
                    _ => _ = topology.nodes.remove(0),
                }
                topology.balance();
                let counts = served(&topology.chains, &topology.nodes);
                assert!(counts[counts.len() - 1] - counts[0] <= 1, "{topology:?}");
                assert_eq!(
                    copies(&topology.chains).len(),
                    topology.chains.len() * topology.full_copies()
                );
            }
        }
    }
}
