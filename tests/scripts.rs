//! Runs every `sql/*.slt` on three layouts, since an answer must not depend on the layout.
//!
//! Each script gets a new cluster. Values are in the wire's text form, with `NULL` and `(empty)`
//! for the two that cannot be seen. To run only `sql/joins.slt`:
//!
//! ```sh
//! SCRIPT=joins cargo test --test integration scripts
//! ```

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Cluster, Layout, Session, describe};

#[tokio::test]
async fn on_one_slice() {
    run_scripts(Layout::OneProcess { slices: 1 }).await;
}

#[tokio::test]
async fn on_two_slices() {
    run_scripts(Layout::OneProcess { slices: 2 }).await;
}

#[tokio::test]
async fn on_three_nodes() {
    run_scripts(Layout::Processes).await;
}

async fn run_scripts(layout: Layout) {
    let mut failures = Vec::new();
    for script in scripts() {
        let cluster = Cluster::start(layout).await;
        let mut runner =
            Runner::new(|| async { Session::with_defaults(&cluster.url).await.map_err(Failure) });
        let earlier = failures.len();
        for record in sqllogictest::parse_file(&script).unwrap() {
            if let Err(error) = runner.run_async(record).await {
                failures.push(error.display(false).to_string());
            }
        }
        if failures.len() > earlier {
            cluster.scratch.show_logs();
        }
    }
    assert!(
        failures.is_empty(),
        "{} records failed:\n\n{}",
        failures.len(),
        failures.join("\n")
    );
}

fn scripts() -> Vec<PathBuf> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql");
    let chosen = env::var_os("SCRIPT");
    let mut scripts: Vec<_> = fs::read_dir(&dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "slt"))
        .filter(|path| chosen.is_none() || path.file_stem() == chosen.as_deref())
        .collect();
    assert!(!scripts.is_empty(), "no script to run in {}", dir.display());
    scripts.sort();
    scripts
}

#[derive(Debug)]
pub struct Failure(tokio_postgres::Error);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.0))
    }
}

impl std::error::Error for Failure {}

#[async_trait]
impl AsyncDB for Session {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Failure> {
        let mut answer = self.try_run(sql).await.map_err(Failure)?;
        let Some(columns) = answer.columns else {
            return Ok(DBOutput::StatementComplete(answer.count));
        };
        for value in answer
            .rows
            .iter_mut()
            .flatten()
            .filter(|value| value.is_empty())
        {
            value.push_str("(empty)");
        }
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; columns],
            rows: answer.rows,
        })
    }

    async fn shutdown(&mut self) {}

    fn error_sql_state(failure: &Failure) -> Option<String> {
        failure.0.code().map(|state| state.code().to_owned())
    }
}
