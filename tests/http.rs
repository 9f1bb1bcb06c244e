//! The HTTP port as a monitor sees it, and as a page that is not the console's own would.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::facts::cluster_with_facts;
use crate::support::{Cluster, Layout, assert_mentions, patiently, wait_until};

const ONE: Layout = Layout::OneProcess { slices: 1 };
const FROM_OWN_PAGE: &str = "Host: localhost\r\nContent-Type: application/json";

/// The status and the body.
async fn request(cluster: &Cluster, line: &str, headers: &str, body: &str) -> (u16, String) {
    let port = cluster.http_address.rsplit_once(':').unwrap().1;
    let mut socket = TcpStream::connect(format!("127.0.0.1:{port}"))
        .await
        .unwrap();
    let request = format!(
        "{line} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await.unwrap();
    (
        reply[9..12].parse().unwrap(),
        reply.split_once("\r\n\r\n").unwrap().1.to_owned(),
    )
}

async fn log_in(cluster: &Cluster, headers: &str, user: &str, password: &str) -> (u16, String) {
    let login = json!({ "user": user, "password": password, "database": "dev" });
    request(cluster, "POST /api/login", headers, &login.to_string()).await
}

#[tokio::test]
async fn health_and_metrics_follow_the_nodes() {
    let mut cluster = cluster_with_facts(Layout::Nodes(2), &[]).await;
    let get = async |cluster: &Cluster, path| {
        request(cluster, &format!("GET {path}"), "Host: any", "").await
    };
    assert_eq!(
        get(&cluster, "/health").await,
        (200, r#"{"status":"ok"}"#.to_owned())
    );
    cluster.session().await.code("SELECT 1 / 0").await;
    let metrics = get(&cluster, "/metrics").await.1;
    for line in [
        r#"node_up{node="1"} 1"#,
        "table_rows 30000",
        r#"statements_total{status="failed"} 1"#,
    ] {
        assert_mentions(&metrics, &format!("\nslipher_{line}\n"));
    }
    assert!(!metrics.contains("facts"));

    for (node, status, condition) in [(0, 200, "degraded"), (1, 503, "failing")] {
        cluster.nodes[node].process.stop(libc::SIGKILL).await;
        let expected = (status, json!({ "status": condition }).to_string());
        wait_until(condition, async || {
            get(&cluster, "/health").await == expected
        })
        .await;
    }
}

#[tokio::test]
async fn no_other_site_gets_the_superuser_that_has_no_password() {
    let cluster = Cluster::start(ONE).await;
    for (headers, status) in [
        (FROM_OWN_PAGE, 200),
        ("Host: localhost\r\nContent-Type: text/plain", 415),
        (
            &format!("{FROM_OWN_PAGE}\r\nSec-Fetch-Site: same-site"),
            403,
        ),
        (
            &format!("{FROM_OWN_PAGE}\r\nX-Forwarded-For: 192.0.2.1"),
            401,
        ),
        (
            &FROM_OWN_PAGE.replace("localhost", "localhost.example"),
            401,
        ),
    ] {
        assert_eq!(
            log_in(&cluster, headers, "admin", "").await.0,
            status,
            "{headers}"
        );
    }
    assert_eq!(
        request(
            &cluster,
            "POST /api/run",
            FROM_OWN_PAGE,
            r#"{"sql":"SELECT 1"}"#
        )
        .await
        .0,
        401
    );

    let open = Cluster::with_settings(ONE, &[("SLIPHER_HTTP", "0.0.0.0:0")]).await;
    assert_eq!(
        log_in(&open, FROM_OWN_PAGE, "admin", "anything").await.0,
        401
    );
}

#[tokio::test]
async fn a_visit_has_its_users_rights_until_it_logs_out() {
    let cluster = cluster_with_facts(ONE, &[]).await;
    cluster
        .session()
        .await
        .run("CREATE USER ann PASSWORD 'Ann-secret-1'")
        .await;
    assert_eq!(log_in(&cluster, FROM_OWN_PAGE, "ann", "wrong").await.0, 401);
    let visit: Value = serde_json::from_str(
        &log_in(&cluster, FROM_OWN_PAGE, "ann", "Ann-secret-1")
            .await
            .1,
    )
    .unwrap();
    let headers = format!(
        "{FROM_OWN_PAGE}\r\nAuthorization: Bearer {}",
        visit["token"].as_str().unwrap()
    );
    let script =
        json!({ "sql": "SELECT current_user, NULL; SELECT * FROM facts; SELECT 3" }).to_string();
    let reply: Value = serde_json::from_str(
        &request(&cluster, "POST /api/run", &headers, &script)
            .await
            .1,
    )
    .unwrap();
    assert_eq!(reply["results"].as_array().unwrap().len(), 1);
    assert_eq!(reply["results"][0]["rows"], json!([["ann", null]]));
    assert_mentions(reply["error"].as_str().unwrap(), "permission denied");
    // A cancel stops a script even between two statements.
    let long = json!({ "sql": "SET query_group TO x;".repeat(80_000) }).to_string();
    let cancels = wait_until("the script's end", async || {
        request(&cluster, "POST /api/cancel", &headers, "").await.0 != 200
    });
    tokio::select! {
        (_, reply) = request(&cluster, "POST /api/run", &headers, &long) => assert_mentions(&reply, "cancel"),
        () = cancels => panic!("a cancel was refused"),
    }
    request(&cluster, "POST /api/logout", &headers, "").await;
    assert_eq!(
        request(&cluster, "POST /api/run", &headers, &script)
            .await
            .0,
        401
    );
}

#[tokio::test]
async fn a_silent_connection_is_closed() {
    let cluster = Cluster::start(ONE).await;
    let port = cluster.http_address.rsplit_once(':').unwrap().1;
    let socket = TcpStream::connect(format!("127.0.0.1:{port}")).await;
    let (mut socket, mut reply) = (socket.unwrap(), Vec::new());
    let closed = patiently("the connection's end", socket.read_to_end(&mut reply)).await;
    assert_eq!(closed.unwrap(), 0);
}

#[tokio::test]
async fn the_log_can_be_json() {
    let cluster = cluster_with_facts(ONE, &[("SLIPHER_LOG_FORMAT", "json")]).await;
    let log = cluster.leader.log();
    let lines = Vec::from_iter(
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert!(
        lines
            .iter()
            .any(|line| line["message"] == "statement started" && line["span"]["query"] == 1)
    );
}
