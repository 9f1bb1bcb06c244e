//! Who is logged in to the console. Each has two connections: for the pages, and for the editor.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_postgres::Config;
use uuid::Uuid;

use super::{Refusal, guard};
use crate::client::{Connection, Report, Target};

const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);
/// The pages ask so often that they would push all else out of the history.
const PAGE_SETTINGS: &str = "SET record_system_queries TO off; SET datestyle TO 'ISO, MDY'";

pub struct Visits {
    sql: SocketAddr,
    requires_tls: bool,
    is_on_loopback: bool,
    /// By token, each with the time of its last request.
    open: Mutex<HashMap<Uuid, (Instant, Visit)>>,
}

#[derive(Clone)]
pub struct Visit {
    token: Uuid,
    pub pages: Arc<Line>,
    pub editor: Arc<Line>,
}

pub struct Line {
    pub connection: Connection,
    /// Held for the length of a request.
    pub turn: tokio::sync::Mutex<()>,
    /// The server hears of a cancel only while a statement runs, and a script must stop between two too.
    pub is_cancelled: AtomicBool,
    pub notices: Arc<Mutex<Vec<String>>>,
}

impl Line {
    pub async fn cancel(&self) -> anyhow::Result<()> {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.connection.cancel().await
    }

    /// Puts off its user's SESSION TIMEOUT, but not the limit on an idle transaction.
    fn keep_alive(self: Arc<Self>) {
        tokio::spawn(async move {
            if let Ok(_turn) = self.turn.try_lock()
                && self.connection.transaction_mark().is_empty()
            {
                // If it has closed, the next request says so.
                let _ = self.connection.client().batch_execute("").await;
            }
        });
    }
}

#[derive(Deserialize)]
pub struct Login {
    user: String,
    password: String,
    database: String,
}

impl Visits {
    pub fn new(sql: SocketAddr, requires_tls: bool, is_on_loopback: bool) -> Self {
        Self {
            sql,
            requires_tls,
            is_on_loopback,
            open: Mutex::default(),
        }
    }

    /// Never returns. A visit whose statement is still running stays.
    pub async fn keep_expiring(&self) {
        loop {
            tokio::time::sleep(IDLE_LIMIT / 30).await;
            self.open.lock().retain(|_, (used, visit)| {
                if visit.editor.turn.try_lock().is_err() {
                    *used = Instant::now();
                }
                used.elapsed() < IDLE_LIMIT
            });
        }
    }
}

fn unauthorized(text: impl Into<String>) -> Refusal {
    Refusal(StatusCode::UNAUTHORIZED, text.into())
}

impl FromRequestParts<Arc<Visits>> for Visit {
    type Rejection = Refusal;

    async fn from_request_parts(
        request: &mut Parts,
        visits: &Arc<Visits>,
    ) -> Result<Self, Refusal> {
        let token = (request.headers.get(header::AUTHORIZATION))
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer ")?.parse().ok());
        let mut open = visits.open.lock();
        open.retain(|_, (_, visit)| {
            ![&visit.pages, &visit.editor]
                .iter()
                .any(|it| it.connection.client().is_closed())
        });
        let (used, visit) = (token.and_then(|token| open.get_mut(&token)))
            .ok_or_else(|| unauthorized("The session has ended."))?;
        *used = Instant::now();
        for line in [&visit.pages, &visit.editor] {
            Arc::clone(line).keep_alive();
        }
        Ok(visit.clone())
    }
}

async fn dial(target: &Target) -> Result<Arc<Line>, Refusal> {
    let notices = Arc::<Mutex<Vec<_>>>::default();
    let heard = Arc::clone(&notices);
    let connection = Connection::log_in(target, move |notice| {
        heard.lock().push(Report::new(notice, "").to_string())
    });
    let connection = connection
        .await
        .map_err(|error| unauthorized(format!("{error:#}")))?;
    Ok(Arc::new(Line {
        connection: connection.ok_or_else(|| unauthorized("This user needs a password."))?,
        turn: Default::default(),
        is_cancelled: AtomicBool::new(false),
        notices,
    }))
}

pub async fn log_in(
    State(visits): State<Arc<Visits>>,
    headers: HeaderMap,
    Json(login): Json<Login>,
) -> Result<Json<Value>, Refusal> {
    if visits.requires_tls && !visits.is_on_loopback {
        return Err(unauthorized(
            "Under --require-tls, the console takes logins only on loopback, as from a proxy that adds TLS.",
        ));
    }
    let mut config = Config::new();
    config
        .user(login.user)
        .dbname(login.database)
        .application_name("slipher console");
    if !login.password.is_empty() {
        config.password(login.password);
    }
    let target = Target::own(visits.sql, visits.requires_tls, config);
    let pages = dial(&target).await?;
    // The SQL port takes this process for a local client, wherever the browser is.
    if !(pages.connection.has_proved_password()
        || visits.is_on_loopback && guard::is_local(&headers))
    {
        return Err(unauthorized(
            "A user with no password can log in only on the leader's own machine, at localhost.",
        ));
    }
    let prepared = pages.connection.client().batch_execute(PAGE_SETTINGS).await;
    prepared.map_err(|error| unauthorized(error.to_string()))?;
    let (token, editor) = (Uuid::new_v4(), dial(&target).await?);
    visits.open.lock().insert(
        token,
        (
            Instant::now(),
            Visit {
                token,
                pages,
                editor,
            },
        ),
    );
    Ok(Json(json!({ "token": token })))
}

pub async fn log_out(State(visits): State<Arc<Visits>>, visit: Visit) -> Json<Value> {
    visits.open.lock().remove(&visit.token);
    // The connection closes once its statement has ended, however that comes about.
    let _ = visit.editor.cancel().await;
    Json(json!({}))
}
