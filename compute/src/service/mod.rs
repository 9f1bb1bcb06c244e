//! A compute node as the rest of the cluster sees it.

mod build;
mod identity;
mod lanes;
mod stage;
mod tasks;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use slipher_common::ids::FileId;
use slipher_common::{Result, SqlError};
use slipher_memory::Budget;
use slipher_proto as proto;
use slipher_transport::membership::{Assignment, RELEASE, Registration};
use slipher_transport::peers::Peers;
use slipher_transport::{Batches, NodeApi, Sequences, TaskInput};
use tokio::sync::SetOnce;
use uuid::Uuid;

use self::build::Resources;
use self::identity::Identity;
pub use self::lanes::Lanes;
use self::tasks::Tasks;
use crate::slice::Slice;

pub struct Node {
    dir: PathBuf,
    memory_bytes: usize,
    identity: parking_lot::Mutex<Identity>,
    /// Calls that arrive before a leader has assigned the slices wait.
    resources: SetOnce<Resources>,
    tasks: Tasks,
}

impl Node {
    /// Opens the node stored in `dir`, or makes a new one with `slices` slices.
    pub fn open(
        dir: &Path,
        slices: u16,
        memory_bytes: usize,
        peers: Arc<Peers>,
        lanes: Lanes,
    ) -> Result<Arc<Self>> {
        let node = Arc::new(Self {
            dir: dir.to_owned(),
            memory_bytes,
            identity: Identity::open(dir, slices)?.into(),
            resources: SetOnce::new(),
            tasks: Tasks::new(Arc::clone(&peers), lanes),
        });
        peers.announce(node.holder(), Arc::downgrade(&node) as _);
        Ok(node)
    }

    pub fn holder(&self) -> Uuid {
        self.identity.lock().holder
    }

    /// What to tell the leader, for a node that others reach at `address`.
    pub fn registration(&self, address: &str) -> Registration {
        let identity = self.identity.lock();
        Registration {
            release: RELEASE.to_owned(),
            holder: identity.holder,
            cluster: identity.place.as_ref().map(|place| place.cluster),
            address: address.to_owned(),
            slices: identity.slice_count,
        }
    }

    /// Takes the place that the leader gave. On `Ok` the directory belongs to that cluster.
    pub fn adopt(&self, assignment: &Assignment, sequences: Arc<dyn Sequences>) -> Result<()> {
        self.identity.lock().adopt(&self.dir, assignment)?;
        if !self.resources.initialized() {
            let ids = &assignment.node.slices;
            let dir_of = |id| self.dir.join(format!("slice-{id}"));
            let spill_dirs = ids.iter().map(|&id| dir_of(id).join("spill"));
            let budget = Budget::open(self.memory_bytes, spill_dirs.collect())?;
            let cache_bytes = budget.cache_bytes_per_slice();
            let slices = (ids.iter())
                .map(|&id| Slice::open(id, dir_of(id), self.dir.join("replicated"), cache_bytes));
            let slices = slices.collect::<Result<_>>()?;
            // Only the first assignment counts, and the identity has checked that all agree.
            let _ = self.resources.set(Resources {
                slices,
                sequences,
                budget,
            });
        }
        Ok(())
    }

    async fn on_each_slice<T: Send + 'static>(
        &self,
        disk_work: impl Fn(&Slice) -> Result<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        let slices = self.resources.wait().await.slices.clone();
        tokio::task::spawn_blocking(move || slices.iter().map(|slice| disk_work(slice)).collect())
            .await
            .map_err(SqlError::internal)?
    }
}

#[async_trait]
impl NodeApi for Node {
    async fn run_task(
        &self,
        task: proto::Task,
        input: BoxStream<'static, TaskInput>,
    ) -> Result<proto::Profile> {
        let resources = self.resources.wait().await;
        self.tasks.run(task, resources, input).await
    }

    async fn fetch(&self, request: proto::FetchRequest) -> Result<Batches> {
        self.tasks.fetch(request).await
    }

    async fn share_keys(&self, keys: proto::Keys) -> Result<()> {
        self.tasks.receive_keys(keys);
        Ok(())
    }

    async fn list_files(&self) -> Result<Vec<FileId>> {
        let lists = self.on_each_slice(Slice::list_files).await?;
        // Every slice lists the files that the node's slices share.
        let files: HashSet<_> = lists.into_iter().flatten().collect();
        Ok(files.into_iter().collect())
    }

    async fn delete_files(&self, files: Vec<FileId>) -> Result<()> {
        let delete = move |slice: &Slice| slice.delete_files(&files);
        self.on_each_slice(delete).await.map(drop)
    }
}
