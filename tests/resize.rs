//! A cluster grows, shrinks and changes its slices while it is in use.

use std::cell::Cell;

use crate::support::facts::{ALL_FACTS, TOTALS, cluster_with_facts};
use crate::support::{Cluster, Layout, Session, wait_until};

/// Runs `change` beside a client that writes and joins, and that must see no error or wrong answer.
async fn under_load(session: &Session, change: impl Future<Output = ()>) {
    session
        .run("CREATE TABLE IF NOT EXISTS marks (id INT, turn INT) DISTKEY (id); DELETE FROM marks")
        .await;
    let is_over = Cell::new(false);
    let load = async {
        for turn in 1.. {
            let was_over = is_over.get();
            session
                .run(&format!(
                    "INSERT INTO marks SELECT id, {turn} FROM facts WHERE id <= 20"
                ))
                .await;
            assert_eq!(
                session
                    .run("UPDATE marks SET turn = 0 WHERE id = 7")
                    .await
                    .count,
                turn
            );
            let joined = session
                .row("SELECT COUNT(*), SUM(kind) FROM facts JOIN marks USING (id)")
                .await;
            assert_eq!(joined, format!("{}|{}", 20 * turn, 210 * turn));
            if was_over {
                break;
            }
        }
    };
    tokio::join!(load, async {
        change.await;
        is_over.set(true);
    });
    assert_eq!(session.row(TOTALS).await, ALL_FACTS);
}

#[tokio::test]
async fn two_nodes_become_three_and_two_again() {
    let mut cluster = cluster_with_facts(Layout::Nodes(2), &[]).await;
    let (client, admin) = (cluster.session().await, cluster.session().await);
    let shares = "SELECT COUNT(*) FROM stv_slices GROUP BY node ORDER BY 1";
    let servers = "SELECT slice, node FROM stv_slices WHERE node < 2";
    let before = admin.rows(servers).await;
    under_load(&client, async {
        cluster.add_node().await;
        admin.wait_for_rows(shares, &["1", "1", "2"]).await;
    })
    .await;
    assert!(
        admin
            .rows(servers)
            .await
            .iter()
            .all(|row| before.contains(row))
    );

    let drop = format!("ALTER CLUSTER DROP NODE {}", cluster.nodes[0].number);
    under_load(&client, async { _ = admin.run(&drop).await }).await;
    assert!(cluster.nodes[0].process.exit().await.success());
    assert_eq!(admin.rows(shares).await, ["2", "2"]);
    assert_eq!(
        admin
            .row("SELECT SUM(missing_copies) FROM stv_slice_copies")
            .await,
        "0"
    );
    assert_eq!(admin.code("ALTER CLUSTER DROP NODE 9").await, "42704");

    // A node that is down can be dropped too, but not the last.
    cluster.restart_leader(None).await;
    cluster.nodes[1].process.stop(libc::SIGKILL).await;
    let admin = cluster.session().await;
    admin
        .run(&format!(
            "ALTER CLUSTER DROP NODE {}",
            cluster.nodes[1].number
        ))
        .await;
    assert_eq!(admin.code("ALTER CLUSTER DROP NODE 2").await, "55000");
    assert_eq!(admin.row(TOTALS).await, ALL_FACTS);
}

#[tokio::test]
async fn a_node_leaves_only_when_an_open_cursor_and_an_open_write_are_safe() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[("SLIPHER_COPIES", "1")]).await;
    let [reader, writer, admin] = [
        cluster.session().await,
        cluster.session().await,
        cluster.session().await,
    ];
    reader
        .run("BEGIN; DECLARE c CURSOR FOR SELECT id, REPEAT('x', 500) FROM facts; FETCH 1 FROM c")
        .await;
    writer
        .run("BEGIN; INSERT INTO facts SELECT -id, 0 FROM facts")
        .await;
    let drop = format!("ALTER CLUSTER DROP NODE {}", cluster.nodes[0].number);
    let dropping = admin.blocked(&drop).await;
    assert_eq!(reader.run("FETCH ALL FROM c").await.rows.len(), 29_999);
    dropping.await.unwrap();
    cluster.nodes[0].process.exit().await;
    writer.run("COMMIT").await;
    assert_eq!(admin.row(TOTALS).await, "60000|0|1485000");
}

async fn check_is_spread_over(session: &Session, table: &str, slices: u32) {
    let filled = format!("SELECT COUNT(*) FROM stv_tbl_perm WHERE name = '{table}' AND rows > 0");
    assert_eq!(session.row(&filled).await, slices.to_string());
}

#[tokio::test]
async fn the_slice_count_changes_by_a_rewrite() {
    let cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let (client, admin) = (cluster.session().await, cluster.session().await);
    admin
        .run("CREATE TABLE spread DISTSTYLE EVEN AS SELECT * FROM facts")
        .await;
    let then = admin.row("SELECT SYSDATE").await;
    for slices in [11, 2] {
        under_load(&client, async {
            _ = admin
                .run(&format!("ALTER CLUSTER SET SLICES {slices}"))
                .await
        })
        .await;
        check_is_spread_over(&admin, "facts", slices).await;
        check_is_spread_over(&admin, "spread", slices).await;
        let earlier = format!(
            "SELECT COUNT(*) FROM facts AS OF TIMESTAMP '{then}' a JOIN facts b USING (id) WHERE a.id IN (7, 8, 9)"
        );
        assert_eq!(admin.row(&earlier).await, "3");
    }
    assert_eq!(admin.code("ALTER CLUSTER SET SLICES 0").await, "22023");
}

#[tokio::test]
async fn rows_that_were_spread_for_another_count_stay_right_until_upkeep_moves_them() {
    let cluster = Cluster::with_upkeep(Layout::OneProcess { slices: 5 }).await;
    let (writer, admin) = (cluster.session().await, cluster.session().await);
    admin.run("CREATE TABLE t (id INT) DISTKEY (id)").await;
    writer
        .run("BEGIN; INSERT INTO t SELECT * FROM generate_series(1, 1000)")
        .await;
    admin.run("ALTER CLUSTER SET SLICES 2").await;
    writer.run("INSERT INTO t SELECT * FROM t").await;
    assert_eq!(
        writer
            .run("UPDATE t SET id = id + 1000 WHERE id > 900")
            .await
            .count,
        200
    );
    let pairs = "SELECT COUNT(*) FROM (SELECT id FROM t GROUP BY id HAVING COUNT(*) = 2) p JOIN t USING (id)";
    assert_eq!(writer.row(pairs).await, "2000");
    writer.run("COMMIT").await;
    wait_until("the join to move no row", async || {
        admin
            .rows("EXPLAIN SELECT * FROM t a JOIN t b USING (id)")
            .await
            .concat()
            .contains("DS_DIST_NONE")
    })
    .await;
    assert_eq!(admin.row(pairs).await, "2000");
}
