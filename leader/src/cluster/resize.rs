//! Changes the cluster's shape. Each change is one commit; the repairs then move the files.

use slipher_common::ids::NodeId;
use slipher_common::{Result, SqlError, SqlState};

use super::{Cluster, MAX_SLICES_PER_NODE};
use crate::catalog::NodeRecord;

fn refusal(message: String) -> SqlError {
    SqlError::new(SqlState::ObjectNotInPrerequisiteState, message)
}

impl Cluster {
    pub async fn set_copies(&self, copies: u16) -> Result<()> {
        self.rearrange(|topology| {
            topology.copies = copies;
            topology.balance();
            Ok(())
        })
        .await
    }

    /// Rows that were spread over another number stay right, but slow, until they are rewritten.
    pub async fn set_slice_count(&self, slices: u32) -> Result<()> {
        self.rearrange(|topology| {
            let most = topology.staying().count() * usize::from(MAX_SLICES_PER_NODE);
            if !(1..=most).contains(&(slices as usize)) {
                let message = format!("this cluster can have from 1 to {most} slices");
                return Err(SqlError::new(SqlState::InvalidParameterValue, message));
            }
            topology.chains.resize(slices as usize, Vec::new());
            topology.balance();
            Ok(())
        })
        .await
    }

    /// Begins to move everything off a node, and returns it. It goes on even if the leader restarts.
    pub async fn drain(&self, number: u32) -> Result<NodeRecord> {
        if self.peers.is_one_process() {
            return Err(SqlError::unsupported("dropping a node of `slipher start`"));
        }
        let unknown = || {
            SqlError::new(
                SqlState::UndefinedObject,
                format!("node {number} does not exist"),
            )
        };
        let node =
            (self.topology().nodes.iter().copied()).find(|node| u32::from(node.id.0) == number);
        let node = node.ok_or_else(unknown)?;
        self.check_can_leave(node.id).await?;
        self.rearrange(|topology| {
            let record = topology
                .nodes
                .iter_mut()
                .find(|it| it.holder == node.holder);
            record.ok_or_else(unknown)?.is_leaving = true;
            if topology.staying().next().is_none() {
                return Err(refusal(format!("node {number} is the cluster's last")));
            }
            topology.balance();
            Ok(())
        })
        .await?;
        Ok(node)
    }

    /// Fails if the node is down and may have the only copy of something.
    pub async fn check_can_leave(&self, id: NodeId) -> Result<()> {
        if self.roster.lock().live.contains_key(&id) || self.can_do_without(id).await? {
            return Ok(());
        }
        Err(refusal(format!(
            "node {id} is down, and some rows have no copy on a node that is up"
        ))
        .hint("Start it again, or drop the tables that have those rows."))
    }

    /// Drops the nodes that have been drained. Returns whether none is left to wait for.
    pub(super) async fn let_nodes_leave(&self) -> Result<bool> {
        for node in self.topology().nodes.iter().filter(|node| node.is_leaving) {
            // In this order, as a query that is still running there may write more.
            let is_busy = {
                let roster = self.roster.lock();
                roster.live.contains_key(&node.id)
                    && (self.topology().is_keeper(node.holder)
                        || !roster.in_use_on(node.holder).is_empty())
            };
            if !is_busy && self.can_do_without(node.id).await? {
                self.rearrange(|topology| {
                    topology.nodes.retain(|it| it.holder != node.holder);
                    topology.dropped.push(node.holder);
                    Ok(())
                })
                .await?;
                tracing::info!(node = %node.id, "a node has left the cluster");
            }
        }
        Ok(self.topology().nodes.iter().all(|node| !node.is_leaving))
    }

    /// Whether a node that is up has no needed file, or one that is down cannot have an only copy.
    async fn can_do_without(&self, id: NodeId) -> Result<bool> {
        self.survey(move |roster, needed| match roster.live.get(&id) {
            Some(node) => !node.files.keys().any(|file| needed.contains(file)),
            None => needed
                .iter()
                .all(|&file| roster.holders_of(file).next().is_some()),
        })
        .await
    }
}
