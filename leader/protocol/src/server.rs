//! Accepts clients, and sees each connection from its first byte to its last.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use slipher_common::{SqlError, SqlState};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connection::Connection;
use crate::interrupt::{CancelKey, Control, Outcome, Registry, Stop};
use crate::login::log_in;
use crate::wire::{Socket, Wire};
use crate::{Backend, Dialect, Login, Notices};

/// Accepting mostly fails for want of file descriptors, which only time can free.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// What a client must do before it has logged in.
pub struct Door {
    pub tls: Option<TlsAcceptor>,
    pub requires_tls: bool,
    pub login_timeout: Duration,
    /// Past this many that have not logged in, the oldest is dropped. So silent connections cannot
    /// keep a prompt one out.
    pub max_strangers: usize,
}

struct Port<B> {
    backend: Arc<B>,
    door: Door,
    registry: Registry,
    shutdown: CancellationToken,
    /// Those that have not logged in, by their deadline and process id.
    strangers: Mutex<BTreeMap<(Instant, i32), Control>>,
}

/// Serves clients until `shutdown`, then ends each connection with 57P01.
///
/// On return every session has been dropped. A commit that was under way has finished.
pub async fn serve<B: Backend>(
    listener: TcpListener,
    backend: Arc<B>,
    door: Door,
    shutdown: CancellationToken,
) {
    let port = Arc::new(Port {
        backend,
        door,
        registry: Registry::default(),
        shutdown,
        strangers: Mutex::default(),
    });
    let connections = TaskTracker::new();
    while let Some(accepted) = port.shutdown.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => drop(connections.spawn(Arc::clone(&port).attend(stream))),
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

impl<B: Backend> Port<B> {
    async fn attend(self: Arc<Self>, stream: TcpStream) {
        let (registration, control) = self.registry.register(self.shutdown.clone());
        let (key, deadline) = (registration.key, Instant::now() + self.door.login_timeout);
        self.add_stranger((deadline, key.process_id), control.clone());
        let (notices, pending_notices) = Notices::channel();

        let greeted = async {
            let socket = timeout_at(deadline, Socket::negotiate(stream, self.door.tls.as_ref()));
            let socket = control
                .until_terminated(async { Ok(socket.await) })
                .await
                .ok()?
                .ok()?
                .ok()?;
            let lacks_tls = self.door.requires_tls && !socket.is_encrypted;
            let mut wire = Wire::new(socket, control, pending_notices);
            let login = log_in(&mut wire, &*self.backend, &self.registry, key, lacks_tls);
            let timed_out =
                |_| Err(SqlError::new(SqlState::QueryCanceled, "login timed out").into());
            let login = timeout_at(deadline, login).await.unwrap_or_else(timed_out);
            Some((wire, login))
        };
        let greeted = greeted.await;
        self.strangers.lock().remove(&(deadline, key.process_id));
        let Some((mut wire, login)) = greeted else {
            return;
        };

        let Err(stop) = self.converse(&mut wire, login, key, notices).await;
        match stop {
            Stop::Error(error) | Stop::Fatal(error) => {
                tracing::debug!(process_id = key.process_id, %error, "ending a connection");
                wire.close_with(&error).await;
            }
            Stop::Closed => {}
        }
    }

    fn add_stranger(&self, place: (Instant, i32), control: Control) {
        let mut strangers = self.strangers.lock();
        strangers.insert(place, control);
        if strangers.len() > self.door.max_strangers
            && let Some((_, oldest)) = strangers.pop_first()
        {
            oldest.terminate();
        }
    }

    async fn converse(
        &self,
        wire: &mut Wire,
        login: Outcome<Login>,
        key: CancelKey,
        notices: Notices,
    ) -> Outcome<Infallible> {
        let login = login?;
        let dialect = Dialect::of(&login);
        let session = wire.wait(self.backend.connect(login, notices)).await?;
        wire.outbox.cancel_key(key)?;
        Connection::new(wire, session, dialect).run().await
    }
}
