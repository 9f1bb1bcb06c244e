//! Runs the `slipher` binary as a child that cannot outlive its test.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::{env, io, thread};

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::patiently;

const LOG_LINES_SHOWN: usize = 40;

/// A test's own folder. Processes run in it and log into it.
pub struct Scratch {
    /// The environment of every process that it starts.
    pub settings: Vec<(&'static str, String)>,
    _dir: TempDir,
    root: PathBuf,
}

impl Scratch {
    pub fn new() -> Self {
        let dir = TempDir::with_prefix("slipher-test-").unwrap();
        let root = dir.path().canonicalize().unwrap();
        Self {
            settings: Vec::new(),
            _dir: dir,
            root,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// `slipher` with these blank-separated arguments, and none of the developer's own settings.
    pub fn slipher(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_slipher"));
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            let is_setting = ["SLIPHER_", "AWS_", "PG", "FAILPOINTS"]
                .iter()
                .any(|prefix| text.starts_with(prefix));
            if is_setting && text != "SLIPHER_LOG" {
                command.env_remove(name);
            }
        }
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.root)
            .env("NO_COLOR", "1")
            .envs(self.settings.iter().cloned())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        #[cfg(target_os = "linux")]
        die_with_this_thread(&mut command);
        command
    }

    /// Starts a server whose standard error is appended to `NAME.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = self.path(&format!("{name}.log"));
        let stderr = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(stderr)
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap()).lines();
        Process { child, stdout, log }
    }

    /// Prints the end of every log.
    pub fn show_logs(&self) {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let mut logs: Vec<_> = entries.map(|entry| entry.path()).collect();
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.sort();
        for log in logs {
            let text = read_log(&log);
            let lines: Vec<_> = text.lines().collect();
            let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
            eprintln!("==> {} <==\n{}", log.display(), tail.join("\n"));
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if thread::panicking() {
            self.show_logs();
        }
    }
}

/// Covers what `kill_on_drop` cannot: a test program that is itself killed.
#[cfg(target_os = "linux")]
fn die_with_this_thread(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing, as the time between fork
    // and exec requires.
    unsafe {
        command.pre_exec(
            || match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            },
        );
    }
}

fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub struct Process {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
    log: PathBuf,
}

impl Process {
    /// Waits for a line of standard output that starts with `prefix`, and returns the rest of it.
    pub async fn announcement(&mut self, prefix: &str) -> String {
        let what = format!("{prefix:?} from the writer of {}", self.log.display());
        loop {
            let line = patiently(&what, self.stdout.next_line()).await.unwrap();
            let line = line.unwrap_or_else(|| panic!("the output ended with no {what}"));
            if let Some(rest) = line.strip_prefix(prefix) {
                return rest.to_owned();
            }
        }
    }

    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    /// Does nothing to a process that is already gone.
    pub fn signal(&self, signal: libc::c_int) {
        if let Some(id) = self.child.id() {
            // SAFETY: `kill` takes no pointers, and the id is our child's until we reap it.
            let outcome = unsafe { libc::kill(id.try_into().unwrap(), signal) };
            assert_eq!(outcome, 0, "{}", io::Error::last_os_error());
        }
    }

    /// Sends a signal and waits for the process to end.
    pub async fn stop(&mut self, signal: libc::c_int) -> ExitStatus {
        self.signal(signal);
        self.exit().await
    }

    pub async fn exit(&mut self) -> ExitStatus {
        patiently("a process to exit", self.child.wait())
            .await
            .unwrap()
    }
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn output(self) -> String {
        assert!(
            self.status.success(),
            "{}\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self.stdout
    }

    /// The standard error of a command that must have failed, and not by a panic or a signal.
    #[track_caller]
    pub fn complaint(self) -> String {
        let refused = matches!(self.status.code(), Some(1..=100));
        assert!(refused, "{}\n{}{}", self.status, self.stdout, self.stderr);
        self.stderr
    }
}

/// Runs a command to its end.
pub async fn finish(command: &mut Command) -> Finished {
    let what = format!("{:?} to exit", command.as_std().get_args());
    let output = patiently(&what, command.output()).await.unwrap();
    Finished {
        status: output.status,
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}
