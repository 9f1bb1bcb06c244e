//! Calls a compute node in another process.

use std::sync::Arc;

use arrow_flight::FlightData;
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use slipher_common::ids::{FileId, Term};
use slipher_common::{Result, SqlError};
use slipher_proto as proto;
use slipher_proto::compute_client::ComputeClient;
use slipher_proto::task_input::Input;
use tonic::metadata::BinaryMetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use super::{HOLDER_KEY, MAX_MESSAGE_BYTES, Network, flight, open_envelope, root_cause, signed};
use crate::errand::{self, Errand};
use crate::membership::{self, Member};
use crate::profile::Profiler;
use crate::{Batches, FileBytes, NodeApi, TaskInput};

pub struct RemoteNode {
    member: Arc<Member>,
    secret: Arc<[u8]>,
    client: ComputeClient<Channel>,
}

impl RemoteNode {
    pub fn new(network: &Network, member: Member) -> Result<Self> {
        let client = ComputeClient::new(network.connect(&member.address)?);
        Ok(Self {
            member: Arc::new(member),
            secret: Arc::clone(&network.secret),
            client: client.max_decoding_message_size(MAX_MESSAGE_BYTES),
        })
    }

    pub fn member(&self) -> &Member {
        &self.member
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = signed(message, &self.secret);
        let holder = BinaryMetadataValue::from_bytes(self.member.holder.as_bytes());
        request.metadata_mut().insert_bin(HOLDER_KEY, holder);
        request
    }

    fn rows(
        &self,
        reply: Result<Response<Streaming<FlightData>>, Status>,
        profiler: Arc<Profiler>,
    ) -> Result<Batches> {
        let messages = reply.map_err(self.on_failure())?.into_inner();
        let cut_short = lost(&self.member, "its rows stopped before their end");
        Ok(flight::decode(
            messages.map_err(self.on_failure()),
            cut_short,
            profiler,
        ))
    }

    fn on_failure(&self) -> impl Fn(Status) -> SqlError + use<> {
        let member = Arc::clone(&self.member);
        move |status| open_envelope(&status).unwrap_or_else(|| lost(&member, &root_cause(&status)))
    }
}

fn lost(member: &Member, cause: &str) -> SqlError {
    membership::lost(member.term, format!("{member} is unreachable"))
        .detail(format!("The call failed: {cause}."))
        .hint("Run the statement again.")
}

#[async_trait]
impl NodeApi for RemoteNode {
    async fn run_task(
        &self,
        task: proto::Task,
        input: BoxStream<'static, TaskInput>,
    ) -> Result<proto::Profile> {
        let messages = task_messages(task, input);
        let mut client = self.client.clone();
        // Boxed because rustc cannot otherwise prove the future `Send`.
        let reply = client.run_task(self.request(messages)).boxed().await;
        Ok(reply.map_err(self.on_failure())?.into_inner())
    }

    async fn fetch(&self, request: proto::FetchRequest) -> Result<Batches> {
        let reply = self.client.clone().fetch(self.request(request)).await;
        self.rows(reply, Arc::default())
    }

    fn run_solo(
        self: Arc<Self>,
        task: proto::Task,
        input: BoxStream<'static, TaskInput>,
        profiler: Arc<Profiler>,
    ) -> Batches {
        let call = async move {
            let mut client = self.client.clone();
            let reply = client
                .run_solo(self.request(task_messages(task, input)))
                .boxed()
                .await;
            self.rows(reply, profiler)
        };
        call.try_flatten_stream().boxed()
    }

    async fn share_keys(&self, keys: proto::Keys) -> Result<()> {
        let reply = self.client.clone().share_keys(self.request(keys)).await;
        reply.map(drop).map_err(self.on_failure())
    }

    async fn run_errand(&self, term: Term, errand: Errand) -> Result<Bytes> {
        let bytes = errand::encode(&(term, errand))?;
        let request = self.request(proto::Encoded { bytes });
        let reply = self.client.clone().run_errand(request).await;
        Ok(reply.map_err(self.on_failure())?.into_inner().bytes)
    }

    async fn read_file(&self, file: FileId) -> Result<FileBytes> {
        let name = file.to_string();
        let request = self.request(proto::File { name });
        let reply = self.client.clone().read_file(request).await;
        let parts = reply.map_err(self.on_failure())?.into_inner();
        Ok((parts.map_ok(|part| part.bytes).map_err(self.on_failure())).boxed())
    }
}

fn input_message(input: TaskInput) -> Input {
    match input {
        TaskInput::Chunk(chunk) => Input::Chunk(proto::Chunk {
            first_line: chunk.first_line,
            records: chunk.bytes,
        }),
        TaskInput::EndOfChunks => Input::EndOfChunks(proto::Empty {}),
        TaskInput::Paused(paused) => Input::Paused(paused),
    }
}

fn task_messages(
    task: proto::Task,
    input: BoxStream<'static, TaskInput>,
) -> BoxStream<'static, proto::TaskInput> {
    let inputs = stream::iter([Input::Task(task)]).chain(input.map(input_message));
    inputs
        .map(|input| proto::TaskInput { input: Some(input) })
        .boxed()
}
