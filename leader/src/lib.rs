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
mod monitoring;
mod plan;
mod session;
mod system;
mod wire;
mod workload;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slipher_common::files::FileAccess;
use slipher_common::{Result, SqlError, SqlState};
use slipher_memory::Budget;
pub use slipher_protocol::Door;
use slipher_protocol::Verifiers;
pub use slipher_sql::limits::STACK_BYTES;
use slipher_transport::grpc::LeaderApi;
use slipher_transport::peers::Peers;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::catalog::{AccessChange, Catalog, Change, Principal, PrincipalId, SUPERUSER, Snapshot};
use crate::cluster::Cluster;
pub use crate::cluster::{MAX_NODES, MAX_SLICES_PER_NODE, Recovery};
use crate::commands::{ResultCache, Warehouse};
pub use crate::monitoring::Condition;
use crate::wire::SqlPort;
pub use crate::workload::WlmConfig;
use crate::workload::Workload;

pub struct LeaderOptions<'a> {
    pub dir: &'a Path,
    /// How many nodes form a new cluster. For one that exists, how many did or how many it has.
    pub nodes: Option<u16>,
    /// By default as before, and for a new cluster 2 if its nodes are processes of their own.
    pub copies: Option<u16>,
    /// How often each copy is read and checked.
    pub scrub_interval: Duration,
    pub files: FileAccess,
    /// For planning, and for the operators that the leader runs itself.
    pub memory_bytes: usize,
    pub wlm: WlmConfig,
    /// How long a table that needs upkeep waits for it.
    pub maintenance_delay: Duration,
    pub max_connections: usize,
    /// Becomes the superuser's password if it has none.
    pub password: Option<&'a str>,
}

#[derive(Clone)]
pub struct Leader {
    warehouse: Arc<Warehouse>,
    maintenance_delay: Duration,
    scrub_interval: Duration,
    max_connections: usize,
}

impl Leader {
    /// Whether a leader has kept its catalog in `dir`.
    pub fn exists(dir: &Path) -> bool {
        Catalog::exists(dir)
    }

    pub async fn open(options: LeaderOptions<'_>, peers: Arc<Peers>) -> Result<Self> {
        let catalog = open_catalog(&options, &peers)?;
        let budget = Budget::open(options.memory_bytes, vec![options.dir.join("spill")])?;
        let warehouse = Warehouse {
            results: ResultCache::new(budget.cache_bytes_per_slice()),
            cluster: Cluster::new(Arc::clone(&catalog), peers, budget),
            catalog,
            files: options.files,
            rewriters: Default::default(),
            snapshotting: Default::default(),
            workload: Workload::new(options.dir, options.wlm),
        };
        let leader = Self {
            warehouse: Arc::new(warehouse),
            maintenance_delay: options.maintenance_delay,
            scrub_interval: options.scrub_interval,
            max_connections: options.max_connections,
        };
        if let Some(copies) = options.copies {
            leader.warehouse.cluster.set_copies(copies).await?;
        }
        if let (Some(password), Some(mut admin)) =
            (options.password, leader.admin_without_password())
        {
            admin.account.verifiers = Some(Verifiers::new(SUPERUSER, password).0);
            let change = Change::Access(AccessChange::Put(admin));
            leader
                .warehouse
                .catalog
                .commit_while_starting(change)
                .await?;
        }
        Ok(leader)
    }

    /// As a next version.
    fn admin_without_password(&self) -> Option<Principal> {
        let snapshot = self.warehouse.catalog.latest();
        let admin = snapshot.access.principals.get(&PrincipalId::ADMIN)?;
        admin
            .account
            .verifiers
            .is_none()
            .then(|| admin.next_version())
    }

    /// Where compute nodes register.
    pub fn registrar(&self) -> Arc<dyn LeaderApi> {
        Arc::clone(&self.warehouse.cluster) as _
    }

    /// Returns once enough nodes have registered, and logins are accepted.
    pub async fn ready(&self) {
        self.warehouse.cluster.ready().await;
    }

    /// Serves SQL until `shutdown`, and returns when the last client has gone.
    pub async fn serve(self, listener: TcpListener, door: Door, shutdown: CancellationToken) {
        let loopback = listener
            .local_addr()
            .is_ok_and(|address| address.ip().is_loopback());
        if !loopback && self.admin_without_password().is_some() {
            tracing::warn!("nobody can log in: set SLIPHER_PASSWORD, or listen on loopback");
        }
        let port = Arc::new(SqlPort {
            warehouse: Arc::clone(&self.warehouse),
            loopback,
            max_connections: self.max_connections,
        });
        tokio::select! {
            () = slipher_protocol::serve(listener, port, door, shutdown) => {}
            () = self.warehouse.cluster.run(self.scrub_interval) => {}
            () = session::run_copy_jobs(Arc::clone(&self.warehouse)) => {}
            () = session::refresh_views(Arc::clone(&self.warehouse), self.maintenance_delay) => {}
            () = session::keep_tables(Arc::clone(&self.warehouse), self.maintenance_delay) => {}
        }
    }
}

fn open_catalog(options: &LeaderOptions<'_>, peers: &Peers) -> Result<Arc<Catalog>> {
    let refusal = |message| SqlError::new(SqlState::ConfigFileError, message);
    let check_copies = |nodes: usize| match options.copies {
        Some(copies) if usize::from(copies) > nodes => Err(refusal(format!(
            "--copies {copies} needs as many nodes, and there are {nodes}"
        ))),
        _ => Ok(()),
    };
    if !Catalog::exists(options.dir) {
        let nodes = (options.nodes)
            .ok_or_else(|| refusal("a new data directory needs --nodes".to_owned()))?;
        check_copies(nodes.into())?;
        let mut first = Snapshot::new_cluster(nodes);
        Arc::make_mut(&mut first.topology).copies = if peers.is_one_process() { 1 } else { 2 };
        Catalog::create(options.dir, &first)?;
    }
    let catalog = Catalog::open(options.dir)?;
    let topology = &catalog.latest().topology;
    let now = if topology.is_formed() {
        topology.nodes.len()
    } else {
        topology.first_nodes.into()
    };
    if let Some(given) = options
        .nodes
        .filter(|&it| it != topology.first_nodes && usize::from(it) != now)
    {
        return Err(
            refusal(format!("the cluster has {now} nodes, not {given}")).hint(
                "To add a node, start an empty one. To remove one, use ALTER CLUSTER DROP NODE.",
            ),
        );
    }
    if options.copies != Some(topology.copies) {
        check_copies(now)?;
    }
    Ok(catalog)
}
