//! ANALYZE, as the planner's estimates show it.

use crate::support::{Cluster, Layout, Session};

/// How many groups the planner expects.
async fn groups(session: &Session, column: &str) -> u64 {
    let plan = session
        .rows(&format!("EXPLAIN SELECT {column} FROM t GROUP BY 1"))
        .await;
    let (_, rest) = plan[0].split_once("rows=").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}

async fn start(style: &str) -> (Cluster, Session) {
    let cluster = Cluster::start(Layout::Processes).await;
    let rows = (0..20_000).map(|n| format!("{n}|{0}|kind {0} ", n % 1000));
    let definition = format!("(n INT, kind INT, label VARCHAR(12)) {style}");
    cluster.create("t", &definition, rows).await;
    let session = cluster.session().await;
    (cluster, session)
}

#[tokio::test]
async fn deleted_values_leave_the_statistics_for_good() {
    for style in ["DISTKEY (n)", "DISTSTYLE ALL"] {
        let (mut cluster, session) = start(style).await;
        session.run("DELETE FROM t WHERE kind >= 100").await;
        assert!(groups(&session, "kind").await > 900);

        session.run("ANALYZE t (kind)").await;
        assert!((90..110).contains(&groups(&session, "kind").await));
        assert!(groups(&session, "label").await > 900);
        session.run("ANALYZE").await;

        cluster.crash_and_restart().await;
        let session = cluster.session().await;
        assert!((90..110).contains(&groups(&session, "label").await));
        // Values that are written again are known for the same ones.
        session.run("INSERT INTO t SELECT * FROM t").await;
        assert!((90..110).contains(&groups(&session, "label").await));
        assert!((90..110).contains(&groups(&session, "kind").await));
    }
}

#[tokio::test]
async fn a_table_that_has_changed_little_is_skipped() {
    let (_cluster, session) = start("DISTSTYLE EVEN").await;
    session.run("DELETE FROM t WHERE kind >= 920").await;
    let before = groups(&session, "kind").await;
    session.run("ANALYZE VERBOSE t PREDICATE COLUMNS").await;
    assert_eq!(groups(&session, "kind").await, before);
    session.run("SET analyze_threshold_percent TO 0.5").await;
    session.run("ANALYSE t ALL COLUMNS").await;
    assert!(groups(&session, "kind").await < before);

    for (sql, code) in [
        ("SET analyze_threshold_percent TO 101", "22023"),
        ("ANALYZE missing", "42P01"),
        ("ANALYZE t (missing)", "42703"),
        ("ANALYZE COMPRESSION t (missing)", "42703"),
    ] {
        assert_eq!(session.code(sql).await, code, "{sql}");
    }
}

#[tokio::test]
async fn it_neither_conflicts_with_a_writer_nor_forgets_its_blanks() {
    let (cluster, analyst) = start("DISTSTYLE EVEN").await;
    let writer = cluster.session().await;
    analyst.run("UPDATE t SET label = 'bare'").await;
    analyst.run("BEGIN; ANALYZE t").await;
    writer.run("INSERT INTO t VALUES (0, 0, 'bare ')").await;
    analyst.run("COMMIT").await;
    let sql = "SELECT COUNT(*) FROM t GROUP BY label";
    assert_eq!(analyst.rows(sql).await, ["20001"]);

    analyst.run("SET analyze_threshold_percent TO 0").await;
    analyst.run("BEGIN; ANALYZE t").await;
    writer.run("DROP TABLE t").await;
    analyst.run("COMMIT").await;
}

#[tokio::test]
async fn it_does_not_undo_the_statistics_of_a_load_that_it_missed() {
    let (cluster, analyst) = start("DISTSTYLE EVEN").await;
    let writer = cluster.session().await;
    analyst.run("DELETE FROM t WHERE kind >= 10").await;
    analyst.run("BEGIN; ANALYZE t").await;
    writer
        .run("INSERT INTO t SELECT n, n, '' FROM generate_series(1, 1000) g(n)")
        .await;
    analyst.run("COMMIT").await;
    assert!(groups(&analyst, "kind").await > 900);
}
