//! Sends the catalog's log to the nodes that keep it, and chooses them.
//!
//! A change of keepers is two commits. From the first until the second, each commit needs a quorum of
//! both sets, so a recovery that asks either set misses nothing.

use std::time::Duration;

use slipher_common::Result;
use slipher_transport::errand::Errand;
use slipher_transport::membership::Member;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use crate::catalog::Topology;

const MAX_KEEPERS: usize = 3;
const TICK: Duration = Duration::from_millis(500);
const TICK_WHILE_STARTING: Duration = Duration::from_millis(10);

impl Cluster {
    /// Never returns. Each term begins with a checkpoint, which replaces what an earlier reign left.
    pub(super) async fn feed_keeper(&self, node: &Member) {
        let (feed, mut has) = (&self.catalog.feed, None);
        loop {
            let sending = async {
                let (addition, version) = feed.next_for(node.holder, has).await?;
                self.ask(node, Errand::Keep(addition))
                    .await
                    .map(|()| version)
            };
            has = match sending.await {
                Ok(version) => {
                    feed.note_synced(node.holder, version);
                    Some(version)
                }
                Err(error) => {
                    tracing::warn!(node = %node.id, %error, "a node could not keep the catalog");
                    sleep(TICK).await;
                    None
                }
            };
        }
    }

    /// Never returns. Also finds when the cluster can first answer.
    pub(super) async fn keep_choosing_keepers(&self) {
        let mut changed = self.changed.subscribe();
        loop {
            if !self.peers.is_one_process()
                && self.topology().is_formed()
                && let Err(error) = self
                    .rearrange(|topology| self.choose_keepers(topology))
                    .await
            {
                tracing::warn!(%error, "could not change the catalog's keepers");
                sleep(TICK).await;
            }
            if !self.ready.initialized() && self.can_answer() {
                let _ = self.ready.set(());
            }
            let tick = if self.ready.initialized() {
                TICK
            } else {
                TICK_WHILE_STARTING
            };
            let _ = timeout(tick, changed.changed()).await;
        }
    }

    /// Once the nodes have had time to join, it answers what it can, even if it cannot commit.
    fn can_answer(&self) -> bool {
        let (topology, roster) = (self.topology(), self.roster.lock());
        let is_whole = roster.live.len() == topology.nodes.len() && self.catalog.feed.is_settled();
        roster.map.is_some()
            && (self.peers.is_one_process() || !topology.keepers.is_empty())
            && (is_whole || Instant::now() >= roster.grace_ends())
    }

    fn choose_keepers(&self, topology: &mut Topology) -> Result<()> {
        let roster = self.roster.lock();
        let may_return = Instant::now() < roster.grace_ends();
        let mut nodes = Vec::from_iter(topology.staying().filter(|node| {
            roster.live.contains_key(&node.id)
                || (may_return && topology.keepers.contains(&node.holder))
        }));
        nodes.sort_by_key(|node| !topology.keepers.contains(&node.holder));
        let mut wanted = Vec::from_iter(nodes.iter().take(MAX_KEEPERS).map(|node| node.holder));
        wanted.sort();
        let is_settled = self.catalog.feed.is_settled();
        if is_settled && !topology.former_keepers.is_empty() {
            topology.former_keepers.clear();
        } else if !wanted.is_empty() && wanted != topology.keepers {
            let before = std::mem::replace(&mut topology.keepers, wanted);
            if topology.former_keepers.is_empty() {
                topology.former_keepers = before;
            }
        }
        Ok(())
    }
}
