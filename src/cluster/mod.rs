//! The commands that run servers: `start`, `leader` and `compute`.

mod compute;
mod leader;
mod local;
mod memory;
mod tls;

pub use self::tls::cryptography;

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{BoolishValueParser, RangedI64ValueParser};
use slipher_common::files::FileAccess;
use slipher_leader::{Door, Leader, LeaderOptions, MAX_NODES, MAX_SLICES_PER_NODE, WlmConfig};
use slipher_transport::grpc::Network;
use slipher_transport::peers::Peers;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

pub use self::compute::{ComputeArgs, compute};
pub use self::leader::{LeaderArgs, leader};
pub use self::local::{LocalCluster, StartArgs, start};
use self::tls::SqlTlsArgs;
use crate::console::Console;
use crate::data_dir::{DataDir, Flags};

const DEFAULT_DATA: &str = "slipher-data";
const LEADER_DIR: &str = "leader";
const DEFAULT_LISTEN: &str = "127.0.0.1:5439";
const DEFAULT_MAINTENANCE_DELAY_SECONDS: u32 = 10;
const DEFAULT_SCRUB_INTERVAL_SECONDS: u32 = 86_400;
const DEFAULT_MAX_CONNECTIONS: u32 = 500;
const DEFAULT_LOGIN_TIMEOUT_SECONDS: u32 = 60;
/// A pool that opens all its connections at once must not be taken for a flood.
const MIN_STRANGERS: usize = 500;

/// What only a leader is told. Every node must see the folders at the same path.
#[derive(clap::Args)]
struct LeadingArgs {
    /// The console, /metrics and /health [default: on loopback, the SQL port + 1]
    #[arg(long, env = "SLIPHER_HTTP", value_name = "HOST:PORT")]
    http: Option<String>,
    /// The only folder in which COPY and UNLOAD may use local paths
    #[arg(long, env = "SLIPHER_IMPORT_DIR", value_name = "DIR")]
    import_dir: Option<PathBuf>,
    /// Serve s3://bucket/key from DIR/bucket/key, ignoring credentials
    #[arg(long, env = "SLIPHER_S3_DIR", value_name = "DIR")]
    s3_dir: Option<PathBuf>,
    /// Let IAM_ROLE stand for each process's own AWS identity [default: false]
    #[arg(long, env = "SLIPHER_AWS_IDENTITY", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    aws_identity: Option<bool>,
    /// The query queues, as JSON [default: one of five slots, and a fast lane]
    #[arg(long, env = "SLIPHER_WLM", value_name = "FILE")]
    wlm: Option<PathBuf>,
    /// How long a table that needs merging, purging or analyzing waits for it [default: 10]
    #[arg(long, env = "SLIPHER_MAINTENANCE_DELAY", value_name = "SECONDS")]
    maintenance_delay: Option<u32>,
    /// How many nodes hold each row [default: 2 for a leader, 1 for start]
    #[arg(long, env = "SLIPHER_COPIES", value_name = "N", value_parser = node_count())]
    copies: Option<u16>,
    /// How often every stored file is read and checked [default: 86400]
    #[arg(long, env = "SLIPHER_SCRUB_INTERVAL", value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    scrub_interval: Option<u32>,
    /// How many sessions may be open. Superusers may open three more [default: 500]
    #[arg(long, env = "SLIPHER_MAX_CONNECTIONS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: Option<u32>,
    /// How long a client has to log in [default: 60]
    #[arg(long, env = "SLIPHER_LOGIN_TIMEOUT", value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    login_timeout: Option<u32>,
    #[command(flatten)]
    tls: SqlTlsArgs,
}

impl LeadingArgs {
    fn into_flags(self) -> Flags {
        Flags {
            import_dir: self.import_dir,
            s3_dir: self.s3_dir,
            aws_identity: self.aws_identity,
            wlm: self.wlm,
            http: self.http,
            copies: self.copies,
            scrub_interval: self.scrub_interval,
            maintenance_delay: self.maintenance_delay,
            max_connections: self.max_connections,
            login_timeout: self.login_timeout,
            tls_cert: self.tls.tls_cert,
            tls_key: self.tls.tls_key,
            tls_names: self.tls.tls_names,
            require_tls: self.tls.require_tls,
            ..Flags::default()
        }
    }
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

fn cluster_secret() -> Result<String> {
    secret("SLIPHER_CLUSTER_SECRET")
        .context("set SLIPHER_CLUSTER_SECRET, to the same value for every process of the cluster")
}

fn cluster_network(secret: &str, flags: &Flags) -> Result<Arc<Network>> {
    let tls = (flags.cluster_tls == Some(true)).then(|| tls::of_cluster(secret));
    Ok(Network::new(secret, tls.transpose()?)?)
}

fn max_connections(flags: &Flags) -> usize {
    flags.max_connections.unwrap_or(DEFAULT_MAX_CONNECTIONS) as usize
}

fn door(data: &DataDir, address: SocketAddr) -> Result<Door> {
    let seconds = data
        .flags
        .login_timeout
        .unwrap_or(DEFAULT_LOGIN_TIMEOUT_SECONDS);
    Ok(Door {
        tls: Some(tls::acceptor(data, address)?),
        requires_tls: data.flags.require_tls == Some(true),
        login_timeout: Duration::from_secs(seconds.into()),
        max_strangers: max_connections(&data.flags).max(MIN_STRANGERS),
    })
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

/// `None` if no address was given and the usual one is taken.
async fn open_console(flags: &Flags, sql: SocketAddr, leader: &Leader) -> Result<Option<Console>> {
    let is_any_port = flags
        .listen
        .as_ref()
        .is_some_and(|address| address.ends_with(":0"));
    let usual = format!(
        "127.0.0.1:{}",
        if is_any_port {
            0
        } else {
            sql.port().wrapping_add(1)
        }
    );
    let listener = match listen(flags.http.as_ref().unwrap_or(&usual)).await {
        Err(error) if flags.http.is_none() => {
            tracing::warn!("there is no console without --http: {error:#}");
            return Ok(None);
        }
        listening => listening?.0,
    };
    Console::serve(
        listener,
        leader.clone(),
        sql,
        flags.require_tls == Some(true),
    )
    .map(Some)
}

async fn open_leader(
    data: &DataDir,
    default_import_dir: Option<PathBuf>,
    password: Option<&str>,
    memory_bytes: usize,
    peers: Arc<Peers>,
) -> Result<Leader> {
    let dir = data.path.join(LEADER_DIR);
    // A new catalog would know none of the nodes' rows.
    ensure!(
        !data.has_run || Leader::exists(&dir),
        "the catalog in \"{}\" is missing",
        dir.display()
    );
    let delay = (data.flags.maintenance_delay).unwrap_or(DEFAULT_MAINTENANCE_DELAY_SECONDS);
    let scrub_interval = (data.flags.scrub_interval).unwrap_or(DEFAULT_SCRUB_INTERVAL_SECONDS);
    let options = LeaderOptions {
        dir: &dir,
        nodes: data.flags.nodes,
        copies: data.flags.copies,
        scrub_interval: Duration::from_secs(scrub_interval.into()),
        files: FileAccess {
            import_dir: data.flags.import_dir.clone().or(default_import_dir),
            excluded_dir: Some(data.path.clone()),
            s3_dir: data.flags.s3_dir.clone(),
            lends_identity: data.flags.aws_identity == Some(true),
            missing_role: None,
        },
        memory_bytes,
        max_connections: max_connections(&data.flags),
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
