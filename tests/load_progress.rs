//! What can be seen of a load while it runs, and of the characters that it has replaced.

use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
use tokio::process::Command;

use crate::support::{Cluster, Layout, assert_mentions, finish};

#[tokio::test]
async fn a_running_load_is_listed_until_it_ends() {
    let cluster = Cluster::start(Layout::Processes).await;
    let (loader, watcher) = (cluster.session().await, cluster.session().await);
    loader
        .run("CREATE TABLE t (s VARCHAR) DISTSTYLE EVEN")
        .await;
    let state = format!(
        "SELECT count(*), sum(lines) > 0, sum(bytes_loaded) > 0 FROM stv_load_state WHERE pid = {}",
        loader.process_id().await
    );
    let mut sink = pin!(loader.client.copy_in("COPY t FROM STDIN").await.unwrap());
    sink.send(Bytes::from(format!("{}\n", "x".repeat(99)).repeat(200_000)))
        .await
        .unwrap();
    watcher.wait_for_rows(&state, &["6|t|t"]).await;
    assert_eq!(sink.finish().await.unwrap(), 200_000);
    watcher.wait_for_rows(&state, &["0|NULL|NULL"]).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_client_draws_a_bar_on_a_terminal() {
    let mut cluster = Cluster::start(Layout::Processes).await;
    cluster
        .session()
        .await
        .run("CREATE TABLE t (n INT DISTKEY)")
        .await;
    cluster.arm("stage-batch=sleep(300)").await;
    let copy = cluster.copy_statement("t", (0..600_000).map(|n| n.to_string()));
    let mut terminal = Command::new("script");
    terminal.args([
        "--quiet",
        "--return",
        "--command",
        r#"stty cols 100 rows 30; "$CLIENT" sql"#,
        "/dev/null",
    ]);
    terminal
        .env("CLIENT", env!("CARGO_BIN_EXE_slipher"))
        .env("TERM", "xterm");
    terminal
        .env("SLIPHER_URL", &cluster.url)
        .env("SLIPHER_COMMAND", copy);
    let screen = finish(&mut terminal).await.output();
    for part in ["Loading ", "% ", " rows, ", "COPY 600000"] {
        assert_mentions(&screen, part);
    }
}

#[tokio::test]
async fn replacements_are_listed() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 2 }).await;
    let session = cluster.session().await;
    cluster.import("names", b"1|plain\n2|caf\xe9\n");
    session
        .run("CREATE TABLE t (n INT, name VARCHAR); COPY t FROM 'names' ACCEPTINVCHARS")
        .await;
    let listed = "SELECT line_number, colname, query = pg_last_copy_id() FROM stl_replacements";
    assert_eq!(session.rows(listed).await, ["2|name|t"]);
}
