//! A node's files: a directory for each slice, and one for the files that every node holds.
//!
//! The directories only hold files. Which of them belong to a table is for the catalog to say. Every
//! method may wait on the disk.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use slipher_common::ids::{FileId, SliceId};
use slipher_common::{Result, SqlError, fault, stored};
use tempfile::NamedTempFile;

/// For copies that are still arriving.
const INCOMING: &str = "incoming";
const SPILL: &str = "spill";

#[derive(Debug)]
pub struct Disk {
    root: PathBuf,
    /// The directories that are known to survive a crash.
    durable: Mutex<HashSet<PathBuf>>,
}

impl Disk {
    /// Removes what a killed process has left of copies and spills.
    pub fn open(root: &Path) -> Result<Self> {
        let disk = Self {
            root: root.to_owned(),
            durable: Mutex::default(),
        };
        let spills = entries(root)?.into_iter().map(|dir| dir.join(SPILL));
        for dir in spills
            .chain([root.join(INCOMING)])
            .filter(|dir| dir.is_dir())
        {
            fs::remove_dir_all(&dir).map_err(failed("clear", &dir))?;
        }
        Ok(disk)
    }

    /// The bytes of the file system, and those that are free.
    pub fn space(&self) -> Result<(u64, u64)> {
        let blocks = rustix::fs::statvfs(&self.root)
            .map_err(|cause| failed("measure", &self.root)(cause.into()))?;
        Ok((
            blocks.f_blocks * blocks.f_frsize,
            blocks.f_bavail * blocks.f_frsize,
        ))
    }

    pub fn spill_dir(&self, slice: SliceId) -> PathBuf {
        self.dir_of(Some(slice)).join(SPILL)
    }

    fn dir_of(&self, slice: Option<SliceId>) -> PathBuf {
        match slice {
            Some(slice) => self.root.join(format!("slice-{slice}")),
            None => self.root.join("replicated"),
        }
    }

    pub fn path_of(&self, file: FileId) -> PathBuf {
        self.dir_of(file.slice).join(file.to_string())
    }

    /// The tables' files, committed or not, in order.
    pub fn list(&self) -> Result<Vec<FileId>> {
        let mut files = Vec::new();
        for dir in entries(&self.root)?.iter().filter(|dir| dir.is_dir()) {
            let file_at = |path: PathBuf| {
                let file = path.file_name()?.to_str()?.parse().ok()?;
                (self.path_of(file) == path).then_some(file)
            };
            let before = files.len();
            files.extend(entries(dir)?.into_iter().filter_map(file_at));
            // What is listed counts as a copy, and its maker may have died before it synced the name.
            if files.len() > before && !self.durable.lock().contains(dir) {
                sync_dir(dir)?;
                self.make_dir(dir)?;
            }
        }
        files.sort();
        Ok(files)
    }

    /// A file that is already gone is no error. A crash may bring a file back, as garbage.
    pub fn delete(&self, files: &[FileId]) -> Result<()> {
        for path in files.iter().map(|&file| self.path_of(file)) {
            match fs::remove_file(&path) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                outcome => outcome.map_err(failed("delete file", &path))?,
            }
        }
        Ok(())
    }

    /// Fails if the file exists: a name is written once.
    pub fn create(&self, file: FileId) -> Result<File> {
        self.make_dir(&self.dir_of(file.slice))?;
        let path = self.path_of(file);
        File::create_new(&path).map_err(failed("create file", &path))
    }

    /// On `Ok`, the file's bytes and its name survive a crash.
    pub fn sync(&self, file: FileId, handle: &File) -> Result<()> {
        fault::around("file-sync", || handle.sync_all())
            .map_err(failed("sync file", &self.path_of(file)))?;
        sync_dir(&self.dir_of(file.slice))
    }

    /// Somewhere to put a copy until it is whole.
    pub fn draft(&self) -> Result<NamedTempFile> {
        let dir = self.root.join(INCOMING);
        let create = || fs::create_dir_all(&dir).and_then(|()| NamedTempFile::new_in(&dir));
        create().map_err(failed("create a file in", &dir))
    }

    /// Makes `draft` this node's copy of `file`, in the place of any that it had, durably.
    pub fn keep(&self, file: FileId, draft: NamedTempFile) -> Result<()> {
        let (dir, path) = (self.dir_of(file.slice), self.path_of(file));
        self.make_dir(&dir)?;
        fault::around("copy-sync", || draft.as_file().sync_all())
            .and_then(|()| Ok(draft.persist(&path)?))
            .map_err(failed("store file", &path))?;
        sync_dir(&dir)
    }

    /// Syncs the parent even of a directory that exists, whose maker may have died before it could.
    fn make_dir(&self, dir: &Path) -> Result<()> {
        let mut durable = self.durable.lock();
        if !durable.contains(dir) || !dir.is_dir() {
            (fs::create_dir_all(dir).and_then(|()| stored::sync_parent(dir)))
                .map_err(failed("create directory", dir))?;
            durable.insert(dir.to_owned());
        }
        Ok(())
    }
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let paths = |entries: fs::ReadDir| entries.map(|entry| Ok(entry?.path())).collect();
    match fs::read_dir(dir).and_then(paths) {
        // Such as the `lost+found` of a volume.
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Ok(Vec::new()),
        outcome => outcome.map_err(failed("list directory", dir)),
    }
}

fn sync_dir(dir: &Path) -> Result<()> {
    fault::around("directory-sync", || File::open(dir)?.sync_all())
        .map_err(failed("sync directory", dir))
}

pub fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> SqlError {
    move |cause| SqlError::io(format_args!("{action} \"{}\"", path.display()), cause)
}
