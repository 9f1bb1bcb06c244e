//! Regains the catalog from the nodes, for a leader that has lost its own.
//!
//! Each node that calls is sworn to a new reign, and hands over its log. Once that is most of the
//! keepers that the newest log names, the earlier leader can have no commit acknowledged, and that log
//! has all that it ever had.
//!
//! That fails only where so many keepers were replaced that commits went on with fewer than half. Their
//! old logs then vouch for each other. So a recovery also gives the other nodes a while to call.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use slipher_common::files::blocking;
use slipher_common::ids::{Epoch, FileId, Reign, SequenceId, Term};
use slipher_common::{Result, SqlError, SqlState};
use slipher_log::Entry;
use slipher_transport::Upstream;
use slipher_transport::errand::{Errand, ask};
use slipher_transport::grpc::LeaderApi;
use slipher_transport::membership::{Lease, Registration};
use slipher_transport::peers::Peers;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::membership::{member_for, not_yet};
use crate::catalog::{Catalog, Snapshot, now_micros};

const PATIENCE: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(20);
/// The earlier leader may have written files in epochs that no keeper heard of, one for each start.
const SKIPPED_EPOCHS: u32 = 1000;

pub struct Recovery {
    peers: Arc<Peers>,
    state: Mutex<State>,
}

struct State {
    reign: Reign,
    cluster: Option<Uuid>,
    /// Each with whether it has a log. One that has lost its own cannot vouch for what it once synced.
    sworn: HashMap<Uuid, bool>,
    newest: Option<Snapshot>,
}

impl Recovery {
    /// Fails if `dir` has a catalog that is worth keeping.
    pub fn begin(dir: &Path, peers: Arc<Peers>) -> Result<Arc<Self>> {
        if Catalog::is_formed(dir)? {
            let message = format!(
                "\"{}\" has a catalog, so there is nothing to recover",
                dir.display()
            );
            return Err(
                SqlError::new(SqlState::ObjectNotInPrerequisiteState, message)
                    .hint("Start without --recover, or on an empty directory."),
            );
        }
        let state = State {
            // By the clock, so that it also passes any attempt that only absent nodes know of.
            reign: Reign(now_micros() as u64),
            cluster: None,
            sworn: HashMap::new(),
            newest: None,
        };
        Ok(Arc::new(Self {
            peers,
            state: Mutex::new(state),
        }))
    }

    /// Returns once `dir` has the catalog.
    pub async fn finish(&self, dir: &Path) -> Result<()> {
        let mut majority_since = None;
        let recovered = loop {
            sleep(TICK).await;
            let State {
                reign,
                sworn,
                newest,
                ..
            } = &*self.state.lock().await;
            let Some(newest) = newest.as_ref().filter(|it| {
                it.topology
                    .has_majority(|holder| sworn.get(holder) == Some(&true))
            }) else {
                majority_since = None;
                continue;
            };
            if newest
                .topology
                .nodes
                .iter()
                .all(|node| sworn.contains_key(&node.holder))
                || majority_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            {
                break Snapshot {
                    reign: *reign,
                    epoch: Epoch(newest.epoch.0 + SKIPPED_EPOCHS),
                    ..newest.clone()
                };
            }
        };
        tracing::info!(
            commits = recovered.version,
            "the catalog has been recovered"
        );
        Catalog::create(dir, &recovered)
    }

    async fn hear(&self, node: &Registration) -> Result<()> {
        let state = &mut *self.state.lock().await;
        let is_ours = node.cluster.is_some() && state.cluster.or(node.cluster) == node.cluster;
        if !is_ours || state.sworn.contains_key(&node.holder) {
            return Ok(());
        }
        state.cluster = node.cluster;
        if node.reign > state.reign {
            state.reign = Reign(node.reign.0 + 1);
            state.sworn.clear();
        }
        let entries: Vec<Entry> =
            ask(&self.peers, &member_for(node), Errand::Swear(state.reign)).await?;
        if entries.last().map(|end| end.position) > state.newest.as_ref().map(Snapshot::position) {
            state.newest = Some(blocking(move || Snapshot::replay(&entries)).await?);
        }
        state.sworn.insert(node.holder, node.log.is_some());
        if let Some(newest) = &state.newest {
            let keepers = &newest.topology.keepers;
            let heard = keepers
                .iter()
                .filter(|it| state.sworn.get(it) == Some(&true))
                .count();
            tracing::info!(
                "{heard} of the catalog's {} keepers have answered",
                keepers.len()
            );
        }
        Ok(())
    }
}

fn recovering() -> SqlError {
    not_yet("the leader is recovering its catalog")
}

#[async_trait]
impl LeaderApi for Recovery {
    async fn register(&self, node: Registration) -> Result<Lease> {
        if let Err(error) = self.hear(&node).await {
            tracing::warn!(address = node.address, %error, "could not get a node's catalog");
        }
        Err(recovering())
    }
}

#[async_trait]
impl Upstream for Recovery {
    async fn draw(&self, _: SequenceId, _: u64) -> Result<u64> {
        Err(recovering())
    }

    async fn mend(&self, _: Term, _: FileId) -> Result<()> {
        Err(recovering())
    }
}
