//! A damaged file is mended from its other copy, or else is an error. A bad disk fails one statement.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::facts::{ALL_FACTS, DOUBLE, DOUBLED, TOTALS, cluster_with_facts};
use crate::support::{Cluster, Layout, NODES, assert_mentions, wait_until};

const HARMS: [fn(&Path); 3] = [
    |file| rewrite(file, |bytes, middle| bytes[middle] ^= 1),
    |file| rewrite(file, Vec::truncate),
    |file| fs::remove_file(file).unwrap(),
];

fn rewrite(file: &Path, change: impl FnOnce(&mut Vec<u8>, usize)) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    change(&mut bytes, middle);
    fs::write(file, bytes).unwrap();
}

/// Harms every file of the first node, each way in turn, and returns what they held.
fn harm_a_node(cluster: &Cluster) -> Vec<(PathBuf, Vec<u8>)> {
    let files = cluster
        .stored_files(0)
        .into_iter()
        .zip(HARMS.iter().cycle());
    let harmed = files.map(|(file, harm)| {
        let bytes = fs::read(&file).unwrap();
        harm(&file);
        (file, bytes)
    });
    harmed.collect()
}

fn is_mended((file, bytes): &(PathBuf, Vec<u8>)) -> bool {
    fs::read(file).is_ok_and(|now| now == *bytes)
}

#[tokio::test]
async fn a_scan_mends_what_it_reads() {
    let cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = cluster.session().await;
    session
        .run("INSERT INTO facts SELECT id + 30000, 1 FROM generate_series(1, 6000) g(id)")
        .await;
    let served = format!(
        "SELECT slice FROM stv_slices WHERE node = {}",
        cluster.nodes[0].number
    );
    let served = session.rows(&served).await;
    // No file has been read yet, so no cache hides the damage.
    let mut harmed = harm_a_node(&cluster);
    assert_eq!(session.row(TOTALS).await, "36000|648018000|1491000");
    harmed.retain(|(file, _)| {
        served
            .iter()
            .any(|slice| file.parent().unwrap().ends_with(format!("slice-{slice}")))
    });
    assert_eq!(harmed.iter().filter(|file| is_mended(file)).count(), 4);
}

#[tokio::test]
async fn the_scrub_mends_what_nobody_reads() {
    let cluster = cluster_with_facts(Layout::Processes, &[("SLIPHER_SCRUB_INTERVAL", "2")]).await;
    let session = cluster.session().await;
    session
        .run("DELETE FROM facts WHERE kind = 0; CREATE TABLE one DISTSTYLE ALL AS SELECT 1 AS n")
        .await;
    let harmed = harm_a_node(&cluster);
    assert_eq!(harmed.len(), 9);
    wait_until("every file to be mended", async || {
        harmed.iter().all(is_mended)
    })
    .await;
}

#[tokio::test]
async fn a_node_that_cannot_store_the_sound_copy_leaves_the_reading_to_others() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    cluster
        .restart_node(0, Some("before-copy-sync=return(full)"))
        .await;
    cluster.wait_until_whole(NODES).await;
    harm_a_node(&cluster);
    assert_eq!(cluster.session().await.row(TOTALS).await, ALL_FACTS);
}

#[tokio::test]
async fn with_no_sound_copy_it_is_an_error() {
    for (copies, harm) in [("1", 0), ("1", 1), ("1", 2), ("2", 0)] {
        let cluster = cluster_with_facts(Layout::Processes, &[("SLIPHER_COPIES", copies)]).await;
        let name = cluster.segment_files(0)[0].file_name().unwrap().to_owned();
        let files = (0..NODES).flat_map(|node| cluster.segment_files(node));
        files
            .filter(|file| file.ends_with(&name))
            .for_each(|file| HARMS[harm](&file));
        let error = cluster.session().await.error(TOTALS).await;
        assert_eq!(error.code().code(), "XX001", "{error}");
        assert_mentions(error.message(), name.to_str().unwrap());
    }
}

#[tokio::test]
async fn a_full_disk_or_a_failed_sync_fails_one_statement() {
    let mut cluster = cluster_with_facts(Layout::Processes, &[]).await;
    let session = cluster.session().await;
    let files =
        |cluster: &Cluster| Vec::from_iter((0..NODES).map(|node| cluster.stored_files(node)));
    let before = files(&cluster);
    for (failpoints, code) in [
        ("before-file-sync=return(full)", "53100"),
        ("before-copy-sync=return(full)", "53100"),
        ("after-file-sync=return", "58030"),
        ("after-copy-sync=return", "58030"),
    ] {
        cluster.restart_node(0, Some(failpoints)).await;
        cluster.wait_until_whole(NODES).await;
        assert_eq!(session.code(DOUBLE).await, code, "{failpoints}");
        assert_eq!(session.row(TOTALS).await, ALL_FACTS, "{failpoints}");
    }
    wait_until("the failed writes' files to go", async || {
        files(&cluster) == before
    })
    .await;

    // The other two keep the catalog.
    cluster
        .restart_node(0, Some("before-log-sync=return(full)"))
        .await;
    session.run(DOUBLE).await;
    assert_eq!(session.row(TOTALS).await, DOUBLED);
}

#[tokio::test]
async fn a_failed_sync_of_the_catalog_leaves_a_commit_in_doubt_and_whole() {
    for (side, totals) in [("before", ALL_FACTS), ("after", DOUBLED)] {
        let mut cluster = cluster_with_facts(Layout::OneProcess { slices: 2 }, &[]).await;
        // The first two begin the epoch and reserve query ids.
        cluster
            .arm(&format!("{side}-log-sync=2*off->1*return(full)"))
            .await;
        assert_eq!(cluster.session().await.code(DOUBLE).await, "08007");
        let session = cluster.session().await;
        assert_eq!(session.row(TOTALS).await, totals);
        session.run("DELETE FROM facts").await;
    }
}
