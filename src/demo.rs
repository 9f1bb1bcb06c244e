//! `slipher demo`: a throwaway cluster with a star schema in it, a short tour, and a prompt.
//!
//! The demo is an ordinary client of its cluster. It writes text files and loads them with COPY,
//! so what it shows is what a user's own data would get.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use slipher_ssb::{Generator, QUERIES, SCHEMA, Table};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{block_in_place, yield_now};

use crate::client::{self, Connection};
use crate::cluster::LocalCluster;
use crate::data_dir::Flags;

const NODES: u16 = 2;
const SLICES_PER_NODE: u16 = 2;

const UNOPTIMISED: bool = cfg!(debug_assertions);
const DEFAULT_SCALE: f64 = if UNOPTIMISED { 0.02 } else { 1.0 };

/// The benchmark's queries that the tour runs, and what to notice in each plan.
const TOUR: [(&str, &str); 2] = [
    (
        "q1.1",
        "Every node has all of dwdate, so the join moves no rows (DS_DIST_ALL_NONE).",
    ),
    (
        "q4.1",
        "part and lineorder share a distribution key, so they too join in place (DS_DIST_NONE).",
    ),
];

const ONE_WEEK: &str = "SELECT lo_shipmode, SUM(lo_revenue) AS revenue
FROM lineorder
WHERE lo_orderdate BETWEEN 19970601 AND 19970607
GROUP BY lo_shipmode
ORDER BY revenue DESC;";

#[derive(clap::Args)]
pub struct DemoArgs {
    /// The Star Schema Benchmark's scale factor; 1 is six million rows
    #[arg(long, env = "SLIPHER_SCALE", default_value_t = DEFAULT_SCALE)]
    scale: f64,
}

pub async fn run(args: DemoArgs) -> Result<ExitCode> {
    let generator = Generator::new(args.scale).with_context(|| {
        format!(
            "--scale must be above 0 and at most {}",
            Generator::MAX_SCALE
        )
    })?;
    // Caught from before there is a directory to remove. A signal waits until it is asked for.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;

    let dir =
        TempDir::with_prefix("slipher-demo-").context("could not make a temporary directory")?;
    let import_dir = dir.path().join("import");
    fs::create_dir(&import_dir)?;
    let flags = Flags {
        listen: Some("127.0.0.1:0".to_owned()),
        nodes: Some(NODES),
        slices: Some(SLICES_PER_NODE),
        import_dir: Some(import_dir.clone()),
        ..Flags::default()
    };
    let cluster = LocalCluster::start(&dir.path().join("data"), flags, None).await?;
    let url = cluster.url();
    println!("Started {NODES} compute nodes of {SLICES_PER_NODE} slices each at {url}");

    let session = async {
        // At the prompt, Ctrl-C is the client's, and cancels a statement.
        let connection = tokio::select! {
            biased;
            _ = interrupt.recv() => return Ok(ended_by(SignalKind::interrupt()).into()),
            connection = load_and_tour(&url, &generator, &import_dir) => connection?,
        };
        if io::stdin().is_terminal() && io::stdout().is_terminal() {
            println!("\nYour turn. The cluster and its data are removed when you leave.");
            if let Some(console) = &cluster.console {
                println!("Until then, its console is at {}", console.url);
            }
            // A task of its own, because waiting for a line blocks it, and SIGTERM must be seen.
            return tokio::spawn(client::interact(connection)).await?;
        }
        Ok(ExitCode::SUCCESS)
    };
    let outcome = tokio::select! {
        biased;
        _ = terminate.recv() => None,
        outcome = session => Some(outcome),
    };
    cluster.stop().await;
    drop(dir);
    // Returning would leave the runtime waiting for the prompt's next line.
    outcome.unwrap_or_else(|| process::exit(ended_by(SignalKind::terminate()).into()))
}

/// The status by which a shell knows that a signal ended a command.
fn ended_by(signal: SignalKind) -> u8 {
    128 + signal.as_raw_value() as u8
}

async fn load_and_tour(url: &str, generator: &Generator, import_dir: &Path) -> Result<Connection> {
    load(url, generator, import_dir).await?;

    let connection = Connection::open(url).await?;
    for query in QUERIES {
        if let Some((_, remark)) = TOUR.iter().find(|(name, _)| *name == query.name) {
            show(&connection, remark, query.sql).await?;
        }
    }
    let remark =
        "lineorder is sorted by date, so the scan skips the zones that lie outside this week.";
    show(&connection, remark, ONE_WEEK).await?;
    Ok(connection)
}

async fn load(url: &str, generator: &Generator, import_dir: &Path) -> Result<()> {
    // Printing each COPY's notice would tear the progress bar.
    let connection = Connection::open_with(url, |_| {}).await?;
    let client = connection.client();
    client.batch_execute(SCHEMA).await?;

    // Each part counts twice: once when it is written, and once when its table is loaded.
    let parts: u64 = Table::ALL.map(|table| generator.parts(table)).iter().sum();
    let style =
        ProgressStyle::with_template("{spinner} {msg:20} {wide_bar} {percent:>3}% {elapsed}")?;
    let progress = ProgressBar::new(2 * parts).with_style(style);
    progress.enable_steady_tick(Duration::from_millis(100));

    let mut rows = 0;
    let mut loading = Duration::ZERO;
    for table in Table::ALL {
        let name = table.name();
        let path = import_dir.join(format!("{name}.tbl"));
        progress.set_message(format!("Generating {name}"));
        let mut file = File::create(&path)?;
        let mut texts = generator.text(table);
        while let Some(text) = block_in_place(|| texts.next()) {
            file.write_all(text.as_bytes())
                .with_context(|| format!("could not write {}", path.display()))?;
            rows += text.lines().count();
            progress.inc(1);
            // Gives a signal its chance.
            yield_now().await;
        }

        progress.set_message(format!("Loading {name}"));
        let location = path
            .to_string_lossy()
            .replace('\\', r"\\")
            .replace('\'', "''");
        let start = Instant::now();
        client
            .batch_execute(&format!("COPY {name} FROM '{location}'"))
            .await?;
        loading += start.elapsed();
        fs::remove_file(&path)?;
        progress.inc(generator.parts(table));
    }
    progress.finish_and_clear();
    println!(
        "Loaded {rows} rows of the Star Schema Benchmark in {}",
        timing(loading)
    );
    Ok(())
}

async fn show(connection: &Connection, remark: &str, sql: &str) -> Result<()> {
    println!("\n-- {remark}\n{}\n", sql.trim_end());
    connection
        .run_and_print(&format!("EXPLAIN ANALYZE {sql}"), false)
        .await?;
    let start = Instant::now();
    connection.run_and_print(sql, false).await?;
    println!("Time: {}", timing(start.elapsed()));
    Ok(())
}

fn timing(elapsed: Duration) -> String {
    let caveat = if UNOPTIMISED {
        " (unoptimised build: --release is many times faster)"
    } else {
        ""
    };
    format!("{:.1} ms{caveat}", elapsed.as_secs_f64() * 1000.0)
}
