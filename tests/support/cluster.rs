//! A running cluster, which a test can kill and start again on the same data.

use std::fs;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::{ANY_PORT, Process, Scratch, Session};

pub const SECRET: &str = "a secret that only the tests know";

const MAINTENANCE_DELAY: &str = "SLIPHER_MAINTENANCE_DELAY";

/// The compute nodes of [`Layout::Processes`].
pub const NODES: usize = 3;

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// `slipher start`, with one node.
    OneProcess { slices: u16 },
    /// A leader and [`NODES`] compute processes of two slices each.
    Processes,
    /// The same with this many.
    Nodes(usize),
}

impl Layout {
    fn processes(self) -> usize {
        match self {
            Self::OneProcess { .. } => 0,
            Self::Processes => NODES,
            Self::Nodes(count) => count,
        }
    }
}

pub struct Node {
    pub process: Process,
    /// As the leader numbered it, which need not be the order of starting.
    pub number: String,
    pub address: String,
}

/// COPY may read the scratch folder's `import/`, and `s3/` serves `s3://`.
pub struct Cluster {
    /// Under [`Layout::OneProcess`], the whole cluster.
    pub leader: Process,
    pub nodes: Vec<Node>,
    pub url: String,
    /// Not kept up when only the leader restarts.
    pub http_address: String,
    layout: Layout,
    pub cluster_address: String,
    // Last, so that the processes die before their folder goes.
    pub scratch: Scratch,
}

impl Cluster {
    pub async fn start(layout: Layout) -> Self {
        Self::start_in(Scratch::new(), layout).await
    }

    /// With these variables for every process.
    pub async fn with_settings(layout: Layout, settings: &[(&'static str, &str)]) -> Self {
        let mut scratch = Scratch::new();
        (scratch.settings).extend(
            settings
                .iter()
                .map(|&(name, value)| (name, value.to_owned())),
        );
        Self::start_in(scratch, layout).await
    }

    /// With `--memory` for every process.
    pub async fn with_memory(layout: Layout, size: &str) -> Self {
        Self::with_settings(layout, &[("SLIPHER_MEMORY", size)]).await
    }

    /// With a `--wlm` file that holds `json`.
    pub async fn with_queues(layout: Layout, json: &str) -> Self {
        let mut scratch = Scratch::new();
        let file = scratch.write("wlm.json", json).display().to_string();
        scratch.settings.push(("SLIPHER_WLM", file));
        Self::start_in(scratch, layout).await
    }

    /// With upkeep as soon as a table needs it. Other clusters put it off beyond any test's end.
    pub async fn with_upkeep(layout: Layout) -> Self {
        Self::with_settings(layout, &[(MAINTENANCE_DELAY, "0")]).await
    }

    /// On whatever data the scratch folder has in `leader/`.
    pub async fn start_in(mut scratch: Scratch, layout: Layout) -> Self {
        scratch
            .settings
            .insert(0, (MAINTENANCE_DELAY, "86400".to_owned()));
        for folder in ["import", "s3"] {
            fs::create_dir(scratch.path(folder)).unwrap();
        }
        let mut cluster = Self {
            leader: spawn_leader(&scratch, layout, ANY_PORT, None),
            nodes: Vec::new(),
            url: String::new(),
            http_address: String::new(),
            layout,
            cluster_address: String::new(),
            scratch,
        };
        cluster.form(None).await;
        cluster
    }

    pub fn sql_address(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }

    pub async fn session(&self) -> Session {
        Session::open(&self.url).await.unwrap()
    }

    /// `kill -9` of every process, then a start on the same data.
    pub async fn crash_and_restart(&mut self) {
        self.restart(None).await;
    }

    /// Restarts with `FAILPOINTS` set for the leader and the first compute process.
    pub async fn arm(&mut self, failpoints: &str) {
        self.restart(Some(failpoints)).await;
    }

    /// `kill -9` of the leader alone. It comes back where the nodes look for it.
    pub async fn restart_leader(&mut self, failpoints: Option<&str>) {
        self.leader.stop(libc::SIGKILL).await;
        self.leader = spawn_leader(
            &self.scratch,
            self.layout,
            &self.cluster_address,
            failpoints,
        );
        self.url = self.leader.announcement("ready: ").await;
    }

    /// `kill -9` of the leader, whose data directory is put aside as `leader-before`. One with
    /// `--recover` starts in its place, and may not be ready for a while.
    pub async fn begin_recovery(&mut self) {
        self.leader.stop(libc::SIGKILL).await;
        let before = self.scratch.path("leader-before");
        let _ = fs::remove_dir_all(&before);
        fs::rename(self.scratch.path("leader"), before).unwrap();
        self.scratch
            .settings
            .push(("SLIPHER_RECOVER", "true".to_owned()));
        self.leader = spawn_leader(&self.scratch, self.layout, &self.cluster_address, None);
        self.scratch.settings.pop();
    }

    pub async fn recover_leader(&mut self) {
        self.begin_recovery().await;
        self.url = self.leader.announcement("ready: ").await;
    }

    /// `kill -9` of one compute process. It comes back on another port.
    pub async fn restart_node(&mut self, index: usize, failpoints: Option<&str>) {
        self.nodes[index].process.stop(libc::SIGKILL).await;
        self.nodes[index] = Node::registered(self.start_node(index, failpoints)).await;
    }

    /// The same, but with an empty data directory.
    pub async fn wipe_node(&mut self, index: usize) {
        self.nodes[index].process.stop(libc::SIGKILL).await;
        fs::remove_dir_all(self.scratch.path(&node_name(index))).unwrap();
        self.restart_node(index, None).await;
    }

    pub async fn add_node(&mut self) {
        let process = self.start_node(self.nodes.len(), None);
        self.nodes.push(Node::registered(process).await);
    }

    /// Waits until `nodes` are up and serving, and every file has its copies on them.
    pub async fn wait_until_whole(&self, nodes: usize) {
        let session = self.session().await;
        let serving = "SELECT COUNT(*) FROM stv_nodes WHERE state = 'up' AND serves_slices <> '' AND keeps_catalog";
        session.wait_for_rows(serving, &[&nodes.to_string()]).await;
        session
            .wait_for_rows("SELECT SUM(missing_copies) FROM stv_slice_copies", &["0"])
            .await;
    }

    /// Puts a file where COPY may read it, and returns its path.
    pub fn import(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.scratch.write(&format!("import/{name}"), contents);
        path.display().to_string()
    }

    /// A COPY statement that adds these pipe-delimited rows to `table`.
    pub fn copy_statement(&self, table: &str, rows: impl Iterator<Item = String>) -> String {
        let text: String = rows.map(|row| row + "\n").collect();
        format!(
            "COPY {table} FROM '{}'",
            self.import(&format!("{table}.tbl"), text)
        )
    }

    /// Creates `table` from the rest of its definition, and loads it.
    pub async fn create(&self, table: &str, definition: &str, rows: impl Iterator<Item = String>) {
        let session = self.session().await;
        session
            .run(&format!("CREATE TABLE {table} {definition}"))
            .await;
        session.run(&self.copy_statement(table, rows)).await;
    }

    /// The files of rows and of deletes that one compute process has or is getting, in order of name.
    pub fn stored_files(&self, index: usize) -> Vec<PathBuf> {
        let (dir, mut files) = (self.scratch.path(&node_name(index)), Vec::new());
        find_files(&dir, &mut files);
        files.retain(|path| {
            path.parent()
                .is_some_and(|it| it != dir && !it.ends_with("spill"))
        });
        files.sort();
        files
    }

    pub fn segment_files(&self, index: usize) -> Vec<PathBuf> {
        let mut files = self.stored_files(index);
        files.retain(|path| path.extension().is_some_and(|extension| extension == "seg"));
        files
    }

    /// Those of every process.
    pub fn spill_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        find_files(&self.scratch.path(""), &mut files);
        files.retain(|path| path.parent().is_some_and(|dir| dir.ends_with("spill")));
        files
    }

    async fn restart(&mut self, failpoints: Option<&str>) {
        // Everyone is signalled first, so that nobody has time to react to another's death.
        self.leader.signal(libc::SIGKILL);
        for node in &self.nodes {
            node.process.signal(libc::SIGKILL);
        }
        self.leader.stop(libc::SIGKILL).await;
        for mut node in self.nodes.drain(..) {
            node.process.stop(libc::SIGKILL).await;
        }
        self.leader = spawn_leader(&self.scratch, self.layout, ANY_PORT, failpoints);
        self.form(failpoints).await;
    }

    /// Gives a new leader its nodes, and waits until it can answer.
    async fn form(&mut self, failpoints: Option<&str>) {
        if self.layout.processes() > 0 {
            self.cluster_address = self.leader.announcement("cluster port: ").await;
            let processes: Vec<_> = (0..self.layout.processes())
                .map(|index| self.start_node(index, failpoints.filter(|_| index == 0)))
                .collect();
            for process in processes {
                self.nodes.push(Node::registered(process).await);
            }
        }
        self.http_address = self.leader.announcement("console: http://").await;
        self.url = self.leader.announcement("ready: ").await;
    }

    pub fn start_node(&self, index: usize, failpoints: Option<&str>) -> Process {
        let (name, leader) = (node_name(index), &self.cluster_address);
        let arguments =
            format!("compute --data {name} --listen {ANY_PORT} --leader {leader} --slices 2");
        self.scratch
            .spawn(&name, &mut member(&self.scratch, &arguments, failpoints))
    }
}

impl Node {
    async fn registered(mut process: Process) -> Self {
        let announcement = process.announcement("ready: node ").await;
        let (number, address) = announcement.split_once(" at ").unwrap();
        Self {
            process,
            number: number.to_owned(),
            address: address.to_owned(),
        }
    }
}

fn node_name(index: usize) -> String {
    format!("compute-{index}")
}

fn spawn_leader(
    scratch: &Scratch,
    layout: Layout,
    cluster_address: &str,
    failpoints: Option<&str>,
) -> Process {
    let role = match layout {
        Layout::OneProcess { slices } => format!("start --slices {slices}"),
        _ => format!(
            "leader --nodes {} --cluster-listen {cluster_address}",
            layout.processes()
        ),
    };
    let mut command = member(
        scratch,
        &format!("{role} --data leader --listen {ANY_PORT}"),
        failpoints,
    );
    command.arg("--import-dir").arg(scratch.path("import"));
    command.arg("--s3-dir").arg(scratch.path("s3"));
    scratch.spawn("leader", &mut command)
}

fn member(scratch: &Scratch, arguments: &str, failpoints: Option<&str>) -> Command {
    let mut command = scratch.slipher(arguments);
    command
        .env("SLIPHER_CLUSTER_SECRET", SECRET)
        .envs(failpoints.map(|actions| ("FAILPOINTS", actions)));
    command
}

/// Tolerates files and folders that a running node removes meanwhile.
fn find_files(dir: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = entry.path();
        if path.is_dir() {
            find_files(&path, files);
        } else {
            files.push(path);
        }
    }
}
