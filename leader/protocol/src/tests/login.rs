use std::time::Duration;

use super::fake::Server;
use super::raw::*;
use crate::scram::{Exchange, Verifier};

const WELCOME: &str = "Ok, key, setting=old, ready I";

#[tokio::test]
async fn only_the_right_password_logs_in() {
    let server = Server::start().await;
    assert!(server.client_as("ann", "secret").await.is_ok());
    for user in ["ann", "nobody"] {
        let error = server.client_as(user, "guess").await.err().unwrap();
        let expected = format!(r#"FATAL: password authentication failed for user "{user}""#);
        assert_eq!(error.as_db_error().unwrap().to_string(), expected);
    }
}

#[tokio::test]
async fn a_verifier_from_postgres_takes_its_password() {
    let server = Server::start().await;
    assert!(server.client_as("postgres", "postgres").await.is_ok());
    assert!(server.client_as("postgres", "guess").await.is_err());
}

/// The example of RFC 7677, whose password is `pencil`.
#[test]
fn scram_answers_as_its_standard_does() {
    let verifier = "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=";
    let server_nonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let finish = |echoed: &str| {
        let verifier = Verifier::parse(verifier).unwrap();
        let exchange = Exchange::begin(verifier, "n,,n=user,r=rOprNGfwEbeRWgbNEkqO", server_nonce);
        let last = format!(
            "c=biws,r=rOprNGfwEbeRWgbNEkqO{echoed},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
        );
        exchange.unwrap().finish(&last).unwrap()
    };
    assert_eq!(
        finish(server_nonce).unwrap(),
        "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
    );
    assert_eq!(finish("another"), None);
}

#[tokio::test]
async fn a_slow_login_times_out() {
    let server = Server::with_limits(Duration::from_millis(200), 100).await;
    let replies = Raw::connect(&server).await.ask(&[vec![0, 0, 0, 99]]).await;
    assert_eq!(replies, "FATAL 57014, closed");
}

#[tokio::test]
async fn silent_connections_give_way_to_a_prompt_one() {
    let server = Server::with_limits(Duration::from_secs(600), 2).await;
    let mut oldest = Raw::connect(&server).await;
    let _second = Raw::connect(&server).await;
    assert!(server.client_as("ann", "secret").await.is_ok());
    assert_eq!(oldest.ask(&[]).await, "closed");
}

#[tokio::test]
async fn nothing_runs_after_a_failed_login() {
    let mut server = Server::start().await;
    let wrong_password = message(b'p', b"md5\0");
    for (keys, next, expected) in [
        (
            "user\0ann\0driver_version\0x\0",
            wrong_password,
            "MD5Password, FATAL 28P01, closed",
        ),
        (
            "user\0postgres\0",
            query("write"),
            "MD5Password, FATAL 08P01, closed",
        ),
        ("user\0early\0", query("write"), "FATAL 57P03, closed"),
        ("database\0dev\0", query("write"), "FATAL 28000, closed"),
    ] {
        let mut client = Raw::connect(&server).await;
        assert_eq!(
            client.ask(&[startup(keys), next, query("write")]).await,
            expected
        );
    }
    assert!(server.events().is_empty());
}

#[tokio::test]
async fn encryption_is_declined_and_unknown_keys_are_accepted() {
    let server = Server::start().await;
    let mut client = Raw::connect(&server).await;
    for code in [80_877_104_i32, 80_877_103] {
        client.send(&[untagged(&code.to_be_bytes())]).await;
        assert_eq!(client.byte().await, b'N');
    }
    assert_eq!(
        client.ask(&[startup("user\0admin\0os_version\0x\0")]).await,
        WELCOME
    );
}

#[tokio::test]
async fn a_newer_protocol_is_negotiated_down() {
    let server = Server::start().await;
    let request = untagged(b"\0\x03\0\x02user\0admin\0_pq_.x\0on\0\0");
    let replies = Raw::connect(&server).await.ask(&[request]).await;
    assert_eq!(replies, format!(r#"version 30000 ["_pq_.x"], {WELCOME}"#));
}

#[tokio::test]
async fn a_bad_first_message_is_refused_without_waiting_for_more() {
    let server = Server::start().await;
    for (request, code) in [
        (b"GET / HTTP/1.1\r\n".to_vec(), "08P01"),
        (vec![0, 0, 0, 3], "08P01"),
        (untagged(b"\0\x03\0\0user\0admin"), "08P01"),
        (untagged(b"\0\x02\0\0"), "0A000"),
    ] {
        let replies = Raw::connect(&server).await.ask(&[request]).await;
        assert_eq!(replies, format!("FATAL {code}, closed"));
    }
}
