//! The HTTP port: the console, `/metrics` and `/health`.
//!
//! The console is a client of the SQL port like any other. It logs in as its user, and its pages
//! are queries of the system tables, so it can show nothing that this user could not select.

mod guard;
mod port;
mod statements;
mod visits;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;
use slipher_leader::{Condition, Leader};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use self::visits::Visits;

const MAX_REQUEST_BYTES: usize = 2 << 20;

macro_rules! assets {
    ($($kind:literal: $($name:literal),*;)*) => {
        [$($((concat!("/", $name), $kind, include_str!(concat!("web/", $name)))),*),*]
    };
}

/// The path, the media type and the text of each.
const ASSETS: &[(&str, &str, &str)] = &assets! {
    "text/html": "index.html";
    "text/css": "style.css";
    "image/svg+xml": "icon.svg";
    "text/javascript": "app.js", "api.js", "dom.js", "cluster.js", "tables.js", "queries.js", "plan.js",
        "loads.js", "timeline.js", "editor.js";
};

/// It serves until it is dropped.
pub struct Console {
    pub url: String,
    _serving: AbortOnDropHandle<()>,
}

impl Console {
    pub fn serve(
        listener: TcpListener,
        leader: Leader,
        sql: SocketAddr,
        requires_tls: bool,
    ) -> anyhow::Result<Self> {
        let address = listener.local_addr()?;
        let visits = Arc::new(Visits::new(sql, requires_tls, address.ip().is_loopback()));
        let mut routes = Router::new()
            .route("/api/login", post(visits::log_in))
            .route("/api/logout", post(visits::log_out))
            .route("/api/read", post(statements::read))
            .route("/api/run", post(statements::run))
            .route("/api/cancel", post(statements::cancel))
            .with_state(Arc::clone(&visits))
            .route("/health", get(health))
            .route("/metrics", get(metrics))
            .with_state(leader);
        for &(path, kind, text) in ASSETS {
            let reply = (
                [(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))],
                text,
            );
            routes = routes.route(path.trim_end_matches("index.html"), get(reply));
        }
        let routes = (routes.layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES)))
            .layer(middleware::from_fn(guard::guard));
        let serving = async move {
            tokio::join!(port::serve(listener, routes), visits.keep_expiring());
        };
        Ok(Self {
            url: format!("http://{address}"),
            _serving: AbortOnDropHandle::new(tokio::spawn(serving)),
        })
    }
}

/// The status and the text of a request that has failed.
pub struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

async fn health(State(leader): State<Leader>) -> Response {
    let condition = spawn_blocking(move || leader.condition())
        .await
        .unwrap_or(Condition::Failing);
    let status = match condition {
        Condition::Ok | Condition::Degraded => StatusCode::OK,
        Condition::Starting | Condition::Failing => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, Json(json!({ "status": condition }))).into_response()
}

async fn metrics(State(leader): State<Leader>) -> Response {
    match spawn_blocking(move || leader.metrics()).await {
        Ok(page) => ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], page).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
