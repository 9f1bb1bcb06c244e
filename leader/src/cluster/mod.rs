//! The compute nodes: who they are, where they are, and how work gets to them.

mod collector;
mod dispatch;
mod hold;
mod slice_map;
pub mod stages;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use slipher_common::ids::{NodeId, SequenceId, SliceId};
use slipher_common::{Result, SqlError, SqlState};
use slipher_memory::Budget;
use slipher_transport::Sequences;
use slipher_transport::grpc::LeaderApi;
use slipher_transport::membership::{Assignment, Member, RELEASE, Registration};
use slipher_transport::peers::Peers;
use tokio::sync::{Mutex, Notify, watch};

pub use self::dispatch::{Execution, StdinFeeds, runs_on_nodes};
pub use self::hold::Hold;
pub use self::slice_map::SliceMap;
use crate::catalog::{Catalog, Change, NodeRecord, Snapshot};

pub const MAX_NODES: u16 = 128;
pub const MAX_SLICES_PER_NODE: u16 = 256;

pub struct Cluster {
    catalog: Arc<Catalog>,
    peers: Arc<Peers>,
    /// For the operators that the leader runs itself.
    budget: Arc<Budget>,
    /// The nodes that have registered with this leader.
    members: Mutex<BTreeMap<NodeId, Member>>,
    /// `None` until they all have.
    map: watch::Sender<Option<Arc<SliceMap>>>,
    node_returned: Notify,
}

impl Cluster {
    pub fn new(catalog: Arc<Catalog>, peers: Arc<Peers>, budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self {
            catalog,
            peers,
            budget,
            members: Mutex::default(),
            map: watch::Sender::new(None),
            node_returned: Notify::new(),
        })
    }

    /// The current map. A query keeps the one that it starts with.
    pub fn slice_map(&self) -> Result<Arc<SliceMap>> {
        self.map.borrow().clone().ok_or_else(|| {
            SqlError::new(
                SqlState::CannotConnectNow,
                "the database system is starting up",
            )
            .detail("The leader is waiting for its compute nodes to register.")
        })
    }

    pub async fn ready(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.map.subscribe().wait_for(Option::is_some).await;
    }
}

#[async_trait]
impl Sequences for Cluster {
    async fn draw(&self, sequence: SequenceId, count: u64) -> Result<u64> {
        self.catalog.draw(sequence, count).await
    }
}

#[async_trait]
impl LeaderApi for Cluster {
    async fn register(&self, registration: Registration) -> Result<Assignment> {
        let mut members = self.members.lock().await;
        let snapshot = self.catalog.latest();
        let record = match place_of(&registration, &snapshot) {
            Ok(Place::Known(record)) => record,
            Ok(Place::New(record)) => {
                self.catalog
                    .commit(vec![Change::AddNode(record.clone())])
                    .await?;
                record
            }
            Err(refusal) => {
                tracing::warn!(address = registration.address, %refusal, "node refused");
                return Err(refusal);
            }
        };
        let node = Member {
            id: record.id,
            holder: record.holder,
            address: registration.address,
            slices: record.slices,
        };
        members.insert(node.id, node.clone());
        tracing::info!(
            "{node} registered, {} of {}",
            members.len(),
            snapshot.node_count
        );
        if members.len() == usize::from(snapshot.node_count) {
            let map = SliceMap::new(members.values().cloned().collect())?;
            self.map.send_replace(Some(Arc::new(map)));
            self.node_returned.notify_one();
        }
        Ok(Assignment {
            cluster: snapshot.cluster,
            node,
        })
    }
}

enum Place {
    Known(NodeRecord),
    New(NodeRecord),
}

fn place_of(node: &Registration, snapshot: &Snapshot) -> Result<Place> {
    let refuse = |message: String| SqlError::new(SqlState::ObjectNotInPrerequisiteState, message);
    if node.release != RELEASE {
        let theirs = &node.release;
        return Err(refuse(format!(
            "the node runs release {theirs} and the leader {RELEASE}"
        )));
    }
    if let Some(theirs) = node.cluster.filter(|&theirs| theirs != snapshot.cluster) {
        let ours = snapshot.cluster;
        return Err(refuse(format!(
            "the node belongs to cluster {theirs} and the leader to {ours}"
        ))
        .hint("Check --leader, and the --data of both."));
    }
    if let Some(known) = snapshot
        .nodes
        .iter()
        .find(|known| known.holder == node.holder)
    {
        return Ok(Place::Known(known.clone()));
    }
    if node.cluster.is_some() || snapshot.nodes.len() >= usize::from(snapshot.node_count) {
        let count = snapshot.node_count;
        return Err(refuse(format!(
            "the cluster has its {count} nodes, and this is not one of them"
        ))
        .hint("Start a node with the --data directory that it first had."));
    }
    if !(1..=MAX_SLICES_PER_NODE).contains(&node.slices) {
        return Err(refuse(format!(
            "a node has from 1 to {MAX_SLICES_PER_NODE} slices"
        )));
    }
    let first: usize = snapshot.nodes.iter().map(|known| known.slices.len()).sum();
    Ok(Place::New(NodeRecord {
        id: NodeId(snapshot.nodes.len() as u16),
        holder: node.holder,
        slices: (first as u16..)
            .take(node.slices.into())
            .map(SliceId)
            .collect(),
    }))
}
