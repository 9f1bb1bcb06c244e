//! The leader: it talks to clients, owns the catalog, and plans the work of the compute nodes.
//!
//! Modules follow a statement's way, and each imports only those to its right:
//!
//! ```text
//! wire > session > commands > system > workload > plan > (optimizer, sql) > cluster > catalog
//! ```

mod catalog;
mod cluster;
mod commands;
mod plan;
mod session;
mod system;
mod wire;
mod workload;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slipher_common::Result;
use slipher_common::files::FileAccess;
use slipher_memory::Budget;
use slipher_protocol::PasswordVerifier;
pub use slipher_sql::limits::STACK_BYTES;
use slipher_transport::grpc::LeaderApi;
use slipher_transport::peers::Peers;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::catalog::{Catalog, Change, SUPERUSER};
use crate::cluster::Cluster;
pub use crate::cluster::{MAX_NODES, MAX_SLICES_PER_NODE};
use crate::commands::{ResultCache, Warehouse};
use crate::wire::SqlPort;
pub use crate::workload::WlmConfig;
use crate::workload::Workload;

pub struct LeaderOptions<'a> {
    pub dir: &'a Path,
    /// The size of the cluster, which is fixed once it exists.
    pub nodes: u16,
    pub files: FileAccess,
    /// For the operators that the leader runs itself.
    pub memory_bytes: usize,
    pub wlm: WlmConfig,
    /// How long a table that needs upkeep waits for it.
    pub maintenance_delay: Duration,
    /// Becomes the superuser's password if it has none.
    pub password: Option<&'a str>,
}

#[derive(Clone)]
pub struct Leader {
    warehouse: Arc<Warehouse>,
    maintenance_delay: Duration,
}

impl Leader {
    /// Whether a leader has kept its catalog in `dir`.
    pub fn exists(dir: &Path) -> bool {
        Catalog::exists(dir)
    }

    pub async fn open(options: LeaderOptions<'_>, peers: Arc<Peers>) -> Result<Self> {
        let catalog = Catalog::open(options.dir, options.nodes)?;
        let budget = Budget::open(options.memory_bytes, vec![options.dir.join("spill")])?;
        let warehouse = Warehouse {
            results: ResultCache::new(budget.cache_bytes_per_slice()),
            cluster: Cluster::new(Arc::clone(&catalog), peers, budget),
            catalog,
            files: options.files,
            rewriters: Default::default(),
            workload: Workload::new(options.dir, options.wlm),
        };
        let leader = Self {
            warehouse: Arc::new(warehouse),
            maintenance_delay: options.maintenance_delay,
        };
        if let Some(password) = options.password.filter(|_| !leader.has_password()) {
            let change = Change::SetVerifier {
                user: SUPERUSER.to_owned(),
                verifier: PasswordVerifier::new(SUPERUSER, password)
                    .as_str()
                    .to_owned(),
            };
            leader.warehouse.catalog.commit(vec![change]).await?;
        }
        Ok(leader)
    }

    fn has_password(&self) -> bool {
        let snapshot = self.warehouse.catalog.latest();
        snapshot
            .users
            .get(SUPERUSER)
            .is_some_and(|user| user.verifier.is_some())
    }

    /// Where compute nodes register.
    pub fn registrar(&self) -> Arc<dyn LeaderApi> {
        Arc::clone(&self.warehouse.cluster) as _
    }

    /// Returns once every node has registered, and logins are accepted.
    pub async fn ready(&self) {
        self.warehouse.cluster.ready().await;
    }

    /// Serves SQL until `shutdown`, and returns when the last client has gone.
    pub async fn serve(self, listener: TcpListener, shutdown: CancellationToken) {
        let loopback = listener
            .local_addr()
            .is_ok_and(|address| address.ip().is_loopback());
        if !loopback && !self.has_password() {
            tracing::warn!("nobody can log in: set SLIPHER_PASSWORD, or listen on loopback");
        }
        let port = Arc::new(SqlPort {
            warehouse: Arc::clone(&self.warehouse),
            loopback,
        });
        tokio::select! {
            () = slipher_protocol::serve(listener, port, shutdown) => {}
            () = self.warehouse.cluster.collect_garbage() => {}
            () = session::keep_tables(Arc::clone(&self.warehouse), self.maintenance_delay) => {}
        }
    }
}
