//! A slice, on the node that serves it now: its files and a cache of their blocks.
//!
//! It reads no file that a scan has not named. If one is missing or damaged, it has the leader
//! bring a sound copy, so any node can serve any slice. Every method may wait on the disk.

mod cache;
mod disk;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use cache::{Cache, Cached, Key, Part};
pub use disk::{Disk, failed};
use parking_lot::Mutex;
use slipher_common::Result;
use slipher_common::ids::{FileId, SliceId};
use slipher_common::table::{DeleteBitmap, SegmentFile};
use slipher_segment::{Block, ColumnIndex, RowSet, Segment, read_deletes};

/// On `Ok`, the disk has a sound copy of the file.
pub type Mend = Arc<dyn Fn(FileId) -> Result<()> + Send + Sync>;

pub struct Slice {
    id: SliceId,
    pub disk: Arc<Disk>,
    mend: Mend,
    cache: Mutex<Cache>,
}

impl Slice {
    /// It caches nothing until it is given memory.
    pub fn new(id: SliceId, disk: Arc<Disk>, mend: Mend) -> Arc<Self> {
        Arc::new(Self {
            id,
            disk,
            mend,
            cache: Mutex::new(Cache::new(0)),
        })
    }

    pub fn id(&self) -> SliceId {
        self.id
    }

    pub fn resize_cache(&self, bytes: usize) {
        self.cache.lock().resize(bytes);
    }

    pub fn cached_bytes(&self) -> usize {
        self.cache.lock().used_bytes()
    }

    pub fn forget(&self, files: &HashSet<FileId>) {
        self.cache.lock().remove_files(|file| files.contains(file));
    }

    fn mending<T>(&self, file: FileId, read: impl Fn() -> Result<T>) -> Result<T> {
        match read() {
            Err(error) if error.is_bad_file() => match (self.mend)(file) {
                Ok(()) => read(),
                Err(failure) if failure.lost.is_some() || !self.disk.path_of(file).exists() => {
                    Err(failure)
                }
                Err(failure) => Err(error.detail(format!("It could not be repaired: {failure}."))),
            },
            outcome => outcome,
        }
    }

    pub(crate) fn segment(&self, file: SegmentFile) -> Result<Arc<Segment>> {
        let key = Key::new(file, Part::Index);
        if let Some(Cached::Index(segment)) = self.cache.lock().get(key) {
            return Ok(segment);
        }
        let segment =
            Arc::new(self.mending(file.id, || Segment::open(self.disk.path_of(file.id), file))?);
        self.cache
            .lock()
            .insert(key, Cached::Index(Arc::clone(&segment)));
        Ok(segment)
    }

    pub(crate) fn block(&self, index: &ColumnIndex, block: usize) -> Result<Arc<Block>> {
        let (column, sql_type) = index.column();
        let key = Key::new(index.file(), Part::Block(column, sql_type, block));
        if let Some(Cached::Block(block)) = self.cache.lock().get(key) {
            return Ok(block);
        }
        let block = Arc::new(self.mending(index.file().id, || index.read_block(block))?);
        self.cache
            .lock()
            .insert(key, Cached::Block(Arc::clone(&block)));
        Ok(block)
    }

    /// The rows that are in any of `bitmaps`.
    pub(crate) fn deleted_rows(&self, bitmaps: &[DeleteBitmap]) -> Result<Arc<RowSet>> {
        let Some((&first, rest)) = bitmaps.split_first() else {
            return Ok(Arc::default());
        };
        rest.iter().try_fold(self.bitmap(first)?, |rows, &more| {
            Ok(Arc::new(&*rows | &*self.bitmap(more)?))
        })
    }

    fn bitmap(&self, bitmap: DeleteBitmap) -> Result<Arc<RowSet>> {
        let key = Key::of_deletes(bitmap);
        if let Some(Cached::Deletes(rows)) = self.cache.lock().get(key) {
            return Ok(rows);
        }
        let read = || read_deletes(&self.disk.path_of(bitmap.file), bitmap);
        let rows = Arc::new(self.mending(bitmap.file, read)?);
        (self.cache.lock()).insert(key, Cached::Deletes(Arc::clone(&rows)));
        Ok(rows)
    }
}

impl fmt::Debug for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Slice({})", self.id)
    }
}
