//! How a compute node and its leader describe the node to each other.

use std::fmt;

use serde::{Deserialize, Serialize};
use slipher_common::ids::{FileId, NodeId, Reign, SliceId, Term};
use slipher_common::{Result, SqlError, SqlState};
use slipher_log::Position;
use slipher_proto as proto;
use tokio_util::sync::DropGuard;
use uuid::Uuid;

use crate::malformed;

/// Plans cross the wire in a form that only the same release reads.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// A compute node's request to serve in a cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    /// First, so that any release can read it.
    pub release: String,
    /// The random id of the node's data directory. A wiped node is a different holder.
    pub holder: Uuid,
    /// The cluster that the directory belongs to, once it has joined one.
    pub cluster: Option<Uuid>,
    pub reign: Reign,
    /// Where its copy of the catalog ends.
    pub log: Option<Position>,
    pub address: String,
    pub slices: u16,
    /// Listed after its last term had ended.
    pub files: Vec<FileId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub cluster: Uuid,
    pub reign: Reign,
    pub node: NodeId,
    pub term: Term,
}

/// Dropping it ends the term. If the leader ends it first, the guard's token is cancelled.
pub struct Lease {
    pub assignment: Assignment,
    pub guard: DropGuard,
}

/// A compute node's entry in the slice map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: NodeId,
    pub holder: Uuid,
    pub term: Term,
    pub address: String,
    pub slices: Vec<SliceId>,
}

/// The error for a call that the node in `term` has not answered, or has answered too late.
pub fn lost(term: Term, message: String) -> SqlError {
    SqlError {
        lost: Some(term),
        ..SqlError::new(SqlState::SystemError, message)
    }
}

/// Fails unless another process runs this release.
pub fn check_release(theirs: &str) -> Result<()> {
    if theirs == RELEASE {
        return Ok(());
    }
    let message = format!("the node runs release {theirs} and the leader {RELEASE}");
    Err(SqlError::new(
        SqlState::ObjectNotInPrerequisiteState,
        message,
    ))
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "compute node {} at {}", self.id, self.address)
    }
}

fn uuid(text: &str) -> Result<Uuid> {
    text.parse().map_err(|_| malformed("id"))
}

fn narrow(number: u32) -> Result<u16> {
    number.try_into().map_err(|_| malformed("number"))
}

impl From<&Member> for proto::Node {
    fn from(member: &Member) -> Self {
        Self {
            id: member.id.0.into(),
            holder: member.holder.to_string(),
            term: member.term.0,
            address: member.address.clone(),
            slices: member.slices.iter().map(|slice| slice.0.into()).collect(),
        }
    }
}

impl TryFrom<proto::Node> for Member {
    type Error = SqlError;

    fn try_from(node: proto::Node) -> Result<Self> {
        let slices = node.slices.iter().map(|&slice| narrow(slice).map(SliceId));
        Ok(Self {
            id: NodeId(narrow(node.id)?),
            holder: uuid(&node.holder)?,
            term: Term(node.term),
            slices: slices.collect::<Result<_>>()?,
            address: node.address,
        })
    }
}
