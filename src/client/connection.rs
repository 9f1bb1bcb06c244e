//! A session with a server, which runs one statement at a time and prints what comes of it.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use bytes::Bytes;
use futures::{SinkExt, Stream, StreamExt, stream};
use tokio::sync::watch;
use tokio_postgres::error::DbError;
use tokio_postgres::{AsyncMessage, Client, NoTls, SimpleQueryMessage};

use super::output::{Layout, Printer};
use super::progress::{self, beneath_bar};
use super::report::{Report, harmless};
use super::socket::{dial, in_time};
use super::tap::{Seen, Tap};
use super::target::Target;

pub struct Connection {
    pub(super) layout: Layout,
    target: Target,
    client: Arc<Client>,
    seen: watch::Receiver<Seen>,
}

/// What a statement yields, in order.
pub enum Output<'a> {
    /// Their names and the OIDs of their types.
    Columns(&'a [&'a str], &'a [u32]),
    Row(&'a [Option<&'a str>]),
    /// The command tag.
    Done(&'a str),
}

impl Connection {
    /// Asks for a password on the terminal if the server wants one and none was given.
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        Self::open_with(url, print_notice).await
    }

    /// A connection that hands its notices to `on_notice`.
    pub async fn open_with(url: &str, on_notice: fn(&DbError)) -> anyhow::Result<Self> {
        let mut target = Target::parse(url)?;
        if let Some(connection) = Self::log_in(&target, on_notice).await? {
            return Ok(connection);
        }
        let user = target.user();
        let needed =
            format!(r#"user "{user}" needs a password: put it in the URL or in PGPASSWORD"#);
        anyhow::ensure!(io::stdin().is_terminal(), needed);
        let password = rpassword::prompt_password(format!("Password for user {user}: "))?;
        target.config.password(password);
        Self::log_in(&target, on_notice).await?.context(needed)
    }

    /// `None` if the server wants a password, and `target` has none.
    pub async fn log_in(
        target: &Target,
        on_notice: impl Fn(&DbError) + Send + 'static,
    ) -> anyhow::Result<Option<Self>> {
        in_time(target, Self::connect(target, on_notice)).await?
    }

    async fn connect(
        target: &Target,
        on_notice: impl Fn(&DbError) + Send + 'static,
    ) -> anyhow::Result<Option<Self>> {
        let (reader, writer) = tokio::io::split(dial(target).await?);
        let (tap, seen) = Tap::new(reader);
        match target
            .config
            .connect_raw(tokio::io::join(tap, writer), NoTls)
            .await
        {
            Ok((client, mut driver)) => {
                let messages = stream::poll_fn(move |cx| driver.poll_message(cx));
                tokio::spawn(relay_notices(messages, on_notice));
                Ok(Some(Self {
                    layout: Layout::default(),
                    target: target.clone(),
                    client: Arc::new(client),
                    seen,
                }))
            }
            Err(_)
                if seen.borrow().asked_for_password && target.config.get_password().is_none() =>
            {
                Ok(None)
            }
            Err(error) => Err(explain(error, "")),
        }
    }

    pub fn has_proved_password(&self) -> bool {
        self.seen.borrow().asked_for_password
    }

    pub fn has_conforming_strings(&self) -> bool {
        self.seen.borrow().conforming_strings
    }

    /// NULL is an empty string.
    pub(super) async fn rows(&self, sql: &str) -> anyhow::Result<Vec<Vec<String>>> {
        rows_of(&self.client, sql).await
    }

    pub fn client(&self) -> &Arc<Client> {
        &self.client
    }

    /// Runs one statement, and prints its rows or its command tag. Ctrl-C cancels it.
    ///
    /// An error from the server is not printed, but displays as psql would show it.
    pub async fn run_and_print(&self, sql: &str, timing: bool) -> anyhow::Result<()> {
        let mut printer = None;
        let printing = self.query(sql, |output| match (output, &mut printer) {
            (Output::Columns(names, types), _) => {
                Printer::new(self.layout, names, types).map(|new| printer = Some(new))
            }
            (Output::Row(cells), printer) => printer
                .as_mut()
                .map_or(Ok(()), |printer| printer.push(cells)),
            (Output::Done(tag), printer) => printer
                .take()
                .map_or_else(|| self.layout.remark(tag), Printer::finish),
        });
        self.supervise(printing, timing).await
    }

    /// Runs a COPY from files, with a bar if someone is watching.
    pub(super) async fn load_and_print(&self, sql: &str, timing: bool) -> anyhow::Result<()> {
        let bar = async {
            tokio::time::sleep(progress::DELAY).await;
            let process_id = self.seen.borrow().process_id;
            // The load goes on without a bar, whatever has gone wrong with that.
            if io::stderr().is_terminal()
                && let Ok(Some(watcher)) = Self::log_in(&self.target, |_| {}).await
            {
                let _ = progress::draw(&watcher.client, process_id).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = self.run_and_print(sql, timing) => outcome,
            never = bar => never,
        }
    }

    /// Runs COPY TO STDOUT, into the file at `path` or else standard output. All but a terminal get
    /// the rows exactly.
    pub(super) async fn export(
        &self,
        sql: &str,
        path: Option<&str>,
        timing: bool,
    ) -> anyhow::Result<()> {
        let copy = async {
            let rows = self.client.copy_out(sql).await;
            let mut rows = pin!(rows.map_err(|error| explain(error, sql))?);
            let out: Box<dyn Write + Send> = match path {
                Some(path) => Box::new(
                    File::create(path)
                        .with_context(|| format!("could not create {}", harmless(path)))?,
                ),
                None => Box::new(io::stdout()),
            };
            let (is_terminal, mut out) = (
                path.is_none() && io::stdout().is_terminal(),
                io::BufWriter::new(out),
            );
            while let Some(row) = rows.next().await {
                let row = row.map_err(|error| explain(error, sql))?;
                match is_terminal {
                    true => out.write_all(harmless(&String::from_utf8_lossy(&row)).as_bytes())?,
                    false => out.write_all(&row)?,
                }
            }
            out.flush()?;
            if path.is_some() {
                // The tag comes after the last row, and so before this reply.
                self.client.batch_execute("").await?;
                let tag = self.seen.borrow().command_tag.clone();
                self.layout.remark(&tag)?;
            }
            Ok(())
        };
        self.supervise(copy, timing).await
    }

    /// Runs COPY FROM STDIN on `data`, which is not read unless the server wants it.
    pub(super) async fn import(
        &self,
        sql: &str,
        data: impl Stream<Item = anyhow::Result<Bytes>>,
        timing: bool,
    ) -> anyhow::Result<()> {
        let copy = async {
            let sink = self.client.copy_in::<_, Bytes>(sql).await;
            let (mut sink, mut data) =
                (pin!(sink.map_err(|error| explain(error, sql))?), pin!(data));
            while let Some(bytes) = data.next().await {
                sink.feed(bytes?)
                    .await
                    .map_err(|error| explain(error, sql))?;
            }
            let rows = sink.finish().await.map_err(|error| explain(error, sql))?;
            Ok(self.layout.remark(&format!("COPY {rows}"))?)
        };
        self.supervise(copy, timing).await
    }

    pub(super) fn database(&self) -> &str {
        self.target.database()
    }

    /// What psql's prompt shows of the transaction.
    pub fn transaction_mark(&self) -> &'static str {
        match self.seen.borrow().status {
            b'T' => "*",
            b'E' => "!",
            _ => "",
        }
    }

    async fn supervise(
        &self,
        statement: impl Future<Output = anyhow::Result<()>>,
        timing: bool,
    ) -> anyhow::Result<()> {
        let start = Instant::now();
        tokio::select! {
            result = statement => result?,
            Err(error) = self.cancel_on_interrupt() => return Err(error),
        }
        if timing {
            self.layout.remark(&format!(
                "Time: {:.3} ms",
                start.elapsed().as_secs_f64() * 1000.0
            ))?;
        }
        Ok(())
    }

    async fn cancel_on_interrupt(&self) -> anyhow::Result<Infallible> {
        loop {
            tokio::signal::ctrl_c().await?;
            self.cancel().await?;
        }
    }

    /// Asks the server to stop the running statement, if there is one.
    pub async fn cancel(&self) -> anyhow::Result<()> {
        let socket = dial(&self.target).await?;
        Ok(self
            .client
            .cancel_token()
            .cancel_query_raw(socket, NoTls)
            .await?)
    }

    /// Runs one statement, and hands what it yields to `take`.
    pub async fn query(
        &self,
        sql: &str,
        mut take: impl FnMut(Output) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let mut messages = pin!(self.client.simple_query_raw(sql).await?);
        while let Some(message) = messages.next().await {
            match message {
                Ok(SimpleQueryMessage::RowDescription(columns)) => {
                    let names = Vec::from_iter(columns.iter().map(|column| column.name()));
                    let types = self.seen.borrow().type_oids.clone();
                    take(Output::Columns(&names, &types))?;
                }
                Ok(SimpleQueryMessage::Row(row)) => {
                    let cells = (0..row.len()).map(|at| row.try_get(at));
                    take(Output::Row(&cells.collect::<Result<Vec<_>, _>>()?))?;
                }
                Ok(_) => {
                    let tag = self.seen.borrow().command_tag.clone();
                    take(Output::Done(&tag))?;
                }
                Err(error) => {
                    // The transaction's status, or the end of the connection, comes next.
                    messages.next().await;
                    return Err(explain(error, sql));
                }
            }
        }
        Ok(())
    }
}

pub(super) async fn rows_of(client: &Client, sql: &str) -> anyhow::Result<Vec<Vec<String>>> {
    let messages = client
        .simple_query(sql)
        .await
        .map_err(|error| explain(error, ""))?;
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(
            (0..row.len())
                .map(|at| row.get(at).unwrap_or("").to_owned())
                .collect(),
        ),
        _ => None,
    });
    Ok(rows.collect())
}

/// Unlike `print!`, this does not panic when the reader of a pipe has gone.
pub fn print(text: &str) -> io::Result<()> {
    beneath_bar(|| io::stdout().write_all(text.as_bytes()))
}

async fn relay_notices(
    mut messages: impl Stream<Item = Result<AsyncMessage, tokio_postgres::Error>> + Unpin,
    on_notice: impl Fn(&DbError),
) {
    while let Some(message) = messages.next().await {
        match message {
            Ok(AsyncMessage::Notice(notice)) => on_notice(&notice),
            Ok(_) => {}
            // No statement is running that could tell why the server has ended the session.
            Err(error) => return error.as_db_error().into_iter().for_each(on_notice),
        }
    }
}

fn print_notice(notice: &DbError) {
    // Nobody can be told that standard error is closed.
    let _ = beneath_bar(|| writeln!(io::stderr(), "{}", Report::new(notice, "")));
}

pub(super) fn explain(error: tokio_postgres::Error, sql: &str) -> anyhow::Error {
    match error.as_db_error() {
        Some(error) => Report::new(error, sql).into(),
        None => error.into(),
    }
}
