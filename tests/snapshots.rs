//! Snapshots, and what comes back from them.

use std::fs;
use std::path::PathBuf;

use tokio::process::Command;

use crate::support::facts::{ALL_FACTS, DOUBLE, DOUBLED, TOTALS, cluster_with_facts};
use crate::support::{Cluster, Layout, assert_mentions, finish};

const ONE: Layout = Layout::OneProcess { slices: 1 };
const VAULT: &str = "IN 's3://vault/nightly' IAM_ROLE default";

fn files_in_vault(cluster: &Cluster) -> Vec<PathBuf> {
    let entries = |dir| {
        fs::read_dir(dir)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    entries(cluster.scratch.path("s3/vault/nightly/files"))
        .flat_map(entries)
        .collect()
}

#[tokio::test]
async fn three_nodes_are_restored_onto_one() {
    let old = cluster_with_facts(Layout::Processes, &[]).await;
    let (session, open) = (old.session().await, old.session().await);
    for sql in [
        "CREATE TABLE kinds (id INT IDENTITY(1, 1), kind INT) DISTSTYLE ALL",
        "INSERT INTO kinds (kind) SELECT DISTINCT kind FROM facts",
        "CREATE TABLE odd CLONE facts; DELETE FROM odd WHERE id % 2 = 0",
        "CREATE TABLE staging BACKUP NO AS SELECT * FROM facts",
        "CREATE MATERIALIZED VIEW cached BACKUP NO AS SELECT COUNT(*) AS n FROM facts",
        "CREATE VIEW joined AS SELECT f.id FROM facts f JOIN odd USING (id) JOIN kinds k ON k.kind = f.kind",
        "CREATE USER ann PASSWORD 'Ann-secret-1'; GRANT SELECT ON joined TO ann",
        "CREATE TEMP TABLE passing AS SELECT 1 AS n",
    ] {
        session.run(sql).await;
    }
    open.run(&format!("BEGIN; {DOUBLE}")).await;
    session
        .run(&format!("CREATE SNAPSHOT monday {VAULT}"))
        .await;
    open.run("COMMIT").await;

    let mut new = Cluster::start(ONE).await;
    let folders = [old.scratch.path("s3/vault"), new.scratch.path("s3")];
    finish(Command::new("cp").arg("-r").args(folders))
        .await
        .output();
    let restore = format!("RESTORE CLUSTER FROM SNAPSHOT monday {VAULT}");
    assert_eq!(session.code(&restore).await, "55000");
    new.session().await.run(&restore).await;
    for _ in ["as restored", "restarted"] {
        let session = new.session().await;
        assert_eq!(session.row(TOTALS).await, ALL_FACTS);
        assert_eq!(session.row("SELECT COUNT(*) FROM staging").await, "0");
        assert_eq!(session.code("SELECT * FROM passing").await, "42P01");
        session.run("SET SESSION AUTHORIZATION ann").await;
        assert_eq!(
            session.row("SELECT COUNT(*), SUM(id) FROM joined").await,
            "15000|225000000"
        );
        assert_eq!(session.code(TOTALS).await, "42501");
        new.crash_and_restart().await;
    }
    let session = new.session().await;
    session
        .run("REFRESH MATERIALIZED VIEW cached; INSERT INTO kinds (kind) VALUES (100)")
        .await;
    assert_eq!(session.row("SELECT n FROM cached").await, "30000");
    assert_eq!(
        session.row("SELECT COUNT(DISTINCT id) FROM kinds").await,
        "101"
    );
    assert_eq!(
        session.run("DELETE FROM odd WHERE id < 100").await.count,
        50
    );
    session
        .run("CREATE TABLE later AS SELECT * FROM odd; ALTER CLUSTER SET SLICES 1")
        .await;
    assert_eq!(
        session
            .row("SELECT COUNT(*) FROM later JOIN odd USING (id)")
            .await,
        "14950"
    );
}

#[tokio::test]
async fn snapshots_share_their_files_and_give_back_one_table() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = cluster.session().await;
    session
        .run(&format!("CREATE SNAPSHOT monday {VAULT}"))
        .await;
    let unload = "UNLOAD ('SELECT 1') TO 's3://vault/' IAM_ROLE default CLEANPATH";
    session.run(unload).await;
    let as_snapshot = format!("{unload} EXTENSION 'slipher-snapshot'");
    assert_eq!(session.code(&as_snapshot).await, "22023");
    let written = |file: &PathBuf| fs::metadata(file).unwrap().modified().unwrap();
    let first = files_in_vault(&cluster);
    let times = Vec::from_iter(first.iter().map(written));
    session.run(DOUBLE).await;
    cluster.nodes[0].process.stop(libc::SIGKILL).await;
    session
        .run(&format!("CREATE SNAPSHOT tuesday {VAULT}"))
        .await;
    assert_eq!((first.len(), files_in_vault(&cluster).len()), (6, 12));
    assert_eq!(Vec::from_iter(first.iter().map(written)), times);
    let listed = session.run(&format!("SHOW SNAPSHOTS {VAULT}")).await.rows;
    let listed = Vec::from_iter(listed.iter().map(|row| [&*row[0], &row[2], &row[3]]));
    assert_eq!(
        listed,
        [["monday", "1", "30000"], ["tuesday", "1", "60000"]]
    );

    let restore = |name| format!("RESTORE TABLE facts FROM SNAPSHOT {name} {VAULT}");
    assert_eq!(session.code(&restore("monday")).await, "42P07");
    session
        .run(&format!(
            "BEGIN; DROP TABLE facts; {}; COMMIT",
            restore("monday")
        ))
        .await;
    assert_eq!(session.row(TOTALS).await, ALL_FACTS);
    session.run(&format!("DROP SNAPSHOT monday {VAULT}")).await;
    session
        .run(&format!(
            "RESTORE TABLE dev.public.facts AS again FROM SNAPSHOT tuesday {VAULT}"
        ))
        .await;
    cluster.nodes[1].process.stop(libc::SIGKILL).await;
    assert_eq!(
        session.row(&TOTALS.replace("facts", "again")).await,
        DOUBLED
    );
    session.run(&format!("DROP SNAPSHOT tuesday {VAULT}")).await;
    assert!(files_in_vault(&cluster).is_empty());
}

#[tokio::test]
async fn what_cannot_be_restored_is_refused_and_leaves_nothing() {
    let cluster = cluster_with_facts(ONE, &[]).await;
    let session = cluster.session().await;
    session
        .run("CREATE TABLE staging (n INT) BACKUP NO; CREATE USER ann PASSWORD 'Ann-secret-1'")
        .await;
    session
        .run(&format!("CREATE SNAPSHOT monday {VAULT}"))
        .await;
    for (sql, code) in [
        (format!("CREATE SNAPSHOT monday {VAULT}"), "42710"),
        (format!("CREATE SNAPSHOT \"../up\" {VAULT}"), "22023"),
        ("CREATE SNAPSHOT outside IN '/etc'".to_owned(), "42501"),
        (format!("CREATE SNAPSHOT zipped {VAULT} GZIP"), "42601"),
        (
            "COPY staging FROM 's3://vault/nightly/snapshots/' IAM_ROLE default".to_owned(),
            "58P01",
        ),
        (format!("DROP SNAPSHOT sunday {VAULT}"), "42704"),
        (
            format!("RESTORE TABLE absent FROM SNAPSHOT monday {VAULT}"),
            "42P01",
        ),
        (
            format!("RESTORE TABLE staging AS t FROM SNAPSHOT monday {VAULT}"),
            "55000",
        ),
        (format!("BEGIN; CREATE SNAPSHOT tuesday {VAULT}"), "25001"),
        (
            format!("SET SESSION AUTHORIZATION ann; SHOW SNAPSHOTS {VAULT}"),
            "42501",
        ),
        (
            "SET SESSION AUTHORIZATION ann; ALTER CLUSTER SET SLICES 2".to_owned(),
            "42501",
        ),
    ] {
        assert_eq!(cluster.session().await.code(&sql).await, code, "{sql}");
    }

    let (file, restore) = (
        files_in_vault(&cluster).remove(0),
        format!("RESTORE TABLE facts AS t FROM SNAPSHOT monday {VAULT}"),
    );
    let mut bytes = fs::read(&file).unwrap();
    bytes[100] ^= 1;
    fs::write(&file, bytes).unwrap();
    assert_eq!(session.code(&restore).await, "XX001");
    fs::remove_file(file).unwrap();
    assert_mentions(session.error(&restore).await.message(), "lacks its file");
    assert_eq!(session.code("SELECT * FROM t").await, "42P01");
}

#[tokio::test]
async fn a_snapshot_takes_over_no_file_that_is_short_or_has_other_rows() {
    let mut cluster = Cluster::start(ONE).await;
    cluster.session().await.run("CREATE TABLE t (n INT)").await;
    cluster.leader.stop(libc::SIGKILL).await;
    let [data, copy] = ["leader", "copy"].map(|name| cluster.scratch.path(name));
    finish(Command::new("cp").arg("-a").args([&data, &copy]))
        .await
        .output();
    cluster.crash_and_restart().await;
    let insert_and_save = async |cluster: &Cluster, n| {
        let session = cluster.session().await;
        session.run(&format!("INSERT INTO t VALUES ({n})")).await;
        session.run(&format!("CREATE SNAPSHOT s{n} {VAULT}")).await;
        session
            .run(&format!(
                "RESTORE TABLE t AS t{n} FROM SNAPSHOT s{n} {VAULT}"
            ))
            .await;
        session.row(&format!("SELECT SUM(n) FROM t{n}")).await
    };
    assert_eq!(insert_and_save(&cluster, 1).await, "1");

    cluster.leader.stop(libc::SIGKILL).await;
    fs::remove_dir_all(&data).unwrap();
    fs::rename(copy, data).unwrap();
    cluster.crash_and_restart().await;
    assert_eq!(insert_and_save(&cluster, 2).await, "2");
    files_in_vault(&cluster)
        .iter()
        .for_each(|file| fs::write(file, "short").unwrap());
    assert_eq!(insert_and_save(&cluster, 3).await, "5");
}
