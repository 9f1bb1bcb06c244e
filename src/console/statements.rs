//! Runs a script for the browser, a statement at a time, and gathers what each yields.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::visits::{Line, Visit};
use crate::client::{Kind, Output, Splitter, is_number};

/// Of all of a script's rows together. Those beyond are counted, and not kept.
const MAX_KEPT_BYTES: usize = 32 << 20;
/// Roughly what a value takes besides its text.
const CELL_BYTES: usize = 32;

#[derive(Deserialize)]
pub struct Script {
    sql: String,
}

#[derive(Default, Serialize)]
pub struct Reply {
    results: Vec<Outcome>,
    notices: Vec<String>,
    /// Of the statement after the last of `results`. None ran after that.
    error: Option<String>,
}

#[derive(Default, Serialize)]
struct Outcome {
    tag: String,
    columns: Option<Vec<Column>>,
    rows: Vec<Vec<Option<String>>>,
    count: u64,
}

#[derive(Serialize)]
struct Column {
    name: String,
    numeric: bool,
}

pub async fn read(visit: Visit, Json(script): Json<Script>) -> Json<Reply> {
    Json(attend(visit.pages, script.sql).await)
}

pub async fn run(visit: Visit, Json(script): Json<Script>) -> Json<Reply> {
    Json(attend(visit.editor, script.sql).await)
}

pub async fn cancel(visit: Visit) -> Json<Value> {
    let error = visit.editor.cancel().await.err();
    Json(json!({ "error": error.map(|error| format!("{error:#}")) }))
}

/// In a task of its own, which cancels the statement and sees it end if the browser has left.
async fn attend(line: Arc<Line>, sql: String) -> Reply {
    let (mut sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        let (_turn, mut reply) = (line.turn.lock().await, Reply::default());
        let mut room = MAX_KEPT_BYTES;
        line.is_cancelled.store(false, Ordering::Relaxed);
        let mut script = Splitter::default();
        script.push(&sql);
        while let Some(statement) =
            (script.next(line.connection.has_conforming_strings())).or_else(|| script.finish())
        {
            if line.is_cancelled.load(Ordering::Relaxed) {
                reply
                    .error
                    .get_or_insert("The rest of the script was canceled.".to_owned());
            }
            if sender.is_closed() || reply.error.is_some() {
                break;
            }
            let mut running = Box::pin(gather(&line, &statement.sql, statement.kind, &mut room));
            let outcome = tokio::select! {
                outcome = &mut running => outcome,
                () = sender.closed() => line.connection.cancel().await.and(running.await),
            };
            match outcome {
                Ok(outcome) => reply.results.push(outcome),
                Err(error) => reply.error = Some(format!("{error:#}")),
            }
        }
        reply.notices = std::mem::take(&mut line.notices.lock());
        let _ = sender.send(reply);
    });
    receiver.await.unwrap_or_else(|_| Reply {
        error: Some("internal error: the statement was abandoned".to_owned()),
        ..Reply::default()
    })
}

async fn gather(line: &Line, sql: &str, kind: Kind, room: &mut usize) -> anyhow::Result<Outcome> {
    anyhow::ensure!(
        matches!(kind, Kind::Other | Kind::CopyFromFiles),
        "the console has no STDIN or STDOUT: use \\copy in `slipher sql`"
    );
    let mut outcome = Outcome::default();
    let gathering = line.connection.query(sql, |output| {
        match output {
            Output::Columns(names, types) => {
                let column = |(name, &oid): (&&str, _)| Column {
                    name: name.to_string(),
                    numeric: is_number(oid),
                };
                outcome.columns = Some(names.iter().zip(types).map(column).collect());
            }
            Output::Row(cells) => {
                outcome.count += 1;
                *room = room.saturating_sub(
                    cells
                        .iter()
                        .map(|cell| CELL_BYTES + cell.map_or(0, str::len))
                        .sum(),
                );
                if *room > 0 {
                    outcome
                        .rows
                        .push(cells.iter().map(|cell| cell.map(str::to_owned)).collect());
                }
            }
            Output::Done(tag) => tag.clone_into(&mut outcome.tag),
        }
        Ok(())
    });
    gathering.await.map(|()| outcome)
}
