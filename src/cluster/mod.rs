//! The commands that run servers: `start`, `leader` and `compute`.

mod compute;
mod leader;
mod local;
mod memory;

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedI64ValueParser;
use slipher_common::files::FileAccess;
use slipher_leader::{Leader, LeaderOptions, MAX_NODES, MAX_SLICES_PER_NODE, WlmConfig};
use slipher_transport::grpc::Network;
use slipher_transport::peers::Peers;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

pub use self::compute::{ComputeArgs, compute};
pub use self::leader::{LeaderArgs, leader};
pub use self::local::{LocalCluster, LocalOptions, StartArgs, start};
use crate::data_dir::DataDir;

const DEFAULT_DATA: &str = "slipher-data";
const DEFAULT_LISTEN: &str = "127.0.0.1:5439";
const DEFAULT_MAINTENANCE_DELAY_SECONDS: u32 = 10;

/// What only a leader is told. Every node must see the folders at the same path.
#[derive(clap::Args)]
struct LeadingArgs {
    /// The only folder in which COPY and UNLOAD may use local paths
    #[arg(long, env = "SLIPHER_IMPORT_DIR", value_name = "DIR")]
    import_dir: Option<PathBuf>,
    /// Serve s3://bucket/key from DIR/bucket/key, ignoring credentials
    #[arg(long, env = "SLIPHER_S3_DIR", value_name = "DIR")]
    s3_dir: Option<PathBuf>,
    /// The query queues, as JSON [default: one of five slots, and a fast lane]
    #[arg(long, env = "SLIPHER_WLM", value_name = "FILE")]
    wlm: Option<PathBuf>,
    /// How long a table that needs merging, purging or analyzing waits for it [default: 10]
    #[arg(long, env = "SLIPHER_MAINTENANCE_DELAY", value_name = "SECONDS")]
    maintenance_delay: Option<u32>,
}

fn node_count() -> RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=i64::from(MAX_NODES))
}

fn slice_count() -> RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=i64::from(MAX_SLICES_PER_NODE))
}

fn cores() -> u16 {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    cores.min(MAX_SLICES_PER_NODE.into()) as u16
}

/// Secrets have no flag, which `ps` would show to everyone.
fn secret(variable: &str) -> Option<String> {
    std::env::var(variable)
        .ok()
        .filter(|value| !value.is_empty())
}

fn cluster_network() -> Result<Arc<Network>> {
    let secret = secret("SLIPHER_CLUSTER_SECRET").context(
        "set SLIPHER_CLUSTER_SECRET, to the same value for every process of the cluster",
    )?;
    Ok(Network::new(&secret)?)
}

fn required<T: Clone>(value: &Option<T>, flag: &str) -> Result<T> {
    value
        .clone()
        .with_context(|| format!("a new data directory needs --{flag}"))
}

async fn listen(address: &str) -> Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("could not listen on {address}"))?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

async fn open_leader(
    data: &DataDir,
    default_import_dir: Option<PathBuf>,
    password: Option<&str>,
    memory_bytes: usize,
    peers: Arc<Peers>,
) -> Result<Leader> {
    let dir = data.path.join("leader");
    // A new catalog would know none of the nodes' rows.
    ensure!(
        !data.has_run || Leader::exists(&dir),
        "the catalog in \"{}\" is missing",
        dir.display()
    );
    let delay = (data.flags.maintenance_delay).unwrap_or(DEFAULT_MAINTENANCE_DELAY_SECONDS);
    let options = LeaderOptions {
        dir: &dir,
        nodes: required(&data.flags.nodes, "nodes")?,
        files: FileAccess {
            import_dir: data.flags.import_dir.clone().or(default_import_dir),
            excluded_dir: Some(data.path.clone()),
            s3_dir: data.flags.s3_dir.clone(),
        },
        memory_bytes,
        wlm: (data.flags.wlm.as_deref().map(read_wlm).transpose()?).unwrap_or_default(),
        maintenance_delay: Duration::from_secs(delay.into()),
        password,
    };
    Ok(Leader::open(options, peers).await?)
}

fn read_wlm(path: &Path) -> Result<WlmConfig> {
    let read = || anyhow::Ok(std::fs::read_to_string(path)?.parse()?);
    read().with_context(|| format!("--wlm \"{}\"", path.display()))
}

fn url(address: SocketAddr) -> String {
    format!("postgres://admin@{address}/dev")
}

/// A line for whoever started the process. A server does not stop because nobody reads it.
fn announce(line: std::fmt::Arguments) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Catches SIGTERM and Ctrl-C from now on. The future waits for one.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}
