//! What the tests share: processes, clusters made of them, and sessions on those.

mod cluster;
pub mod facts;
mod plan;
mod process;
mod session;

use std::net::TcpListener;
use std::time::Duration;

pub use cluster::{Cluster, Layout, NODES, SECRET};
pub use plan::Plan;
pub use process::{Process, Scratch, finish};
pub use session::{Session, describe};

/// Turns a hang into a failure. Generous, since the build is unoptimised and the cores are shared.
const PATIENCE: Duration = Duration::from_secs(300);

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub const ANY_PORT: &str = "127.0.0.1:0";

/// Awaits `future`, which should bring about `what`.
pub async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    patiently(what, async {
        while !condition().await {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    })
    .await;
}

/// For the few tests that must know an address before its server announces it.
pub fn free_address() -> String {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    listener.local_addr().unwrap().to_string()
}

#[track_caller]
pub fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from:\n{text}");
}
