//! Offers a compute node's calls to other processes.

use std::pin::pin;
use std::sync::Arc;

use arrow_flight::FlightData;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use slipher_common::load::Chunk;
use slipher_common::{Result, SqlError};
use slipher_proto as proto;
use slipher_proto::compute_server::{Compute, ComputeServer};
use slipher_proto::task_input::Input;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use super::client::{file_ids, file_names};
use super::{HOLDER_KEY, MAX_MESSAGE_BYTES, Network, authenticate, carries, failed, flight};
use crate::{NodeApi, TaskInput, malformed};

const MESSAGES_IN_FLIGHT: usize = 2;

impl Network {
    /// Serves `node` on `listener`. Its work runs on the caller's runtime.
    pub fn serve_node(
        &self,
        listener: TcpListener,
        holder: Uuid,
        node: Arc<dyn NodeApi>,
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
        let service = ComputeServer::new(NodeService { node, workers })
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
}

/// Runs `work` off the network threads, and stops it if the caller hangs up.
pub(super) async fn run_on<T: Send + 'static>(
    workers: &Handle,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T, Status> {
    let mut task = JoinSet::new();
    task.spawn_on(work, workers);
    match task.join_next().await {
        Some(Ok(outcome)) => outcome.map_err(failed),
        Some(Err(error)) => Err(failed(SqlError::internal(error))),
        None => Err(Status::cancelled("the call was dropped")),
    }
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
        let mut messages = request.into_inner();
        let Some(Input::Task(task)) = messages.message().await?.and_then(|first| first.input)
        else {
            return Err(failed(malformed("task")));
        };
        let input = tokio_stream::StreamExt::map_while(messages, task_input).boxed();
        let node = Arc::clone(&self.node);
        let work = async move { node.run_task(task, input).await };
        run_on(&self.workers, work).await.map(Response::new)
    }

    type FetchStream = BoxStream<'static, Result<FlightData, Status>>;

    async fn fetch(
        &self,
        request: Request<proto::FetchRequest>,
    ) -> Result<Response<Self::FetchStream>, Status> {
        let node = Arc::clone(&self.node);
        let batches = async move { node.fetch(request.into_inner()).await };
        let (sender, receiver) = mpsc::channel(MESSAGES_IN_FLIGHT);
        self.workers.spawn(async move {
            let messages = flight::encode(batches.try_flatten_stream().boxed());
            let mut messages = pin!(messages.take_until(sender.closed()));
            while let Some(message) = messages.next().await {
                let is_last = message.is_err();
                if sender.send(message).await.is_err() || is_last {
                    break;
                }
            }
        });
        Ok(Response::new(
            ReceiverStream::new(receiver).map_err(failed).boxed(),
        ))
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

    async fn list_files(&self, _: Request<proto::Empty>) -> Result<Response<proto::Files>, Status> {
        let files = self.node.list_files().await.map_err(failed)?;
        Ok(Response::new(file_names(&files)))
    }

    async fn delete_files(
        &self,
        request: Request<proto::Files>,
    ) -> Result<Response<proto::Empty>, Status> {
        let files = file_ids(request.get_ref()).map_err(failed)?;
        self.node.delete_files(files).await.map_err(failed)?;
        Ok(Response::new(proto::Empty {}))
    }
}
