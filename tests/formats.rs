//! What each format version stored, which every release must open whole.
//!
//! `fixtures/format-N.tar.gz` comes from a `slipher start --slices 2 --data leader --s3-dir .` that
//! ran `fixtures/format-N.sql` and then `CREATE SNAPSHOT whole IN 's3://snapshots/'`. So `leader`
//! has the catalog as commit records, and `snapshots` has it as a checkpoint. `leader/tls` is left
//! out. Neither file changes once its version is released.

use std::fs;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::support::{Cluster, Layout, Scratch, Session};

const VERSIONS: [u32; 1] = [1];
const LAYOUT: Layout = Layout::OneProcess { slices: 2 };
const TABLES: &str = "SELECT table_schema || '.' || table_name FROM svv_tables";
const OTHER_OBJECTS: [&str; 12] = [
    TABLES,
    "SELECT * FROM pg_table_def",
    "SELECT usename, has_table_privilege(usename, 'joined', 'select'),
        has_table_privilege(usename, 'twin', 'insert') FROM pg_user",
    "SELECT relation_name, privilege_type, identity_name FROM svv_relation_privileges",
    "SELECT schema_name, privilege_type, grantee_name FROM svv_default_privileges",
    "SELECT datname, datconnlimit, pg_get_userbyid(datdba) FROM pg_database_info",
    "SELECT description FROM pg_description",
    "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint",
    "SELECT name, is_stale FROM svv_mv_info",
    "SELECT location FROM svv_external_partitions",
    "SELECT job_name, is_auto, data_source FROM sys_copy_job",
    "SELECT doubled(21)",
];

fn fixture(version: u32, extension: &str) -> PathBuf {
    let name = format!("tests/fixtures/format-{version}.{extension}");
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

async fn unpacked(version: u32, folder: &str) -> Scratch {
    let scratch = Scratch::new();
    let mut unpack = Command::new("tar");
    unpack.arg("-xzf").arg(fixture(version, "tar.gz"));
    unpack.arg(folder).current_dir(scratch.path(""));
    assert!(unpack.status().await.unwrap().success());
    scratch
}

async fn holds_what_its_script_stores_today(stored: &Session, version: u32) {
    let fresh = Cluster::start(LAYOUT).await;
    let fresh = fresh.session().await;
    let script = fs::read_to_string(fixture(version, "sql")).unwrap();
    for statement in script.split_inclusive(";\n") {
        fresh.run(statement).await;
    }
    let tables = fresh.rows(TABLES).await;
    let contents = (tables.iter()).map(|table| format!("SELECT * FROM {table}"));
    let queries = Vec::from_iter(contents.chain(OTHER_OBJECTS.map(str::to_owned)));
    for _ in ["as stored", "rewritten"] {
        for sql in &queries {
            let (mut found, mut expected) = (stored.rows(sql).await, fresh.rows(sql).await);
            found.sort();
            expected.sort();
            assert!(!expected.is_empty() || sql.contains("lake."), "{sql}");
            assert!(found == expected, "{version}: {sql}");
        }
        stored.run("VACUUM").await;
    }
    let more = "INSERT INTO sales.orders (item) VALUES (3);
        SELECT COUNT(DISTINCT id), MAX(on_day) FROM sales.orders";
    assert_eq!(stored.row(more).await, "2|2020-02-29");
}

#[tokio::test]
async fn each_data_directory_opens() {
    for version in VERSIONS {
        let cluster = Cluster::start_in(unpacked(version, "leader").await, LAYOUT).await;
        let session = cluster.session().await;
        assert_ne!(session.row("SELECT count(*) FROM stl_query").await, "0");
        holds_what_its_script_stores_today(&session, version).await;
    }
}

#[tokio::test]
async fn each_snapshot_restores() {
    for version in VERSIONS {
        let cluster = Cluster::start_in(unpacked(version, "snapshots").await, LAYOUT).await;
        let [from, to] = ["snapshots", "s3/snapshots"].map(|name| cluster.scratch.path(name));
        fs::rename(from, to).unwrap();
        let restore = "RESTORE CLUSTER FROM SNAPSHOT whole IN 's3://snapshots/'";
        cluster.session().await.run(restore).await;
        holds_what_its_script_stores_today(&cluster.session().await, version).await;
    }
}
