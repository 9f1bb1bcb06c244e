//! A slice: a directory of segments and a cache of their blocks.
//!
//! The directory only holds files. Which of them belong to a table is for the catalog to say, so
//! a slice reads no file that a scan has not named. Every method may wait on the disk.

mod cache;

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cache::{Cache, Cached, Key, Part};
use parking_lot::Mutex;
use slipher_common::ids::{FileId, SliceId};
use slipher_common::table::{DeleteBitmap, SegmentFile};
use slipher_common::{Result, SqlError};
use slipher_segment::{Block, ColumnIndex, RowSet, Segment, read_deletes};

pub struct Slice {
    id: SliceId,
    dir: PathBuf,
    replicated_dir: PathBuf,
    cache: Mutex<Cache>,
}

impl Slice {
    /// `replicated_dir` holds the files that every node has, and is shared by a node's slices.
    /// On `Ok`, both directories exist and survive a crash.
    pub fn open(
        id: SliceId,
        dir: PathBuf,
        replicated_dir: PathBuf,
        cache_bytes: usize,
    ) -> Result<Arc<Self>> {
        for dir in [&dir, &replicated_dir] {
            std::path::absolute(dir)
                .and_then(|dir| create_dir_durably(&dir))
                .map_err(failed("create directory", dir))?;
        }
        let cache = Mutex::new(Cache::new(cache_bytes));
        Ok(Arc::new(Self {
            id,
            dir,
            replicated_dir,
            cache,
        }))
    }

    pub fn id(&self) -> SliceId {
        self.id
    }

    #[cfg(test)]
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    #[cfg(test)]
    pub fn cached_bytes(&self) -> usize {
        self.cache.lock().used_bytes()
    }

    /// The tables' files in both directories, committed or not, in order.
    pub fn list_files(&self) -> Result<Vec<FileId>> {
        let mut files = Vec::new();
        for dir in [&self.dir, &self.replicated_dir] {
            for entry in fs::read_dir(dir).map_err(failed("list directory", dir))? {
                let path = entry.map_err(failed("list directory", dir))?.path();
                let file = path
                    .file_name()
                    .and_then(|name| name.to_str()?.parse().ok());
                files.extend(file.filter(|&file| self.path_of(file) == path));
            }
        }
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// A file that is already gone is no error. A crash may bring a file back, as garbage.
    pub fn delete_files(&self, files: &[FileId]) -> Result<()> {
        let doomed: HashSet<&FileId> = files.iter().collect();
        self.cache.lock().remove_files(|file| doomed.contains(file));
        for path in files.iter().map(|&file| self.path_of(file)) {
            match fs::remove_file(&path) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                outcome => outcome.map_err(failed("delete file", &path))?,
            }
        }
        Ok(())
    }

    /// Fails if the file exists: a name is written once.
    pub(crate) fn create_file(&self, file: FileId) -> Result<File> {
        let path = self.path_of(file);
        File::create_new(&path).map_err(failed("create file", &path))
    }

    /// On `Ok`, the file's bytes and its name survive a crash.
    pub(crate) fn sync_file(&self, file: FileId, handle: &File) -> Result<()> {
        handle
            .sync_all()
            .map_err(failed("sync file", &self.path_of(file)))?;
        let dir = self.dir_of(file);
        sync_dir(dir).map_err(failed("sync directory", dir))
    }

    pub(crate) fn segment(&self, file: SegmentFile) -> Result<Arc<Segment>> {
        let key = Key::new(file, Part::Index);
        if let Some(Cached::Index(segment)) = self.cache.lock().get(key) {
            return Ok(segment);
        }
        let segment = Arc::new(Segment::open(self.path_of(file.id), file)?);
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
        let block = Arc::new(index.read_block(block)?);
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
        let rows = Arc::new(read_deletes(&self.path_of(bitmap.file), bitmap)?);
        (self.cache.lock()).insert(key, Cached::Deletes(Arc::clone(&rows)));
        Ok(rows)
    }

    fn dir_of(&self, file: FileId) -> &Path {
        match file.slice {
            Some(_) => &self.dir,
            None => &self.replicated_dir,
        }
    }

    fn path_of(&self, file: FileId) -> PathBuf {
        self.dir_of(file).join(file.to_string())
    }
}

impl fmt::Debug for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Slice({})", self.id)
    }
}

fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> SqlError {
    move |cause| SqlError::io(format_args!("{action} \"{}\"", path.display()), cause)
}

fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// Syncs the parent even of a directory that exists, whose maker may have died before it could.
fn create_dir_durably(dir: &Path) -> io::Result<()> {
    let Some(parent) = dir.parent() else {
        return Ok(());
    };
    if !parent.is_dir() {
        create_dir_durably(parent)?;
    }
    fs::create_dir_all(dir)?;
    sync_dir(parent)
}
