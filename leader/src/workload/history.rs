//! The statements that have ended.
//!
//! They are appended to a file. When that is full it replaces the one before it, and a new one is
//! begun. Nothing is synced, and a record that is damaged or cut short is passed over.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use slipher_common::ids::QueryId;
use slipher_common::{Result, SqlError, stored};

use crate::plan::explain::Summary;

const FILE_BYTES: usize = 8 << 20;
/// Begins each record. JSON escapes it.
const RECORD_SEPARATOR: u8 = 0x1e;
const MAX_TEXT_BYTES: usize = 4000;

/// One statement.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub query: QueryId,
    pub transaction: u64,
    pub process_id: i32,
    pub user: String,
    pub database: String,
    pub query_group: String,
    /// As `sys_query_history` names it.
    pub kind: String,
    pub text: String,
    pub status: Status,
    pub error: Option<String>,
    pub start_micros: i64,
    pub end_micros: Option<i64>,
    /// When it first asked for a slot.
    pub queued_micros: Option<i64>,
    pub service_class: Option<u32>,
    pub slot_count: u32,
    /// How long it has spent planning, waiting for a slot, and running.
    pub phase_micros: [i64; 3],
    pub is_from_cache: bool,
    pub returned_rows: u64,
    pub returned_bytes: u64,
    /// The steps of each plan that it ran.
    pub plans: Vec<Vec<Summary>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// Also while it waits for a lock.
    #[default]
    Planning,
    Queued,
    Running,
    /// It waits for its client, and has given up its slot.
    Returning,
    Success,
    Failed,
    Canceled,
}

/// As much of a text as the history keeps.
pub fn recorded_text(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

pub(super) struct History {
    older_path: PathBuf,
    newer_path: PathBuf,
    files: Mutex<Files>,
}

struct Files {
    older: Vec<Arc<Entry>>,
    newer: Vec<Arc<Entry>>,
    newer_bytes: usize,
}

impl History {
    pub fn open(dir: &Path) -> Result<Self> {
        let (older_path, newer_path) = (dir.join("history.1"), dir.join("history.0"));
        let (older, newer) = (read(&older_path)?, read(&newer_path)?);
        let files = Files {
            older: entries_in(&older),
            newer: entries_in(&newer),
            newer_bytes: newer.len(),
        };
        Ok(Self {
            older_path,
            newer_path,
            files: Mutex::new(files),
        })
    }

    pub fn entries(&self) -> Vec<Arc<Entry>> {
        let files = self.files.lock();
        [&files.older[..], &files.newer[..]].concat()
    }

    /// The entry is shown until the next restart even if it cannot be written.
    pub fn add(&self, entry: Entry) -> Result<()> {
        let record = [vec![RECORD_SEPARATOR], stored::encode(&entry)?].concat();
        let mut files = self.files.lock();
        let mut rotated = Ok(());
        if files.newer_bytes + record.len() > FILE_BYTES {
            (files.older, files.newer_bytes) = (std::mem::take(&mut files.newer), 0);
            rotated = fs::rename(&self.newer_path, &self.older_path);
        }
        files.newer.push(Arc::new(entry));
        files.newer_bytes += record.len();
        let mut appending = File::options();
        rotated
            .and_then(|()| appending.create(true).append(true).open(&self.newer_path))
            .and_then(|mut file| file.write_all(&record))
            .map_err(|cause| SqlError::io("write the history", cause))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => {
            read.map_err(|cause| SqlError::io(format_args!("read \"{}\"", path.display()), cause))
        }
    }
}

fn entries_in(file: &[u8]) -> Vec<Arc<Entry>> {
    let records = file.split(|&byte| byte == RECORD_SEPARATOR);
    (records.filter_map(|record| stored::decode(record, "a record").ok())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(query: u64) -> Entry {
        Entry {
            query: QueryId(query),
            text: "\u{1e}".repeat(10_000),
            ..Entry::default()
        }
    }

    fn queries(history: &History) -> Vec<u64> {
        history.entries().iter().map(|it| it.query.0).collect()
    }

    #[test]
    fn the_newest_are_kept_within_two_files() {
        let dir = tempfile::tempdir().unwrap();
        let history = History::open(dir.path()).unwrap();
        (0..400).for_each(|query| history.add(entry(query)).unwrap());
        let kept = queries(&History::open(dir.path()).unwrap());
        assert_eq!(kept, queries(&history));
        assert_eq!(kept, Vec::from_iter(400 - kept.len() as u64..400));
        assert!((FILE_BYTES..2 * FILE_BYTES).contains(&(kept.len() * 60_000)));
    }

    #[test]
    fn a_record_that_was_cut_short_costs_only_itself() {
        let dir = tempfile::tempdir().unwrap();
        let history = History::open(dir.path()).unwrap();
        (1..=2).for_each(|query| history.add(entry(query)).unwrap());
        let bytes = fs::read(&history.newer_path).unwrap();
        fs::write(&history.newer_path, &bytes[..bytes.len() - 9]).unwrap();
        History::open(dir.path()).unwrap().add(entry(3)).unwrap();
        assert_eq!(queries(&History::open(dir.path()).unwrap()), [1, 3]);
    }
}
