//! One connection, with results as the text that a client would show.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::{Client, Error, NoTls, SimpleQueryMessage};

use super::{Plan, patiently, wait_until};

pub struct Session {
    pub client: Client,
    connection: JoinHandle<Result<(), Error>>,
}

/// What the simple protocol returned.
#[derive(Debug, Default)]
pub struct Answer {
    /// NULL is spelt `NULL`.
    pub rows: Vec<Vec<String>>,
    /// `None` for a statement that has no result set.
    pub columns: Option<usize>,
    /// The count in the command tag.
    pub count: u64,
}

impl Session {
    /// With the result cache off, so that a query that is repeated really runs.
    pub async fn open(url: &str) -> Result<Self, Error> {
        let session = Self::with_defaults(url).await?;
        let off = "SET enable_result_cache_for_session TO off";
        session.try_run(off).await.map(|_| session)
    }

    pub async fn with_defaults(url: &str) -> Result<Self, Error> {
        let (client, connection) =
            patiently("a login", tokio_postgres::connect(url, NoTls)).await?;
        Ok(Self {
            client,
            connection: tokio::spawn(connection),
        })
    }

    /// The SQLSTATE of a login that must fail.
    pub async fn refusal(url: &str) -> Option<SqlState> {
        let error = Self::open(url).await.err().expect("the login succeeded");
        error.code().cloned()
    }

    pub async fn try_run(&self, sql: &str) -> Result<Answer, Error> {
        let mut answer = Answer::default();
        for message in patiently(sql, self.client.simple_query(sql)).await? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => answer.columns = Some(columns.len()),
                SimpleQueryMessage::Row(row) => {
                    let values = (0..row.len()).map(|column| row.get(column).unwrap_or("NULL"));
                    answer.rows.push(values.map(String::from).collect());
                }
                SimpleQueryMessage::CommandComplete(count) => answer.count = count,
                _ => {}
            }
        }
        Ok(answer)
    }

    pub async fn run(&self, sql: &str) -> Answer {
        let outcome = self.try_run(sql).await;
        outcome.unwrap_or_else(|error| panic!("{sql}\n{}", describe(&error)))
    }

    /// Each row as its values joined by `|`.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        let answer = self.run(sql).await;
        answer.rows.iter().map(|row| row.join("|")).collect()
    }

    pub async fn row(&self, sql: &str) -> String {
        let [row] = self
            .rows(sql)
            .await
            .try_into()
            .expect("not exactly one row");
        row
    }

    /// The server's error for a statement that must fail.
    pub async fn error(&self, sql: &str) -> DbError {
        match self.try_run(sql).await {
            Ok(answer) => panic!("{sql}\nsucceeded, with {} rows", answer.count),
            Err(error) => error
                .as_db_error()
                .unwrap_or_else(|| panic!("{sql}\n{error:?}"))
                .clone(),
        }
    }

    /// The SQLSTATE of a statement that must fail.
    pub async fn code(&self, sql: &str) -> String {
        self.error(sql).await.code().code().to_owned()
    }

    /// Starts a statement that must wait for a lock, and gives the rest of its run.
    pub async fn blocked<'a>(
        &'a self,
        sql: &'a str,
    ) -> impl Future<Output = Result<Answer, Error>> + 'a {
        let mut running = Box::pin(self.try_run(sql));
        let early = tokio::time::timeout(Duration::from_millis(500), &mut running).await;
        assert!(early.is_err(), "{sql}\ndid not wait: {early:?}");
        running
    }

    pub async fn wait_for_rows(&self, sql: &str, expected: &[&str]) {
        let what = format!("{sql} to give {expected:?}");
        wait_until(&what, async || self.rows(sql).await == expected).await;
    }

    pub async fn process_id(&self) -> String {
        self.row("SELECT pg_backend_pid()").await
    }

    pub async fn explain_analyze(&self, sql: &str) -> Plan {
        Plan::new(self.rows(&format!("EXPLAIN ANALYZE {sql}")).await)
    }
}

/// Closes the socket, even in the middle of a statement.
impl Drop for Session {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// An error with its SQLSTATE, detail and hint, which its `Display` leaves out.
pub fn describe(error: &Error) -> String {
    match error.as_db_error() {
        Some(error) => format!("({}) {error}", error.code().code()),
        None => format!("{error:?}"),
    }
}
