//! Calls a compute node in another process.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use slipher_common::ids::FileId;
use slipher_common::{Result, SqlError, SqlState};
use slipher_proto as proto;
use slipher_proto::compute_client::ComputeClient;
use slipher_proto::task_input::Input;
use tonic::metadata::BinaryMetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Status};

use super::{HOLDER_KEY, MAX_MESSAGE_BYTES, Network, flight, open_envelope, root_cause, signed};
use crate::membership::Member;
use crate::{Batches, NodeApi, TaskInput, malformed};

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

    fn on_failure(&self) -> impl Fn(Status) -> SqlError + use<> {
        let member = Arc::clone(&self.member);
        move |status| open_envelope(&status).unwrap_or_else(|| lost(&member, &root_cause(&status)))
    }
}

fn lost(member: &Member, cause: &str) -> SqlError {
    SqlError::new(SqlState::SystemError, format!("{member} is unreachable"))
        .detail(format!("The call failed: {cause}."))
        .hint("Start the node again, or restore the network to it. Its rows are on its disk.")
}

#[async_trait]
impl NodeApi for RemoteNode {
    async fn run_task(
        &self,
        task: proto::Task,
        input: BoxStream<'static, TaskInput>,
    ) -> Result<proto::Profile> {
        let messages = stream::iter([Input::Task(task)]).chain(input.map(input_message));
        let messages = messages.map(task_input).boxed();
        let mut client = self.client.clone();
        // Boxed because rustc cannot otherwise prove the future `Send`.
        let reply = client.run_task(self.request(messages)).boxed().await;
        Ok(reply.map_err(self.on_failure())?.into_inner())
    }

    async fn fetch(&self, request: proto::FetchRequest) -> Result<Batches> {
        let reply = self.client.clone().fetch(self.request(request)).await;
        let messages = reply.map_err(self.on_failure())?.into_inner();
        let cut_short = lost(&self.member, "its rows stopped before their end");
        Ok(flight::decode(
            messages.map_err(self.on_failure()),
            cut_short,
        ))
    }

    async fn share_keys(&self, keys: proto::Keys) -> Result<()> {
        let reply = self.client.clone().share_keys(self.request(keys)).await;
        reply.map(drop).map_err(self.on_failure())
    }

    async fn list_files(&self) -> Result<Vec<FileId>> {
        let request = self.request(proto::Empty {});
        let reply = self.client.clone().list_files(request).await;
        file_ids(reply.map_err(self.on_failure())?.get_ref())
    }

    async fn delete_files(&self, files: Vec<FileId>) -> Result<()> {
        let request = self.request(file_names(&files));
        let reply = self.client.clone().delete_files(request).await;
        reply.map(drop).map_err(self.on_failure())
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

fn task_input(input: Input) -> proto::TaskInput {
    proto::TaskInput { input: Some(input) }
}

pub(super) fn file_names(files: &[FileId]) -> proto::Files {
    let names = files.iter().map(FileId::to_string).collect();
    proto::Files { names }
}

pub(super) fn file_ids(files: &proto::Files) -> Result<Vec<FileId>> {
    let parse = |name: &String| name.parse().map_err(|_| malformed("file name"));
    files.names.iter().map(parse).collect()
}
