use pgwire::messages::PgWireBackendMessage as Reply;

use super::fake::Server;
use super::raw::*;

async fn sleeping_client(server: &Server) -> Raw {
    let mut client = Raw::log_in(server).await;
    client.send(&[query("sleep")]).await;
    assert_eq!(client.next().await, "INFO sleeping");
    client
}

#[tokio::test]
async fn a_cancel_request_needs_the_right_key() {
    let mut server = Server::start().await;
    let mut client = sleeping_client(&server).await;
    Raw::cancel(&server, (client.key.0, !client.key.1)).await;
    assert!(server.events().is_empty());
    Raw::cancel(&server, client.key).await;
    assert_eq!(client.until_ready().await, "ERROR 57014, ready I");
    assert_eq!(server.events(), ["dropped", "failed"]);
}

#[tokio::test]
async fn a_cancel_request_between_statements_is_forgotten() {
    let server = Server::start().await;
    let mut client = Raw::log_in(&server).await;
    Raw::cancel(&server, client.key).await;
    assert_eq!(client.ask(&[query("write")]).await, "write, ready I");
}

#[tokio::test]
async fn a_result_is_cancelled_while_its_client_is_not_reading() {
    let mut server = Server::start().await;
    let mut client = Raw::log_in(&server).await;
    client.send(&[query("endless")]).await;
    assert_eq!(client.next().await, "column 23/-1/0");
    Raw::cancel(&server, client.key).await;
    server.expect(&["dropped", "failed"]).await;
    while let Some(Reply::DataRow(_)) = client.reply().await {}
    assert_eq!(client.until_ready().await, "ready I");
}

#[tokio::test]
async fn a_cancelled_copy_is_abandoned() {
    let mut server = Server::start().await;
    let mut client = Raw::log_in(&server).await;
    client.send(&[query("copy"), message(b'd', b"x")]).await;
    assert_eq!(client.next().await, "CopyInResponse");
    Raw::cancel(&server, client.key).await;
    assert_eq!(client.until_ready().await, "ERROR 57014, ready I");
    assert_eq!(server.events(), ["abandoned", "failed"]);
}

#[tokio::test]
async fn a_client_that_leaves_takes_its_statement_with_it() {
    let mut server = Server::start().await;
    drop(sleeping_client(&server).await);
    server.expect(&["dropped"]).await;
}

#[tokio::test]
async fn a_commit_outlasts_both_cancel_and_shutdown() {
    let mut server = Server::start().await;
    let mut client = Raw::log_in(&server).await;
    client.send(&[query("slow_commit")]).await;
    server.expect(&["committing"]).await;
    Raw::cancel(&server, client.key).await;
    server.shutdown.cancel();
    server.gate.notify_one();
    assert_eq!(client.until_ready().await, "slow_commit, ready I");
    assert_eq!(client.until_ready().await, "FATAL 57P01, closed");
}

#[tokio::test]
async fn shutdown_ends_every_connection() {
    let server = Server::start().await;
    let mut silent = Raw::connect(&server).await;
    let clients = [Raw::log_in(&server).await, sleeping_client(&server).await];
    server.shutdown.cancel();
    server.task.await.unwrap();
    assert_eq!(silent.until_ready().await, "closed");
    for mut client in clients {
        assert_eq!(client.until_ready().await, "FATAL 57P01, closed");
    }
}
