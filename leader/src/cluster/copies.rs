//! Has files copied to the nodes that they belong on: before a commit, for a scan that lacks one, and
//! to and from backups.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::files::Destination;
use slipher_common::ids::{FileId, Term};
use slipher_common::{Result, SqlError, SqlState};
use slipher_transport::errand::{Errand, Source};
use slipher_transport::membership::{Member, lost};
use tokio::sync::{Mutex, MutexGuard};
use uuid::Uuid;

use super::Cluster;
use crate::catalog::Transaction;

pub const COPIES_IN_FLIGHT: usize = 8;
/// How many nodes may fail under one copy, or one statement.
pub const MAX_ATTEMPTS: usize = 5;

/// Keeps two callers from fetching the same file to the same node at once.
pub struct Turns(RandomState, Vec<Mutex<()>>);

impl Turns {
    pub fn new() -> Self {
        Self(
            RandomState::new(),
            (0..1024).map(|_| Mutex::new(())).collect(),
        )
    }

    async fn take(&self, file: FileId, holder: Uuid) -> MutexGuard<'_, ()> {
        self.1[self.0.hash_one((file, holder)) as usize % self.1.len()]
            .lock()
            .await
    }
}

impl Cluster {
    /// Notes that `holder` has these files, whole and durable.
    pub fn note_copies(&self, holder: Uuid, files: &[FileId]) {
        self.mark(holder, files, true);
    }

    fn mark(&self, holder: Uuid, files: &[FileId], is_sound: bool) {
        if let Some(node) = self.roster.lock().node_of(holder) {
            node.files
                .extend(files.iter().map(|&file| (file, is_sound)));
        }
    }

    pub(super) fn note_damage(&self, node: &Member, file: FileId) {
        tracing::warn!(node = %node.id, %file, "a copy is damaged or missing");
        self.mark(node.holder, &[file], false);
        self.changed.send_replace(());
    }

    /// On `Ok`, each of the new `files` is durable on all the nodes that it belongs on now.
    pub async fn secure(&self, files: &[FileId]) -> Result<()> {
        self.catalog.note_written(files);
        self.fill_gaps(files).await.map_err(|mut error| {
            // A writer has gone with its only copy, so the others can write the rows again.
            if error.state == SqlState::SystemError {
                error.lost.get_or_insert_default();
            }
            error
        })
    }

    /// Commits once the transaction's files have their copies, as nodes may have failed since they
    /// were written. Returns a warning if there are too few nodes for that.
    pub async fn commit(&self, transaction: Arc<Transaction>) -> Result<Option<SqlError>> {
        let files = transaction.written_files();
        self.fill_gaps(&files).await?;
        let (wanted, live) = (self.topology().full_copies(), self.roster.lock().live.len());
        transaction.commit().await?;
        Ok((live < wanted && !files.is_empty()).then(|| {
            let message = format!("the new rows have {live} of their {wanted} copies");
            SqlError::new(SqlState::Warning, message)
                .detail("The others will be made when more nodes are up.")
        }))
    }

    async fn fill_gaps(&self, files: &[FileId]) -> Result<()> {
        let mut failures = 0;
        while !files.is_empty() {
            self.wait_for_a_node().await?;
            let gaps = {
                let roster = self.roster.lock();
                match roster.gaps(files) {
                    gaps if gaps.is_empty() && !roster.live.is_empty() => break,
                    gaps => gaps,
                }
            };
            let copies =
                stream::iter(gaps).map(async |(file, node)| self.supply(file, &node).await);
            match copies
                .buffer_unordered(COPIES_IN_FLIGHT)
                .try_collect()
                .await
            {
                Ok(()) => {}
                Err::<(), SqlError>(error) if error.lost.is_some() && failures < MAX_ATTEMPTS => {
                    failures += 1
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// For a node that could not read its copy, if it had one.
    pub(super) async fn replace_copy(&self, term: Term, file: FileId) -> Result<()> {
        let node = self
            .roster
            .lock()
            .live
            .values()
            .find(|it| it.member.term == term)
            .cloned();
        let node =
            node.ok_or_else(|| lost(term, "a compute node has lost its leader".to_owned()))?;
        if node.has(&file) {
            self.note_damage(&node.member, file);
        }
        let Err(mut error) = self.supply(file, &node.member).await else {
            return Ok(());
        };
        // If there is a sound copy, this node cannot store it, and another must do the reading.
        if self.roster.lock().holders_of(file).next().is_some() {
            self.change_roster(|roster| {
                roster
                    .node_of(node.member.holder)
                    .into_iter()
                    .for_each(|it| it.is_ailing = true)
            });
            error.lost.get_or_insert_default();
        }
        Err(error)
    }

    /// On `Ok`, `node` has a sound copy.
    pub(super) async fn supply(&self, file: FileId, node: &Member) -> Result<()> {
        let _turn = self.turns.take(file, node.holder).await;
        let known =
            (self.roster.lock().node_of(node.holder)).and_then(|it| it.files.get(&file).copied());
        let is_sound = match known {
            Some(true) => true,
            // It may only have been unreadable for a moment.
            Some(false) => self.ask(node, Errand::Check(file)).await?,
            None => false,
        };
        if !is_sound {
            self.with_a_holder(file, |source| self.fetch(file, source, node))
                .await?;
            (self.roster.lock().node_of(node.holder).into_iter())
                .for_each(|it| it.is_ailing = false);
        }
        self.note_copies(node.holder, &[file]);
        Ok(())
    }

    /// The inner error is the fault of `source`. If the leader can reach that and `node` cannot, it is not.
    async fn fetch(&self, file: FileId, source: Member, node: &Member) -> Result<Result<()>> {
        let fetched: Result<()> = self
            .ask(node, Errand::Fetch(file, Source::Node(source.clone())))
            .await?;
        if fetched.as_ref().is_err_and(|error| error.lost.is_some())
            && self.ask::<()>(&source, Errand::Greet).await.is_ok()
        {
            self.lose(node.term);
            return Err(lost(node.term, format!("{node} cannot reach {source}")));
        }
        Ok(fetched)
    }

    pub async fn export(&self, file: FileId, destination: &Destination, name: &str) -> Result<()> {
        self.with_a_holder(file, |holder| async move {
            let errand = Errand::Export(file, Box::new(destination.clone()), name.to_owned());
            self.ask(&holder, errand).await
        })
        .await
    }

    /// Gives the cluster its first copy of a file that is in a backup.
    pub async fn import(&self, file: FileId, source: Source) -> Result<()> {
        self.wait_for_a_node().await?;
        let home = self
            .roster
            .lock()
            .homes_of(file)
            .next()
            .map(|it| it.member.clone());
        let home = home.ok_or_else(|| lost(Term::default(), "no compute node is up".to_owned()))?;
        self.ask::<Result<()>>(&home, Errand::Fetch(file, source))
            .await??;
        self.note_copies(home.holder, &[file]);
        Ok(())
    }

    /// Tries `copy` with one holder of `file` after another, while its inner error is their fault.
    async fn with_a_holder<F>(&self, file: FileId, copy: impl Fn(Member) -> F) -> Result<()>
    where
        F: Future<Output = Result<Result<()>>>,
    {
        let mut attempts = 0;
        loop {
            let holder = self.holder_of(file).await?;
            attempts += 1;
            match copy(holder.clone()).await? {
                Err(error) if attempts < MAX_ATTEMPTS && error.lost.is_some() => {
                    self.lose(holder.term)
                }
                Err(error) if attempts < MAX_ATTEMPTS && error.is_bad_file() => {
                    self.note_damage(&holder, file)
                }
                outcome => return outcome,
            }
        }
    }

    async fn holder_of(&self, file: FileId) -> Result<Member> {
        let mut changed = self.changed.subscribe();
        loop {
            let grace_ends = {
                let roster = self.roster.lock();
                // Different files from different nodes, to share the work.
                let by_chance = |node: &&Member| self.turns.0.hash_one((file, node.id));
                if let Some(holder) = roster.holders_of(file).min_by_key(by_chance) {
                    return Ok(holder.clone());
                }
                Some(roster.grace_ends())
                    .filter(|_| roster.live.len() < self.topology().nodes.len())
            };
            match grace_ends {
                Some(end)
                    if tokio::time::timeout_at(end, changed.changed())
                        .await
                        .is_ok() => {}
                _ => return Err(self.no_live_copy(file)),
            }
        }
    }

    fn no_live_copy(&self, file: FileId) -> SqlError {
        let (topology, roster) = (self.topology(), self.roster.lock());
        let owner = roster
            .slice_of(file)
            .map_or("the cluster".to_owned(), |slice| format!("slice {slice}"));
        let down = topology
            .nodes
            .iter()
            .filter(|node| !roster.live.contains_key(&node.id));
        let down = Vec::from_iter(down.map(|node| match roster.addresses.get(&node.holder) {
            Some(address) => format!("compute node {} at {address}", node.id),
            None => format!("compute node {}", node.id),
        }));
        let message = format!("{owner} has no live copy of file \"{file}\"");
        match down.is_empty() {
            true => SqlError::new(SqlState::DataCorrupted, message)
                .hint("Restore the table from a snapshot, or drop it."),
            false => SqlError::new(SqlState::SystemError, message)
                .detail(format!("Down: {}.", down.join(", ")))
                .hint("Start the node again with its data directory."),
        }
    }
}
