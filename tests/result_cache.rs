//! A repeated query is answered from the cache only while its answer cannot have changed.

use crate::support::{Cluster, Layout, Session};

const TOTAL: &str = "SELECT SUM(a) FROM t";

async fn start() -> (Cluster, Session) {
    let cluster = Cluster::with_memory(Layout::OneProcess { slices: 2 }, "256MB").await;
    let session = Session::with_defaults(&cluster.url).await.unwrap();
    session.run("CREATE TABLE t (a INT, b INT)").await;
    session.run("INSERT INTO t VALUES (1, 10), (2, 20)").await;
    (cluster, session)
}

/// The rows, and whether they came from the cache.
async fn ask(session: &Session, sql: &str) -> (String, bool) {
    let rows = session.rows(sql).await.join(" ");
    let last = "SELECT result_cache_hit FROM sys_query_history
        WHERE session_id = pg_backend_pid() AND status = 'success' ORDER BY query_id DESC LIMIT 1";
    (rows, session.row(last).await == "t")
}

/// The query runs, and is then remembered.
async fn assert_runs_once(session: &Session, sql: &str, rows: &str) {
    assert_eq!(ask(session, sql).await, (rows.into(), false), "{sql}");
    assert_eq!(ask(session, sql).await, (rows.into(), true), "{sql}");
}

#[tokio::test]
async fn every_change_to_a_table_makes_a_query_run_again() {
    let (_cluster, session) = start().await;
    assert_runs_once(&session, TOTAL, "3").await;
    for (change, total) in [
        ("INSERT INTO t VALUES (4, 40)", "7"),
        ("DELETE FROM t WHERE a = 1", "6"),
        ("UPDATE t SET a = a + 1", "8"),
        ("ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a", "60"),
        ("TRUNCATE t", "NULL"),
        ("DROP TABLE t; CREATE TABLE t AS SELECT 9 AS a", "9"),
        ("CREATE TEMP TABLE t AS SELECT 11 AS a", "11"),
    ] {
        session.run(change).await;
        assert_runs_once(&session, TOTAL, total).await;
    }
    session.run("CREATE TABLE other AS SELECT 1 AS a").await;
    assert_eq!(ask(&session, TOTAL).await, ("11".into(), true));
}

#[tokio::test]
async fn each_transaction_gets_the_answer_of_its_own_snapshot() {
    let (cluster, reader) = start().await;
    let writer = Session::with_defaults(&cluster.url).await.unwrap();
    reader.run("BEGIN").await;
    assert_runs_once(&reader, TOTAL, "3").await;
    assert_eq!(ask(&writer, TOTAL).await, ("3".into(), true));

    writer.run("BEGIN; INSERT INTO t VALUES (4, 40)").await;
    assert_eq!(writer.row(TOTAL).await, "7");
    assert_eq!(reader.row(TOTAL).await, "3");
    writer.run("ROLLBACK; INSERT INTO t VALUES (5, 50)").await;
    assert_runs_once(&writer, TOTAL, "8").await;
    assert_eq!(reader.row(TOTAL).await, "3");
    reader.run("COMMIT").await;
    assert_eq!(ask(&reader, TOTAL).await, ("8".into(), true));
}

#[tokio::test]
async fn the_same_text_can_be_another_question() {
    let (_cluster, session) = start().await;
    let function = |body| {
        format!(
            "CREATE OR REPLACE FUNCTION f_it (INT) RETURNS INT STABLE
            AS $$ SELECT {body} $$ LANGUAGE sql"
        )
    };
    let hour = "SELECT MAX(EXTRACT(hour FROM
        DATEADD(hour, a, TIMESTAMP '2024-01-01')::TIMESTAMPTZ AT TIME ZONE 'UTC')) FROM t";
    for (change, sql, rows) in [
        (&*function("$1 + 1"), "SELECT MAX(f_it(a)) FROM t", "3"),
        (&*function("$1 + 2"), "SELECT MAX(f_it(a)) FROM t", "4"),
        (
            "CREATE VIEW v AS SELECT a FROM t",
            "SELECT MIN(a) FROM v",
            "1",
        ),
        (
            "CREATE OR REPLACE VIEW v AS SELECT b AS a FROM t",
            "SELECT MIN(a) FROM v",
            "10",
        ),
        ("SET timezone TO 'UTC'", hour, "2"),
        ("SET timezone TO 'America/New_York'", hour, "7"),
        (
            "PREPARE p (INT) AS SELECT b FROM t WHERE a = $1",
            "EXECUTE p (1)",
            "10",
        ),
        ("", "EXECUTE p (2)", "20"),
    ] {
        session.run(change).await;
        assert_runs_once(&session, sql, rows).await;
    }
}

#[tokio::test]
async fn what_may_differ_or_is_large_always_runs() {
    let (_cluster, session) = start().await;
    let large = "CREATE TABLE large AS SELECT REPEAT('x', 1000) || n AS s
        FROM generate_series(1, 2000) AS g (n)";
    session.run(large).await;
    for sql in [
        "SELECT MAX(a + RANDOM()) FROM t",
        "SELECT COUNT(*) FROM t, stl_query",
        "WITH r AS (SELECT RANDOM() AS x FROM t) SELECT MAX(r.x + s.x) FROM r, r AS s",
    ] {
        assert_ne!(ask(&session, sql).await, ask(&session, sql).await, "{sql}");
        assert!(!ask(&session, sql).await.1, "{sql}");
    }
    session.run("SELECT s FROM large").await;
    assert!(!ask(&session, "SELECT s FROM large").await.1);

    assert_runs_once(&session, TOTAL, "3").await;
    let off = "SET enable_result_cache_for_session TO off";
    session.run(off).await;
    assert_eq!(ask(&session, TOTAL).await, ("3".into(), false));
}
