//! Carries plans and rows between the leader and compute nodes.
//!
//! [`NodeApi`] is all that anyone can ask of a compute node. A node in the same process is called
//! directly, and its rows are never serialised; [`grpc`] offers the same calls across processes.

pub mod channel;
pub mod codec;
pub mod errand;
pub mod grpc;
pub mod membership;
pub mod peers;
pub mod plan;
pub mod profile;
mod solo;
mod window;

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use slipher_common::Result;
use slipher_common::ids::{FileId, SequenceId, Term};
use slipher_common::load::Chunk;
use slipher_proto as proto;

use crate::errand::Errand;
use crate::profile::Profiler;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;
pub type FileBytes = BoxStream<'static, Result<Bytes>>;

/// What a task receives while it runs.
pub enum TaskInput {
    /// Whole records of a COPY FROM STDIN.
    Chunk(Chunk),
    /// The client has sent every record.
    EndOfChunks,
    /// Whether the query waits for its client. Its shuffles then take no more rows: by themselves
    /// they wait only while all of their readers are behind, and one that gets no rows never is.
    Paused(bool),
}

#[async_trait]
pub trait NodeApi: Send + Sync + 'static {
    /// Holds a task until `input` ends or the call is dropped. Then all its work stops.
    async fn run_task(
        &self,
        task: proto::Task,
        input: BoxStream<'static, TaskInput>,
    ) -> Result<proto::Profile>;

    /// Runs one partition of a task. The stream ends without an error only if it is complete.
    async fn fetch(&self, request: proto::FetchRequest) -> Result<Batches>;

    /// Both of those at once, for a task with one partition, of its query's only stage. It
    /// lasts as long as its rows, and by their end `profiler` has its profile.
    fn run_solo(
        self: Arc<Self>,
        task: proto::Task,
        input: BoxStream<'static, TaskInput>,
        profiler: Arc<Profiler>,
    ) -> Batches {
        solo::run(self, task, input, profiler)
    }

    /// Keys for a query that the node is not running are dropped.
    async fn share_keys(&self, keys: proto::Keys) -> Result<()>;

    /// Returns the encoded reply. See [`errand::ask`].
    async fn run_errand(&self, term: Term, errand: Errand) -> Result<Bytes>;

    /// As they are on the disk. Whoever stores them checks them.
    async fn read_file(&self, file: FileId) -> Result<FileBytes>;
}

/// What a node's tasks can ask of the leader.
#[async_trait]
pub trait Upstream: Send + Sync + 'static {
    /// The first of `count` consecutive numbers that nobody else gets, even after a crash.
    async fn draw(&self, sequence: SequenceId, count: u64) -> Result<u64>;

    /// On `Ok`, the node that is in `term` has a sound copy of `file`.
    async fn mend(&self, term: Term, file: FileId) -> Result<()>;
}

/// A message that this release would not have sent.
pub fn malformed(what: &str) -> slipher_common::SqlError {
    let state = slipher_common::SqlState::ProtocolViolation;
    slipher_common::SqlError::new(state, format!("malformed {what} in an internal call"))
}
