//! The nodes that are up, the files that each has, and what follows: where files belong for now, and
//! who serves each slice.
//!
//! None of it is stored. A node lists its files as it joins, and as a name is written only once,
//! whoever has a file of that name has the file.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use slipher_common::ids::{FileId, NodeId, SliceId};
use slipher_transport::errand::Vitals;
use slipher_transport::membership::Member;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::SliceMap;
use crate::catalog::Snapshot;
use crate::catalog::chains::{self, Chain};

/// A node that is alive joins again within this time of losing its term, or of the leader's start.
const GRACE: Duration = Duration::from_secs(3);

/// Cheap to clone, so that long looks at it need no lock.
#[derive(Clone)]
pub struct Roster {
    pub live: BTreeMap<NodeId, Live>,
    /// Where each data directory was last seen.
    pub addresses: HashMap<Uuid, String>,
    grace: Duration,
    last_loss: Instant,
    /// The live nodes that are to hold files.
    holding: Vec<NodeId>,
    /// The topology's, with other nodes in the place of those that are down.
    chains: Arc<Vec<Chain>>,
    /// While no node is up, the last that there was.
    pub map: Option<Arc<SliceMap>>,
    earlier_maps: Vec<Weak<SliceMap>>,
}

#[derive(Clone)]
pub struct Live {
    /// With no slices.
    pub member: Member,
    /// Whether each is sound, as far as is known. `imbl`'s hash map takes several times the memory.
    pub files: imbl::OrdMap<FileId, bool>,
    /// Whether it has failed to store a file that a scan needed, and has stored none since.
    pub is_ailing: bool,
    pub vitals: Option<Vitals>,
    pub term_ended: CancellationToken,
}

impl Live {
    pub fn has(&self, file: &FileId) -> bool {
        self.files.get(file) == Some(&true)
    }
}

impl Roster {
    pub fn new(is_one_process: bool) -> Self {
        Self {
            live: BTreeMap::new(),
            addresses: HashMap::new(),
            grace: if is_one_process {
                Duration::ZERO
            } else {
                GRACE
            },
            last_loss: Instant::now(),
            holding: Vec::new(),
            chains: Arc::default(),
            map: None,
            earlier_maps: Vec::new(),
        }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.live.values().map(|node| &node.member)
    }

    pub fn node_of(&mut self, holder: Uuid) -> Option<&mut Live> {
        self.live
            .values_mut()
            .find(|node| node.member.holder == holder)
    }

    pub fn remove(&mut self, is_gone: impl Fn(&Member) -> bool) {
        for (_, node) in self.live.extract_if(.., |_, node| is_gone(&node.member)) {
            tracing::warn!("{} is down", node.member);
            node.term_ended.cancel();
            self.last_loss = Instant::now();
        }
    }

    pub fn renew_grace(&mut self) {
        self.last_loss = Instant::now();
    }

    /// Until then, a node that is down may well be on its way back.
    pub fn grace_ends(&self) -> Instant {
        self.last_loss + self.grace
    }

    pub fn holders_of(&self, file: FileId) -> impl Iterator<Item = &Member> {
        let holders = self.live.values().filter(move |node| node.has(&file));
        holders.map(|node| &node.member)
    }

    pub fn slice_of(&self, file: FileId) -> Option<SliceId> {
        Some(file.slice?.among(self.chains.len().max(1) as u16))
    }

    /// The nodes that `file` belongs on.
    pub fn homes_of(&self, file: FileId) -> impl Iterator<Item = &Live> {
        let chain = self
            .slice_of(file)
            .and_then(|slice| self.chains.get(usize::from(slice.0)));
        (chain.unwrap_or(&self.holding).iter()).filter_map(|id| self.live.get(id))
    }

    /// Each of `files` with each of its homes that lacks it.
    pub fn gaps<'a>(&self, files: impl IntoIterator<Item = &'a FileId>) -> Vec<(FileId, Member)> {
        let gaps = files.into_iter().flat_map(|&file| {
            let lacking = self.homes_of(file).filter(move |node| !node.has(&file));
            lacking.map(move |node| (file, node.member.clone()))
        });
        gaps.collect()
    }

    /// The slices that some query may still read on `holder`.
    pub fn in_use_on(&self, holder: Uuid) -> Vec<SliceId> {
        let maps = self
            .earlier_maps
            .iter()
            .filter_map(Weak::upgrade)
            .chain(self.map.clone());
        let slices = maps.filter_map(|map| {
            Some(
                map.nodes
                    .iter()
                    .find(|node| node.holder == holder)?
                    .slices
                    .clone(),
            )
        });
        slices.flatten().collect()
    }

    /// Must follow any change to the live nodes or the topology.
    pub fn plan(&mut self, latest: &Snapshot) {
        let topology = &latest.topology;
        self.remove(|member| topology.node_of(member.holder).is_none());
        let mut nodes = topology.nodes.clone();
        nodes.retain(|node| self.live.contains_key(&node.id));
        // A node that is leaving stands in while there are too few others.
        if nodes.iter().filter(|node| !node.is_leaving).count() >= topology.full_copies() {
            nodes.retain(|node| !node.is_leaving);
        }
        let mut chains = topology.chains.clone();
        chains::fill(&mut chains, &nodes, topology.full_copies());
        (self.holding, self.chains) =
            (nodes.iter().map(|node| node.id).collect(), Arc::new(chains));
        self.draw_map(latest);
    }

    /// Gives each slice to the first of its homes, once that has the slice's files.
    pub fn draw_map(&mut self, latest: &Snapshot) {
        if self.live.is_empty() || self.chains.is_empty() {
            return;
        }
        let mut serving = vec![None; self.chains.len()];
        let nodes = self
            .map
            .iter()
            .filter(|map| usize::from(map.slice_count()) == self.chains.len());
        for node in nodes.flat_map(|map| map.nodes.iter()) {
            if self.members().any(|member| member.term == node.term) {
                (node.slices.iter())
                    .for_each(|slice| serving[usize::from(slice.0)] = Some(node.id));
            }
        }
        if !self.live.values().any(|node| node.is_ailing)
            && (serving.iter().zip(self.chains.iter()))
                .all(|(now, chain)| now.as_ref() == chain.first())
        {
            return;
        }
        let mut files: HashMap<_, Vec<_>> = HashMap::new();
        for file in latest
            .tables
            .values()
            .flat_map(|table| table.segments.values())
            .flat_map(|it| it.files())
        {
            if self.holders_of(file).next().is_some() {
                files.entry(self.slice_of(file)).or_default().push(file);
            }
        }
        let lacks = |node: &Live, slice| {
            let files = files.get(&slice).into_iter().flatten();
            files.filter(|file| !node.has(file)).count()
        };
        let shared =
            BTreeMap::from_iter(self.live.iter().map(|(id, node)| (id, lacks(node, None))));
        let mut slices: BTreeMap<NodeId, Vec<SliceId>> = BTreeMap::new();
        for ((slice, chain), now) in (0..).map(SliceId).zip(self.chains.iter()).zip(&serving) {
            // Whoever serves it goes on unless an earlier one is ready, whatever it lacks.
            let delay = |id: &&NodeId| match now.as_ref() == Some(*id) {
                _ if self.live[id].is_ailing => usize::MAX,
                true => 0,
                false => shared[id] + lacks(&self.live[id], Some(slice)),
            };
            let mut candidates = chain.iter().chain(now).chain(self.live.keys());
            let ready = candidates.clone().find(|id| delay(id) == 0);
            if let Some(&server) = ready.or_else(|| candidates.by_ref().min_by_key(delay)) {
                slices.entry(server).or_default().push(slice);
            }
        }
        let nodes = slices.into_iter().map(|(id, slices)| Member {
            slices,
            ..self.live[&id].member.clone()
        });
        match SliceMap::new(nodes.collect()) {
            Ok(map) if self.map.as_ref().is_some_and(|now| now.nodes == map.nodes) => {}
            Ok(map) => {
                self.earlier_maps.retain(|map| map.strong_count() > 0);
                (self.earlier_maps)
                    .extend(self.map.replace(Arc::new(map)).as_ref().map(Arc::downgrade));
            }
            Err(error) => tracing::error!(%error, "could not change the slice map"),
        }
    }
}
