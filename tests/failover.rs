//! With a second copy, a client does not notice a lost node. With none, it is told what is missing.

use std::fs;

use tokio::process::Command;

use crate::support::facts::{ALL_FACTS, DOUBLE, DOUBLED, TOTALS, cluster_with_facts};
use crate::support::{Cluster, Layout, NODES, assert_mentions, finish, wait_until};

fn count_files(cluster: &Cluster, nodes: impl IntoIterator<Item = usize>) -> usize {
    nodes
        .into_iter()
        .map(|node| cluster.stored_files(node).len())
        .sum()
}

#[tokio::test]
async fn a_dead_nodes_work_is_shared_and_it_catches_up_on_its_return() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = cluster.session().await;
    assert_eq!(count_files(&cluster, 0..NODES), 12);

    cluster.nodes[1].process.stop(libc::SIGKILL).await;
    assert_eq!(session.row(TOTALS).await, ALL_FACTS);
    let shares = "SELECT COUNT(*) FROM stv_slices GROUP BY node";
    assert_eq!(session.rows(shares).await, ["3", "3"]);
    let down = "SELECT node, address FROM stv_nodes WHERE state = 'down'";
    assert_eq!(
        session.row(down).await,
        format!("{}|{}", cluster.nodes[1].number, cluster.nodes[1].address)
    );
    session.run(DOUBLE).await;
    session
        .run("CREATE TABLE kinds DISTSTYLE ALL AS SELECT DISTINCT kind FROM facts")
        .await;
    cluster.wait_until_whole(2).await;
    assert_eq!(count_files(&cluster, [0, 2]), 26);

    cluster.restart_node(1, None).await;
    session.wait_for_rows(shares, &["2", "2", "2"]).await;
    wait_until("the stand-ins' copies to go", async || {
        count_files(&cluster, 0..NODES) == 27
    })
    .await;
    cluster.nodes[0].process.stop(libc::SIGKILL).await;
    assert_eq!(
        session
            .row(&format!("{TOTALS} JOIN kinds USING (kind)"))
            .await,
        DOUBLED
    );
}

#[tokio::test]
async fn every_kind_of_statement_outlives_a_node_that_dies_under_it() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = cluster.session().await;
    let copy = cluster.copy_statement("facts", (1..=100).map(|id| format!("{}|0", -id)));
    let unload = format!(
        "UNLOAD ('SELECT * FROM facts') TO '{}'",
        cluster.scratch.path("import/out/").display()
    );
    let reload = format!(
        "COPY twin FROM '{}'",
        cluster.scratch.path("import/out/").display()
    );
    session.run("CREATE TABLE twin (LIKE facts)").await;
    for (turn, (sql, count)) in [
        ("SELECT kind, COUNT(*) FROM facts GROUP BY kind", 100),
        (&copy, 100),
        ("DELETE FROM facts WHERE id < 0", 100),
        ("UPDATE facts SET kind = kind + 1 WHERE kind = 99", 300),
        ("VACUUM facts TO 100 PERCENT", 0),
        ("ALTER TABLE facts ALTER DISTKEY kind", 0),
        (&unload, 0),
        (&reload, 30_000),
    ]
    .into_iter()
    .enumerate()
    {
        let node = turn % NODES;
        cluster.restart_node(node, Some("stage-batch=pause")).await;
        cluster.wait_until_whole(NODES).await;
        let running = session.blocked(sql).await;
        cluster.restart_node(node, None).await;
        assert_eq!(running.await.unwrap().count, count, "{sql}");
    }
    assert_eq!(session.row(TOTALS).await, "30000|450015000|1485300");
    assert_eq!(
        session.row("SELECT COUNT(*), SUM(id) FROM twin").await,
        "30000|450015000"
    );
    // The node that was killed may have left a draft.
    let files = fs::read_dir(cluster.scratch.path("import/out")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!(names.filter(|name| !name.starts_with('.')).count(), 6);
}

#[tokio::test]
async fn an_open_transaction_outlives_a_frozen_node_whose_late_work_counts_for_nothing() {
    let cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = cluster.session().await;
    session.run("BEGIN; DELETE FROM facts WHERE kind = 0").await;
    cluster
        .session()
        .await
        .run("INSERT INTO facts VALUES (0, 1)")
        .await;

    cluster.nodes[2].process.signal(libc::SIGSTOP);
    assert_eq!(session.run(DOUBLE).await.count, 29_700);
    cluster.nodes[2].process.signal(libc::SIGCONT);
    session.run("COMMIT").await;
    cluster.wait_until_whole(NODES).await;
    assert_eq!(session.row(TOTALS).await, "59401|891000000|2970001");
}

#[tokio::test]
async fn an_empty_node_is_refilled_until_every_disk_has_been_replaced() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = cluster.session().await;
    for node in 0..NODES {
        let number = cluster.nodes[node].number.clone();
        cluster.wipe_node(node).await;
        assert_eq!(cluster.nodes[node].number, number);
        assert_eq!(session.row(TOTALS).await, ALL_FACTS);
        cluster.wait_until_whole(NODES).await;
    }
    cluster.crash_and_restart().await;
    assert_eq!(cluster.session().await.row(TOTALS).await, ALL_FACTS);
}

#[tokio::test]
async fn one_of_two_nodes_goes_on_writing_with_a_warning() {
    let mut cluster = cluster_with_facts(Layout::Nodes(2), &[]).await;
    cluster.nodes[0].process.stop(libc::SIGKILL).await;
    let mut client = cluster.scratch.slipher(&format!("sql {} -c", cluster.url));
    let written = finish(client.arg(DOUBLE)).await;
    assert_mentions(&written.stderr, "1 of their 2 copies");
    let session = cluster.session().await;
    assert_eq!(
        session
            .row("SELECT SUM(missing_copies) FROM stv_slice_copies")
            .await,
        "8"
    );

    cluster.restart_node(0, None).await;
    cluster.wait_until_whole(2).await;
    cluster.nodes[1].process.stop(libc::SIGKILL).await;
    assert_eq!(session.row(TOTALS).await, DOUBLED);
}

#[tokio::test]
async fn a_slice_with_no_live_copy_is_named_and_the_rest_goes_on() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[("SLIPHER_COPIES", "1")]).await;
    let session = cluster.session().await;
    let slices = format!(
        "SELECT slice FROM stv_slices WHERE node = {} ORDER BY 1",
        cluster.nodes[1].number
    );
    let slices = session.rows(&slices).await;
    cluster.nodes[1].process.stop(libc::SIGKILL).await;

    let error = session.error(TOTALS).await;
    assert!(
        slices.iter().any(|slice| error
            .message()
            .starts_with(&format!("slice {slice} has no live copy"))),
        "{error}"
    );
    assert_mentions(error.detail().unwrap(), &cluster.nodes[1].address);
    let unavailable = "SELECT slice FROM stv_slice_copies WHERE unavailable_files > 0 ORDER BY 1";
    assert_eq!(session.rows(unavailable).await, slices);
    let drop = format!("ALTER CLUSTER DROP NODE {}", cluster.nodes[1].number);
    assert_eq!(session.code(&drop).await, "55000");
    session
        .run("CREATE TABLE later DISTKEY (n) AS SELECT n FROM generate_series(1, 100) g(n)")
        .await;
    assert_eq!(session.row("SELECT SUM(n) FROM later").await, "5050");

    // Even after an empty node has taken its place, it is let in again with its rows.
    cluster.add_node().await;
    assert_eq!(cluster.nodes[3].number, cluster.nodes[1].number);
    cluster.restart_node(1, None).await;
    assert_eq!(session.row(TOTALS).await, ALL_FACTS);
    assert_eq!(session.row("SELECT SUM(n) FROM later").await, "5050");
}

#[tokio::test]
async fn a_write_starts_over_if_a_node_dies_with_the_only_copy_of_its_rows() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    cluster
        .restart_node(0, Some("before-copy-read=return(crash)"))
        .await;
    cluster.wait_until_whole(NODES).await;
    let session = cluster.session().await;
    session.run(DOUBLE).await;
    assert_eq!(session.row(TOTALS).await, DOUBLED);
}

#[tokio::test]
async fn a_copy_of_a_nodes_directory_is_refused() {
    let cluster = cluster_with_facts(Layout::Nodes(2), &[]).await;
    let folders = ["compute-0", "compute-2"].map(|name| cluster.scratch.path(name));
    finish(Command::new("cp").arg("-a").args(folders))
        .await
        .output();
    let mut twin = cluster.start_node(2, None);
    assert!(!twin.exit().await.success());
    assert_mentions(&twin.log(), "is a copy of");
    assert!(!cluster.leader.log().contains("is down"));
}
