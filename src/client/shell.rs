//! Reads statements and backslash commands, and runs them.
//!
//! A script stops at its first error. At a terminal only a lost connection does that.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::ValueEnum;
use futures::TryStreamExt;
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use super::connection::{Connection, print};
use super::copy::{self, ClientCopy};
use super::describe::describe;
use super::input::{Input, Line};
use super::output::Format;
use super::report::harmless;
use super::split::{Kind, Splitter, Statement};

const HELP: &str = r"End each statement with a semicolon. Tab completes the names of tables and columns.
  \d [PATTERN]       list relations, or describe those that match; \d+ adds their DDL
  \dt \dv \dm        list tables, views, materialized views; each takes a pattern, such as shop.*
  \dn \df \du \l     list schemas, functions, users, databases
  \dp                list privileges
  \copy ...          COPY from or to a file of this machine
  \x [on|off]        write each value on a line of its own
  \pset format NAME  write aligned, csv or json
  \timing [on|off]   show how long each statement takes
  \?                 show this help
  \q                 quit, as does Ctrl-D
  Ctrl-C             cancel the running statement, or clear what was typed
";
const FILE_PART_BYTES: usize = 256 << 10;
/// What shells report for a program that Ctrl-C ended.
const INTERRUPTED_STATUS: i32 = 130;

/// With psql's exit codes.
#[derive(Clone, Copy)]
pub enum Ending {
    Finished = 0,
    Disconnected = 2,
    ScriptFailed = 3,
    /// As if by SIGPIPE.
    OutputClosed = 141,
}

impl From<Ending> for ExitCode {
    fn from(ending: Ending) -> Self {
        Self::from(ending as u8)
    }
}

pub struct Shell {
    connection: Connection,
    input: Input,
    /// Where COPY FROM STDIN reads, if not from the lines that follow it.
    copy_input: Option<Input>,
    splitter: Splitter,
    /// The lines of the history entry being typed.
    typed: String,
    timing: bool,
}

impl Shell {
    pub fn new(connection: Connection, input: Input, copy_input: Option<Input>) -> Self {
        Self {
            timing: input.is_terminal(),
            connection,
            input,
            copy_input,
            splitter: Splitter::default(),
            typed: String::new(),
        }
    }

    pub async fn run(mut self) -> anyhow::Result<Ending> {
        if self.input.is_terminal() {
            print("Type \\? for help, and \\q to quit.\n")?;
        } else {
            tokio::spawn(exit_on_interrupt());
        }
        loop {
            let line = self.input.read(&self.prompt()).await?;
            let error = match self.handle(line).await {
                Ok(ControlFlow::Continue(())) => continue,
                Ok(ControlFlow::Break(())) => return Ok(Ending::Finished),
                Err(error) => error,
            };
            // Whoever reads our output, such as `head`, has seen enough.
            let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
            if kind == Some(io::ErrorKind::BrokenPipe) {
                return Ok(Ending::OutputClosed);
            }
            writeln!(io::stderr(), "{}{error:#}", self.input.place())?;
            self.discard_typing();
            if self.connection.client().is_closed() {
                return Ok(Ending::Disconnected);
            } else if !self.input.is_terminal() {
                return Ok(Ending::ScriptFailed);
            }
        }
    }

    fn prompt(&self) -> String {
        let state = match self.splitter.closer() {
            Some(closer) => &closer[..1],
            None if self.splitter.is_empty() => "=",
            None => "-",
        };
        let database = harmless(self.connection.database());
        format!("{database}{state}{}> ", self.connection.transaction_mark())
    }

    async fn handle(&mut self, line: Line) -> anyhow::Result<ControlFlow<()>> {
        match line {
            Line::Text(bytes) => {
                let line = String::from_utf8(bytes).context("the input is not valid UTF-8")?;
                if self.splitter.closer().is_none() && line.trim_start().starts_with('\\') {
                    return self.command(&line).await;
                }
                self.sql_line(&line).await?;
            }
            Line::Interrupted => self.discard_typing(),
            Line::End => {
                // A script's last statement needs no semicolon.
                if let Some(statement) = self.splitter.finish()
                    && !self.input.is_terminal()
                {
                    self.execute(&statement).await?;
                }
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn sql_line(&mut self, line: &str) -> anyhow::Result<()> {
        self.splitter.push(line);
        self.typed += line;
        while let Some(statement) = self.splitter.next(self.connection.has_conforming_strings()) {
            self.execute(&statement).await?;
        }
        if self.splitter.is_empty() {
            self.input.remember(&std::mem::take(&mut self.typed));
        }
        Ok(())
    }

    async fn execute(&mut self, statement: &Statement) -> anyhow::Result<()> {
        let (connection, sql) = (&self.connection, &statement.sql);
        match statement.kind {
            Kind::Other => connection.run_and_print(sql, self.timing).await,
            Kind::CopyFromFiles => connection.load_and_print(sql, self.timing).await,
            Kind::CopyToStdout => connection.export(sql, None, self.timing).await,
            Kind::CopyFromStdin => {
                let rows = self.copy_input.as_mut().unwrap_or(&mut self.input);
                connection.import(sql, rows.rows(), self.timing).await
            }
        }
    }

    async fn command(&mut self, line: &str) -> anyhow::Result<ControlFlow<()>> {
        self.input.remember(line);
        let line = line.trim().trim_end_matches(';');
        let (name, arguments) = line[1..]
            .split_once(char::is_whitespace)
            .unwrap_or((&line[1..], ""));
        let (arguments, layout) = (arguments.trim(), &mut self.connection.layout);
        match (name, arguments) {
            ("q" | "quit", "") => return Ok(ControlFlow::Break(())),
            ("?", "") => print(HELP)?,
            ("timing", "" | "on" | "off") => {
                layout.remark(&switch("Timing", &mut self.timing, arguments))?
            }
            ("x", "" | "on") if layout.format != Format::Aligned => {
                bail!("\\x needs the aligned format")
            }
            ("x", "" | "on" | "off") => {
                let state = switch("Expanded display", &mut layout.is_expanded, arguments);
                layout.remark(&state)?;
            }
            ("pset", _)
                if let Some(Ok(format)) = arguments
                    .strip_prefix("format ")
                    .map(|it| Format::from_str(it.trim(), true)) =>
            {
                layout.format = format;
            }
            // A script always does.
            ("set", "ON_ERROR_STOP on" | "ON_ERROR_STOP 1") => {}
            ("copy", _) => self.copy(copy::parse(arguments)?).await?,
            _ => {
                let pattern = Some(arguments).filter(|it| !it.is_empty());
                if !describe(&self.connection, name, pattern).await? {
                    bail!("invalid command {}; try \\? for help", harmless(line));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn copy(&mut self, ClientCopy { sql, is_load, file }: ClientCopy) -> anyhow::Result<()> {
        match (is_load, file) {
            (false, file) => {
                self.connection
                    .export(&sql, file.as_deref(), self.timing)
                    .await
            }
            (true, None) => {
                self.execute(&Statement {
                    sql,
                    kind: Kind::CopyFromStdin,
                })
                .await
            }
            (true, Some(path)) => {
                let file = File::open(&path)
                    .await
                    .with_context(|| format!("could not open {}", harmless(&path)))?;
                let data = ReaderStream::with_capacity(file, FILE_PART_BYTES).err_into();
                self.connection.import(&sql, data, self.timing).await
            }
        }
    }

    fn discard_typing(&mut self) {
        self.splitter = Splitter::default();
        self.input.discard_paste();
        self.input.remember(&std::mem::take(&mut self.typed));
    }
}

/// With no `setting`, it changes over.
fn switch(name: &str, is_on: &mut bool, setting: &str) -> String {
    *is_on = setting == "on" || (setting.is_empty() && !*is_on);
    format!("{name} is {}.", if *is_on { "on" } else { "off" })
}

/// Ctrl-C ends a script wherever it is, even in a read of standard input, which the runtime would
/// otherwise wait for. The server cancels the statement of a client that has left.
async fn exit_on_interrupt() {
    if tokio::signal::ctrl_c().await.is_ok() {
        std::process::exit(INTERRUPTED_STATUS);
    }
}
