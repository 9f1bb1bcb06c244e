//! Offers a compute node's calls to other processes.

use std::pin::pin;
use std::sync::Arc;

use arrow_flight::FlightData;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use slipher_common::load::Chunk;
use slipher_common::{Result, SqlError};
use slipher_proto as proto;
use slipher_proto::compute_server::{Compute, ComputeServer};
use slipher_proto::task_input::Input;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use super::{
    HOLDER_KEY, MAX_MESSAGE_BYTES, Network, authenticate, carries, failed, file_id, flight,
};
use crate::profile::Profiler;
use crate::{Batches, NodeApi, TaskInput, errand, malformed};

/// A schema, a batch and the end.
const MESSAGES_IN_FLIGHT: usize = 3;

type Messages = BoxStream<'static, Result<FlightData, Status>>;

impl Network {
    /// Serves `node` on `listener`. Its calls run on the caller's runtime, or on `short_lane`.
    pub fn serve_node(
        &self,
        listener: TcpListener,
        holder: Uuid,
        node: Arc<dyn NodeApi>,
        short_lane: Handle,
    ) -> BoxFuture<'static, SqlError> {
        let secret = Arc::clone(&self.secret);
        let admit = move |request: Request<()>| {
            authenticate(&request, &secret)?;
            if !carries(&request, HOLDER_KEY, holder.as_bytes()) {
                return Err(Status::not_found("a different node has its address"));
            }
            Ok(request)
        };
        let workers = Handle::current();
        let service = ComputeServer::new(NodeService {
            node,
            workers,
            short_lane,
        })
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
        self.serve(
            listener,
            Routes::new(InterceptedService::new(service, admit)),
        )
    }
}

struct NodeService {
    node: Arc<dyn NodeApi>,
    workers: Handle,
    short_lane: Handle,
}

/// Runs `work` off the network threads, and stops it if the caller hangs up.
pub(super) async fn run_on<T: Send + 'static>(
    workers: &Handle,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T, Status> {
    match AbortOnDropHandle::new(workers.spawn(work)).await {
        Ok(outcome) => outcome.map_err(failed),
        Err(error) => Err(failed(SqlError::internal(error))),
    }
}

/// Reads and encodes `batches` on `threads`, until the receiver hangs up.
fn send_from(threads: &Handle, batches: Batches, profiler: Arc<Profiler>) -> Messages {
    let (sender, receiver) = mpsc::channel(MESSAGES_IN_FLIGHT);
    threads.spawn(async move {
        let mut messages = pin!(flight::encode(batches, profiler).take_until(sender.closed()));
        while let Some(message) = messages.next().await {
            let is_last = message.is_err();
            if sender.send(message).await.is_err() || is_last {
                break;
            }
        }
    });
    ReceiverStream::new(receiver).map_err(failed).boxed()
}

async fn receive_task(
    mut messages: Streaming<proto::TaskInput>,
) -> Result<(proto::Task, BoxStream<'static, TaskInput>), Status> {
    let Some(Input::Task(task)) = messages.message().await?.and_then(|first| first.input) else {
        return Err(failed(malformed("task")));
    };
    Ok((
        task,
        tokio_stream::StreamExt::map_while(messages, task_input).boxed(),
    ))
}

fn task_input(message: Result<proto::TaskInput, Status>) -> Option<TaskInput> {
    match message.ok()?.input? {
        Input::Task(_) => None,
        Input::Chunk(chunk) => Some(TaskInput::Chunk(Chunk {
            first_line: chunk.first_line,
            bytes: chunk.records,
        })),
        Input::EndOfChunks(_) => Some(TaskInput::EndOfChunks),
        Input::Paused(paused) => Some(TaskInput::Paused(paused)),
    }
}

#[tonic::async_trait]
impl Compute for NodeService {
    async fn run_task(
        &self,
        request: Request<Streaming<proto::TaskInput>>,
    ) -> Result<Response<proto::Profile>, Status> {
        let (task, input) = receive_task(request.into_inner()).await?;
        let node = Arc::clone(&self.node);
        let work = async move { node.run_task(task, input).await };
        run_on(&self.workers, work).await.map(Response::new)
    }

    type FetchStream = Messages;

    async fn fetch(
        &self,
        request: Request<proto::FetchRequest>,
    ) -> Result<Response<Messages>, Status> {
        let node = Arc::clone(&self.node);
        let batches = async move { node.fetch(request.into_inner()).await };
        let messages = send_from(
            &self.workers,
            batches.try_flatten_stream().boxed(),
            Arc::default(),
        );
        Ok(Response::new(messages))
    }

    type RunSoloStream = Messages;

    async fn run_solo(
        &self,
        request: Request<Streaming<proto::TaskInput>>,
    ) -> Result<Response<Messages>, Status> {
        let (task, input) = receive_task(request.into_inner()).await?;
        // Waking a thread costs a short query more than any step of its work.
        let threads = match task.admission.map(|admission| admission.lane()) {
            Some(proto::Lane::Short) => &self.short_lane,
            _ => &self.workers,
        };
        let profiler = Arc::<Profiler>::default();
        let batches = Arc::clone(&self.node).run_solo(task, input, Arc::clone(&profiler));
        let mut messages = send_from(threads, batches, profiler);
        // The reply's headers wait for its first message, so that a small one is a single write.
        let first = messages.next().await;
        Ok(Response::new(stream::iter(first).chain(messages).boxed()))
    }

    async fn share_keys(
        &self,
        request: Request<proto::Keys>,
    ) -> Result<Response<proto::Empty>, Status> {
        let node = Arc::clone(&self.node);
        let work = async move { node.share_keys(request.into_inner()).await };
        run_on(&self.workers, work).await?;
        Ok(Response::new(proto::Empty {}))
    }

    async fn run_errand(
        &self,
        request: Request<proto::Encoded>,
    ) -> Result<Response<proto::Encoded>, Status> {
        let node = Arc::clone(&self.node);
        let work = async move {
            let (term, errand) = errand::decode(&request.get_ref().bytes)?;
            node.run_errand(term, errand).await
        };
        let bytes = run_on(&self.workers, work).await?;
        Ok(Response::new(proto::Encoded { bytes }))
    }

    type ReadFileStream = BoxStream<'static, Result<proto::Encoded, Status>>;

    async fn read_file(
        &self,
        request: Request<proto::File>,
    ) -> Result<Response<Self::ReadFileStream>, Status> {
        let parts = self.node.read_file(file_id(&request.get_ref().name)?).await;
        let parts = parts
            .map_err(failed)?
            .map_ok(|bytes| proto::Encoded { bytes });
        Ok(Response::new(parts.map_err(failed).boxed()))
    }
}
