//! The cluster's calls between processes.
//!
//! Connections run on threads of their own and ping each other, so a dead or frozen process is
//! noticed within seconds, and a merely busy one is not mistaken for it.

mod client;
mod flight;
mod join;
mod server;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use slipher_common::ids::FileId;
use slipher_common::{Result, SqlError, SqlState};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::runtime::{Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;
use tonic::metadata::BinaryMetadataValue;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{
    Certificate, Channel, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig,
};
use tonic::{Code, Request, Status};

use crate::malformed;
pub use client::RemoteNode;
pub use join::{LeaderApi, Membership};

const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
/// HTTP/2's greatest, so that streams which wait for their consumer never block the others.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

const SECRET_KEY: &str = "slipher-secret-bin";
/// Names the data directory that a call is meant for, in case another has taken its address.
const HOLDER_KEY: &str = "slipher-holder-bin";

/// What every process of a cluster shows and trusts, in PEM.
#[derive(Clone)]
pub struct ClusterTls {
    pub authority: String,
    /// For [`Self::NAME`], since a process is known by its secret and not by its address.
    pub certificate: String,
    pub key: String,
}

impl ClusterTls {
    pub const NAME: &str = "slipher-cluster";
}

/// A process's end of the cluster's network.
pub struct Network {
    secret: Arc<[u8]>,
    tls: Option<ClusterTls>,
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Network {
    pub fn new(secret: &str, tls: Option<ClusterTls>) -> Result<Arc<Self>> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.div_ceil(4))
            .thread_name("network")
            .enable_all()
            .build()
            .map_err(|error| SqlError::io("start the network threads", error))?;
        Ok(Arc::new(Self {
            secret: secret.as_bytes().into(),
            tls,
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        }))
    }

    fn connect(&self, address: &str) -> Result<Channel> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let mut endpoint =
            Endpoint::from_shared(format!("{scheme}://{address}")).map_err(|_| {
                let message = format!("\"{address}\" is not of the form HOST:PORT");
                SqlError::new(SqlState::ConfigFileError, message)
            })?;
        if let Some(tls) = &self.tls {
            let config = (ClientTlsConfig::new().timeout(CONNECT_TIMEOUT))
                .ca_certificate(Certificate::from_pem(&tls.authority));
            endpoint = (endpoint.tls_config(config.domain_name(ClusterTls::NAME)))
                .map_err(SqlError::internal)?;
        }
        let _on_network_threads = self.handle.enter();
        Ok(endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .connect_lazy())
    }

    /// Serves `routes` until the returned future, which reports a failure, is dropped.
    fn serve(&self, listener: TcpListener, routes: Routes) -> BoxFuture<'static, SqlError> {
        let tls = self.tls.clone();
        let serving = async move {
            // A listener is tied to the runtime that opened it.
            let listener = TcpListener::from_std(listener.into_std()?)?;
            let mut server = Server::builder();
            if let Some(tls) = tls {
                let config =
                    ServerTlsConfig::new().identity(Identity::from_pem(tls.certificate, tls.key));
                server = (server.tls_config(config.timeout(CONNECT_TIMEOUT)))
                    .map_err(std::io::Error::other)?;
            }
            server
                .http2_keepalive_interval(Some(PING_INTERVAL))
                .http2_keepalive_timeout(Some(PING_TIMEOUT))
                .initial_stream_window_size(STREAM_WINDOW_BYTES)
                .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
                .add_routes(routes)
                .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
                .await
                .map_err(std::io::Error::other)
        };
        let task = AbortOnDropHandle::new(self.handle.spawn(serving));
        Box::pin(async move {
            match task.await {
                Ok(Err(error)) => SqlError::io("serve the cluster port", error),
                _ => SqlError::internal("the cluster port closed"),
            }
        })
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // An ordinary drop blocks, which is not allowed inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn signed<T>(message: T, secret: &[u8]) -> Request<T> {
    let mut request = Request::new(message);
    let mut value = BinaryMetadataValue::from_bytes(secret);
    value.set_sensitive(true);
    request.metadata_mut().insert_bin(SECRET_KEY, value);
    request
}

fn file_id(name: &str) -> Result<FileId, Status> {
    name.parse().map_err(|_| failed(malformed("file name")))
}

fn carries(request: &Request<()>, key: &str, expected: &[u8]) -> bool {
    let value = request.metadata().get_bin(key);
    let value = value.and_then(|value| value.to_bytes().ok());
    value.is_some_and(|value| value.ct_eq(expected).into())
}

fn authenticate(request: &Request<()>, secret: &[u8]) -> Result<(), Status> {
    if carries(request, SECRET_KEY, secret) {
        return Ok(());
    }
    let state = SqlState::InvalidAuthorizationSpecification;
    let error = SqlError::new(state, "the cluster secret is wrong")
        .hint("Give every process the same SLIPHER_CLUSTER_SECRET.");
    Err(envelope(Code::Unauthenticated, &error))
}

/// Wraps an error so that it arrives whole.
fn envelope(code: Code, error: &SqlError) -> Status {
    let details = serde_json::to_vec(error).unwrap_or_default();
    Status::with_details(code, error.state.code(), details.into())
}

/// Details travel in a header, and HTTP/2 peers refuse those over 16 KB.
fn failed(mut error: SqlError) -> Status {
    const MAX_PART_BYTES: usize = 1024;
    let parts = [
        Some(&mut error.message),
        error.detail.as_mut(),
        error.hint.as_mut(),
    ];
    for text in parts.into_iter().flatten() {
        text.truncate(text.floor_char_boundary(MAX_PART_BYTES));
    }
    // JSON spends six bytes on a control character.
    let raw = error
        .rejection
        .iter_mut()
        .flat_map(|row| [&mut row.raw_line, &mut row.raw_value]);
    for text in
        raw.filter(|text| text.bytes().filter(u8::is_ascii_control).count() > MAX_PART_BYTES / 4)
    {
        text.truncate(text.floor_char_boundary(MAX_PART_BYTES / 4));
    }
    envelope(Code::Aborted, &error)
}

/// The error that the other process sent, or `None` if the call itself failed.
fn open_envelope(status: &Status) -> Option<SqlError> {
    serde_json::from_slice(status.details()).ok()
}

fn root_cause(status: &Status) -> String {
    use std::error::Error;
    let causes = std::iter::successors(status.source(), |&cause| cause.source());
    causes
        .last()
        .map_or_else(|| status.message().to_owned(), ToString::to_string)
}
