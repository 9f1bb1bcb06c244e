//! `slipher start`: a leader and its nodes in one process, calling each other directly.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use slipher_compute::{Lanes, Node};
use slipher_transport::peers::Peers;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::memory::{self, MemoryArgs};
use super::{
    DEFAULT_DATA, DEFAULT_LISTEN, LeadingArgs, announce, cores, door, listen, node_count,
    open_console, open_leader, secret, slice_count, stop_signal, url,
};
use crate::STACK_BYTES;
use crate::console::Console;
use crate::data_dir::{DataDir, Flags};

#[derive(clap::Args)]
pub struct StartArgs {
    /// Where the cluster keeps its data
    #[arg(long, env = "SLIPHER_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// The SQL port [default: 127.0.0.1:5439]
    #[arg(long, env = "SLIPHER_LISTEN", value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Compute nodes [default: 1]
    #[arg(long, env = "SLIPHER_NODES", value_name = "N", value_parser = node_count())]
    nodes: Option<u16>,
    /// Slices on each node [default: one per core]
    #[arg(long, env = "SLIPHER_SLICES", value_name = "S", value_parser = slice_count())]
    slices: Option<u16>,
    #[command(flatten)]
    leading: LeadingArgs,
    #[command(flatten)]
    budget: MemoryArgs,
}

pub async fn start(args: StartArgs) -> Result<ExitCode> {
    let stop = stop_signal()?;
    let given = Flags {
        listen: args.listen,
        nodes: args.nodes,
        slices: args.slices,
        memory: args.budget.memory,
        ..args.leading.into_flags()
    };
    let cluster = LocalCluster::start(&args.data, given, secret("SLIPHER_PASSWORD")).await?;
    (cluster.console.iter()).for_each(|console| announce(format_args!("console: {}", console.url)));
    announce(format_args!("ready: {}", cluster.url()));
    stop.await;
    cluster.stop().await;
    Ok(ExitCode::SUCCESS)
}

pub struct LocalCluster {
    address: SocketAddr,
    pub console: Option<Console>,
    shutdown: CancellationToken,
    serving: JoinHandle<()>,
    _nodes: Vec<Arc<Node>>,
    _data: DataDir,
}

impl LocalCluster {
    /// Returns once the cluster can answer.
    pub async fn start(data: &Path, given: Flags, password: Option<String>) -> Result<Self> {
        let mut data = DataDir::open(data, "start", given)?;
        let node_count = *data.flags.nodes.get_or_insert(1);
        let slices = *data.flags.slices.get_or_insert_with(cores);
        let (listener, address) =
            listen(data.flags.listen.as_deref().unwrap_or(DEFAULT_LISTEN)).await?;

        let door = door(&data, address)?;
        let working_dir = std::env::current_dir()
            .ok()
            .filter(|_| address.ip().is_loopback());
        let peers = Peers::local();
        let memory = (data.flags.memory).map_or_else(|| memory::default_bytes(node_count), Ok)?;
        // The leader only merges results, and works on its system tables.
        let (password, for_leader) = (password.as_deref(), memory / 4);
        let leader =
            open_leader(&data, working_dir, password, for_leader, Arc::clone(&peers)).await?;
        let lanes = Lanes::start(STACK_BYTES)?;
        let console = open_console(&data.flags, address, &leader).await?;
        data.remember()?;
        let (mut nodes, mut registrations) = (Vec::new(), Vec::new());
        for number in 0..node_count {
            let dir = data.path.join(format!("node-{number}"));
            let node = Node::open(&dir, slices, memory, Arc::clone(&peers), lanes.clone())?;
            registrations.push((node.registration("this process")?, Arc::clone(&node), dir));
            nodes.push(node);
        }
        // An empty one takes the place of whichever is missing once the others are in.
        registrations.sort_by_key(|(registration, ..)| registration.cluster.is_none());
        for (registration, node, dir) in registrations {
            let lease = (leader.registrar().register(registration).await)
                .with_context(|| format!("\"{}\" cannot join its cluster", dir.display()))?;
            node.adopt(lease.assignment, leader.registrar())?;
            // Its term lasts as long as the process.
            lease.guard.disarm();
        }

        let shutdown = CancellationToken::new();
        let serving = tokio::spawn(leader.clone().serve(listener, door, shutdown.clone()));
        leader.ready().await;
        Ok(Self {
            address,
            console,
            serving,
            shutdown,
            _nodes: nodes,
            _data: data,
        })
    }

    pub fn url(&self) -> String {
        url(self.address)
    }

    /// Ends every connection, rolling back what has not committed.
    pub async fn stop(self) {
        self.shutdown.cancel();
        if let Err(error) = self.serving.await {
            tracing::error!(%error, "the SQL port failed");
        }
    }
}
