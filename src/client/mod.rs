//! `slipher sql`, a client in the manner of psql.

mod completion;
mod connection;
mod copy;
mod describe;
mod input;
mod output;
mod progress;
mod report;
mod shell;
mod socket;
mod split;
mod table;
mod tap;
mod target;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::BoolishValueParser;
use tokio::fs::File;

use completion::Completion;
pub use connection::{Connection, Output};
use input::Input;
use output::{Format, Layout};
pub use report::Report;
use shell::{Ending, Shell};
pub use split::{Kind, Splitter};
pub use table::is_number;
pub use target::Target;

#[derive(clap::Args)]
pub struct SqlArgs {
    /// Where to connect. Parts left out come from PGHOST, PGPORT, PGUSER and PGDATABASE, and
    /// the password from SLIPHER_PASSWORD or PGPASSWORD [default: postgres://admin@127.0.0.1:5439/dev]
    #[arg(
        env = "SLIPHER_URL",
        hide_env_values = true,
        hide_default_value = true,
        default_value = "postgres://"
    )]
    url: String,

    /// Run these statements and exit. COPY FROM STDIN reads standard input
    #[arg(
        short,
        long,
        env = "SLIPHER_COMMAND",
        value_name = "SQL",
        allow_hyphen_values = true
    )]
    command: Option<String>,

    /// Run the statements in this file, stopping at the first error
    #[arg(short, long, env = "SLIPHER_FILE", conflicts_with = "command")]
    file: Option<PathBuf>,

    /// Write results as CSV, with a heading
    #[arg(long, env = "SLIPHER_CSV", value_parser = BoolishValueParser::new())]
    csv: bool,

    /// Write each row as a line of JSON
    #[arg(long, env = "SLIPHER_JSON", value_parser = BoolishValueParser::new())]
    json: bool,

    /// Write each value on a line of its own
    #[arg(short = 'x', long, env = "SLIPHER_EXPANDED", value_parser = BoolishValueParser::new())]
    expanded: bool,
}

pub async fn run(args: SqlArgs) -> anyhow::Result<ExitCode> {
    // Clap would also count a variable that turns its flag off.
    anyhow::ensure!(
        u8::from(args.csv) + u8::from(args.json) + u8::from(args.expanded) <= 1,
        "give only one of --csv, --json and --expanded"
    );
    let file = match &args.file {
        Some(path) if path.as_os_str() != "-" => {
            let name = path.display().to_string();
            let file =
                (File::open(path).await).with_context(|| format!("could not open {name}"))?;
            Some(Input::script(Some(name), file))
        }
        _ => None,
    };
    let mut connection = match Connection::open(&args.url).await {
        Ok(connection) => connection,
        Err(error) => {
            eprintln!("slipher: {error:#}");
            return Ok(Ending::Disconnected.into());
        }
    };
    connection.layout = Layout {
        format: match (args.csv, args.json) {
            (true, _) => Format::Csv,
            (_, true) => Format::Json,
            _ => Format::Aligned,
        },
        is_expanded: args.expanded,
    };
    match (args.command, file) {
        (Some(sql), _) => {
            let shell = Shell::new(
                connection,
                Input::script(None, io::Cursor::new(sql)),
                Some(Input::stdin()),
            );
            Ok(match shell.run().await? {
                Ending::ScriptFailed => ExitCode::FAILURE,
                other => other.into(),
            })
        }
        (None, Some(file)) => Ok(Shell::new(connection, file, None).run().await?.into()),
        (None, None) => interact(connection).await,
    }
}

/// Runs what the user types until they quit, or standard input as a script if it is no terminal.
pub async fn interact(connection: Connection) -> anyhow::Result<ExitCode> {
    let input = match io::stdin().is_terminal() {
        true => Input::terminal(Completion::new(&connection))?,
        false => Input::stdin(),
    };
    Ok(Shell::new(connection, input, None).run().await?.into())
}
