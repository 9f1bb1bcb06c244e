//! What other transactions see and can do while VACUUM or ALTER stores a table's rows anew.

use crate::support::{Cluster, Layout, Session, wait_until};

const STYLES: [&str; 3] = ["DISTSTYLE EVEN", "DISTKEY (id)", "DISTSTYLE ALL"];
/// Of the ids from 1 to 1,000.
const SUM: i64 = 500_500;

async fn start() -> (Cluster, Session, Session) {
    let cluster = Cluster::start(Layout::Processes).await;
    let (first, second) = (cluster.session().await, cluster.session().await);
    (cluster, first, second)
}

/// In three writes, of which the last has only the id 1,000. Sorting reverses the rows.
async fn fill(session: &Session, style: &str) {
    let create =
        format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT, k INT) {style} SORTKEY (k)");
    session.run(&create).await;
    for range in ["1, 600", "601, 999", "1000, 1000"] {
        session
            .run(&format!(
                "INSERT INTO t SELECT n, -n FROM generate_series({range}) g(n)"
            ))
            .await;
    }
}

async fn assert_holds(session: &Session, rows: i64, sum: i64) {
    let sql = "SELECT count(*), sum(id), count(DISTINCT id) FROM t";
    assert_eq!(session.row(sql).await, format!("{rows}|{sum}|{rows}"));
}

/// Runs `rewrite` until it has its draft and waits for `holder`, which then runs `ending`.
async fn meet(rewriter: &Session, rewrite: &str, holder: &Session, ending: &str) {
    let waiters = "SELECT count(*) FROM stv_locks WHERE lock_status = 'Waiting for lock'";
    tokio::join!(rewriter.run(rewrite), async {
        holder.wait_for_rows(waiters, &["1"]).await;
        holder.run(ending).await;
    });
}

#[tokio::test]
async fn writes_that_land_during_a_rewrite_are_kept() {
    let (mut cluster, rewriter, writer) = start().await;
    for style in STYLES {
        for rewrite in [
            "VACUUM t",
            "ALTER TABLE t ALTER DISTKEY k",
            "ALTER TABLE t ALTER DISTSTYLE AUTO",
        ] {
            fill(&writer, style).await;
            writer.run("DELETE FROM t WHERE id = 5").await;
            writer
                .run("BEGIN; DELETE FROM t WHERE id IN (7, 700, 1000)")
                .await;
            let ending =
                "UPDATE t SET id = 2000 WHERE id = 9; INSERT INTO t VALUES (3000, 0); COMMIT";
            meet(&rewriter, rewrite, &writer, ending).await;
            assert_holds(&writer, 997, SUM - 1721 + 5000).await;
            let joined = "SELECT count(*) FROM t a JOIN t b USING (k)";
            assert_eq!(writer.row(joined).await, "997", "{style} {rewrite}");
        }
    }
    cluster.crash_and_restart().await;
    assert_holds(&cluster.session().await, 997, SUM - 1721 + 5000).await;
}

#[tokio::test]
async fn an_older_transaction_changes_rows_that_have_moved() {
    let (mut cluster, rewriter, old) = start().await;
    for style in STYLES {
        fill(&old, style).await;
        old.run("BEGIN; SELECT count(*) FROM t").await;
        rewriter.run("DELETE FROM t WHERE id = 1; VACUUM t").await;
        rewriter
            .run("DELETE FROM t WHERE id = 2; VACUUM REINDEX t")
            .await;
        rewriter.run("DELETE FROM t WHERE id = 3").await;

        assert_eq!(
            old.run("DELETE FROM t WHERE id IN (10, 700, 1000)")
                .await
                .count,
            3
        );
        assert_eq!(
            old.run("UPDATE t SET id = id + 2000 WHERE id IN (10, 11)")
                .await
                .count,
            1
        );
        assert_holds(&old, 997, SUM - 1710 + 2000).await;
        old.run("COMMIT").await;
        assert_holds(&old, 994, SUM - 1716 + 2000).await;
    }
    cluster.crash_and_restart().await;
    assert_holds(&cluster.session().await, 994, SUM - 1716 + 2000).await;
}

#[tokio::test]
async fn a_rewrite_hides_no_conflict() {
    let (_cluster, other, old) = start().await;
    for style in STYLES {
        for change in [
            "DELETE FROM t WHERE id = 7; VACUUM t",
            "VACUUM t; UPDATE t SET k = 0 WHERE id = 7",
            "VACUUM t; DELETE FROM t WHERE id = 7; VACUUM REINDEX t",
            "VACUUM t; TRUNCATE t",
        ] {
            fill(&old, style).await;
            old.run("BEGIN; SELECT count(*) FROM t").await;
            other.run(change).await;
            assert_eq!(
                old.code("DELETE FROM t WHERE id IN (7, 8)").await,
                "40001",
                "{style} {change}"
            );
            old.run("ROLLBACK").await;
        }
    }
}

#[tokio::test]
async fn after_a_new_distribution_an_older_transaction_deletes_but_cannot_add() {
    let (cluster, other, old) = start().await;
    for style in STYLES {
        fill(&old, style).await;
        let late = cluster.session().await;
        for session in [&old, &late] {
            session.run("BEGIN; SELECT count(*) FROM t").await;
        }
        other.run("ALTER TABLE t ALTER DISTKEY k").await;
        old.run("DELETE FROM t WHERE id <= 100; COMMIT").await;
        late.run("INSERT INTO t VALUES (0, 0)").await;
        assert_eq!(late.code("COMMIT").await, "40001");
        assert_holds(&old, 900, SUM - 5050).await;
    }
}

#[tokio::test]
async fn an_alter_from_an_older_snapshot_converts_the_newer_rows_too() {
    let (_cluster, other, old) = start().await;
    fill(&old, "DISTKEY (id)").await;
    old.run("BEGIN; SELECT count(*) FROM t").await;
    other
        .run("INSERT INTO t VALUES (2000, 1); DELETE FROM t WHERE id = 1; VACUUM t")
        .await;
    old.run("ALTER TABLE t ALTER DISTKEY k; DELETE FROM t WHERE id = 2; COMMIT")
        .await;
    assert_holds(&old, 999, SUM + 1997).await;
    assert_eq!(old.row("SELECT id FROM t WHERE k = 1").await, "2000");
}

#[tokio::test]
async fn earlier_versions_and_clones_keep_their_rows() {
    let (_cluster, session, _) = start().await;
    fill(&session, "DISTKEY (id)").await;
    session.run("CREATE TABLE twin CLONE t").await;
    let then = session.row("SELECT sysdate").await;
    session.run("DELETE FROM t WHERE id > 500; VACUUM t").await;
    session.run("ALTER TABLE t ALTER DISTKEY k").await;
    let sql =
        format!("SELECT sum(old.id) FROM t AS OF TIMESTAMP '{then}' old JOIN twin USING (id)");
    assert_eq!(session.row(&sql).await, SUM.to_string());
}

#[tokio::test]
async fn a_table_that_is_emptied_or_dropped_during_a_vacuum_stays_so() {
    let (_cluster, rewriter, other) = start().await;
    fill(&other, "DISTSTYLE EVEN").await;
    other.run("BEGIN; LOCK t").await;
    meet(
        &rewriter,
        "VACUUM t",
        &other,
        "DELETE FROM t; INSERT INTO t VALUES (4, 4); COMMIT",
    )
    .await;
    assert_holds(&other, 1, 4).await;
    other.run("BEGIN; LOCK t").await;
    meet(
        &rewriter,
        "VACUUM REINDEX t",
        &other,
        "DROP TABLE t; COMMIT",
    )
    .await;
    assert_eq!(other.code("SELECT * FROM t").await, "42P01");
}

#[tokio::test]
async fn a_sort_that_outgrows_memory_leaves_segments_that_do_not_overlap() {
    const ROWS: u64 = 600_000;
    let cluster = Cluster::with_memory(Layout::OneProcess { slices: 1 }, "32MB").await;
    let rows = (0..ROWS).map(|row| format!("{row}|{0}|the label of {0}", row * 7_919 % ROWS));
    cluster
        .create("t", "(id INT, k INT, label VARCHAR) DISTSTYLE EVEN", rows)
        .await;
    let session = cluster.session().await;
    session.run("ALTER TABLE t ALTER SORTKEY (k)").await;

    let sql = "SELECT count(*) > 3, sum(maxvalue - minvalue + 1) FROM stv_blocklist WHERE col = 1";
    assert_eq!(session.row(sql).await, format!("t|{ROWS}"));
    let sql = format!("SELECT count(*) FROM t WHERE k = id::BIGINT * 7919 % {ROWS}");
    assert_eq!(session.row(&sql).await, ROWS.to_string());
}

#[tokio::test]
async fn an_idle_snapshot_keeps_only_the_rewrites_that_it_could_follow() {
    let (cluster, session, idle) = start().await;
    session
        .run("ALTER DATABASE dev RETENTION '0 seconds'")
        .await;
    fill(&session, "DISTSTYLE ALL").await;
    idle.run("BEGIN; SELECT count(*) FROM t").await;
    session.run("VACUUM t; VACUUM REINDEX t").await;
    session
        .run("CREATE TABLE later DISTSTYLE ALL AS SELECT * FROM t")
        .await;
    session
        .run("VACUUM REINDEX later; VACUUM REINDEX later")
        .await;

    // The three writes, two rewrites with their origins, and the last of the other table.
    wait_until("a sweep", async || cluster.segment_files(0).len() == 8).await;
    idle.run("DELETE FROM t WHERE id = 1; COMMIT").await;
    assert_holds(&idle, 999, SUM - 1).await;
    wait_until("a sweep", async || cluster.segment_files(0).len() == 2).await;
}
