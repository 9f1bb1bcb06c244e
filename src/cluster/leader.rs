//! `slipher leader`.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use slipher_leader::Recovery;
use slipher_transport::grpc::Network;
use slipher_transport::peers::Peers;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::memory::{self, MemoryArgs};
use super::tls::ClusterTlsArgs;
use super::{
    DEFAULT_DATA, DEFAULT_LISTEN, LEADER_DIR, LeadingArgs, announce, cluster_network,
    cluster_secret, door, listen, node_count, open_console, open_leader, required, secret,
    stop_signal, url,
};
use crate::data_dir::{DataDir, Flags};

#[derive(clap::Args)]
pub struct LeaderArgs {
    /// Where the leader keeps the catalog
    #[arg(long, env = "SLIPHER_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// The SQL port [default: 127.0.0.1:5439]
    #[arg(long, env = "SLIPHER_LISTEN", value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The port where compute nodes register
    #[arg(long, env = "SLIPHER_CLUSTER_LISTEN", value_name = "HOST:PORT")]
    cluster_listen: Option<String>,
    /// How many compute nodes form the cluster
    #[arg(long, env = "SLIPHER_NODES", value_name = "N", value_parser = node_count())]
    nodes: Option<u16>,
    /// Regain the catalog from the compute nodes, in an empty data directory
    #[arg(long, env = "SLIPHER_RECOVER", value_parser = BoolishValueParser::new())]
    recover: bool,
    #[command(flatten)]
    leading: LeadingArgs,
    #[command(flatten)]
    budget: MemoryArgs,
    #[command(flatten)]
    tls: ClusterTlsArgs,
}

pub async fn leader(args: LeaderArgs) -> Result<ExitCode> {
    let mut stop = pin!(stop_signal()?);
    let cluster_secret = cluster_secret()?;
    let given = Flags {
        nodes: args.nodes,
        listen: args.listen,
        cluster_listen: args.cluster_listen,
        memory: args.budget.memory,
        cluster_tls: args.tls.cluster_tls,
        ..args.leading.into_flags()
    };
    let mut data = DataDir::open(&args.data, "leader", given)?;
    let network = cluster_network(&cluster_secret, &data.flags)?;
    let cluster_listen = required(&data.flags.cluster_listen, "cluster-listen")?;
    let (mut node_port, node_address) = listen(&cluster_listen).await?;
    let (sql_port, sql_address) =
        listen(data.flags.listen.as_deref().unwrap_or(DEFAULT_LISTEN)).await?;
    if cluster_listen.ends_with(":0") {
        // The nodes will look for a restarted leader where they first found it.
        data.flags.cluster_listen = Some(node_address.to_string());
    }
    let door = door(&data, sql_address)?;
    let password = secret("SLIPHER_PASSWORD");
    let peers = Peers::remote(Arc::clone(&network));
    let memory = data
        .flags
        .memory
        .map_or_else(|| memory::default_bytes(1), Ok)?;
    if args.recover {
        let dir = data.path.join(LEADER_DIR);
        node_port = tokio::select! {
            port = recover(&dir, &network, node_port, Arc::clone(&peers)) => port?,
            () = &mut stop => return Ok(ExitCode::SUCCESS),
        };
    }
    let leader = open_leader(&data, None, password.as_deref(), memory, peers).await?;
    let console = open_console(&data.flags, sql_address, &leader).await?;
    data.remember()?;

    let registering = network.serve_leader(node_port, leader.registrar());
    announce(format_args!("cluster port: {node_address}"));
    console
        .iter()
        .for_each(|console| announce(format_args!("console: {}", console.url)));
    let shutdown = CancellationToken::new();
    let serving = tokio::spawn(leader.clone().serve(sql_port, door, shutdown.clone()));
    let running = async {
        leader.ready().await;
        announce(format_args!("ready: {}", url(sql_address)));
        std::future::pending::<()>().await;
    };
    tokio::select! {
        failure = registering => return Err(failure.into()),
        () = running => {}
        () = stop => {}
    }
    shutdown.cancel();
    serving.await?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the port once `dir` has the catalog.
async fn recover(
    dir: &Path,
    network: &Network,
    port: TcpListener,
    peers: Arc<Peers>,
) -> Result<TcpListener> {
    let (recovery, port) = (Recovery::begin(dir, peers)?, port.into_std()?);
    announce(format_args!("recovering at: {}", port.local_addr()?));
    let borrowed = TcpListener::from_std(port.try_clone()?)?;
    tokio::select! {
        failure = network.serve_leader(borrowed, Arc::clone(&recovery) as _) => return Err(failure.into()),
        recovered = recovery.finish(dir) => recovered?,
    }
    Ok(TcpListener::from_std(port)?)
}
