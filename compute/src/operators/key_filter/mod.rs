//! Lets a join's build side narrow the scans under its probe side.
//!
//! A filter may pass a key that the build side lacks, but never drops one that it has. So a scan
//! is free to ignore a filter, and never waits for one.
//!
//! Where the scanned rows change nodes on their way to the join, its tasks pool their keys.

mod build;
mod filter;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
pub use build::KeyFilterBuildExec;
pub(crate) use filter::{KeyFilter, KeySet};
use futures::future::join_all;
use parking_lot::Mutex;
use slipher_common::ids::{KeyFilterId, QueryId};
use slipher_common::{Result, SqlError};
use slipher_proto as proto;
use slipher_transport::membership::Member;
use slipher_transport::peers::Peers;
use tokio::sync::SetOnce;

/// Every node gets a copy of the keys that a join's tasks pool, so they may be only this many.
const MAX_SHARED_KEYS: usize = 1 << 20;

/// The key filters of one query on one node.
#[derive(Debug, Default)]
pub struct KeyFilters(Mutex<HashMap<KeyFilterId, Arc<Slot>>>);

#[derive(Debug, Default)]
pub(crate) struct Slot {
    /// Set when the build side has ended, to `None` if it had too many keys.
    filter: SetOnce<Option<KeyFilter>>,
    /// For a shared filter, the keys of the tasks that have ended.
    parts: Mutex<Vec<Vec<i64>>>,
}

impl Slot {
    pub fn get(&self) -> Option<&KeyFilter> {
        self.filter.get()?.as_ref()
    }

    fn publish(&self, parts: Option<&[Vec<i64>]>) {
        // Several tasks may give one filter up.
        let _ = self.filter.set(parts.map(KeyFilter::new));
    }
}

impl KeyFilters {
    /// The place of the filter `id`, for a side whose keys are of `key_type`.
    pub(crate) fn slot(&self, id: KeyFilterId, key_type: Option<&DataType>) -> Result<Arc<Slot>> {
        match key_type {
            Some(DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32) => {
                Ok(Arc::clone(self.0.lock().entry(id).or_default()))
            }
            _ => Err(SqlError::internal(format!(
                "key filter {id} is on {key_type:?}"
            ))),
        }
    }

    pub fn receive(&self, part: proto::Keys) {
        let slot = Arc::clone(self.0.lock().entry(KeyFilterId(part.filter)).or_default());
        if part.is_given_up {
            return slot.publish(None);
        }
        let mut parts = slot.parts.lock();
        parts.push(part.keys);
        if parts.len() == part.parts as usize {
            slot.publish(Some(&std::mem::take(&mut *parts)));
        }
    }
}

/// Takes one task's keys to all nodes, its own among them.
#[derive(Clone)]
pub struct Courier {
    pub query: QueryId,
    /// How many the task's stage has.
    pub tasks: u32,
    pub peers: Arc<Peers>,
    pub nodes: Arc<[Member]>,
}

impl Courier {
    async fn deliver(&self, id: KeyFilterId, keys: Option<Vec<Vec<i64>>>) {
        let count = |keys: &[Vec<i64>]| keys.iter().map(Vec::len).sum::<usize>();
        let keys = keys.filter(|keys| count(keys) * self.tasks as usize <= MAX_SHARED_KEYS);
        let part = &proto::Keys {
            query: self.query.0,
            filter: id.0,
            parts: self.tasks,
            is_given_up: keys.is_none(),
            keys: keys.unwrap_or_default().concat(),
        };
        let calls = (self.nodes.iter())
            .map(|node| async move { self.peers.get(node)?.share_keys(part.clone()).await });
        // A node that misses a part scans without the filter.
        join_all(calls).await;
    }
}
