//! `slipher compute`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use slipher_common::SqlState;
use slipher_compute::{Lanes, Node};
use slipher_transport::grpc::Network;
use slipher_transport::peers::Peers;

use super::memory::{self, MemoryArgs};
use super::tls::ClusterTlsArgs;
use super::{
    DEFAULT_DATA, announce, cluster_network, cluster_secret, cores, listen, required, slice_count,
    stop_signal,
};
use crate::STACK_BYTES;
use crate::data_dir::{DataDir, Flags};

/// Even a small machine gets this many by default, so that its cluster can grow by moving them.
const MIN_DEFAULT_SLICES: u16 = 4;

#[derive(clap::Args)]
pub struct ComputeArgs {
    /// Where the node keeps its slices
    #[arg(long, env = "SLIPHER_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// The port for the leader and the other nodes
    #[arg(long, env = "SLIPHER_LISTEN", value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The leader's --cluster-listen address
    #[arg(long, env = "SLIPHER_LEADER", value_name = "HOST:PORT")]
    leader: Option<String>,
    /// Where the others reach this node [default: the --listen address]
    #[arg(long, env = "SLIPHER_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Slices on this node, or its share of them if it joins later [default: one per core, and at least four]
    #[arg(long, env = "SLIPHER_SLICES", value_name = "S", value_parser = slice_count())]
    slices: Option<u16>,
    #[command(flatten)]
    budget: MemoryArgs,
    #[command(flatten)]
    tls: ClusterTlsArgs,
}

pub async fn compute(args: ComputeArgs) -> Result<ExitCode> {
    let stop = stop_signal()?;
    let cluster_secret = cluster_secret()?;
    let ComputeArgs {
        data,
        listen: address,
        leader,
        advertise,
        slices,
        budget,
        tls,
    } = args;
    let given = Flags {
        listen: address,
        leader,
        advertise,
        slices,
        memory: budget.memory,
        cluster_tls: tls.cluster_tls,
        ..Flags::default()
    };
    let mut data = DataDir::open(&data, "compute", given)?;
    let network = cluster_network(&cluster_secret, &data.flags)?;
    let leader = required(&data.flags.leader, "leader")?;
    let slices = *data
        .flags
        .slices
        .get_or_insert_with(|| cores().max(MIN_DEFAULT_SLICES));
    let (listener, bound) = listen(&required(&data.flags.listen, "listen")?).await?;
    ensure!(
        data.flags.advertise.is_some() || !bound.ip().is_unspecified(),
        "a node that listens on every address needs --advertise"
    );
    let address = data
        .flags
        .advertise
        .clone()
        .unwrap_or_else(|| bound.to_string());
    let memory = data
        .flags
        .memory
        .map_or_else(|| memory::default_bytes(1), Ok)?;
    let (peers, lanes) = (
        Peers::remote(Arc::clone(&network)),
        Lanes::start(STACK_BYTES)?,
    );
    let short_lane = lanes.short();
    let node = Node::open(&data.path, slices, memory, peers, lanes)?;
    data.remember()?;

    tokio::select! {
        failure = network.serve_node(listener, node.holder(), Arc::clone(&node) as _, short_lane) => Err(failure.into()),
        left = stay_joined(&network, &node, &leader, &address) => left.map(|()| ExitCode::SUCCESS),
        () = stop => Ok(ExitCode::SUCCESS),
    }
}

/// Registers with the leader, and again after each term. Returns if the node has been dropped.
async fn stay_joined(network: &Network, node: &Node, leader: &str, address: &str) -> Result<()> {
    loop {
        let membership = match network.join(leader, &node.registration(address)?).await {
            Err(dropped) if dropped.state == SqlState::AdminShutdown => {
                tracing::info!("{dropped}");
                return Ok(());
            }
            joined => joined.with_context(|| format!("could not join the leader at {leader}"))?,
        };
        node.adopt(membership.assignment, Arc::clone(&membership.leader))?;
        announce(format_args!(
            "ready: node {} at {address}",
            membership.assignment.node
        ));
        membership.ended().await;
        tracing::warn!("lost the leader");
    }
}
