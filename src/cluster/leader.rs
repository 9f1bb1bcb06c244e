//! `slipher leader`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use slipher_transport::peers::Peers;
use tokio_util::sync::CancellationToken;

use super::memory::{self, MemoryArgs};
use super::{
    DEFAULT_DATA, DEFAULT_LISTEN, LeadingArgs, announce, cluster_network, listen, node_count,
    open_leader, required, secret, stop_signal, url,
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
    #[command(flatten)]
    leading: LeadingArgs,
    #[command(flatten)]
    budget: MemoryArgs,
}

pub async fn leader(args: LeaderArgs) -> Result<ExitCode> {
    let stop = stop_signal()?;
    let network = cluster_network()?;
    let given = Flags {
        nodes: args.nodes,
        listen: args.listen,
        cluster_listen: args.cluster_listen,
        import_dir: args.leading.import_dir,
        s3_dir: args.leading.s3_dir,
        wlm: args.leading.wlm,
        maintenance_delay: args.leading.maintenance_delay,
        memory: args.budget.memory,
        ..Flags::default()
    };
    let mut data = DataDir::open(&args.data, "leader", given)?;
    let cluster_listen = required(&data.flags.cluster_listen, "cluster-listen")?;
    let (node_port, node_address) = listen(&cluster_listen).await?;
    let (sql_port, sql_address) =
        listen(data.flags.listen.as_deref().unwrap_or(DEFAULT_LISTEN)).await?;
    if cluster_listen.ends_with(":0") {
        // The nodes will look for a restarted leader where they first found it.
        data.flags.cluster_listen = Some(node_address.to_string());
    }
    let password = secret("SLIPHER_PASSWORD");
    let peers = Peers::remote(Arc::clone(&network));
    let memory = data
        .flags
        .memory
        .map_or_else(|| memory::default_bytes(1), Ok)?;
    let leader = open_leader(&data, None, password.as_deref(), memory, peers).await?;
    data.remember()?;

    let registering = network.serve_leader(node_port, leader.registrar());
    announce(format_args!("cluster port: {node_address}"));
    let shutdown = CancellationToken::new();
    let serving = tokio::spawn(leader.clone().serve(sql_port, shutdown.clone()));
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
