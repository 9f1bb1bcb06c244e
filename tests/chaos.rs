//! Loads, transfers, DDL and VACUUM go on while processes are killed, frozen, wiped and made to fail
//! at each side of each sync and commit.
//!
//! `FAULTS` sets how many faults, and `FAULT_SEED` their order and their victims.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tokio::time::sleep;

use crate::support::{Cluster, Layout, NODES, Process, Session, describe, wait_until};

const BATCH_ROWS: u32 = 200;
const SETUP: &str = "ALTER DATABASE dev RETENTION '0 seconds';
    CREATE TABLE loads (batch INT, n INT) DISTKEY (n) SORTKEY (batch);
    CREATE TABLE accounts DISTKEY (id) AS SELECT id, 1000 AS balance FROM generate_series(0, 19) g(id);
    CREATE TABLE transfers (id INT, giver INT, taker INT, amount INT) DISTSTYLE ALL;
    CREATE TABLE ring DISTSTYLE EVEN AS SELECT n, 0 AS turn FROM generate_series(1, 50) g(n);
    CREATE TABLE turns (id INT)";

#[derive(Clone, Debug)]
enum Fault {
    Kill,
    Freeze(Duration),
    Wipe,
    FailPoint(String),
}

/// Every fault, each with whether it strikes the leader.
fn all_faults() -> Vec<(Fault, bool)> {
    let freezes = [1, 5].map(|seconds| Fault::Freeze(Duration::from_secs(seconds)));
    let plain = [Fault::Kill, Fault::Kill, Fault::Wipe]
        .into_iter()
        .chain(freezes);
    let mut faults =
        Vec::from_iter(plain.flat_map(|fault| [(fault.clone(), false), (fault, true)]));
    let at_nodes =
        ["file-sync", "directory-sync", "copy-sync", "log-sync"].map(|step| (step, false));
    for (step, is_leader) in at_nodes
        .into_iter()
        .chain([("log-sync", true), ("commit", true)])
    {
        for (side, outcome) in [
            ("before", "crash"),
            ("after", "crash"),
            ("before", "full"),
            ("after", "failure"),
        ] {
            // A commit that has ended well cannot fail but by a crash.
            if (step, outcome) != ("commit", "failure") {
                // The first few passes are those of starting up.
                let point = format!("{side}-{step}=12*off->1*return({outcome})");
                faults.push((Fault::FailPoint(point), is_leader));
            }
        }
    }
    faults
}

fn injected(process: &Process) -> usize {
    process.log().matches("a fault is injected").count()
}

async fn strike(cluster: &mut Cluster, fault: &Fault, node: Option<usize>, url: &RefCell<String>) {
    fn victim(cluster: &Cluster, node: Option<usize>) -> &Process {
        node.map_or(&cluster.leader, |node| &cluster.nodes[node].process)
    }
    let restart = async |cluster: &mut Cluster, failpoints: Option<&str>| {
        match node {
            Some(node) => cluster.restart_node(node, failpoints).await,
            None => cluster.restart_leader(failpoints).await,
        }
        url.replace(cluster.url.clone());
    };
    match (fault, node) {
        (Fault::Kill, _) => {
            victim(cluster, node).signal(libc::SIGKILL);
            sleep(Duration::from_secs(1)).await;
            restart(cluster, None).await;
        }
        (Fault::Freeze(time), _) => {
            victim(cluster, node).signal(libc::SIGSTOP);
            sleep(*time).await;
            victim(cluster, node).signal(libc::SIGCONT);
        }
        (Fault::Wipe, Some(node)) => cluster.wipe_node(node).await,
        (Fault::Wipe, None) => {
            cluster.recover_leader().await;
            url.replace(cluster.url.clone());
        }
        (Fault::FailPoint(point), _) => {
            let before = injected(victim(cluster, node));
            restart(cluster, Some(point)).await;
            wait_until(point, async || injected(victim(cluster, node)) > before).await;
            if point.contains("crash") {
                restart(cluster, None).await;
            }
        }
    }
}

/// What became of each numbered transaction of one client: `None` if it cannot know.
#[derive(Default)]
struct Outcomes(RefCell<BTreeMap<u32, Option<bool>>>);

impl Outcomes {
    fn those(&self, outcome: Option<bool>) -> BTreeSet<u32> {
        let all = self.0.borrow();
        all.iter()
            .filter(|(_, it)| **it == outcome)
            .map(|(id, _)| *id)
            .collect()
    }

    /// `acknowledged` is from before `found` was read.
    fn check(&self, acknowledged: &BTreeSet<u32>, found: &[Vec<String>]) {
        let ids = BTreeSet::from_iter(found.iter().map(|row| row[0].parse::<u32>().unwrap()));
        assert_eq!(ids.len(), found.len(), "a transaction has happened twice");
        assert!(
            acknowledged.is_subset(&ids),
            "lost: {:?}",
            acknowledged.difference(&ids)
        );
        assert!(
            self.those(Some(false)).is_disjoint(&ids),
            "one that failed has happened"
        );
    }
}

#[derive(Default)]
struct Clients {
    url: RefCell<String>,
    is_over: Cell<bool>,
    loads: Outcomes,
    transfers: Outcomes,
    turns: Outcomes,
    vacuums: Outcomes,
    audits: Cell<usize>,
}

impl Clients {
    async fn session(&self) -> Session {
        loop {
            let url = self.url.borrow().clone();
            match Session::open(&url).await {
                Ok(session) => return session,
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn write(&self, outcomes: &Outcomes, pause: Duration, sql: impl Fn(u32) -> String) {
        let mut session = self.session().await;
        for id in (1..).take_while(|_| !self.is_over.get()) {
            outcomes.0.borrow_mut().insert(id, None);
            let outcome = session.try_run(&sql(id)).await;
            let known = match outcome
                .as_ref()
                .map_err(|error| error.code().map(|it| it.code()))
            {
                Ok(_) => Some(true),
                Err(None | Some("08007")) => None,
                Err(Some("53100" | "58000" | "58030")) => Some(false),
                Err(_) => panic!("{}\n{}", sql(id), describe(&outcome.unwrap_err())),
            };
            outcomes.0.borrow_mut().insert(id, known);
            if known != Some(true) {
                session = self.session().await;
            }
            sleep(pause).await;
        }
    }

    /// Fails only if the cluster gives no answer.
    async fn audit(&self, session: &Session) -> Result<(), tokio_postgres::Error> {
        let acknowledged =
            [&self.loads, &self.transfers, &self.turns].map(|it| it.those(Some(true)));
        session.try_run("BEGIN").await?;
        let rows = async |sql: &str| session.try_run(sql).await.map(|answer| answer.rows);
        let batches = rows("SELECT batch, COUNT(*), SUM(n) FROM loads GROUP BY batch").await?;
        assert!(
            batches.iter().all(|row| row[1..] == ["200", "20100"]),
            "{batches:?}"
        );
        self.loads.check(&acknowledged[0], &batches);
        self.transfers
            .check(&acknowledged[1], &rows("SELECT id FROM transfers").await?);
        let balanced = "SELECT COUNT(*), SUM((balance = 1000
                - (SELECT NVL(SUM(amount), 0) FROM transfers WHERE giver = a.id)
                + (SELECT NVL(SUM(amount), 0) FROM transfers WHERE taker = a.id))::INT) FROM accounts a";
        assert_eq!(rows(balanced).await?, [["20", "20"]]);
        let turns = rows("SELECT id FROM turns").await?;
        self.turns.check(&acknowledged[2], &turns);
        let ring = rows("SELECT turn, COUNT(*), SUM(n) FROM ring GROUP BY turn").await?;
        assert_eq!(ring, [[&turns.len().to_string(), "50", "1275"]]);
        session.try_run("COMMIT").await?;
        self.audits.set(self.audits.get() + 1);
        Ok(())
    }

    fn progress(&self) -> [usize; 4] {
        let [loads, transfers, turns] =
            [&self.loads, &self.transfers, &self.turns].map(|it| it.those(Some(true)).len());
        [loads, transfers, turns, self.audits.get()]
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[tokio::test]
async fn no_fault_loses_a_commit_or_gives_a_wrong_answer_or_leaves_garbage() {
    let (count, seed) = (setting("FAULTS", 12), setting("FAULT_SEED", 1));
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut cluster = Cluster::with_upkeep(Layout::Processes).await;
    for sql in SETUP.split(';') {
        cluster.session().await.run(sql).await;
    }
    let clients = Clients::default();
    clients.url.replace(cluster.url.clone());
    let import = cluster.scratch.path("import/batch");
    let pause = Duration::from_millis(100);

    let loads = clients.write(&clients.loads, pause, |id| {
        let rows = String::from_iter((1..=BATCH_ROWS).map(|n| format!("{id}|{n}\n")));
        std::fs::write(&import, rows).unwrap();
        format!("COPY loads FROM '{}'", import.display())
    });
    let transfers = clients.write(&clients.transfers, pause, |id| {
        let (giver, taker, amount) = (id % 20, id * 7 % 19, id % 50);
        format!(
            "BEGIN; UPDATE accounts SET balance = balance - {amount} WHERE id = {giver};
            UPDATE accounts SET balance = balance + {amount} WHERE id = {taker};
            INSERT INTO transfers VALUES ({id}, {giver}, {taker}, {amount}); COMMIT"
        )
    });
    let turns = clients.write(&clients.turns, 2 * pause, |id| {
        format!(
            "BEGIN; CREATE TABLE next DISTSTYLE EVEN AS SELECT n, turn + 1 AS turn FROM ring;
            DROP TABLE ring; ALTER TABLE next RENAME TO ring; INSERT INTO turns VALUES ({id}); COMMIT"
        )
    });
    let vacuums = clients.write(&clients.vacuums, 5 * pause, |id| {
        format!(
            "VACUUM {} TO 100 PERCENT",
            ["accounts", "transfers", "accounts", "loads"][id as usize % 4]
        )
    });
    let audits = async {
        while !clients.is_over.get() {
            let session = clients.session().await;
            while !clients.is_over.get() && clients.audit(&session).await.is_ok() {
                sleep(2 * pause).await;
            }
        }
    };
    let faults = async {
        let mut deck = Vec::new();
        for number in 1..=count {
            if deck.is_empty() {
                deck = all_faults();
            }
            let (fault, is_leader) = deck.swap_remove(rng.next_u32() as usize % deck.len());
            let node = (!is_leader).then(|| rng.next_u32() as usize % NODES);
            eprintln!("fault {number}: {fault:?} on {node:?}");
            strike(&mut cluster, &fault, node, &clients.url).await;
            let before = clients.progress();
            cluster.wait_until_whole(NODES).await;
            let has_gone_on = async || {
                clients
                    .progress()
                    .iter()
                    .zip(before)
                    .all(|(now, before)| *now > before)
            };
            wait_until("every client to go on", has_gone_on).await;
        }
        clients.is_over.set(true);
    };
    tokio::join!(loads, transfers, turns, vacuums, audits, faults);
    let all = [
        &clients.loads,
        &clients.transfers,
        &clients.turns,
        &clients.vacuums,
    ];
    let counts = [Some(true), Some(false), None].map(|it| {
        all.iter()
            .map(|client| client.those(it).len())
            .sum::<usize>()
    });
    eprintln!(
        "acknowledged, failed, in doubt: {counts:?}; audits: {}",
        clients.audits.get()
    );

    cluster.crash_and_restart().await;
    let session = cluster.session().await;
    clients.audit(&session).await.unwrap();
    let stored = || {
        (0..NODES)
            .map(|node| cluster.stored_files(node).len())
            .sum::<usize>()
    };
    let needed = "SELECT SUM(files * NVL2(slice, 2, 3)) FROM stv_slice_copies";
    wait_until("only the needed copies", async || {
        session.row(needed).await == stored().to_string()
    })
    .await;
    session
        .run("DROP TABLE loads, accounts, transfers, ring, turns")
        .await;
    wait_until("no file", async || stored() == 0).await;
}
