//! What the system tables remember of statements.

use crate::support::{Cluster, Layout};

#[tokio::test]
async fn statements_are_remembered_across_a_crash() {
    let mut cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    let file = cluster.import("t.tbl", "1\n2\n3\n");
    let copy = format!("COPY t FROM '{file}' CREDENTIALS");
    session.run("CREATE TABLE t (n INT) DISTSTYLE EVEN").await;
    session
        .run(&format!(
            "{copy} 'aws_access_key_id=a;aws_secret_access_key=hush'"
        ))
        .await;
    session
        .run("SET query_group TO 'é';; /* née */ SELECT n FROM t WHERE n > 1 ; RESET query_group")
        .await;
    session.error("SELECT 1 / (n - 3) FROM t").await;

    cluster.crash_and_restart().await;
    let session = cluster.session().await;
    let sql = "SELECT label, querytxt, aborted, endtime >= starttime FROM stl_query ORDER BY query";
    let expected = [
        &format!("default|{copy}|0|t"),
        "é|/* née */ SELECT n FROM t WHERE n > 1|0|t",
        "default|SELECT 1 / (n - 3) FROM t|1|t",
    ];
    assert_eq!(session.rows(sql).await, expected);

    let sql =
        "SELECT query_type, status, returned_rows, error_message IS NULL FROM sys_query_history
        WHERE status <> 'failed' OR error_message ILIKE '%zero%' ORDER BY query_id";
    let rows = session.rows(sql).await;
    assert_eq!(
        rows[..3],
        ["DDL|success|0|t", "COPY|success|0|t", "SELECT|success|2|t"]
    );
    assert!(
        rows[3].starts_with("SELECT|failed|") && rows[3].ends_with("|f"),
        "{rows:?}"
    );
    assert_eq!(rows[4..], ["SELECT|success|3|t", "SELECT|planning|0|t"]);

    let sql =
        "SELECT s.label, rows, is_diskbased FROM svl_query_summary s JOIN stl_query q USING (query)
        WHERE q.label = 'é' OR querytxt LIKE 'COPY%' ORDER BY query, step";
    assert_eq!(
        session.rows(sql).await,
        ["Load into t|3|f", "Seq Scan on t|2|f", "Network|2|f"]
    );

    let sql = "SELECT user_name, db_name, pid = pg_backend_pid() FROM stv_recents WHERE status = 'Running'";
    assert_eq!(session.rows(sql).await, ["admin|dev|t"]);
    let sql = "SELECT COUNT(*) = COUNT(DISTINCT transaction_id) FROM sys_query_history";
    assert_eq!(session.row(sql).await, "t");
}
