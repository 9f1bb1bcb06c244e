//! After `kill -9`, what was committed is all there and what was not has left nothing.

use bytes::Bytes;
use futures::SinkExt;

use crate::support::{Cluster, Layout, NODES, wait_until};

const LEDGER: &str = "(id INT, note VARCHAR(20)) DISTKEY (id) SORTKEY (id)";
const TOTALS: &str = "SELECT COUNT(*), SUM(id), MAX(note) FROM ledger";
const FIRST_THOUSAND: &str = "1000|500500|entry 999";

fn entries(ids: std::ops::RangeInclusive<u32>) -> impl Iterator<Item = String> {
    ids.map(|id| format!("{id}|entry {id}"))
}

async fn cluster_with_ledger(layout: Layout) -> Cluster {
    let cluster = Cluster::start(layout).await;
    cluster.create("ledger", LEDGER, entries(1..=1_000)).await;
    cluster
}

async fn check_commits_survive(layout: Layout) {
    let mut cluster = cluster_with_ledger(layout).await;
    let session = cluster.session().await;
    for sql in [
        "CREATE TABLE copies (id INT) DISTSTYLE ALL",
        "INSERT INTO copies SELECT id FROM ledger WHERE id <= 10",
        "BEGIN; INSERT INTO copies VALUES (100); INSERT INTO copies VALUES (200); COMMIT",
        "CREATE TABLE dropped (id INT)",
        "DROP TABLE dropped",
        "BEGIN",
        "INSERT INTO copies VALUES (5000)",
    ] {
        session.run(sql).await;
    }

    cluster.crash_and_restart().await;
    let session = cluster.session().await;
    assert_eq!(session.row(TOTALS).await, FIRST_THOUSAND);
    assert_eq!(
        session.row("SELECT COUNT(*), SUM(id) FROM copies").await,
        "12|355"
    );
    assert_eq!(
        session.error("SELECT * FROM dropped").await.code().code(),
        "42P01"
    );

    // What is written after one recovery survives the next.
    session
        .run("INSERT INTO ledger VALUES (1001, 'late')")
        .await;
    cluster.crash_and_restart().await;
    assert_eq!(
        cluster.session().await.row(TOTALS).await,
        "1001|501501|late"
    );
}

#[tokio::test]
async fn commits_survive_a_crash_of_every_process() {
    check_commits_survive(Layout::Processes).await;
}

#[tokio::test]
async fn commits_survive_a_crash_of_a_single_process_cluster() {
    check_commits_survive(Layout::OneProcess { slices: 2 }).await;
}

#[tokio::test]
async fn a_copy_killed_before_its_commit_leaves_no_rows_and_no_files() {
    let mut cluster = cluster_with_ledger(Layout::Processes).await;
    let files = |cluster: &Cluster| -> Vec<_> {
        (0..NODES).map(|node| cluster.segment_files(node)).collect()
    };
    let committed = files(&cluster);
    cluster.arm("before-commit=pause").await;

    let session = cluster.session().await;
    let copy = cluster.copy_statement("ledger", entries(1_001..=20_000));
    let written = async || {
        files(&cluster)
            .iter()
            .zip(&committed)
            .all(|(now, before)| now.len() > before.len())
    };
    tokio::select! {
        outcome = session.try_run(&copy) => panic!("the COPY was not held back: {outcome:?}"),
        () = wait_until("every node to write a segment", written) => {}
    }

    cluster.crash_and_restart().await;
    assert_eq!(cluster.session().await.row(TOTALS).await, FIRST_THOUSAND);
    wait_until("the COPY's files to go", async || {
        files(&cluster) == committed
    })
    .await;
    assert_eq!(cluster.session().await.row(TOTALS).await, FIRST_THOUSAND);
}

#[tokio::test]
async fn a_copy_killed_while_its_client_sends_leaves_no_rows() {
    let mut cluster = cluster_with_ledger(Layout::Processes).await;
    let session = cluster.session().await;
    let mut sink = Box::pin(
        session
            .client
            .copy_in("COPY ledger FROM STDIN")
            .await
            .unwrap(),
    );
    let text: String = entries(1_001..=50_000).map(|row| row + "\n").collect();
    sink.send(Bytes::from(text)).await.unwrap();

    cluster.crash_and_restart().await;
    assert_eq!(cluster.session().await.row(TOTALS).await, FIRST_THOUSAND);
}

#[tokio::test]
async fn nodes_find_a_restarted_leader_by_themselves() {
    let mut cluster = cluster_with_ledger(Layout::Processes).await;
    cluster.restart_leader(None).await;
    assert_eq!(cluster.session().await.row(TOTALS).await, FIRST_THOUSAND);
}

#[tokio::test]
async fn a_dropped_table_gives_its_files_back() {
    let cluster = cluster_with_ledger(Layout::Processes).await;
    let no_files = async || (0..NODES).all(|node| cluster.segment_files(node).is_empty());
    assert!(!no_files().await);
    cluster.session().await.run("DROP TABLE ledger").await;
    wait_until("the table's files to go", no_files).await;
}
