//! Brings each node's files to what they should be: it gets those that belong there, and loses those
//! of dropped tables, of expired versions, of writes that never committed, and of slices that left.
//!
//! A node deletes only what the leader names. The leader lists a node's files first and asks the
//! catalog second, so a load that commits in between is seen as committed. One round follows another,
//! so no two can each remove the copy that the other counted on.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{StreamExt, stream};
use slipher_common::Result;
use slipher_common::files::blocking;
use slipher_common::ids::FileId;
use slipher_transport::errand::Errand;
use slipher_transport::membership::Member;

use super::Cluster;
use super::copies::COPIES_IN_FLIGHT;
use super::roster::{Live, Roster};

/// Rounds begin this far apart after an event that leaves garbage, since its readers and writers
/// take a moment to finish, and then slow down.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const LONGEST_PAUSE_WITH_WORK_LEFT: Duration = Duration::from_secs(5);
/// A round looks at every file. So that this takes little of the leader however many there are,
/// garbage waits this many times as long as the last round took, up to a limit.
const REST_PER_WORK: u32 = 50;
const LONGEST_REST: Duration = Duration::from_secs(10);

impl Cluster {
    /// Never returns.
    pub(super) async fn keep_repairing(&self) {
        let (mut pause, mut changed) = (SHORTEST_PAUSE, self.changed.subscribe());
        loop {
            tokio::time::sleep(SHORTEST_PAUSE).await;
            changed.mark_unchanged();
            let start = Instant::now();
            let is_done = self.repair().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "could not finish a round of repairs");
                false
            });
            let (rest, longest) = match is_done {
                true => (start.elapsed() * REST_PER_WORK, LONGEST_PAUSE),
                false => (Duration::ZERO, LONGEST_PAUSE_WITH_WORK_LEFT),
            };
            let is_due = async {
                tokio::time::sleep(rest.min(LONGEST_REST)).await;
                tokio::select! {
                    () = self.catalog.garbage_expected() => SHORTEST_PAUSE,
                    () = tokio::time::sleep(pause.min(longest)) => longest.min(pause * 2),
                }
            };
            pause = tokio::select! {
                next = is_due => next,
                _ = changed.changed() => SHORTEST_PAUSE,
            };
        }
    }

    /// Returns whether nothing is left to do.
    async fn repair(&self) -> Result<bool> {
        let forgotten = self.catalog.forget_expired().await;
        let nodes = Vec::from_iter(self.roster.lock().live.values().cloned());
        let swept = join_all(nodes.iter().map(|node| self.sweep(node))).await;
        let evicted = self.evict_dormant(&nodes).await;
        let copied = self.copy_missing().await;
        self.roster.lock().draw_map(&self.catalog.latest());
        let is_trim = self.trim().await?;
        let have_left = self.let_nodes_leave().await?;
        swept
            .into_iter()
            .chain([forgotten, evicted, copied])
            .collect::<Result<()>>()?;
        Ok(is_trim && have_left && self.catalog.feed.is_settled())
    }

    /// `node` is as it was known before this listing.
    async fn sweep(&self, node: &Live) -> Result<()> {
        let files: Vec<FileId> = self.ask(&node.member, Errand::List).await?;
        let (catalog, known) = (Arc::clone(&self.catalog), node.files.clone());
        let (gone, new, garbage) = blocking(move || {
            let listed = HashSet::<_>::from_iter(&files);
            let gone = Vec::from_iter(known.keys().filter(|file| !listed.contains(file)).copied());
            let new = Vec::from_iter(
                files
                    .iter()
                    .copied()
                    .filter(|file| !known.contains_key(file)),
            );
            Ok((gone, new, catalog.garbage_among(files)))
        })
        .await?;
        if let Some(now) = self.roster.lock().node_of(node.member.holder) {
            gone.iter().for_each(|file| _ = now.files.remove(file));
            new.into_iter()
                .for_each(|file| _ = now.files.entry(file).or_insert(true));
        }
        self.delete(&node.member, garbage).await
    }

    async fn delete(&self, node: &Member, files: Vec<FileId>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        tracing::debug!(node = %node.id, files = files.len(), "deleting unused files");
        if let Some(now) = self.roster.lock().node_of(node.holder) {
            files.iter().for_each(|file| _ = now.files.remove(file));
        }
        self.ask(node, Errand::Delete(files)).await
    }

    /// Small writes would otherwise fill the caches with files that they have replaced.
    async fn evict_dormant(&self, nodes: &[Live]) -> Result<()> {
        let catalog = Arc::clone(&self.catalog);
        let files = blocking(move || Ok(Vec::from_iter(catalog.dormant_files()))).await?;
        if files.is_empty() {
            return Ok(());
        }
        let evict = |node| self.ask(node, Errand::Evict(files.clone()));
        let outcomes = join_all(nodes.iter().map(|node| &node.member).map(evict)).await;
        outcomes.into_iter().collect()
    }

    /// Looks at the roster and the needed files, off the runtime.
    pub(super) async fn survey<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Roster, &HashSet<FileId>) -> T + Send + 'static,
    ) -> Result<T> {
        let catalog = Arc::clone(&self.catalog);
        let needed = blocking(move || Ok(catalog.needed_files())).await?;
        let roster = self.roster.lock().clone();
        blocking(move || Ok(look(&roster, &needed))).await
    }

    /// It stops early if the nodes change, as files then belong elsewhere.
    async fn copy_missing(&self) -> Result<()> {
        let mut changed = self.changed.subscribe();
        let gaps = self.survey(|roster, needed| {
            let mut gaps = roster.gaps(needed);
            gaps.retain(|(file, _)| {
                roster
                    .live
                    .values()
                    .any(|node| node.files.contains_key(file))
            });
            // Those with the fewest copies first.
            gaps.sort_by_cached_key(|&(file, _)| (roster.holders_of(file).count(), file));
            gaps
        });
        let gaps = gaps.await?;
        if !gaps.is_empty() {
            tracing::info!(copies = gaps.len(), "making missing copies");
        }
        let copies = stream::iter(gaps)
            .take_until(async move { changed.changed().await })
            .map(async |(file, node)| self.supply(file, &node).await)
            .buffer_unordered(COPIES_IN_FLIGHT);
        copies
            .fold(Ok(()), async |all: Result<()>, one| all.and(one))
            .await
    }

    /// Deletes the copies that are not at home, once all homes have theirs and no query reads them
    /// there. Returns whether that was all of them.
    async fn trim(&self) -> Result<bool> {
        let surplus = self.survey(|roster, needed| {
            let of_node = |node: &Live| {
                let in_use = roster.in_use_on(node.member.holder);
                let is_home = |file| {
                    roster
                        .homes_of(file)
                        .any(|home| home.member.id == node.member.id)
                };
                let strays = node
                    .files
                    .keys()
                    .filter(|&file| needed.contains(file) && !is_home(*file));
                let (spare, kept): (Vec<FileId>, Vec<_>) = strays.partition(|&&file| {
                    let is_read = match roster.slice_of(file) {
                        Some(slice) => in_use.contains(&slice),
                        None => !in_use.is_empty(),
                    };
                    !is_read && roster.homes_of(file).all(|home| home.has(&file))
                });
                (node.member.clone(), spare, kept.is_empty())
            };
            Vec::from_iter(roster.live.values().map(of_node))
        });
        let mut is_trim = true;
        for (node, spare, is_all) in surplus.await? {
            self.delete(&node, spare).await?;
            is_trim &= is_all;
        }
        Ok(is_trim)
    }
}
