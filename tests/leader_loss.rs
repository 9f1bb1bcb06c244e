//! The nodes keep the catalog, so a leader's disk can be lost.

use std::fs;

use tokio::process::Command;

use crate::support::facts::{ALL_FACTS, DOUBLE, DOUBLED, TOTALS, cluster_with_facts};
use crate::support::{
    Layout, NODES, Process, SECRET, Session, assert_mentions, finish, wait_until,
};

async fn wait_for_log(process: &Process, text: &str) {
    wait_until(text, async || process.log().contains(text)).await;
}

#[tokio::test]
async fn a_wiped_leader_regains_a_commit_that_one_keeper_missed() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    cluster
        .restart_node(0, Some("before-log-sync=return"))
        .await;
    cluster
        .session()
        .await
        .run(&format!(
            "{DOUBLE}; CREATE USER ann PASSWORD 'Ann-secret-1'"
        ))
        .await;
    for node in &mut cluster.nodes {
        node.process.stop(libc::SIGKILL).await;
    }
    cluster.begin_recovery().await;
    let _waiting = cluster.start_node(0, None);
    wait_for_log(&cluster.leader, "1 of the catalog's 3 keepers").await;
    assert!(!cluster.scratch.path("leader/leader/catalog.redb").exists());

    cluster.restart_node(1, None).await;
    cluster.url = cluster.leader.announcement("ready: ").await;
    let session = cluster.session().await;
    assert_eq!(session.row(TOTALS).await, DOUBLED);
    assert_eq!(
        session
            .row("SELECT usename FROM pg_user WHERE usename = 'ann'")
            .await,
        "ann"
    );
    session.run("DELETE FROM facts WHERE id > 1").await;
    cluster.restart_leader(None).await;
    assert_eq!(cluster.session().await.row(TOTALS).await, "2|2|2");
}

#[tokio::test]
async fn the_old_leader_is_fenced_off_however_often_it_restarts() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    cluster.recover_leader().await;
    cluster.wait_until_whole(NODES).await;
    cluster.session().await.run(DOUBLE).await;
    cluster.leader.stop(libc::SIGKILL).await;

    let address = cluster.sql_address().to_owned();
    for _ in 0..3 {
        let mut old = cluster.scratch.slipher(&format!(
            "leader --data leader-before --listen {address} --cluster-listen {}",
            cluster.cluster_address
        ));
        let mut old = cluster
            .scratch
            .spawn("old", old.env("SLIPHER_CLUSTER_SECRET", SECRET));
        old.announcement("cluster port: ").await;
        wait_for_log(&cluster.nodes[0].process, "replaced by a recovered leader").await;
        assert_eq!(
            Session::refusal(&cluster.url).await.unwrap().code(),
            "57P03"
        );
        old.stop(libc::SIGKILL).await;
    }
    cluster.restart_leader(None).await;
    assert_eq!(cluster.session().await.row(TOTALS).await, DOUBLED);
}

#[tokio::test]
async fn a_leader_put_back_from_an_old_copy_gets_no_node() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let [data, copy] = ["leader", "copy"].map(|name| cluster.scratch.path(name));
    cluster.leader.stop(libc::SIGKILL).await;
    finish(Command::new("cp").arg("-a").args([&data, &copy]))
        .await
        .output();
    cluster.restart_leader(None).await;
    cluster.session().await.run(DOUBLE).await;
    cluster.leader.stop(libc::SIGKILL).await;

    // Each start is a commit, and so brings its count of them nearer to the nodes'.
    for _ in 0..6 {
        let mut old = cluster.scratch.slipher("leader --data copy");
        let mut old = cluster
            .scratch
            .spawn("old", old.env("SLIPHER_CLUSTER_SECRET", SECRET));
        wait_until("three refusals", async || {
            old.log().matches("older than this node's").count() == NODES
        })
        .await;
        old.stop(libc::SIGKILL).await;
        fs::remove_file(cluster.scratch.path("old.log")).unwrap();
    }
    let mut needless = cluster.scratch.slipher("leader --data leader --recover");
    assert_mentions(
        &finish(needless.env("SLIPHER_CLUSTER_SECRET", SECRET))
            .await
            .complaint(),
        "nothing to recover",
    );
    fs::remove_dir_all(copy).unwrap();
    cluster.recover_leader().await;
    assert_eq!(cluster.session().await.row(TOTALS).await, DOUBLED);
}

#[tokio::test]
async fn a_leader_restarts_without_a_node_that_is_down() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    cluster.nodes[2].process.stop(libc::SIGKILL).await;
    cluster.restart_leader(None).await;
    let session = cluster.session().await;
    assert_eq!(session.row(TOTALS).await, ALL_FACTS);

    // The keepers shrink with the cluster, so the last node is enough for a recovery.
    let keepers = "SELECT COUNT(*) FROM stv_nodes WHERE keeps_catalog";
    cluster.wait_until_whole(2).await;
    session.wait_for_rows(keepers, &["2"]).await;
    cluster.nodes[1].process.stop(libc::SIGKILL).await;
    session.wait_for_rows(keepers, &["1"]).await;
    session.run(DOUBLE).await;
    cluster.recover_leader().await;
    assert_eq!(cluster.session().await.row(TOTALS).await, DOUBLED);
}

#[tokio::test]
async fn with_too_few_keepers_nothing_commits_and_reads_go_on() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[("SLIPHER_COPIES", "3")]).await;
    let session = cluster.session().await;
    for node in &mut cluster.nodes[1..] {
        node.process.stop(libc::SIGKILL).await;
    }
    assert_mentions(session.error(DOUBLE).await.message(), "keep the catalog");
    cluster.restart_leader(None).await;
    let session = cluster.session().await;
    assert_eq!(session.row(TOTALS).await, ALL_FACTS);
    cluster.restart_node(1, None).await;
    session.run(DOUBLE).await;
    assert_eq!(session.row(TOTALS).await, DOUBLED);
}

#[tokio::test]
async fn a_recovery_looks_past_a_keeper_that_was_replaced() {
    let mut cluster = cluster_with_facts(Layout::Nodes(2), &[]).await;
    let session = cluster.session().await;
    cluster.nodes[0].process.stop(libc::SIGKILL).await;
    session
        .wait_for_rows("SELECT COUNT(*) FROM stv_nodes WHERE keeps_catalog", &["1"])
        .await;
    cluster.nodes[1].process.stop(libc::SIGKILL).await;
    cluster.restart_node(0, None).await;
    cluster.add_node().await;
    session.run(DOUBLE).await;

    for node in [0, 2] {
        cluster.nodes[node].process.signal(libc::SIGSTOP);
    }
    cluster.begin_recovery().await;
    let _replaced = cluster.start_node(1, None);
    wait_for_log(&cluster.leader, "1 of the catalog's 1 keepers").await;
    for node in [0, 2] {
        cluster.nodes[node].process.signal(libc::SIGCONT);
    }
    cluster.url = cluster.leader.announcement("ready: ").await;
    assert_eq!(cluster.session().await.row(TOTALS).await, DOUBLED);
}
