//! The maintenance that nobody asks for.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::{Cluster, Layout, NODES, wait_until};

#[tokio::test]
async fn small_writes_are_merged_and_deleted_rows_leave_the_disk() {
    let cluster = Cluster::with_upkeep(Layout::Processes).await;
    let session = cluster.session().await;
    session
        .run("CREATE TABLE t (id INT DISTKEY SORTKEY, label VARCHAR)")
        .await;
    for id in 0..200 {
        session
            .run(&format!("INSERT INTO t VALUES ({id}, 'row {id}')"))
            .await;
    }
    session.run("DELETE FROM t WHERE id % 2 = 1").await;
    let state = "SELECT tbl_rows, unsorted, stats_off, size FROM svv_table_info";
    session.wait_for_rows(state, &["100|0.00|0.00|12"]).await;

    session
        .run("ALTER DATABASE dev RETENTION '0 seconds'")
        .await;
    let files = || (0..NODES).map(|node| cluster.segment_files(node).len());
    wait_until("two copies of one file for each slice", async || {
        files().all(|count| count == 4)
    })
    .await;
    let sql = "SELECT count(*), sum(id) FROM t WHERE label = 'row ' || id";
    assert_eq!(session.row(sql).await, "100|9900");
}

#[tokio::test]
async fn an_auto_table_that_outgrows_all_is_left_with_one_copy() {
    let cluster = Cluster::with_upkeep(Layout::Processes).await;
    let padded = |id: u32| format!("{id}|{id:0999}");
    cluster
        .create("t", "(id INT, pad VARCHAR(999))", (0..100).map(padded))
        .await;
    let session = cluster.session().await;
    let state = "SELECT diststyle, (SELECT sum(rows) FROM stv_tbl_perm) FROM svv_table_info";
    assert_eq!(session.row(state).await, "AUTO(ALL)|300");

    session
        .run(&cluster.copy_statement("t", (100..9000).map(padded)))
        .await;
    session.wait_for_rows(state, &["AUTO(EVEN)|9000"]).await;
    assert_eq!(
        session.row("SELECT count(DISTINCT id) FROM t").await,
        "9000"
    );
}

/// Each writer has rows of its own, so none has cause for a conflict.
#[tokio::test]
async fn writers_never_notice_the_rewrites_beneath_them() {
    const WRITERS: i64 = 3;
    const TURNS: i64 = 25;
    let cluster = Cluster::with_upkeep(Layout::Processes).await;
    let keeper = cluster.session().await;
    for style in ["DISTKEY (turn)", "DISTSTYLE AUTO"] {
        let columns = "(writer INT, turn INT, n INT)";
        keeper
            .run(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t {columns} {style} SORTKEY (n)"
            ))
            .await;
        let write = async |writer| {
            let session = cluster.session().await;
            for turn in 0..TURNS {
                session
                    .run(&format!(
                        "INSERT INTO t VALUES ({writer}, {turn}, 0), ({writer}, -1, 0)"
                    ))
                    .await;
                session.run("BEGIN; SELECT count(*) FROM t").await;
                let deleted = session
                    .run(&format!(
                        "DELETE FROM t WHERE writer = {writer} AND turn < 0"
                    ))
                    .await;
                let updated = session
                    .run(&format!("UPDATE t SET n = n + 1 WHERE writer = {writer}"))
                    .await;
                session.run("COMMIT").await;
                assert_eq!((deleted.count, updated.count), (1, turn as u64 + 1));
            }
        };
        let is_over = AtomicBool::new(false);
        let writing = async {
            futures::future::join_all((0..WRITERS).map(write)).await;
            is_over.store(true, Ordering::Relaxed);
        };
        let vacuuming = async {
            while style.contains("KEY") && !is_over.load(Ordering::Relaxed) {
                keeper.run("VACUUM REINDEX t").await;
            }
        };
        tokio::join!(writing, vacuuming);
        let sql = "SELECT count(*), min(turn + n), max(turn + n) FROM t";
        assert_eq!(
            keeper.row(sql).await,
            format!("{}|{TURNS}|{TURNS}", WRITERS * TURNS)
        );
    }
}

#[tokio::test]
async fn pct_used_is_a_tables_share_of_the_disks() {
    let cluster = Cluster::with_upkeep(Layout::Processes).await;
    let session = cluster.session().await;
    let rows = "SELECT n::BIGINT FROM generate_series(1, 1000000) AS s (n)";
    session
        .run(&format!(
            "CREATE TABLE t (n BIGINT ENCODE RAW) DISTSTYLE EVEN; INSERT INTO t {rows}"
        ))
        .await;
    let is_near = "SELECT abs(pct_used - share) < 0.0001 + share / 20
        FROM svv_table_info, (SELECT 100 * 8e6::FLOAT8 / sum(disk_bytes) AS share FROM stv_nodes)";
    session.wait_for_rows(is_near, &["t"]).await;
}
