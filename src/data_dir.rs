//! A process's data directory: locked while in use, and remembering its flags.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use slipher_common::stored;

const LOCK_FILE: &str = "lock";
const FLAGS_FILE: &str = "flags";

/// The flags that a restart may leave out.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flags {
    pub nodes: Option<u16>,
    pub slices: Option<u16>,
    pub listen: Option<String>,
    pub cluster_listen: Option<String>,
    pub leader: Option<String>,
    pub advertise: Option<String>,
    pub import_dir: Option<PathBuf>,
    pub s3_dir: Option<PathBuf>,
    pub memory: Option<usize>,
    pub wlm: Option<PathBuf>,
    pub maintenance_delay: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    /// The subcommand that made the directory.
    command: String,
    flags: Flags,
}

pub struct DataDir {
    pub path: PathBuf,
    /// Those given, and otherwise those of the last run.
    pub flags: Flags,
    /// Whether a process has run here before, and so must find its data.
    pub has_run: bool,
    command: &'static str,
    _lock: File,
}

impl DataDir {
    pub fn open(path: &Path, command: &'static str, given: Flags) -> Result<Self> {
        stored::create_dir(path)?;
        let name = format!("data directory \"{}\"", path.display());
        let lock =
            File::create(path.join(LOCK_FILE)).with_context(|| format!("could not lock {name}"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("{name} is in use by another process"),
            Err(TryLockError::Error(error)) => bail!("could not lock {name}: {error}"),
        }
        let remembered: Option<Remembered> = stored::read_file(&path.join(FLAGS_FILE))?;
        let has_run = remembered.is_some();
        let known = match remembered {
            Some(Remembered {
                command: theirs,
                flags,
            }) => {
                ensure!(theirs == command, "{name} belongs to `slipher {theirs}`");
                flags
            }
            None => Flags::default(),
        };
        for (flag, given, known) in [
            ("nodes", given.nodes, known.nodes),
            ("slices", given.slices, known.slices),
        ] {
            if let (Some(given), Some(known)) = (given, known) {
                ensure!(
                    given == known,
                    "{name} was made with --{flag} {known}, not {given}"
                );
            }
        }
        let folder = |flag, given: Option<PathBuf>| {
            let resolve = |path: PathBuf| {
                let folder = path.canonicalize().ok().filter(|folder| folder.is_dir());
                folder.with_context(|| format!("--{flag} \"{}\" is not a folder", path.display()))
            };
            given.map(resolve).transpose()
        };
        let flags = Flags {
            nodes: given.nodes.or(known.nodes),
            slices: given.slices.or(known.slices),
            listen: given.listen.or(known.listen),
            cluster_listen: given.cluster_listen.or(known.cluster_listen),
            leader: given.leader.or(known.leader),
            advertise: given.advertise.or(known.advertise),
            import_dir: folder("import-dir", given.import_dir)?.or(known.import_dir),
            s3_dir: folder("s3-dir", given.s3_dir)?.or(known.s3_dir),
            memory: given.memory.or(known.memory),
            wlm: given
                .wlm
                .map(std::path::absolute)
                .transpose()?
                .or(known.wlm),
            maintenance_delay: given.maintenance_delay.or(known.maintenance_delay),
        };
        Ok(Self {
            path: path.canonicalize()?,
            flags,
            has_run,
            command,
            _lock: lock,
        })
    }

    /// Stores the flags for the next run.
    pub fn remember(&self) -> Result<()> {
        let remembered = Remembered {
            command: self.command.to_owned(),
            flags: self.flags.clone(),
        };
        Ok(stored::write_file(
            &self.path.join(FLAGS_FILE),
            &remembered,
        )?)
    }
}
