//! A process's data directory: locked while in use, and remembering its flags.

use std::fs::{File, TryLockError};
use std::os::unix::fs::PermissionsExt;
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
    pub copies: Option<u16>,
    pub scrub_interval: Option<u32>,
    pub listen: Option<String>,
    pub http: Option<String>,
    pub cluster_listen: Option<String>,
    pub leader: Option<String>,
    pub advertise: Option<String>,
    pub import_dir: Option<PathBuf>,
    pub s3_dir: Option<PathBuf>,
    pub aws_identity: Option<bool>,
    pub memory: Option<usize>,
    pub wlm: Option<PathBuf>,
    pub maintenance_delay: Option<u32>,
    pub max_connections: Option<u32>,
    pub login_timeout: Option<u32>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_names: Option<Vec<String>>,
    pub require_tls: Option<bool>,
    pub cluster_tls: Option<bool>,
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
        let is_new = std::fs::read_dir(path).map_or(true, |mut entries| entries.next().is_none());
        stored::create_dir(path)?;
        // It will hold rows and verifiers. One that is not the process's own keeps its mode.
        if is_new
            && let Err(error) = std::fs::set_permissions(path, PermissionsExt::from_mode(0o700))
        {
            tracing::warn!(%error, "could not keep other accounts out of the data directory");
        }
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
            // A leader's cluster can have grown or shrunk.
            (
                "nodes",
                given.nodes.filter(|_| command != "leader"),
                known.nodes,
            ),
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
        let file = |given: Option<PathBuf>| given.map(std::path::absolute).transpose();
        let flags = Flags {
            nodes: given.nodes.or(known.nodes.filter(|_| command != "leader")),
            slices: given.slices.or(known.slices),
            // The catalog remembers it.
            copies: given.copies,
            scrub_interval: given.scrub_interval.or(known.scrub_interval),
            listen: given.listen.or(known.listen),
            http: given.http.or(known.http),
            cluster_listen: given.cluster_listen.or(known.cluster_listen),
            leader: given.leader.or(known.leader),
            advertise: given.advertise.or(known.advertise),
            import_dir: folder("import-dir", given.import_dir)?.or(known.import_dir),
            s3_dir: folder("s3-dir", given.s3_dir)?.or(known.s3_dir),
            aws_identity: given.aws_identity.or(known.aws_identity),
            memory: given.memory.or(known.memory),
            wlm: file(given.wlm)?.or(known.wlm),
            maintenance_delay: given.maintenance_delay.or(known.maintenance_delay),
            max_connections: given.max_connections.or(known.max_connections),
            login_timeout: given.login_timeout.or(known.login_timeout),
            // Names are for a generated certificate, and so bring that back.
            tls_cert: file(given.tls_cert)?
                .or(known.tls_cert.filter(|_| given.tls_names.is_none())),
            tls_key: file(given.tls_key)?.or(known.tls_key),
            tls_names: given.tls_names.or(known.tls_names),
            require_tls: given.require_tls.or(known.require_tls),
            cluster_tls: given.cluster_tls.or(known.cluster_tls),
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
