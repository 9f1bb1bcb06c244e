//! A panic fails one statement, and never gives a short result.

use tokio_postgres::error::SqlState;

use crate::support::facts::{ALL_FACTS, DOUBLE, DOUBLED, TOTALS, cluster_with_facts};
use crate::support::{Cluster, Layout, Session};

/// Makes one statement panic, and returns a session on which to try it again.
async fn check_panics(cluster: &mut Cluster, failpoints: &str, sql: &str) -> Session {
    cluster.arm(failpoints).await;
    let session = cluster.session().await;
    let error = session.error(sql).await;
    assert_eq!(error.code(), &SqlState::INTERNAL_ERROR, "{error}");
    session
}

#[tokio::test]
async fn a_panic_in_a_scan_fails_one_query() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = check_panics(&mut cluster, "scan-zone=1*off->1*panic", TOTALS).await;
    assert_eq!(session.row(TOTALS).await, ALL_FACTS);
}

#[tokio::test]
async fn a_panic_in_a_stage_that_has_sent_rows_fails_one_query() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    for (sql, rows) in [
        ("SELECT id FROM facts", 30_000),
        ("SELECT kind, COUNT(*) FROM facts GROUP BY kind", 100),
    ] {
        let session = check_panics(&mut cluster, "stage-batch=1*off->1*panic", sql).await;
        assert_eq!(session.rows(sql).await.len(), rows);
    }
}

#[tokio::test]
async fn a_panic_under_a_broadcast_fails_one_query() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let rows = (0..100).map(|kind| format!("{kind}|kind {kind}"));
    cluster
        .create("kinds", "(kind INT, name VARCHAR(10)) DISTKEY (name)", rows)
        .await;

    let sql = "SELECT COUNT(*) FROM facts f JOIN kinds k ON f.kind = k.kind";
    let session = check_panics(&mut cluster, "broadcast-input=1*panic", sql).await;
    assert_eq!(session.row(sql).await, "30000");
}

#[tokio::test]
async fn a_panic_before_a_commit_adds_no_rows() {
    for failpoints in ["write-before-report=1*panic", "before-commit=1*panic"] {
        let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
        let session = check_panics(&mut cluster, failpoints, DOUBLE).await;
        assert_eq!(session.row(TOTALS).await, ALL_FACTS, "{failpoints}");
        assert_eq!(session.run(DOUBLE).await.count, 30_000, "{failpoints}");
    }
}

#[tokio::test]
async fn a_panic_after_a_commit_keeps_every_row() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = check_panics(&mut cluster, "after-commit=1*panic", DOUBLE).await;

    assert_eq!(session.row(TOTALS).await, DOUBLED);
    cluster.crash_and_restart().await;
    assert_eq!(cluster.session().await.row(TOTALS).await, DOUBLED);
}
