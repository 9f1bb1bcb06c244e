//! Serves HTTP within limits, so that silent clients cannot use up the process's file handles.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Any more wait to be accepted.
const MAX_CONNECTIONS: usize = 128;
/// A connection is closed when it has gone this long with no request.
const PATIENCE: Duration = Duration::from_secs(5);

/// Never returns.
pub async fn serve(mut listener: TcpListener, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    let mut connections = JoinSet::new();
    loop {
        if connections.len() == MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let (socket, _) = Listener::accept(&mut listener).await;
        let service = TowerToHyperService::new(routes.clone());
        connections.spawn(http.serve_connection(TokioIo::new(socket), service));
    }
}
