//! What a stranger meets at each port: TLS, limits, and the cluster's secret.

use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::error::SqlState;
use tonic::transport::Endpoint;
use tonic::{Code, Request};

use crate::support::{
    Cluster, Layout, Scratch, Session, assert_mentions, finish, patiently, wait_until,
};

const ONE: Layout = Layout::OneProcess { slices: 1 };

/// What `slipher sql` says with these options in its URL.
async fn attempt(cluster: &Cluster, host: &str, options: &str) -> Result<(), String> {
    let url = cluster.url.replace("127.0.0.1", host);
    let mut command = cluster.scratch.slipher(&format!("sql {url}?{options} -c"));
    let output = finish(command.arg("SELECT 1")).await;
    if output.status.success() {
        Ok(())
    } else {
        Err(output.complaint())
    }
}

#[tokio::test]
async fn the_generated_authority_vouches_for_the_port_across_restarts() {
    let mut cluster = Cluster::with_settings(ONE, &[("SLIPHER_REQUIRE_TLS", "true")]).await;
    std::fs::rename(
        cluster.scratch.path("leader/tls/ca.crt"),
        cluster.scratch.path("kept.crt"),
    )
    .unwrap();
    cluster.crash_and_restart().await;
    for (host, root) in [
        ("127.0.0.1", "kept.crt"),
        ("localhost", "leader/tls/ca.crt"),
    ] {
        let options = format!("sslmode=verify-full&sslrootcert={root}");
        attempt(&cluster, host, &options).await.unwrap();
    }
    attempt(&cluster, "127.0.0.1", "sslmode=require")
        .await
        .unwrap();
    assert_mentions(
        &attempt(&cluster, "127.0.0.1", "sslmode=verify-ca")
            .await
            .unwrap_err(),
        "certificate",
    );
    assert_eq!(
        Session::refusal(&cluster.url).await,
        Some(SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
    );
}

#[tokio::test]
async fn an_operators_own_certificate_is_used() {
    for (is_ca, last_year) in [
        (IsCa::NoCa, 4000),
        (IsCa::Ca(BasicConstraints::Unconstrained), 4000),
        (IsCa::Ca(BasicConstraints::Unconstrained), 2000),
    ] {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        (params.is_ca, params.not_after) = (is_ca, rcgen::date_time_ymd(last_year, 1, 1));
        let mut scratch = Scratch::new();
        scratch.write("own.crt", params.self_signed(&key).unwrap().pem());
        scratch.write("own.key", key.serialize_pem());
        scratch.settings.extend([
            ("SLIPHER_TLS_CERT", "own.crt".to_owned()),
            ("SLIPHER_TLS_KEY", "own.key".to_owned()),
        ]);
        let cluster = Cluster::start_in(scratch, ONE).await;
        let options = "sslmode=verify-full&sslrootcert=own.crt";
        let outcome = attempt(&cluster, "localhost", options).await;
        assert_eq!(outcome.is_ok(), last_year > 2000, "{outcome:?}");
        assert_mentions(
            &attempt(&cluster, "127.0.0.1", options).await.unwrap_err(),
            "certificate",
        );
    }
}

/// The status of a call with no secret to each method of `service`.
async fn calls(address: &str, service: &str) -> Vec<Code> {
    let (_, rest) = include_str!("../proto/cluster.proto")
        .split_once(&format!("service {service} {{"))
        .unwrap();
    let methods = rest.split_once("\n}").unwrap().0.split("  rpc ").skip(1);
    let mut client = tonic::client::Grpc::new(
        Endpoint::from_shared(format!("http://{address}"))
            .unwrap()
            .connect_lazy(),
    );
    let mut codes = Vec::new();
    for method in methods {
        let path = format!(
            "/slipher.cluster.{service}/{}",
            method.split_once('(').unwrap().0
        );
        client.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::<(), ()>::default();
        codes.push(
            client
                .unary(Request::new(()), path.parse().unwrap(), codec)
                .await
                .unwrap_err()
                .code(),
        );
    }
    assert!(!codes.is_empty());
    codes
}

#[tokio::test]
async fn no_call_is_answered_without_the_secret() {
    let cluster = Cluster::start(Layout::Processes).await;
    for (address, service) in [
        (&cluster.cluster_address, "Leader"),
        (&cluster.nodes[0].address, "Compute"),
    ] {
        let codes = calls(address, service).await;
        assert!(
            codes.iter().all(|code| *code == Code::Unauthenticated),
            "{service}: {codes:?}"
        );
    }
}

#[tokio::test]
async fn with_cluster_tls_rows_move_and_plain_calls_fail() {
    let cluster =
        Cluster::with_settings(Layout::Processes, &[("SLIPHER_CLUSTER_TLS", "true")]).await;
    cluster
        .create(
            "t",
            "(n INT) DISTSTYLE EVEN",
            (0..1000).map(|n| n.to_string()),
        )
        .await;
    assert_eq!(
        cluster
            .session()
            .await
            .row("SELECT count(DISTINCT n % 10) FROM t")
            .await,
        "10"
    );
    assert!(
        !calls(&cluster.nodes[0].address, "Compute")
            .await
            .contains(&Code::Unauthenticated)
    );
}

#[tokio::test]
async fn random_bytes_on_any_port_harm_no_other_connection() {
    let cluster = Cluster::start(Layout::Processes).await;
    cluster
        .create(
            "t",
            "(n INT) DISTSTYLE EVEN",
            (0..100).map(|n| n.to_string()),
        )
        .await;
    let session = cluster.session().await;
    session.run("BEGIN; INSERT INTO t VALUES (100)").await;

    let login = b"\0\0\0\x21\0\x03\0\0user\0admin\0database\0dev\0\0";
    let openings: [&[u8]; 5] = [
        b"",
        b"\0\0\0\x08\x04\xd2\x16\x2f",
        b"\0\0\0\x40\0\x03\0\0",
        login,
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    ];
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for address in [
        cluster.sql_address(),
        &cluster.cluster_address,
        &cluster.nodes[0].address,
    ] {
        for opening in openings.iter().cycle().take(100) {
            let mut noise = vec![0; 1 << (random.next_u32() % 16)];
            random.fill_bytes(&mut noise);
            let mut socket = TcpStream::connect(address).await.unwrap();
            // The server may hang up at any point.
            socket.write_all(&[opening, &noise[..]].concat()).await.ok();
            socket.shutdown().await.ok();
            patiently("the server to hang up", socket.read_to_end(&mut noise))
                .await
                .ok();
        }
        assert_eq!(session.row("SELECT count(*) FROM t").await, "101");
    }
    session.run("COMMIT").await;
    assert_eq!(
        cluster.session().await.row("SELECT count(*) FROM t").await,
        "101"
    );
    assert!(
        !cluster.leader.log().contains("panicked")
            && !cluster.nodes[0].process.log().contains("panicked")
    );
}

#[tokio::test]
async fn a_login_has_limited_time_and_size() {
    let cluster = Cluster::with_settings(ONE, &[("SLIPHER_LOGIN_TIMEOUT", "1")]).await;
    for opening in [&b""[..], b"\0\0\0\x40\0\x03\0\0us", b"\x7f\0\0\0\0\x03\0\0"] {
        let mut socket = TcpStream::connect(cluster.sql_address()).await.unwrap();
        socket.write_all(opening).await.unwrap();
        patiently("the server to hang up", socket.read_to_end(&mut Vec::new()))
            .await
            .ok();
    }
    let session = cluster.session().await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert_eq!(session.row("SELECT 1").await, "1");
}

#[tokio::test]
async fn connections_are_limited_by_user_database_and_cluster() {
    let cluster = Cluster::with_settings(ONE, &[("SLIPHER_MAX_CONNECTIONS", "4")]).await;
    let admin = cluster.session().await;
    admin.run("CREATE USER one PASSWORD 'pw' CONNECTION LIMIT 1; CREATE USER many PASSWORD 'pw'; CREATE USER late PASSWORD 'pw' VALID UNTIL '2020-01-01'; CREATE USER none PASSWORD DISABLE").await;
    admin.run("CREATE DATABASE small CONNECTION LIMIT 1").await;
    let url = |user: &str, database: &str| {
        format!("postgres://{user}:pw@{}/{database}", cluster.sql_address())
    };
    for user in ["late", "none"] {
        assert_eq!(
            Session::refusal(&url(user, "dev")).await,
            Some(SqlState::INVALID_PASSWORD)
        );
    }
    let mut open = Vec::new();
    for url in [url("one", "dev"), url("many", "small"), url("many", "dev")] {
        open.push(Session::open(&url).await.unwrap());
        assert_eq!(
            Session::refusal(&url).await,
            Some(SqlState::TOO_MANY_CONNECTIONS),
            "{url}"
        );
    }
    // A superuser still gets in.
    let _second = cluster.session().await;
    open.clear();
    wait_until("room", async || {
        Session::open(&url("one", "dev")).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_session_begins_with_its_users_and_its_clients_settings() {
    let cluster = Cluster::start(ONE).await;
    let sql = "CREATE USER ann PASSWORD 'pw'; ALTER USER ann SET search_path TO shop, public; ALTER USER ann SET query_group TO 'bi'";
    cluster.session().await.run(sql).await;
    let url = format!(
        "postgres://ann:pw@{}/dev?options=-c%20query_group%3Detl%20--statement-timeout%3D9s",
        cluster.sql_address()
    );
    let ann = Session::open(&url).await.unwrap();
    let sql = "SET search_path TO other; SET query_group TO other; RESET query_group; RESET ALL;
        SELECT current_setting('search_path'), current_setting('query_group'), current_setting('statement_timeout')";
    assert_eq!(ann.row(sql).await, "shop, public|etl|9000");
}
