//! The compute nodes: who they are, what they hold, and how work gets to them.
//!
//! No answer depends on what is known here. A scan names its files, and a node that lacks one asks
//! for it. So the slice map decides only how fast a query runs, and the copies what survives.

mod copies;
mod dispatch;
mod health;
mod hold;
mod keepers;
mod membership;
mod recovery;
mod repair;
mod resize;
mod roster;
mod scrub;
mod slice_map;
pub mod stages;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use slipher_common::{Result, SqlError, SqlState};
use slipher_memory::Budget;
use slipher_transport::errand::{self, Errand};
use slipher_transport::membership::Member;
use slipher_transport::peers::Peers;
use tokio::sync::{SetOnce, watch};
use uuid::Uuid;

use self::copies::Turns;
pub use self::copies::{COPIES_IN_FLIGHT, MAX_ATTEMPTS};
pub use self::dispatch::{Execution, StdinFeeds, runs_on_nodes};
pub use self::health::{Health, NodeHealth};
pub use self::hold::Hold;
pub use self::recovery::Recovery;
use self::roster::Roster;
pub use self::slice_map::SliceMap;
use crate::catalog::{Catalog, Change, Topology};

pub const MAX_NODES: u16 = 128;
pub const MAX_SLICES_PER_NODE: u16 = 256;

/// How long work waits while no node is up.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Cluster {
    this: Weak<Self>,
    catalog: Arc<Catalog>,
    peers: Arc<Peers>,
    /// For planning, and for the operators that the leader runs itself.
    pub budget: Arc<Budget>,
    /// Why each node that is waiting to join was last turned away.
    refusals: Mutex<HashMap<Uuid, String>>,
    roster: Mutex<Roster>,
    /// Told when the nodes or the topology change, and when a copy is found damaged.
    changed: watch::Sender<()>,
    /// Held to change the topology.
    arranging: tokio::sync::Mutex<()>,
    turns: Turns,
    ready: SetOnce<()>,
}

impl Cluster {
    pub fn new(catalog: Arc<Catalog>, peers: Arc<Peers>, budget: Arc<Budget>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            refusals: Mutex::default(),
            roster: Mutex::new(Roster::new(peers.is_one_process())),
            catalog,
            peers,
            budget,
            changed: watch::Sender::new(()),
            arranging: Default::default(),
            turns: Turns::new(),
            ready: SetOnce::new(),
        })
    }

    /// Never returns.
    pub async fn run(&self, scrub_interval: Duration) {
        let once_ready = async {
            self.ready().await;
            tokio::join!(self.keep_repairing(), self.keep_scrubbing(scrub_interval));
        };
        tokio::join!(self.keep_choosing_keepers(), once_ready);
    }

    /// The current map. A query keeps the one that it starts with.
    pub fn slice_map(&self) -> Result<Arc<SliceMap>> {
        let map = self.roster.lock().map.clone();
        map.filter(|_| self.ready.initialized()).ok_or_else(|| {
            SqlError::new(
                SqlState::CannotConnectNow,
                "the database system is starting up",
            )
            .detail("The leader is waiting for its compute nodes to register.")
        })
    }

    pub async fn ready(&self) {
        self.ready.wait().await;
    }

    /// The map on which to try again, if `error` came of losing a node and there are others.
    pub async fn map_after(&self, error: &SqlError) -> Option<Arc<SliceMap>> {
        self.lose(error.lost?);
        self.wait_for_a_node().await.ok()?;
        self.slice_map().ok()
    }

    /// Whether a statement can outlive a node that it runs on.
    pub fn can_fail_over(&self) -> bool {
        !self.peers.is_one_process() && self.topology().full_copies() > 1
    }

    async fn wait_for_a_node(&self) -> Result<()> {
        let mut changed = self.changed.subscribe();
        let is_up = changed.wait_for(|()| !self.roster.lock().live.is_empty());
        let none = |_| SqlError::new(SqlState::SystemError, "no compute node is up");
        tokio::time::timeout(PATIENCE, is_up)
            .await
            .map(drop)
            .map_err(none)
    }

    fn topology(&self) -> Arc<Topology> {
        Arc::clone(&self.catalog.latest().topology)
    }

    /// Commits what `change` makes of the topology, if that differs.
    async fn rearrange(&self, change: impl FnOnce(&mut Topology) -> Result<()>) -> Result<()> {
        let _arranging = self.arranging.lock().await;
        let before = self.topology();
        let mut after = Topology::clone(&before);
        change(&mut after)?;
        if after == *before {
            return Ok(());
        }
        let committed = self
            .catalog
            .commit(vec![Change::SetTopology(Arc::new(after))])
            .await;
        self.change_roster(|_| ());
        committed
    }

    /// Applies `change`, and draws what follows from it.
    fn change_roster(&self, change: impl FnOnce(&mut Roster)) {
        {
            let mut roster = self.roster.lock();
            change(&mut roster);
            roster.plan(&self.catalog.latest());
            let holders = roster.members().map(|member| member.holder);
            self.catalog.feed.set_present(holders.collect());
        }
        self.changed.send_replace(());
    }

    /// A node that does not answer loses its term.
    async fn ask<T: DeserializeOwned>(&self, node: &Member, errand: Errand) -> Result<T> {
        let reply = errand::ask(&self.peers, node, errand).await;
        reply.inspect_err(|error| error.lost.into_iter().for_each(|term| self.lose(term)))
    }
}
