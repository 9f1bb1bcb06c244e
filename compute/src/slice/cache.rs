//! Keeps recently used indexes, blocks and delete bitmaps, up to a size.
//!
//! A scan comes here once for each block, not for each zone, so one lock is enough.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slipher_common::ids::{ColumnId, FileId};
use slipher_common::table::{DeleteBitmap, SegmentFile};
use slipher_common::types::SqlType;
use slipher_segment::{Block, RowSet, Segment};

/// Roughly what the two maps spend on an entry.
const ENTRY_OVERHEAD_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    file: FileId,
    /// What the file was checked against: a reader that expects otherwise must check it afresh.
    checksum_and_size: (u64, u64),
    part: Part,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Index,
    /// A block decodes to the type that it was parsed for.
    Block(ColumnId, SqlType, usize),
    Deletes {
        offset: u64,
    },
}

impl Key {
    pub fn new(file: SegmentFile, part: Part) -> Self {
        Self {
            file: file.id,
            checksum_and_size: (file.checksum, file.rows),
            part,
        }
    }

    pub fn of_deletes(bitmap: DeleteBitmap) -> Self {
        Self {
            file: bitmap.file,
            checksum_and_size: (bitmap.checksum, bitmap.bytes.into()),
            part: Part::Deletes {
                offset: bitmap.offset,
            },
        }
    }
}

#[derive(Clone)]
pub enum Cached {
    Index(Arc<Segment>),
    Block(Arc<Block>),
    Deletes(Arc<RowSet>),
}

struct Entry {
    value: Cached,
    bytes: usize,
    last_use: u64,
}

pub struct Cache {
    capacity_bytes: usize,
    used_bytes: usize,
    clock: u64,
    entries: HashMap<Key, Entry>,
    by_last_use: BTreeMap<u64, Key>,
}

impl Cache {
    pub fn new(capacity_bytes: usize) -> Self {
        Self {
            capacity_bytes,
            used_bytes: 0,
            clock: 0,
            entries: HashMap::new(),
            by_last_use: BTreeMap::new(),
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    pub fn get(&mut self, key: Key) -> Option<Cached> {
        let entry = self.entries.get_mut(&key)?;
        self.by_last_use.remove(&entry.last_use);
        self.clock += 1;
        entry.last_use = self.clock;
        self.by_last_use.insert(self.clock, key);
        Some(entry.value.clone())
    }

    pub fn insert(&mut self, key: Key, value: Cached) {
        let bytes = ENTRY_OVERHEAD_BYTES
            + match &value {
                Cached::Index(segment) => segment.memory_bytes(),
                Cached::Block(block) => block.memory_bytes(),
                Cached::Deletes(rows) => rows.serialized_size(),
            };
        if bytes > self.capacity_bytes {
            return;
        }
        self.remove(key);
        self.shrink_to(self.capacity_bytes - bytes);
        self.clock += 1;
        self.used_bytes += bytes;
        self.by_last_use.insert(self.clock, key);
        self.entries.insert(
            key,
            Entry {
                value,
                bytes,
                last_use: self.clock,
            },
        );
    }

    pub fn resize(&mut self, capacity_bytes: usize) {
        self.capacity_bytes = capacity_bytes;
        self.shrink_to(capacity_bytes);
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.used_bytes > bytes
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.remove(oldest);
        }
    }

    pub fn remove_files(&mut self, is_doomed: impl Fn(&FileId) -> bool) {
        let doomed: Vec<Key> = self
            .entries
            .keys()
            .filter(|key| is_doomed(&key.file))
            .copied()
            .collect();
        doomed.into_iter().for_each(|key| self.remove(key));
    }

    fn remove(&mut self, key: Key) {
        if let Some(entry) = self.entries.remove(&key) {
            self.by_last_use.remove(&entry.last_use);
            self.used_bytes -= entry.bytes;
        }
    }
}
