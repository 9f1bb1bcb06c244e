//! A node's copy of the catalog's log, from which a leader that has lost its disk recovers.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};
use slipher_common::{Result, SqlState};
use slipher_log::{Addition, Entry, FILE_NAME, Log, Position};
use slipher_transport::malformed;

/// Space that is set aside, and given to the log when the disk is full. Otherwise the commit of the
/// DROP that would make room could not be kept.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 32 << 20;

pub struct Keeper {
    path: PathBuf,
    /// Opened when first needed, and again after a failure.
    log: Option<Log>,
}

impl Keeper {
    pub fn new(dir: &Path) -> Self {
        Self {
            path: dir.join(FILE_NAME),
            log: None,
        }
    }

    /// `None` also for a log that cannot be read, which the leader will replace.
    pub fn end(&mut self) -> Option<Position> {
        self.with_log(|log| log.end()).ok().flatten()
    }

    pub fn entries(&mut self) -> Result<Vec<Entry>> {
        match self.path.exists() {
            true => self.with_log(|log| log.entries()),
            false => Ok(Vec::new()),
        }
    }

    /// After an error, the leader sends a checkpoint.
    pub fn add(&mut self, addition: Addition) -> Result<()> {
        let is_checkpoint = matches!(addition, Addition::Checkpoint(_));
        let added = self.store(addition);
        match &added {
            Ok(()) if is_checkpoint => self.set_space_aside(),
            Err(error) if error.state == SqlState::DiskFull => {
                _ = fs::remove_file(self.path.with_file_name(RESERVE))
            }
            _ => {}
        }
        added
    }

    /// If there is any to spare.
    pub fn set_space_aside(&self) {
        let path = self.path.with_file_name(RESERVE);
        if self.path.exists()
            && let Ok(file) = File::create_new(&path)
            && fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES).is_err()
        {
            let _ = fs::remove_file(path);
        }
    }

    fn store(&mut self, addition: Addition) -> Result<()> {
        match addition {
            // In a new file, so that a damaged one is mended too.
            Addition::Checkpoint(checkpoint) => {
                self.log = None;
                Log::create(&self.path, checkpoint)
            }
            Addition::Records(ref records) => self.with_log(|log| {
                let next = log.end()?.map(|end| end.version + 1);
                match records.first().map(|first| first.position.version) == next {
                    true => log.add(&addition),
                    false => Err(malformed("order of commits")),
                }
            }),
        }
    }

    fn with_log<T>(&mut self, work: impl FnOnce(&mut Log) -> Result<T>) -> Result<T> {
        let mut log = self.log.take().map_or_else(|| Log::open(&self.path), Ok)?;
        let outcome = work(&mut log)?;
        self.log = Some(log);
        Ok(outcome)
    }
}
