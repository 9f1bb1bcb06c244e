//! The statements that have ended.
//!
//! They are appended to a file. When that is full it replaces the one before it, and a new one is
//! begun. Nothing is synced, and a record that is damaged or cut short is passed over. None is kept
//! in memory: they are written far more often than read.

use std::fs::{self, File};
use std::io::{self, Read, Take, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use slipher_common::ids::{QueryId, TableId};
use slipher_common::load::LoadReport;
use slipher_common::{Result, SqlError, stored};

use crate::catalog::PrincipalId;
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
    pub user_id: PrincipalId,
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
    /// For a COPY, its table and what it read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load: Option<(TableId, LoadReport)>,
    /// Each table that it wrote to, and how many rows it deleted and added there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<(TableId, [u64; 2])>,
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
    /// Opened for the first record, and again after a failure.
    newer: Option<File>,
}

/// The history as it was at one moment, oldest file first.
pub(super) struct Past(Vec<Take<File>>);

impl History {
    pub fn in_dir(dir: &Path) -> Self {
        Self {
            older_path: dir.join("history.1"),
            newer_path: dir.join("history.0"),
            newer: None,
        }
    }

    /// Quick, as it only opens the files.
    pub fn past(&self) -> Result<Past> {
        let mut files = Vec::new();
        for path in [&self.older_path, &self.newer_path] {
            match File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))) {
                Ok((bytes, file)) => files.push(file.take(bytes)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(unreadable(cause)),
            }
        }
        Ok(Past(files))
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let record = [vec![RECORD_SEPARATOR], stored::encode(entry)?].concat();
        let open = || (File::options().create(true).append(true)).open(&self.newer_path);
        let append = |kept: Option<File>| {
            let mut file = kept.map_or_else(open, Ok)?;
            if file.metadata()?.len() as usize + record.len() > FILE_BYTES {
                fs::rename(&self.newer_path, &self.older_path)?;
                file = open()?;
            }
            file.write_all(&record).map(|()| file)
        };
        let file = append(self.newer.take());
        self.newer = Some(file.map_err(|cause| SqlError::io("write the history", cause))?);
        Ok(())
    }
}

impl Past {
    /// The last `count` entries, oldest first.
    pub fn last(self, count: usize) -> Result<Vec<Entry>> {
        let mut bytes = Vec::new();
        for mut file in self.0 {
            file.read_to_end(&mut bytes).map_err(unreadable)?;
        }
        let records = bytes.rsplit(|&byte| byte == RECORD_SEPARATOR);
        let entries = records.filter_map(|record| stored::decode(record, "a record").ok());
        let mut entries = Vec::from_iter(entries.take(count));
        entries.reverse();
        Ok(entries)
    }
}

fn unreadable(cause: io::Error) -> SqlError {
    SqlError::io("read the history", cause)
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

    fn queries(past: Past, count: usize) -> Vec<u64> {
        let entries = past.last(count).unwrap();
        entries.iter().map(|it| it.query.0).collect()
    }

    #[test]
    fn the_newest_are_kept_within_two_files() {
        let dir = tempfile::tempdir().unwrap();
        let mut history = History::in_dir(dir.path());
        (0..400).for_each(|query| history.add(&entry(query)).unwrap());
        let kept = queries(history.past().unwrap(), usize::MAX);
        assert_eq!(kept, Vec::from_iter(400 - kept.len() as u64..400));
        assert!((FILE_BYTES..2 * FILE_BYTES).contains(&(kept.len() * 60_000)));
        assert_eq!(queries(history.past().unwrap(), 2), [398, 399]);
    }

    #[test]
    fn the_past_is_unchanged_by_what_follows() {
        let dir = tempfile::tempdir().unwrap();
        let mut history = History::in_dir(dir.path());
        (1..=2).for_each(|query| history.add(&entry(query)).unwrap());
        let past = history.past().unwrap();
        (3..300).for_each(|query| history.add(&entry(query)).unwrap());
        assert_eq!(queries(past, usize::MAX), [1, 2]);
    }

    #[test]
    fn a_record_that_was_cut_short_costs_only_itself() {
        let dir = tempfile::tempdir().unwrap();
        let mut history = History::in_dir(dir.path());
        (1..=2).for_each(|query| history.add(&entry(query)).unwrap());
        let bytes = fs::read(&history.newer_path).unwrap();
        fs::write(&history.newer_path, &bytes[..bytes.len() - 9]).unwrap();
        history.add(&entry(3)).unwrap();
        assert_eq!(queries(history.past().unwrap(), usize::MAX), [1, 3]);
    }
}
