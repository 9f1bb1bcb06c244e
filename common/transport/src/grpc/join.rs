//! Both ends of a compute node's calls to the leader.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use slipher_common::ids::{FileId, SequenceId, Term};
use slipher_common::{Result, SqlError, SqlState};
use slipher_proto as proto;
use slipher_proto::leader_client::LeaderClient;
use slipher_proto::leader_server::{Leader, LeaderServer};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use super::server::run_on;
use super::{
    MAX_MESSAGE_BYTES, Network, authenticate, failed, file_id, open_envelope, root_cause, signed,
};
use crate::Upstream;
use crate::errand::{decode, encode};
use crate::membership::{Assignment, Lease, Registration, check_release, lost};

const RETRY_DELAY: Duration = Duration::from_millis(200);

#[async_trait]
pub trait LeaderApi: Upstream {
    /// Under 57P03 the node is to ask again, and under 57P01 it has been dropped from the cluster.
    async fn register(&self, registration: Registration) -> Result<Lease>;
}

/// A node's place in its cluster, for one term.
pub struct Membership {
    pub assignment: Assignment,
    pub leader: Arc<dyn Upstream>,
    connection: Streaming<proto::Encoded>,
}

impl Membership {
    /// Returns once the term is over, and the node should join again.
    pub async fn ended(mut self) {
        while let Ok(Some(_)) = self.connection.message().await {}
    }
}

impl Network {
    pub fn serve_leader(
        &self,
        listener: TcpListener,
        leader: Arc<dyn LeaderApi>,
    ) -> BoxFuture<'static, SqlError> {
        let secret = Arc::clone(&self.secret);
        let admit = move |request| authenticate(&request, &secret).map(|()| request);
        let workers = Handle::current();
        let service = LeaderServer::new(LeaderService { leader, workers })
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        self.serve(
            listener,
            Routes::new(InterceptedService::new(service, admit)),
        )
    }

    /// Waits for the leader at `address` to take the node. An error is its refusal.
    pub async fn join(&self, address: &str, registration: &Registration) -> Result<Membership> {
        let bytes = encode(registration)?;
        let mut last_cause = None;
        loop {
            // A new connection, as another leader may have the address by now.
            let mut client = LeaderClient::new(self.connect(address)?);
            let request = signed(
                proto::Encoded {
                    bytes: bytes.clone(),
                },
                &self.secret,
            );
            let attempt = async {
                let mut connection = client.join(request).await?.into_inner();
                let assignment = connection.message().await?;
                let assignment = assignment.ok_or_else(|| Status::unavailable("it hung up"))?;
                Ok::<_, Status>((assignment, connection))
            };
            let cause = match attempt.await {
                Ok((assignment, connection)) => {
                    let assignment: Assignment = decode(&assignment.bytes)?;
                    let leader = RemoteLeader {
                        client,
                        secret: Arc::clone(&self.secret),
                        term: assignment.term,
                    };
                    return Ok(Membership {
                        assignment,
                        leader: Arc::new(leader),
                        connection,
                    });
                }
                Err(status) => match open_envelope(&status) {
                    Some(error) if error.state == SqlState::CannotConnectNow => error.message,
                    Some(refusal) => return Err(refusal),
                    None => root_cause(&status),
                },
            };
            if last_cause.replace(cause.clone()).as_ref() != Some(&cause) {
                tracing::info!(
                    address,
                    cause,
                    "waiting for the leader, which must agree on --cluster-tls"
                );
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}

struct RemoteLeader {
    client: LeaderClient<Channel>,
    secret: Arc<[u8]>,
    term: Term,
}

impl RemoteLeader {
    fn failure(&self, status: &Status) -> SqlError {
        open_envelope(status).unwrap_or_else(|| {
            lost(
                self.term,
                "a compute node cannot reach the leader".to_owned(),
            )
            .detail(format!("The call failed: {}.", root_cause(status)))
        })
    }
}

#[async_trait]
impl Upstream for RemoteLeader {
    async fn draw(&self, SequenceId(sequence): SequenceId, count: u64) -> Result<u64> {
        let request = signed(proto::DrawRequest { sequence, count }, &self.secret);
        let reply = self.client.clone().draw(request).await;
        Ok(reply
            .map_err(|status| self.failure(&status))?
            .get_ref()
            .first)
    }

    async fn mend(&self, Term(term): Term, file: FileId) -> Result<()> {
        let file = file.to_string();
        let request = signed(proto::MendRequest { term, file }, &self.secret);
        let reply = self.client.clone().mend(request).await;
        reply.map(drop).map_err(|status| self.failure(&status))
    }
}

struct LeaderService {
    leader: Arc<dyn LeaderApi>,
    workers: Handle,
}

#[tonic::async_trait]
impl Leader for LeaderService {
    type JoinStream = BoxStream<'static, Result<proto::Encoded, Status>>;

    async fn join(
        &self,
        request: Request<proto::Encoded>,
    ) -> Result<Response<Self::JoinStream>, Status> {
        let leader = Arc::clone(&self.leader);
        let work = async move {
            let registration = &request.get_ref().bytes;
            check_release(&decode::<String>(registration)?)?;
            leader.register(decode(registration)?).await
        };
        let Lease { assignment, guard } = run_on(&self.workers, work).await?;
        let bytes = encode(&assignment).map_err(failed)?;
        let term_ends = async move { guard.token().cancelled().await };
        let replies = stream::iter([Ok(proto::Encoded { bytes })])
            .chain(stream::pending().take_until(term_ends));
        Ok(Response::new(replies.boxed()))
    }

    async fn draw(
        &self,
        request: Request<proto::DrawRequest>,
    ) -> Result<Response<proto::Drawn>, Status> {
        let proto::DrawRequest { sequence, count } = request.into_inner();
        let leader = Arc::clone(&self.leader);
        let work = async move { leader.draw(SequenceId(sequence), count).await };
        let first = run_on(&self.workers, work).await?;
        Ok(Response::new(proto::Drawn { first }))
    }

    async fn mend(
        &self,
        request: Request<proto::MendRequest>,
    ) -> Result<Response<proto::Empty>, Status> {
        let proto::MendRequest { term, file } = request.into_inner();
        let (leader, file) = (Arc::clone(&self.leader), file_id(&file)?);
        let work = async move { leader.mend(Term(term), file).await };
        run_on(&self.workers, work).await?;
        Ok(Response::new(proto::Empty {}))
    }
}
