//! Accepts clients, and sees each connection from its first byte to its last.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use slipher_common::{SqlError, SqlState};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connection::Connection;
use crate::interrupt::{CancelKey, Interrupts, Outcome, Registry, Stop};
use crate::login::log_in;
use crate::values::Dialect;
use crate::wire::Wire;
use crate::{Backend, Notices};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// Accepting mostly fails for want of file descriptors, which only time can free.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves clients until `shutdown`, then ends each connection with 57P01.
///
/// On return every session has been dropped. A commit that was under way has finished.
pub async fn serve<B: Backend>(
    listener: TcpListener,
    backend: Arc<B>,
    shutdown: CancellationToken,
) {
    let registry = Arc::new(Registry::default());
    let connections = TaskTracker::new();
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) => {
                let (backend, registry) = (Arc::clone(&backend), Arc::clone(&registry));
                connections.spawn(attend(socket, backend, registry, shutdown.clone()));
            }
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn attend<B: Backend>(
    socket: TcpStream,
    backend: Arc<B>,
    registry: Arc<Registry>,
    shutdown: CancellationToken,
) {
    if let Err(error) = socket.set_nodelay(true) {
        tracing::debug!(%error, "could not set TCP_NODELAY");
    }
    let (registration, control) = registry.register();
    let (notices, pending_notices) = Notices::channel();
    let mut wire = Wire::new(socket, Interrupts::new(control, shutdown), pending_notices);

    let key = registration.key;
    let Err(stop) = converse(&mut wire, &*backend, &registry, key, notices).await;
    match stop {
        Stop::Error(error) | Stop::Fatal(error) => {
            tracing::debug!(process_id = key.process_id, %error, "ending a connection");
            wire.close_with(&error).await;
        }
        Stop::Closed => {}
    }
}

async fn converse<B: Backend>(
    wire: &mut Wire,
    backend: &B,
    registry: &Registry,
    key: CancelKey,
    notices: Notices,
) -> Outcome<Infallible> {
    let login = tokio::time::timeout(LOGIN_TIMEOUT, log_in(wire, backend, registry, key)).await;
    let login = login.map_err(|_| SqlError::new(SqlState::QueryCanceled, "login timed out"))??;
    let dialect = Dialect::of(&login);
    let session = wire.wait(backend.connect(login, notices)).await?;
    wire.outbox.cancel_key(key)?;
    Connection::new(wire, session, dialect).run().await
}
