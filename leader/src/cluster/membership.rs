//! Lets nodes in, and notices when they have gone.
//!
//! A node that the cluster does not know helps to form it, takes the place of one that is down, or
//! else makes it larger.

use async_trait::async_trait;
use futures::future::join;
use slipher_common::ids::{FileId, SequenceId, Term};
use slipher_common::{Result, SqlError, SqlState};
use slipher_transport::Upstream;
use slipher_transport::errand::Errand;
use slipher_transport::grpc::LeaderApi;
use slipher_transport::membership::{Assignment, Lease, Member, Registration};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::roster::Live;
use super::{Cluster, MAX_NODES, MAX_SLICES_PER_NODE};
use crate::catalog::Topology;

pub(super) fn not_yet(message: impl Into<String>) -> SqlError {
    SqlError::new(SqlState::CannotConnectNow, message)
}

fn refusal(message: String) -> SqlError {
    SqlError::new(SqlState::ObjectNotInPrerequisiteState, message)
}

/// In a new term, and with no number yet.
pub(super) fn member_for(node: &Registration) -> Member {
    Member {
        id: Default::default(),
        holder: node.holder,
        term: Term(Uuid::new_v4().as_u64_pair().1),
        address: node.address.clone(),
        slices: Vec::new(),
    }
}

#[async_trait]
impl Upstream for Cluster {
    async fn draw(&self, sequence: SequenceId, count: u64) -> Result<u64> {
        self.catalog.draw(sequence, count).await
    }

    async fn mend(&self, term: Term, file: FileId) -> Result<()> {
        self.replace_copy(term, file).await
    }
}

#[async_trait]
impl LeaderApi for Cluster {
    async fn register(&self, node: Registration) -> Result<Lease> {
        let (holder, address) = (node.holder, node.address.clone());
        let lease = self.admit(node).await;
        let mut refusals = self.refusals.lock();
        let before = refusals.remove(&holder);
        if let Err(refusal) = &lease {
            refusals.insert(holder, refusal.message.clone());
            if before.as_ref() != Some(&refusal.message) {
                tracing::warn!(address, %refusal, "node refused");
            }
        }
        lease
    }
}

impl Cluster {
    /// Ends a term, unless it is over.
    pub(super) fn lose(&self, term: Term) {
        if self
            .roster
            .lock()
            .members()
            .any(|member| member.term == term)
        {
            self.change_roster(|roster| roster.remove(|member| member.term == term));
        }
    }

    async fn admit(&self, node: Registration) -> Result<Lease> {
        self.check_belongs(&node)?;
        let mut member = member_for(&node);
        if let Err(error) = self.ask::<()>(&member, Errand::Greet).await {
            let cause = error.detail.unwrap_or(error.message);
            return Err(not_yet(format!(
                "the leader cannot reach the node at {}. {cause}",
                node.address
            )));
        }
        let twin = self
            .roster
            .lock()
            .node_of(node.holder)
            .map(|it| it.member.clone());
        if let Some(twin) = twin.filter(|twin| twin.address != node.address)
            && self.ask::<()>(&twin, Errand::Greet).await.is_ok()
        {
            return Err(
                refusal(format!("this data directory is a copy of that of {twin}"))
                    .hint("To add a node, start it on an empty directory."),
            );
        }
        if !self.peers.is_one_process() {
            // Whoever had that address has it no more.
            let earlier = self
                .roster
                .lock()
                .members()
                .find(|it| it.address == node.address)
                .cloned();
            earlier
                .into_iter()
                .for_each(|earlier| self.lose(earlier.term));
        }
        let (term_ended, files) = (
            CancellationToken::new(),
            node.files.iter().map(|&file| (file, true)),
        );
        let guard = term_ended.clone().drop_guard();
        if self.topology().node_of(node.holder).is_none() {
            let placed = self.rearrange(|topology| self.place(&node, topology)).await;
            placed.map_err(|error| match error.state {
                SqlState::ObjectNotInPrerequisiteState => error,
                _ => not_yet(error.message),
            })?;
        }
        let latest = self.catalog.latest();
        let record = latest.topology.node_of(node.holder);
        member.id = record
            .ok_or_else(|| not_yet("the node's place has been taken"))?
            .id;
        let live = Live {
            member: member.clone(),
            files: files.collect(),
            is_ailing: false,
            vitals: None,
            term_ended: term_ended.clone(),
        };
        self.change_roster(|roster| {
            roster.remove(|earlier| earlier.id == member.id);
            roster.addresses.insert(node.holder, node.address);
            roster.live.insert(member.id, live);
        });
        tracing::info!("{member} is up");
        let assignment = Assignment {
            cluster: latest.cluster,
            reign: latest.reign,
            node: member.id,
            term: member.term,
        };
        if let Some(cluster) = self.this.upgrade() {
            tokio::spawn(async move {
                let attending = join(
                    cluster.feed_keeper(&member),
                    cluster.keep_measuring(&member),
                );
                term_ended.run_until_cancelled(attending).await;
                cluster.lose(member.term);
            });
        }
        Ok(Lease { assignment, guard })
    }

    fn check_belongs(&self, node: &Registration) -> Result<()> {
        let latest = self.catalog.latest();
        if let Some(theirs) = node.cluster.filter(|&theirs| theirs != latest.cluster) {
            let ours = latest.cluster;
            return Err(refusal(format!(
                "the node belongs to cluster {theirs} and the leader to {ours}"
            ))
            .hint("Check --leader, and the --data of both. A leader that has lost its disk needs --recover."));
        }
        if node.reign > latest.reign {
            return Err(not_yet(
                "the leader has been replaced by a recovered leader",
            ));
        }
        // As when the leader's directory has been put back from a copy.
        if node
            .log
            .is_some_and(|end| self.catalog.feed.head().is_behind(end))
        {
            return Err(not_yet(
                "the leader's catalog is older than this node's, so it needs --recover on an empty directory",
            ));
        }
        if latest.topology.dropped.contains(&node.holder) {
            let message = "the node has been dropped from its cluster";
            return Err(SqlError::new(SqlState::AdminShutdown, message));
        }
        Ok(())
    }

    fn place(&self, node: &Registration, topology: &mut Topology) -> Result<()> {
        if topology.node_of(node.holder).is_some() {
            return Ok(());
        }
        if !(1..=MAX_SLICES_PER_NODE).contains(&node.slices) {
            return Err(refusal(format!(
                "a node has from 1 to {MAX_SLICES_PER_NODE} slices"
            )));
        }
        let mut roster = self.roster.lock();
        let (may_replace, count) = (
            topology.is_formed() && node.cluster.is_none(),
            topology.nodes.len(),
        );
        let down = (topology.nodes.iter_mut())
            .filter(|it| may_replace && !it.is_leaving && !roster.live.contains_key(&it.id));
        match down.min_by_key(|it| roster.addresses.get(&it.holder) != Some(&node.address)) {
            Some(_) if Instant::now() < roster.grace_ends() => {
                return Err(not_yet(
                    "the leader is waiting for a node that has just gone down",
                ));
            }
            Some(replaced) => {
                tracing::warn!("an empty node takes the place of node {}", replaced.id);
                (replaced.holder, replaced.weight) = (node.holder, node.slices);
                topology.balance();
            }
            None if count >= MAX_NODES.into() => {
                return Err(refusal(format!("a cluster has at most {MAX_NODES} nodes")));
            }
            None => topology.add(node.holder, node.slices),
        }
        // It is not in the roster yet, and the next new node must not take it for one that is down.
        roster.renew_grace();
        Ok(())
    }
}
