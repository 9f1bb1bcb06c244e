//! Clones and earlier versions, and when their files go.

use crate::support::{Cluster, Layout, NODES, Session, wait_until};

fn files(cluster: &Cluster) -> usize {
    (0..NODES)
        .map(|node| cluster.segment_files(node).len())
        .sum()
}

async fn now(session: &Session) -> String {
    format!("AS OF TIMESTAMP '{}'", session.row("SELECT sysdate").await)
}

async fn loaded() -> (Cluster, Session) {
    let cluster = Cluster::start(Layout::Processes).await;
    cluster
        .create(
            "t",
            "(id INT DISTKEY, n INT)",
            (1..=1000).map(|id| format!("{id}|1")),
        )
        .await;
    let session = cluster.session().await;
    (cluster, session)
}

#[tokio::test]
async fn every_earlier_version_can_be_read_and_cloned_after_a_restart() {
    let (mut cluster, session) = loaded().await;
    let mut versions = Vec::new();
    for (change, expected) in [
        ("SELECT 1", "1000|1000"),
        ("DELETE FROM t WHERE id > 900", "900|900"),
        ("UPDATE t SET n = 3 WHERE id <= 100", "900|1100"),
        (
            "ALTER TABLE t ADD extra INT; INSERT INTO t VALUES (0, 5, 5)",
            "901|1105",
        ),
        ("TRUNCATE t", "0|NULL"),
    ] {
        session.run(change).await;
        versions.push((now(&session).await, expected));
    }
    session.run("ALTER TABLE t DROP n").await;

    cluster.crash_and_restart().await;
    let session = cluster.session().await;
    for (as_of, expected) in &versions {
        for table in [
            format!("t {as_of} x"),
            format!("public.t AS x {as_of}"),
            format!("t x {as_of}"),
        ] {
            assert_eq!(
                session
                    .row(&format!("SELECT count(*), sum(x.n) FROM {table}"))
                    .await,
                *expected
            );
        }
        session
            .run(&format!("CREATE TABLE c CLONE t {as_of}"))
            .await;
        assert_eq!(
            session.row("SELECT count(*), sum(n) FROM c").await,
            *expected
        );
        session.run("DROP TABLE c").await;
    }
    let (before, after) = (&versions[0].0, &versions[2].0);
    let changed =
        format!("SELECT count(*) FROM t {before} a JOIN t {after} b ON a.id = b.id AND a.n <> b.n");
    assert_eq!(session.row(&changed).await, "100");
}

#[tokio::test]
async fn an_earlier_version_leaves_the_cache_and_can_still_be_read() {
    let (_cluster, session) = loaded().await;
    let is_cached = "SELECT DISTINCT memory_used_bytes > 0 FROM stv_nodes";
    let full = now(&session).await;
    assert_eq!(session.row("SELECT sum(id * n) FROM t").await, "500500");
    session.wait_for_rows(is_cached, &["t"]).await;
    session.run("TRUNCATE t").await;
    session.wait_for_rows(is_cached, &["f"]).await;
    let earlier = format!("SELECT sum(id * n) FROM t {full}");
    assert_eq!(session.row(&earlier).await, "500500");
}

#[tokio::test]
async fn a_clone_shares_files_and_keeps_them_after_its_source_has_gone() {
    let (cluster, session) = loaded().await;
    let original = files(&cluster);
    session.run("CREATE TABLE c CLONE t").await;
    assert_eq!(files(&cluster), original);
    session
        .run("INSERT INTO t VALUES (0, 0); DROP TABLE t")
        .await;
    wait_until("the source's own file to go", async || {
        files(&cluster) == original
    })
    .await;
    assert_eq!(session.row("SELECT count(*) FROM c").await, "1000");
    session.run("DROP TABLE c").await;
    wait_until("the shared files to go", async || files(&cluster) == 0).await;
}

#[tokio::test]
async fn versions_go_after_their_retention_but_not_from_under_a_reader() {
    let (cluster, session) = loaded().await;
    let (full, original, reader) = (
        now(&session).await,
        files(&cluster),
        cluster.session().await,
    );
    reader
        .run("BEGIN; SELECT count(*) FROM t WHERE false")
        .await;
    session.run("DELETE FROM t").await;
    session
        .run("ALTER DATABASE dev RETENTION '0 seconds'")
        .await;
    assert_eq!(
        session.code(&format!("SELECT * FROM t {full}")).await,
        "22023"
    );
    wait_until("the bitmaps to go", async || files(&cluster) == original).await;
    assert_eq!(reader.row("SELECT sum(n) FROM t").await, "1000");
    reader.run("COMMIT").await;
    wait_until("the rows to go", async || files(&cluster) == 0).await;
}

#[tokio::test]
async fn temporary_tables_go_with_their_session_and_after_a_crash() {
    let (mut cluster, session) = loaded().await;
    let (original, create) = (files(&cluster), "CREATE TEMP TABLE mine AS SELECT * FROM t");
    session.run(create).await;
    assert!(files(&cluster) > original);
    drop(session);
    wait_until("a session's files to go", async || {
        files(&cluster) == original
    })
    .await;

    let session = cluster.session().await;
    session.run(create).await;
    cluster.crash_and_restart().await;
    wait_until("a crashed session's files to go", async || {
        files(&cluster) == original
    })
    .await;
    assert_eq!(
        cluster
            .session()
            .await
            .row("SELECT DISTINCT name FROM stv_tbl_perm")
            .await,
        "t"
    );
}

#[tokio::test]
async fn a_change_that_came_after_the_snapshot_is_out_of_reach() {
    let (cluster, session) = loaded().await;
    let reader = cluster.session().await;
    reader.run("BEGIN; SELECT count(*) FROM t").await;
    session.run("DELETE FROM t").await;
    let query = format!("SELECT count(*) FROM t {}", now(&session).await);
    assert_eq!(reader.code(&query).await, "22023");
    assert_eq!(session.row(&query).await, "0");
}
