//! Reads every copy now and then, so that damage is found while there is still another copy.
//!
//! The interval is cut into steps, and a file's step follows from its name and the clock. So the work
//! is spread evenly, and a leader that often restarts still reaches every file.

use std::time::Duration;

use futures::future::join_all;
use slipher_common::Result;
use slipher_common::ids::FileId;
use slipher_transport::errand::Errand;
use slipher_transport::membership::Member;
use xxhash_rust::xxh3::xxh3_64;

use super::Cluster;
use crate::catalog::now_micros;

const MAX_STEPS: u64 = 1440;

impl Cluster {
    /// Never returns.
    pub(super) async fn keep_scrubbing(&self, interval: Duration) {
        let steps = interval.as_secs().clamp(1, MAX_STEPS);
        let length = interval / steps as u32;
        let mut ticks = tokio::time::interval(length);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        ticks.tick().await;
        for step in now_micros() as u64 / length.as_micros() as u64.. {
            ticks.tick().await;
            let due = self.survey(move |roster, needed| {
                let is_due =
                    |file: &&FileId| xxh3_64(file.to_string().as_bytes()) % steps == step % steps;
                let due = Vec::from_iter(needed.iter().filter(is_due).copied());
                let nodes = roster.live.values();
                Vec::from_iter(nodes.map(|node| {
                    let files = due.iter().filter(|file| node.has(file));
                    (node.member.clone(), Vec::from_iter(files.copied()))
                }))
            });
            let due = due.await.unwrap_or_default();
            for outcome in join_all(due.iter().map(|(node, files)| self.scrub(node, files))).await {
                if let Err(error) = outcome {
                    tracing::warn!(%error, "could not scrub a node's files");
                }
            }
        }
    }

    async fn scrub(&self, node: &Member, files: &[FileId]) -> Result<()> {
        for &file in files {
            // It may have been deleted since.
            if !self.ask(node, Errand::Check(file)).await?
                && (self.roster.lock().node_of(node.holder)).is_some_and(|node| node.has(&file))
            {
                self.note_damage(node, file);
            }
        }
        Ok(())
    }
}
