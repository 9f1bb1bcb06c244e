//! Finds the way to a compute node.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use slipher_common::{Result, SqlError, SqlState};
use uuid::Uuid;

use crate::NodeApi;
use crate::grpc::{Network, RemoteNode};
use crate::membership::Member;

pub struct Peers {
    /// The nodes in this process, by their holder id.
    local: Mutex<HashMap<Uuid, Weak<dyn NodeApi>>>,
    /// `None` if those are all the nodes.
    network: Option<Arc<Network>>,
    /// One connection to each other node, made when first needed and again for each term.
    remote: Mutex<HashMap<Uuid, Arc<RemoteNode>>>,
}

impl Peers {
    pub fn local() -> Arc<Self> {
        Self::over(None)
    }

    pub fn remote(network: Arc<Network>) -> Arc<Self> {
        Self::over(Some(network))
    }

    fn over(network: Option<Arc<Network>>) -> Arc<Self> {
        Arc::new(Self {
            local: Mutex::default(),
            network,
            remote: Mutex::default(),
        })
    }

    pub fn is_one_process(&self) -> bool {
        self.network.is_none()
    }

    /// Lets this process call `node` directly for as long as it lives.
    pub fn announce(&self, holder: Uuid, node: Weak<dyn NodeApi>) {
        self.local.lock().insert(holder, node);
    }

    pub fn get(&self, member: &Member) -> Result<Arc<dyn NodeApi>> {
        if let Some(node) = self
            .local
            .lock()
            .get(&member.holder)
            .and_then(Weak::upgrade)
        {
            return Ok(node);
        }
        let stopped = || SqlError::new(SqlState::SystemError, format!("{member} stopped"));
        let network = self.network.as_ref().ok_or_else(stopped)?;
        let mut nodes = self.remote.lock();
        let node = match nodes.get(&member.holder) {
            Some(node) if node.member().term == member.term => Arc::clone(node),
            _ => Arc::new(RemoteNode::new(network, member.clone())?),
        };
        nodes.insert(member.holder, Arc::clone(&node));
        Ok(node)
    }
}
