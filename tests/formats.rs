//! Data directories of each format version, which every release must open whole.
//!
//! `fixtures/format-N.tar.gz` holds the `--data` directory, named `leader`, of a `slipher start
//! --slices 2` that ran `fixtures/format-N.sql`. Neither file changes once its version is released.

use std::fs;
use std::path::Path;

use tokio::process::Command;

use crate::support::{Cluster, Layout, Scratch};

const VERSIONS: [u32; 1] = [1];
const LAYOUT: Layout = Layout::OneProcess { slices: 2 };
const CATALOG: [&str; 2] = [
    "SELECT * FROM pg_table_def ORDER BY 1, 2, 3",
    "SELECT usename, has_table_privilege(usename, 'joined', 'select') FROM pg_user ORDER BY 1",
];

#[tokio::test]
async fn each_holds_what_its_script_stores_today() {
    for version in VERSIONS {
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}"));
        let scratch = Scratch::new();
        let mut unpack = Command::new("tar");
        unpack
            .arg("-xzf")
            .arg(fixture.with_extension("tar.gz"))
            .current_dir(scratch.path(""));
        assert!(unpack.status().await.unwrap().success());
        let (stored, fresh) = (
            Cluster::start_in(scratch, LAYOUT).await,
            Cluster::start(LAYOUT).await,
        );
        let (stored, fresh) = (stored.session().await, fresh.session().await);
        fresh
            .run(&fs::read_to_string(fixture.with_extension("sql")).unwrap())
            .await;
        assert_ne!(stored.row("SELECT count(*) FROM stl_query").await, "0");

        let tables = fresh.rows("SELECT table_name FROM svv_tables").await;
        assert!(tables.len() > 3);
        let contents = tables
            .iter()
            .map(|table| format!("SELECT * FROM {table} ORDER BY 1"));
        let queries = Vec::from_iter(contents.chain(CATALOG.map(str::to_owned)));
        for _ in ["as stored", "rewritten"] {
            for sql in &queries {
                assert!(
                    stored.rows(sql).await == fresh.rows(sql).await,
                    "{version}: {sql}"
                );
            }
            stored.run("VACUUM").await;
        }
    }
}
