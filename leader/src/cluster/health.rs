//! How the nodes and the copies stand, for the system tables.

use std::collections::BTreeMap;
use std::time::Duration;

use slipher_common::ids::{NodeId, SliceId};
use slipher_transport::errand::{Errand, Vitals};
use slipher_transport::membership::Member;

use super::Cluster;

const VITALS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Health {
    pub nodes: Vec<NodeHealth>,
    /// Under `None` are the files that every node holds.
    pub slices: BTreeMap<Option<SliceId>, SliceHealth>,
}

pub struct NodeHealth {
    pub id: NodeId,
    /// Unknown if it has been down since the leader started.
    pub address: Option<String>,
    pub is_up: bool,
    pub is_leaving: bool,
    pub is_keeper: bool,
    pub serves: Vec<SliceId>,
    /// Those that belong on it while all nodes are up.
    pub holds: Vec<SliceId>,
    pub files: u64,
    /// The files that belong on it now, and that it lacks.
    pub missing_files: u64,
    pub vitals: Option<Vitals>,
}

#[derive(Default)]
pub struct SliceHealth {
    pub files: u64,
    /// Short of what there are while all is well.
    pub missing_copies: u64,
    /// With no copy on a node that is up.
    pub unavailable_files: u64,
}

impl Cluster {
    /// Never returns.
    pub(super) async fn keep_measuring(&self, node: &Member) {
        loop {
            let vitals = self.ask(node, Errand::Measure).await.ok();
            if let Some(live) = self.roster.lock().node_of(node.holder) {
                live.vitals = vitals;
            }
            tokio::time::sleep(VITALS_INTERVAL).await;
        }
    }

    /// The sizes of the live nodes' file systems, together.
    pub fn disk_bytes(&self) -> u64 {
        let roster = self.roster.lock();
        let vitals = roster.live.values().filter_map(|node| node.vitals);
        vitals.map(|it| it.disk_size).sum()
    }

    pub fn health(&self) -> Health {
        let (needed, topology) = (self.catalog.needed_files(), self.topology());
        let roster = self.roster.lock().clone();
        let all = (0..topology.slice_count()).map(|slice| Some(SliceId(slice)));
        let mut slices =
            BTreeMap::from_iter(all.chain([None]).map(|it| (it, SliceHealth::default())));
        for &file in &needed {
            let copies = roster.holders_of(file).count();
            // A node that is down cannot be given what every node holds, nor can it miss it.
            let wanted = topology.full_copies().max(roster.homes_of(file).count());
            let slice = slices.entry(roster.slice_of(file)).or_default();
            slice.files += 1;
            slice.missing_copies += wanted.saturating_sub(copies) as u64;
            slice.unavailable_files += u64::from(copies == 0);
        }
        let gaps = roster.gaps(&needed);
        let nodes = topology.nodes.iter().map(|node| {
            let live = roster.live.get(&node.id);
            let mut serving = roster
                .map
                .iter()
                .filter(|_| live.is_some())
                .flat_map(|map| map.nodes.iter());
            let chains = (0..).map(SliceId).zip(&topology.chains);
            NodeHealth {
                id: node.id,
                address: roster.addresses.get(&node.holder).cloned(),
                is_up: live.is_some(),
                vitals: live.and_then(|live| live.vitals),
                is_leaving: node.is_leaving,
                is_keeper: topology.is_keeper(node.holder),
                serves: serving
                    .find(|it| it.id == node.id)
                    .map(|it| it.slices.clone())
                    .unwrap_or_default(),
                holds: chains
                    .filter(|(_, chain)| chain.contains(&node.id))
                    .map(|it| it.0)
                    .collect(),
                files: live.map_or(0, |live| {
                    needed.iter().filter(|file| live.has(file)).count() as u64
                }),
                missing_files: gaps
                    .iter()
                    .filter(|(_, lacking)| lacking.id == node.id)
                    .count() as u64,
            }
        });
        Health {
            nodes: nodes.collect(),
            slices,
        }
    }
}
