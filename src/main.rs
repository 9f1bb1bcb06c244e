//! The `slipher` command.

mod client;
mod cluster;
mod console;
mod data_dir;
mod demo;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use mimalloc::MiMalloc;
use slipher_common::SqlError;
use slipher_common::allocator::Counting;
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: Counting<MiMalloc> = Counting(MiMalloc);

/// Planning recurses as deep as a statement nests. The parser's limits assume this much stack.
const STACK_BYTES: usize = slipher_leader::STACK_BYTES;

const PASSWORD_HELP: &str =
    "  SLIPHER_PASSWORD        Becomes the superuser's password if it has none";
const SECRET_HELP: &str =
    "  SLIPHER_CLUSTER_SECRET  Required, and the same for every process of the cluster";

/// A self-hosted MPP data warehouse that speaks Amazon Redshift's SQL.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// How the log on standard error is written
    #[arg(
        long,
        global = true,
        env = "SLIPHER_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    /// One object a line
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole cluster in this process
    #[command(after_help = format!("Environment:\n{PASSWORD_HELP}"))]
    Start(cluster::StartArgs),
    /// Run a cluster's leader
    #[command(after_help = format!("Environment:\n{PASSWORD_HELP}\n{SECRET_HELP}"))]
    Leader(cluster::LeaderArgs),
    /// Run one of a cluster's compute nodes
    #[command(after_help = format!("Environment:\n{SECRET_HELP}"))]
    Compute(cluster::ComputeArgs),
    /// Run SQL, at a prompt or from a script
    Sql(client::SqlArgs),
    /// Start a throwaway cluster, load a star schema and query it
    Demo(demo::DemoArgs),
}

fn main() -> ExitCode {
    let arguments = Arguments::try_parse().unwrap_or_else(|error| {
        // To the client, as to psql, 2 means that there is no connection.
        if error.use_stderr()
            && std::env::args_os()
                .nth(1)
                .is_some_and(|command| command == "sql")
        {
            let _ = error.print();
            std::process::exit(1);
        }
        error.exit()
    });
    run(arguments).unwrap_or_else(|error| {
        eprintln!("slipher: {error:#}");
        if let Some(SqlError { detail, hint, .. }) = error.downcast_ref() {
            for sentence in detail.iter().chain(hint) {
                eprintln!("{sentence}");
            }
        }
        ExitCode::FAILURE
    })
}

fn run(
    Arguments {
        command,
        log_format,
    }: Arguments,
) -> Result<ExitCode> {
    init_logs(
        log_format,
        match command {
            Command::Start(_) | Command::Leader(_) | Command::Compute(_) => "warn,slipher=info",
            Command::Sql(_) | Command::Demo(_) => "warn",
        },
    );
    refuse_huge_pages();
    // Tests inject faults through the FAILPOINTS variable. A release build never reads it.
    let _fail_points = cfg!(debug_assertions).then(fail::FailScenario::setup);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Start(args) => cluster::start(args).await,
            Command::Leader(args) => cluster::leader(args).await,
            Command::Compute(args) => cluster::compute(args).await,
            Command::Sql(args) => client::run(args).await,
            Command::Demo(args) => demo::run(args).await,
        }
    });
    // Whatever still runs has committed nothing. Waiting for it would delay the exit, and
    // dropping it task by task could end a stream in a way that looks complete.
    std::mem::forget((runtime, _fail_points));
    outcome
}

/// Linux fills out any huge page of which a part is in use. It would thus bring back, little by
/// little, the memory that the allocator has returned.
fn refuse_huge_pages() {
    #[cfg(target_os = "linux")]
    if let Err(error) = nix::sys::prctl::set_thp_disable(true) {
        tracing::debug!(%error, "huge pages stay on");
    }
}

fn init_logs(format: LogFormat, default_filter: &str) {
    let filter = std::env::var("SLIPHER_LOG").unwrap_or_else(|_| default_filter.to_owned());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(std::io::stderr)
        .with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}
