//! Local files, behind a fence that neither `..` nor a symbolic link can cross.
//!
//! Every path is resolved before it is checked, and checked again by the node that opens it.

use std::collections::HashSet;
use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::{FileAccess, InputFile, Place, changed};
use crate::{Result, SqlError, SqlState};

/// A node that is killed leaves its drafts, and their rows are written again. So none is listed.
const DRAFT_PREFIX: &str = ".slipher-draft-";

pub(super) struct Fence {
    root: PathBuf,
    excluded: Option<PathBuf>,
    /// The flag that sets `root`.
    flag: &'static str,
    /// What a user writes before a path.
    scheme: &'static str,
    place: fn(PathBuf) -> Place,
    /// For errors.
    verb: &'static str,
}

impl Fence {
    pub fn import(access: &FileAccess) -> Result<Self> {
        access.check_role("a path on the server")?;
        let root = access.import_dir.as_deref();
        Self::new(access, root, "--import-dir", "", Place::Imported)
    }

    pub fn s3(access: &FileAccess) -> Result<Self> {
        let root = access.s3_dir.as_deref();
        Self::new(access, root, "--s3-dir", "s3://", Place::S3Dir)
    }

    fn new(
        access: &FileAccess,
        root: Option<&Path>,
        flag: &'static str,
        scheme: &'static str,
        place: fn(PathBuf) -> Place,
    ) -> Result<Self> {
        let root = root.ok_or_else(|| {
            let message = "permission denied to use the server's files";
            SqlError::new(SqlState::InsufficientPrivilege, message).hint(format!(
                "Start the server with {flag}, or send the file with \\copy."
            ))
        })?;
        let root = root.canonicalize();
        let root = root.map_err(|cause| SqlError::io(format_args!("open the {flag}"), cause))?;
        // The leader's data directory need not exist on a compute node.
        let excluded = access.excluded_dir.as_ref();
        let excluded = excluded.and_then(|excluded| excluded.canonicalize().ok());
        Ok(Self {
            root,
            excluded,
            flag,
            scheme,
            place,
            verb: "read",
        })
    }

    pub fn for_writing(self) -> Self {
        Self {
            verb: "write",
            ..self
        }
    }

    /// The file of exactly this path.
    pub fn find(&self, path: &str) -> Result<Option<InputFile>> {
        let real = self
            .resolve(Path::new(path), path)?
            .filter(|real| !real.is_dir());
        real.map(|real| self.describe(real, path)).transpose()
    }

    /// A new file that is to be renamed to the path beside it. A rename replaces a link, and so
    /// cannot be led out of the fence by one.
    pub fn draft(&self, written: &str) -> Result<(NamedTempFile, PathBuf)> {
        let failed = |cause| self.unreadable(written, cause);
        let (folder, name) = split_name(written);
        // Where `..` leads from a folder that is still to be made cannot be checked beforehand.
        if self.resolve(folder, written)?.is_none() {
            if folder.components().any(|part| part == Component::ParentDir) {
                return Err(self.denied(written));
            }
            crate::stored::create_dir(&self.root.join(folder))?;
        }
        let folder = self.resolve_existing(folder, written)?;
        let mut builder = tempfile::Builder::new();
        let draft = builder
            .prefix(DRAFT_PREFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&folder);
        Ok((draft.map_err(failed)?, folder.join(name)))
    }

    /// A link goes, and not what it leads to.
    pub fn remove(&self, written: &str) -> Result<()> {
        let (folder, name) = split_name(written);
        let path = self.resolve_existing(folder, written)?.join(name);
        std::fs::remove_file(path).map_err(|cause| self.unreadable(written, cause))
    }

    /// The file or the directory that `path` names; failing that, the files that it prefixes.
    pub fn list_path(&self, path: &str) -> Result<Vec<InputFile>> {
        match self.resolve(Path::new(path), path)? {
            Some(real) if !real.is_dir() => Ok(vec![self.describe(real, path)?]),
            Some(_) if !path.is_empty() && !path.ends_with('/') => {
                self.list_prefix(&format!("{path}/"))
            }
            _ => self.list_prefix(path),
        }
    }

    /// The files, at any depth, whose path starts with the string `prefix`.
    pub fn list_prefix(&self, prefix: &str) -> Result<Vec<InputFile>> {
        let (folder, stem) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
        let top = self.resolve(Path::new(folder), prefix)?;
        let top = top.filter(|top| top.is_dir());
        let mut pending = Vec::from_iter(top.map(|top| (top, folder.to_owned(), stem)));
        let mut visited = HashSet::new();
        let mut files = Vec::new();
        while let Some((directory, folder, stem)) = pending.pop() {
            // Links can make a cycle.
            if !visited.insert(directory.clone()) {
                continue;
            }
            let failed = |cause| self.unreadable(&folder, cause);
            let entries = match directory.read_dir() {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                entries => entries.map_err(failed)?,
            };
            for entry in entries {
                let entry = entry.map_err(failed)?;
                let name = entry.file_name().to_string_lossy().into_owned();
                let is_wanted = name.starts_with(stem) && !name.starts_with(DRAFT_PREFIX);
                if !is_wanted || Some(entry.path()) == self.excluded {
                    continue;
                }
                let written = format!("{folder}{name}");
                let listed = self
                    .resolve_existing(&entry.path(), &written)
                    .and_then(|real| {
                        match real.is_dir() {
                            true => pending.push((real, format!("{written}/"), "")),
                            false => files.push(self.describe(real, &written)?),
                        }
                        Ok(())
                    });
                // A writer's draft comes and goes, and its lock may be a link to nowhere.
                let is_idle = || name.starts_with('.') || !entry.path().is_symlink();
                match listed {
                    Err(error) if error.state == SqlState::UndefinedFile && is_idle() => {}
                    other => other?,
                }
            }
        }
        Ok(files)
    }

    pub fn open(&self, path: &Path, listed: &InputFile) -> Result<Arc<File>> {
        let written = listed.name.trim_start_matches(self.scheme);
        let failed = |cause| self.unreadable(written, cause);
        let file = File::open(self.resolve_existing(path, written)?).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        if (metadata.len(), modified_micros(&metadata)) != (listed.size, listed.modified_micros) {
            return Err(changed(&listed.name));
        }
        Ok(Arc::new(file))
    }

    /// The real path, or `None` if nothing is there. A missing path is judged by its nearest
    /// ancestor, so that the answer says nothing of what exists outside the fence.
    fn resolve(&self, path: &Path, written: &str) -> Result<Option<PathBuf>> {
        let path = self.root.join(path);
        let whole = path.canonicalize();
        let mut ancestors = path.ancestors();
        let nearest = match &whole {
            Ok(real) => Some(real.clone()),
            Err(_) => ancestors.find_map(|ancestor| ancestor.canonicalize().ok()),
        };
        let is_excluded = |real: &Path| self.excluded.iter().any(|dir| real.starts_with(dir));
        if !nearest.is_some_and(|real| real.starts_with(&self.root) && !is_excluded(&real)) {
            return Err(self.denied(written));
        }
        match whole {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                Err(self.unreadable(written, cause))
            }
            whole => Ok(whole.ok()),
        }
    }

    fn denied(&self, written: &str) -> SqlError {
        let Self {
            scheme, flag, verb, ..
        } = self;
        let message = format!("permission denied to {verb} \"{scheme}{written}\"");
        SqlError::new(SqlState::InsufficientPrivilege, message).hint(format!(
            "Only files inside the server's {flag}, and outside its data directory, \
             are in reach. A client's own files can be sent with \\copy."
        ))
    }

    fn resolve_existing(&self, path: &Path, written: &str) -> Result<PathBuf> {
        let real = self.resolve(path, written)?;
        real.ok_or_else(|| self.unreadable(written, io::ErrorKind::NotFound.into()))
    }

    fn describe(&self, real: PathBuf, written: &str) -> Result<InputFile> {
        let name = format!("{}{written}", self.scheme);
        let metadata = real.metadata();
        let metadata = metadata.map_err(|cause| self.unreadable(written, cause))?;
        if !metadata.is_file() {
            let message = format!("\"{name}\" is not a regular file");
            return Err(SqlError::new(SqlState::WrongObjectType, message));
        }
        let (size, place) = (metadata.len(), (self.place)(real));
        Ok(InputFile {
            name,
            size,
            modified_micros: modified_micros(&metadata),
            place,
        })
    }

    fn unreadable(&self, written: &str, cause: io::Error) -> SqlError {
        SqlError::io(
            format_args!("{} \"{}{written}\"", self.verb, self.scheme),
            cause,
        )
    }
}

fn modified_micros(metadata: &Metadata) -> i64 {
    (metadata.mtime().saturating_mul(1_000_000)).saturating_add(metadata.mtime_nsec() / 1000)
}

fn split_name(path: &str) -> (&Path, &str) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    (Path::new(folder), name)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::Fence;
    use crate::files::{FileAccess, Opener};
    use crate::load::S3Access;

    fn folders() -> (TempDir, FileAccess) {
        let top = TempDir::new().unwrap();
        let paths = "outside in/data/catalog in/b/ord in/b/ord.bak in/b/orders/1 in/b/parts";
        for path in paths.split(' ').map(|path| top.path().join(path)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "rows").unwrap();
        }
        let access = FileAccess {
            import_dir: Some(top.path().join("in")),
            excluded_dir: Some(top.path().join("in/data")),
            s3_dir: Some(top.path().join("in")),
            ..FileAccess::default()
        };
        (top, access)
    }

    /// The names found, or the SQLSTATE.
    async fn list(access: &FileAccess, location: &str) -> String {
        match access.list(location, &S3Access::default()).await {
            Ok(files) => Vec::from_iter(files.into_iter().map(|file| file.name)).join(" "),
            Err(error) => error.state.code().to_owned(),
        }
    }

    #[tokio::test]
    async fn locations_are_files_directories_or_prefixes() {
        let (top, access) = folders();
        symlink(".", top.path().join("in/b/orders/again")).unwrap();
        for (location, expected) in [
            ("s3://b/ord", "s3://b/ord s3://b/ord.bak s3://b/orders/1"),
            ("s3://b/orders/", "s3://b/orders/1"),
            ("b/ord", "b/ord"),
            ("b/or", "b/ord b/ord.bak b/orders/1"),
            ("b/orders", "b/orders/1"),
            (".", "./b/ord ./b/ord.bak ./b/orders/1 ./b/parts"),
            ("b/none", "58P01"),
            ("s3://none/x", "58P01"),
            ("gs://b/ord", "0A000"),
        ] {
            assert_eq!(list(&access, location).await, expected, "{location}");
        }
    }

    #[tokio::test]
    async fn nothing_outside_the_fence_is_reachable() {
        let (top, access) = folders();
        symlink("../../outside", top.path().join("in/b/link")).unwrap();
        symlink("../data", top.path().join("in/b/inner")).unwrap();
        let absolute = top.path().join("outside").display().to_string();
        for location in [
            &absolute,
            "../outside",
            "../missing/file",
            "b/link",
            "b/li",
            "b/inner/catalog",
            "data/cat",
            "s3://b/../../outside",
            "s3://b/link",
            "s3://data/catalog",
        ] {
            assert_eq!(list(&access, location).await, "42501", "{location}");
        }
        assert_eq!(list(&FileAccess::default(), "b/ord").await, "42501");
    }

    #[tokio::test]
    async fn a_file_that_changed_since_its_listing_is_refused() {
        let (top, access) = folders();
        let files = access.list("b/ord", &S3Access::default()).await.unwrap();
        let mut opener = Opener::new(access, S3Access::default());
        let reader = opener.open(&files[0]).await.unwrap();
        assert_eq!(reader.read(1..3).await.unwrap(), "ow");
        fs::write(top.path().join("in/b/ord"), "more rows").unwrap();
        let error = opener.open(&files[0]).await.err().unwrap();
        assert_eq!(error.state.code(), "55006");
    }

    #[test]
    fn a_draft_is_not_listed() {
        let (_top, folders) = folders();
        let fence = Fence::import(&folders).unwrap();
        let (draft, target) = fence.draft("fresh/part").unwrap();
        assert_eq!(fence.list_prefix("fresh/").unwrap(), []);
        draft.persist(target).unwrap();
        assert_eq!(fence.list_prefix("fresh/").unwrap().len(), 1);
    }
}
