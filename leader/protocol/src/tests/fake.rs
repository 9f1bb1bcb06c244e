//! A server whose statements are single words, and which reports what happens to its sessions.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use async_trait::async_trait;
use datafusion::scalar::ScalarValue;
use futures::{FutureExt, StreamExt, stream};
use slipher_common::text::format::Style;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState};
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio_postgres::{Client, Config, NoTls};
use tokio_util::sync::CancellationToken;

use crate::*;

pub struct Server {
    pub address: SocketAddr,
    pub shutdown: CancellationToken,
    pub task: JoinHandle<()>,
    /// Lets `slow_commit` finish.
    pub gate: Arc<Notify>,
    events: mpsc::UnboundedReceiver<String>,
}

impl Server {
    pub async fn start() -> Self {
        Self::with_limits(Duration::from_secs(60), 100).await
    }

    pub async fn with_limits(login_timeout: Duration, max_strangers: usize) -> Self {
        let door = crate::Door {
            tls: None,
            requires_tls: false,
            login_timeout,
            max_strangers,
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (log, events) = mpsc::unbounded_channel();
        let (shutdown, gate) = (CancellationToken::new(), Arc::new(Notify::new()));
        let backend = Fake {
            log: Log(log),
            gate: Arc::clone(&gate),
        };
        Self {
            address: listener.local_addr().unwrap(),
            task: tokio::spawn(serve(listener, Arc::new(backend), door, shutdown.clone())),
            shutdown,
            gate,
            events,
        }
    }

    pub async fn client_as(
        &self,
        user: &str,
        password: &str,
    ) -> Result<Client, tokio_postgres::Error> {
        let mut config = Config::new();
        config.hostaddr(self.address.ip()).port(self.address.port());
        let (client, connection) = config.user(user).password(password).connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    pub async fn client(&self) -> Client {
        self.client_as("admin", "").await.unwrap()
    }

    /// Waits for the next events, which must be these.
    pub async fn expect(&mut self, expected: &[&str]) {
        for expected in expected {
            assert_eq!(self.events.recv().await.as_deref(), Some(*expected));
        }
    }

    /// The events that have happened and were not yet looked at.
    pub fn events(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.events.try_recv().ok()).collect()
    }
}

#[derive(Clone)]
struct Log(mpsc::UnboundedSender<String>);

impl Log {
    fn note(&self, event: &str) {
        let _ = self.0.send(event.to_owned());
    }
}

/// Notes when the work that owns it is dropped.
struct Running(Log);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.note("dropped");
    }
}

#[derive(Clone)]
struct Fake {
    log: Log,
    gate: Arc<Notify>,
}

#[async_trait]
impl Backend for Fake {
    type Session = FakeSession;

    fn challenge(&self, login: &Login) -> Result<Challenge> {
        match login.user.as_str() {
            "admin" => Ok(Challenge::Trust),
            "ann" => Ok(Challenge::Password(Verifiers::new("ann", "secret"))),
            "postgres" => Verifiers::of_clause("", "md53175bce1d3201d16594cebf9d7eb3f9d")
                .map(Challenge::Password),
            "early" => Err(SqlError::new(SqlState::CannotConnectNow, "starting")),
            _ => Ok(Challenge::Password(Verifiers::default())),
        }
    }

    async fn connect(&self, _: Login, notices: Notices) -> Result<FakeSession> {
        Ok(FakeSession {
            backend: self.clone(),
            notices,
            status: TransactionStatus::Idle,
            written: None,
            setting: "old".into(),
        })
    }
}

struct FakeSession {
    backend: Fake,
    notices: Notices,
    status: TransactionStatus,
    /// The statement whose write is not yet committed.
    written: Option<String>,
    setting: String,
}

fn columns(types: impl IntoIterator<Item = SqlType>) -> Vec<ResultColumn> {
    let column = |sql_type| ResultColumn::new("c", sql_type);
    types.into_iter().map(column).collect()
}

fn batch(arrays: impl IntoIterator<Item = ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter(
        arrays.into_iter().map(|array| ("c", array)),
    )?)
}

fn integers(values: std::ops::Range<i32>) -> Result<RecordBatch> {
    batch([Arc::new(Int32Array::from_iter_values(values)) as ArrayRef])
}

#[async_trait]
impl Session for FakeSession {
    type Statement = String;

    fn parse(&mut self, sql: &str) -> Result<Vec<String>> {
        assert!(!sql.contains("panic_in_parse"));
        let statements = sql
            .split(';')
            .map(str::trim)
            .filter(|word| !word.is_empty());
        Ok(statements.map(str::to_owned).collect())
    }

    async fn describe(
        &mut self,
        word: &String,
        declared: &[Option<SqlType>],
    ) -> Result<Description> {
        let parameters: Vec<_> = declared
            .iter()
            .map(|known| known.unwrap_or(SqlType::Date))
            .collect();
        let columns = match word.as_str() {
            "echo" => Some(columns(parameters.clone())),
            "five" | "endless" => Some(columns([SqlType::Integer])),
            "changed" => Some(columns([SqlType::BigInt])),
            _ => None,
        };
        Ok(Description {
            parameters,
            columns,
            ..Description::default()
        })
    }

    async fn execute(
        &mut self,
        word: &String,
        values: Vec<(SqlType, ScalarValue)>,
    ) -> Result<Response> {
        let log = self.backend.log.clone();
        let rows = |batches| {
            Ok(Response::Rows {
                columns: columns([SqlType::Integer]),
                batches,
            })
        };
        match word.as_str() {
            "five" | "changed" => {
                return rows(stream::iter([0..3, 3..3, 3..5]).map(integers).boxed());
            }
            "endless" => {
                let running = Running(log);
                let batches = stream::repeat(0..1000).map(integers);
                return rows(batches.inspect(move |_| _ = &running).boxed());
            }
            "panic_in_rows" => {
                let batches = stream::iter([0..1, 1..2]).inspect(|rows| assert_eq!(rows.start, 0));
                return rows(batches.map(integers).boxed());
            }
            "echo" => {
                let arrays = values.iter().map(|(_, value)| value.to_array().unwrap());
                return Ok(Response::Rows {
                    columns: columns(values.iter().map(|(sql_type, _)| *sql_type)),
                    batches: stream::iter([batch(arrays)]).boxed(),
                });
            }
            "deallocate_a" => {
                let name = Some("a".to_owned());
                return Ok(Response::Deallocate { name });
            }
            "copy" | "bad_copy" => return Ok(self.copy(word == "bad_copy")),
            "sleep" => {
                self.notices
                    .send(Severity::Info, SqlError::new(SqlState::Warning, "sleeping"));
                let _running = Running(log);
                pending::<()>().await;
            }
            "slow_commit" => {
                log.note("committing");
                self.backend.gate.notified().await;
            }
            "error" => {
                let error = SqlError::new(SqlState::DivisionByZero, "nul\0");
                return Err(error.detail("Detail.").hint("Hint.").at(3));
            }
            "notice" => self
                .notices
                .send(Severity::Warning, SqlError::new(SqlState::Warning, "mind")),
            "begin" => self.status = TransactionStatus::Open,
            "commit" | "rollback" => self.status = TransactionStatus::Idle,
            "set" => self.setting = "new".into(),
            "write" | "conflict" | "doubt" => self.written = Some(word.clone()),
            _ => panic!("no such statement"),
        }
        Ok(Response::Done { tag: word.clone() })
    }

    fn is_cancellable(word: &String) -> bool {
        word != "slow_commit"
    }

    fn rows_tag(_: &String, rows: usize) -> String {
        format!("SELECT {rows}")
    }

    async fn sync(&mut self) -> Result<()> {
        match self.written.take().as_deref() {
            Some("conflict") => {
                return Err(SqlError::new(SqlState::SerializationFailure, "conflict"));
            }
            Some("doubt") => {
                return Err(SqlError::new(
                    SqlState::TransactionResolutionUnknown,
                    "doubt",
                ));
            }
            Some(_) => self.backend.log.note("committed"),
            None => {}
        }
        Ok(())
    }

    fn fail(&mut self) {
        self.backend.log.note("failed");
        self.written = None;
        if self.status == TransactionStatus::Open {
            self.status = TransactionStatus::Failed;
        }
    }

    fn transaction_status(&self) -> TransactionStatus {
        self.status
    }

    fn style(&self) -> Style {
        Style::DEFAULT
    }

    fn reported_settings(&self) -> Vec<(&'static str, String)> {
        vec![("setting", self.setting.clone())]
    }
}

/// The receiving end of a COPY, which notes whether it saw the end of its data.
struct Load(mpsc::Receiver<Result<bytes::Bytes>>, Log);

impl Drop for Load {
    fn drop(&mut self) {
        self.1.note(if self.0.is_closed() {
            "complete"
        } else {
            "abandoned"
        });
    }
}

impl FakeSession {
    /// Counts bytes.
    fn copy(&mut self, fails: bool) -> Response {
        self.written = Some("copy".into());
        let (data, chunks) = mpsc::channel(1);
        let load = Load(chunks, self.backend.log.clone());
        let done = async move {
            let (mut load, mut bytes) = (load, 0);
            if fails {
                return Err(SqlError::new(SqlState::BadCopyFileFormat, "bad line"));
            }
            while let Some(chunk) = load.0.recv().await {
                bytes += chunk?.len();
            }
            Ok(format!("COPY {bytes}"))
        };
        Response::CopyIn {
            columns: 1,
            data,
            done: done.boxed(),
        }
    }
}
