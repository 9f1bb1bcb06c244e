//! A compute node as the rest of the cluster sees it.

mod build;
mod copies;
mod identity;
mod keeper;
mod lanes;
mod post;
mod stage;
mod tasks;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use slipher_common::Result;
use slipher_common::files::blocking;
use slipher_common::ids::{FileId, Reign, Term};
use slipher_log::Entry;
use slipher_proto as proto;
use slipher_transport::errand::{Errand, encode};
use slipher_transport::membership::{Assignment, Member, RELEASE, Registration};
use slipher_transport::peers::Peers;
use slipher_transport::{Batches, FileBytes, NodeApi, TaskInput, Upstream, malformed};
use uuid::Uuid;

use self::identity::Identity;
use self::keeper::Keeper;
pub use self::lanes::Lanes;
use self::post::{Post, Tenure};
use self::tasks::Tasks;
use crate::slice::Disk;

pub struct Node {
    holder: Uuid,
    peers: Arc<Peers>,
    store: Arc<Store>,
    tasks: Tasks,
}

struct Store {
    dir: PathBuf,
    disk: Arc<Disk>,
    post: Post,
    /// Held to end a term, and by whatever must not happen once it has ended.
    guarded: Mutex<(Identity, Keeper)>,
}

impl Node {
    /// Opens the node stored in `dir`, or makes a new one that offers `slices` slices.
    pub fn open(
        dir: &Path,
        slices: u16,
        memory_bytes: usize,
        peers: Arc<Peers>,
        lanes: Lanes,
    ) -> Result<Arc<Self>> {
        let identity = Identity::open(dir, slices)?;
        let disk = Arc::new(Disk::open(dir)?);
        let node = Arc::new(Self {
            holder: identity.holder,
            store: Arc::new(Store {
                dir: dir.to_owned(),
                post: Post::new(Arc::clone(&disk), memory_bytes)?,
                disk,
                guarded: Mutex::new((identity, Keeper::new(dir))),
            }),
            tasks: Tasks::new(Arc::clone(&peers), lanes),
            peers,
        });
        node.peers.announce(node.holder, Arc::downgrade(&node) as _);
        Ok(node)
    }

    pub fn holder(&self) -> Uuid {
        self.holder
    }

    /// Ends any term, and returns what to tell the leader, for a node that others reach at `address`.
    pub fn registration(&self, address: &str) -> Result<Registration> {
        let (identity, keeper) = &mut *self.store.guarded.lock();
        self.store.post.tenure.send_replace(None);
        Ok(Registration {
            release: RELEASE.to_owned(),
            holder: self.holder,
            cluster: identity.cluster,
            reign: identity.reign,
            log: keeper.end(),
            address: address.to_owned(),
            slices: identity.slice_count,
            files: self.store.disk.list()?,
        })
    }

    /// Begins the term that the leader gave. On `Ok` the directory belongs to its cluster.
    pub fn adopt(&self, assignment: Assignment, leader: Arc<dyn Upstream>) -> Result<()> {
        let Assignment {
            cluster,
            reign,
            term,
            ..
        } = assignment;
        let (identity, _) = &mut *self.store.guarded.lock();
        identity.serve(&self.store.dir, Some(cluster), reign)?;
        (self.store.post.tenure).send_replace(Some(Tenure { term, leader }));
        Ok(())
    }
}

impl Store {
    fn swear(&self, reign: Reign) -> Result<Vec<Entry>> {
        let (identity, keeper) = &mut *self.guarded.lock();
        identity.serve(&self.dir, None, reign)?;
        keeper.entries()
    }

    /// If `work` runs at all, it is over before the next term begins.
    fn within<T>(&self, term: Term, work: impl FnOnce(&mut Keeper) -> Result<T>) -> Result<T> {
        let (_, keeper) = &mut *self.guarded.lock();
        self.post.check(term)?;
        work(keeper)
    }

    fn delete(&self, term: Term, files: &[FileId]) -> Result<()> {
        // A few at a time, as commits wait for the same lock.
        const FILES_AT_ONCE: usize = 16;
        self.post.forget(files);
        (files.chunks(FILES_AT_ONCE))
            .try_for_each(|files| self.within(term, |_| self.disk.delete(files)))?;
        self.guarded.lock().1.set_space_aside();
        Ok(())
    }
}

#[async_trait]
impl NodeApi for Node {
    async fn run_task(
        &self,
        mut task: proto::Task,
        input: BoxStream<'static, TaskInput>,
    ) -> Result<proto::Profile> {
        let nodes = task.nodes.drain(..).map(Member::try_from);
        let nodes: Arc<[Member]> = nodes.collect::<Result<_>>()?;
        let me = nodes.iter().find(|node| node.holder == self.holder);
        let (me, post) = (me.ok_or_else(|| malformed("slice map"))?, &self.store.post);
        post.wait_for_term().await;
        let resources = post.resources(&me.slices, post.check(me.term)?.leader);
        self.tasks.run(task, me.id, nodes, resources, input).await
    }

    async fn fetch(&self, request: proto::FetchRequest) -> Result<Batches> {
        self.tasks.fetch(request).await
    }

    async fn share_keys(&self, keys: proto::Keys) -> Result<()> {
        self.tasks.receive_keys(keys);
        Ok(())
    }

    async fn run_errand(&self, term: Term, errand: Errand) -> Result<Bytes> {
        let (store, disk) = (Arc::clone(&self.store), &self.store.disk);
        if !matches!(errand, Errand::Greet | Errand::Swear(_)) {
            store.post.wait_for_term().await;
            store.post.check(term)?;
        }
        match errand {
            Errand::Greet => encode(&()),
            Errand::Swear(reign) => encode(&blocking(move || store.swear(reign)).await?),
            Errand::Keep(addition) => {
                encode(&blocking(move || store.within(term, |keeper| keeper.add(addition))).await?)
            }
            Errand::Measure => encode(&blocking(move || store.post.vitals()).await?),
            Errand::List => encode(&blocking(move || store.disk.list()).await?),
            Errand::Delete(files) => encode(&blocking(move || store.delete(term, &files)).await?),
            Errand::Evict(files) => {
                let evict = move || {
                    store.post.forget(&files);
                    Ok(())
                };
                encode(&blocking(evict).await?)
            }
            Errand::Check(file) => encode(&copies::verify(disk, file).await.is_ok()),
            Errand::Fetch(file, source) => {
                encode(&copies::fetch(disk, &self.peers, file, source).await?)
            }
            Errand::Export(file, destination, name) => {
                encode(&copies::export(disk, file, &destination, &name).await?)
            }
        }
    }

    async fn read_file(&self, file: FileId) -> Result<FileBytes> {
        copies::read(&self.store.disk, file).await
    }
}
